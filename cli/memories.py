"""Opening and showing long-term memory, and reading a document for it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text

from surestep.cli import locating
from surestep.cli.options import Common
from surestep.cli.terminal import complain, console, line, print_json, prose, say
from surestep.memory.store import Memories
from surestep.state import limits
from surestep.state.documents import read_text
from surestep.state.errors import UsageError
from surestep.state.memories import Kind, Memory, Status
from surestep.state.settings import load_settings

if TYPE_CHECKING:
    from surestep.nodes.hosting.setup import Setup

_NOT_PLAIN = (".doc", ".docx", ".htm", ".html", ".odt", ".pdf", ".pptx", ".rtf", ".xlsx")


def open_memory(common: Common) -> Memories:
    """The data folder's memory or, if an agent is named, the one on its database and model."""
    if common.agent is None:
        return Memories(load_settings(home=common.home))
    return of_agent(locating.load_agent(common.agent, common.home).setup)


def of_agent(setup: "Setup") -> Memories:
    return Memories(database=setup.database, embedder=setup.embedder)


def existing(memory: Memories) -> Memories:
    """The memory, if it has a database: in a mistyped folder, erasing must not seem to work."""
    if not locating.exists(memory.database):
        raise UsageError(f"There are no memories{locating.where(memory.database)}.")
    return memory


def owned(
    memory: Memories,
    tenant: str | None,
    user: str | None,
    shared: bool,
    kind: Kind | None,
    status: Status | None,
) -> list[Memory]:
    if user is not None and shared:
        raise UsageError("Pass either --user NAME or --shared.")
    if not locating.exists(memory.database):
        return []
    if user is None and not shared:
        return memory.list_all(tenant=tenant, kind=kind, status=status)
    return memory.list(tenant=tenant, user=user, kind=kind, status=status)


def show(memory: Memories, found: Sequence[Memory], as_json: bool, if_none: str = "") -> None:
    """Prints memories, each text in full, since a reviewer accepts all of it."""
    if as_json or not found:
        none = if_none or f"There are no such memories{locating.where(memory.database)}."
        tell(memory, none, found, as_json)
        return
    out, scores = console(), memory.scores(found)
    for each in found:
        score = scores.get(each.id)
        about = [
            each.kind,
            "" if each.status == "active" else each.status,
            f"of {each.owner}" if each.owner else "shared",
            f"tenant {each.tenant}" if each.tenant else "",
            f"source {each.source}",
            f"{each.at.astimezone():%Y-%m-%d}",
            f"until {each.expires.astimezone():%Y-%m-%d}" if each.expires else "",
            "free text" if each.free_text else "",
            f"helped in {score.helped} of {sum(score)} runs" if score and any(score) else "",
        ]
        say(out, line(", ".join(filter(None, about)), "dim"), Text(f"{each.id}  ", "bold"))
        say(out, prose(str(each)), "  ")
        for case in each.evidence:
            say(out, line(f"thread {case.thread_id}, run {case.run}: {case.what}", "dim"), "    ")
    _warn(memory)


def tell(memory: Memories, sentence: str, result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        say(console(), line(sentence))
    _warn(memory)


def document_name(file: Path) -> str:
    """A file's path from here, so that files of one name in two folders stay two documents."""
    path = file.resolve()
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def read(file: Path) -> str:
    if file.suffix.lower() in _NOT_PLAIN:
        raise UsageError(f"Cannot read {file}: save it as plain text or Markdown, in UTF-8.")
    return read_text(file, limits.RESULT_CHARS)


def _warn(memory: Memories) -> None:
    if memory.problem:
        complain(memory.problem, "Warning")
