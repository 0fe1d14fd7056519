"""Skills: folders in the Agent Skills format. Each is a tool that gives its instructions."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from surestep.state import limits
from surestep.state.base import digest, to_json
from surestep.state.documents import Mistake, read_text, read_yaml
from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin.workspace import Folder
from surestep.tools.contract import Tool, tool

FILE = "SKILL.md"
_PARTS = re.compile(r"---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)(.*)", re.S)
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_NAME_CHARS, _DESCRIPTION_CHARS = 64, 1_024
_LISTED_FILES = 100


class Skill(NamedTuple):
    name: str
    description: str
    instructions: str
    files: dict[str, Path]
    """Its other files, by their paths within its folder."""


def skill_tools(*folders: Folder, trusted: bool = False) -> list[Tool]:
    """A tool for each skill in the folders, and one that reads the skills' other files.

    Args:
        folders: Each is a skill, or holds skills.
        trusted: Writes may use the addresses and amounts in them. By default they are free text.
    """
    skills: dict[str, Skill] = {}
    for file in (file for folder in folders for file in _skill_files(Path(folder).expanduser())):
        if skills.setdefault((skill := _read_skill(file)).name, skill) is not skill:
            raise UsageError(f"Two skills are named {skill.name}. Rename the one in {file.parent}.")
    options: dict[str, Any] = {"group": "skills", "returns": "records" if trusted else "free_text"}

    @tool(effect="read", sends=False, **options)
    def read_skill_file(skill: str, path: str) -> str:
        """Read a file that a skill's instructions name, such as references/forms.md."""
        file = skills[skill].files.get(path.removeprefix("./")) if skill in skills else None
        if not file or file.resolve() != file:
            raise ToolError(f"The skill {skill} has no file {path}.", "arguments")
        try:
            return read_text(file, limits.RESULT_CHARS)
        except UsageError as error:
            raise ToolError(str(error).replace(str(file), path)) from None

    has_files = any(skill.files for skill in skills.values())
    return [*(_loader(skill, options) for skill in skills.values()), *[read_skill_file] * has_files]


def _read_skill(file: Path) -> Skill:
    """Raises `UsageError` for a `SKILL.md` that lacks what the format requires."""
    if not (parts := _PARTS.match(read_text(file))):
        raise UsageError(f"{file} must start with its name and description, between lines of ---.")
    try:
        about = read_yaml(parts[1])[0]
    except Mistake as mistake:
        raise UsageError(f"{file}, line {mistake.line + 1}: {mistake.problem}") from None
    about = about if isinstance(about, dict) else {}
    name, description = (str(about.get(key) or "").strip() for key in ("name", "description"))
    if problem := _problem_with(name, description):
        raise UsageError(f"{file}: {problem}")
    folder = file.parent.resolve()
    inside = (path for path in folder.rglob("*") if path.is_file() and path.resolve() == path)
    files = {path.relative_to(folder).as_posix(): path for path in sorted(inside)}
    shown = {path: files[path] for path in files if path != FILE and "/." not in f"/{path}"}
    return Skill(name, " ".join(description.split()), parts[2].strip(), shown)


def _problem_with(name: str, description: str) -> str | None:
    if not (_NAME.fullmatch(name) and name == name.lower() and len(name) <= _NAME_CHARS):
        return f"a skill's name has up to 64 small letters, digits and hyphens, unlike {name!r}."
    if not 0 < len(description) <= _DESCRIPTION_CHARS:
        return "a skill needs a description of up to 1,024 characters, which says when to use it."
    return None


def _skill_files(folder: Path) -> list[Path]:
    if not (found := sorted(folder.glob(FILE)) or sorted(folder.glob(f"*/{FILE}"))):
        raise UsageError(f"There is no {FILE} in {folder}, or in a folder within it.")
    return found


def _loader(skill: Skill, options: dict[str, Any]) -> Tool:
    listed = ", ".join(list(skill.files)[:_LISTED_FILES])
    files = f"\n\nFiles of the skill {skill.name}, for read_skill_file: {listed}" * bool(listed)
    name = f"skill_{skill.name.replace('-', '_')}"
    if len(name) > _NAME_CHARS or not name.isascii():  # Providers take no other.
        name = f"{re.sub(r'[^a-z0-9_]', '', name)[: _NAME_CHARS - 7]}_{digest(name)[:6]}"
    about = f"Get the instructions to follow, before you start on this: {skill.description}"
    return tool(
        lambda: skill.instructions + files, effect="read", name=name, description=about, **options
    )


def write_skill(folder: Path, description: str, instructions: str) -> Path:
    """Make a skill with its folder's name. One that is there is never replaced."""
    about = {"name": folder.resolve().name, "description": description.strip()}
    if problem := _problem_with(**about):
        raise UsageError(f"Cannot make {folder}: {problem}")
    head = "".join(f"{key}: {to_json(text)}\n" for key, text in about.items())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / FILE).open("x", encoding="utf-8") as file:
            file.write(f"---\n{head}---\n\n{instructions}\n")
    except OSError as error:
        raise UsageError(f"Cannot write {folder / FILE}: {error.strerror}.") from None
    return folder / FILE
