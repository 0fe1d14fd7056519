"""Files in one folder: list, search, read, write, move and delete."""

import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from surestep.state.base import Frozen
from surestep.state.errors import ToolError
from surestep.tools.builtin.changes import Changes, FileMove, overwriting
from surestep.tools.builtin.workspace import Folder, Sandbox, decode
from surestep.tools.contract import Options, Tool, ToolContext, tool

LISTED = 500
MATCHES = 50
_EXCERPT = 100
_READ: Options = {"group": "files", "returns": "free_text", "sends": False, "timeout": 30}


class Renaming(Frozen):
    path: str
    new_path: str


def file_tools(workspace: Folder = ".", *, home: Folder | None = None) -> list[Tool]:
    """Tools for the files under `workspace`. What undo needs is kept in the data folder `home`."""
    space = Sandbox(workspace, home)
    return [*_readers(space), *_writers(space)]


def _readers(space: Sandbox) -> list[Tool]:
    @tool(effect="read", **_READ)
    def list_files(pattern: str = "*") -> dict[str, Any]:
        """List the files in the workspace, or those that match a pattern such as *.csv."""
        names = [space.name(path) for path in islice(space.walk(pattern), LISTED + 1)]
        return _at_most(LISTED, "files", names)

    @tool(effect="read", **_READ)
    def search_files(text: str, pattern: str = "*") -> dict[str, Any]:
        """Find the lines of text files that contain some text, such as "invoice"."""
        skipped: list[str] = []
        found = (m for path in space.walk(pattern) for m in _search(space, path, text, skipped))
        result = _at_most(MATCHES, "matches", list(islice(found, MATCHES + 1)))
        if skipped:
            result["not_searched"] = f"{len(skipped)} not text: {', '.join(skipped[:10])}"
        return result

    @tool(effect="read", **_READ)
    def read_file(path: str, encoding: str | None = None) -> str:
        """Read a text file, such as notes/plan.md."""
        if path.lower().endswith((".xlsx", ".xlsm", ".xls")):
            hint = f"Use query_tables: SELECT * FROM '{path}'"
            raise ToolError(f"{path} is a workbook.", "arguments", hint)
        return decode(space.read(path), path, encoding)[0]

    return [list_files, search_files, read_file]


def _writers(space: Sandbox) -> list[Tool]:
    changes = Changes(space)

    def existing(name: str) -> Path:
        space.file(name)
        return space.target(name)

    def planned(moves: list[Renaming]) -> list[FileMove]:
        found = [FileMove(existing(move.path), space.target(move.new_path)) for move in moves]
        sources = {move.source for move in found}
        if len(sources) < len(found) or sources & {move.target for move in found}:
            raise ToolError("A path is named twice.", "arguments", "Name each path once.")
        return found

    def doomed(paths: list[str]) -> list[Path]:
        return list(dict.fromkeys(map(existing, paths)))

    def in_bulk(moves: list[Renaming]) -> str | None:
        return f"It moves {len(moves)} files." if len(moves) > 1 else None

    @changes.tool("write", group="files", approval=overwriting)
    def write_file(
        path: Annotated[str, space.inside], content: str, ctx: ToolContext, overwrite: bool = False
    ) -> Any:
        """Write a text file, such as notes/plan.md. Not for tables."""
        if path.lower().endswith((".xlsx", ".xlsm", ".xls", ".csv", ".tsv")):
            hint = "Use merge_tables or save_table. For new rows: SELECT * FROM (VALUES ...) t(...)"
            raise ToolError(f"{path} is a table.", "arguments", hint)
        return changes.write(ctx, path, content.encode(), overwrite, {"written": path})

    @changes.tool("write", group="files", approval=in_bulk, precheck=planned)
    def move_files(moves: Annotated[list[Renaming], Field(min_length=1)], ctx: ToolContext) -> Any:
        """Move or rename files, all in one call, such as a.txt to old/a.txt. Never overwrites."""
        return changes.move(ctx, planned(moves), {"moved": len(moves)})

    @changes.tool("danger", group="files", precheck=doomed)
    def delete_files(
        paths: Annotated[list[str], Field(min_length=1), space.inside], ctx: ToolContext
    ) -> Any:
        """Delete files, all in one call. Name each, such as old/a.txt; not patterns or folders."""
        found = doomed(paths)
        return changes.delete(ctx, found, {"deleted": len(found)})

    return [write_file, move_files, delete_files]


def _search(space: Sandbox, path: Path, text: str, skipped: list[str]) -> Iterator[str]:
    name, wanted = space.name(path), unicodedata.normalize("NFC", text).lower()
    try:
        content = unicodedata.normalize("NFC", decode(space.read(name), name)[0])
    except ToolError:
        skipped.append(name)
        return
    for number, line in enumerate(content.splitlines(), 1):
        if (at := line.lower().find(wanted)) >= 0:
            yield f"{name}:{number}: {line[max(at - _EXCERPT, 0) : at + len(text) + _EXCERPT]}"


def _at_most(limit: int, key: str, items: list[str]) -> dict[str, Any]:
    more = {"note": f"Only the first {limit}. Narrow the pattern."} if len(items) > limit else {}
    return more | {key: items[:limit]}
