"""Tables from the workspace, alone or stacked."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct
from surestep.tools.builtin.tables.columns import Column, read_columns
from surestep.tools.builtin.tables.formats import XLS, XLSX, read_separated, read_sheets
from surestep.tools.builtin.tables.grids import Source, require_room
from surestep.tools.builtin.tables.layout import find_table
from surestep.tools.builtin.workspace import Sandbox

_ENDINGS = (".csv", ".tsv", ".xls", ".xlsx", ".xlsm")


class Table(NamedTuple):
    name: str
    columns: list[Column]
    notes: list[str]  # What was left out or assumed in reading it.


def load(space: Sandbox, names: Sequence[str], but: Path | None = None) -> list[Table]:
    """Each table that the names stand for, once. A pattern never matches `but`."""
    sources = (each for name in names for each in _expand(space, Source.parse(name), but))
    tables, cells = {}, 0
    for source in dict.fromkeys(sources):
        if not source.path.lower().endswith((*_ENDINGS, ".txt")):
            raise ToolError(f"{source} cannot be read as a table. Save it as .xlsx or .csv.")
        data = space.read(source.path)  # Many an exported `.xls` is text inside.
        for grid in (read_sheets if data.startswith((XLS, XLSX)) else read_separated)(source, data):
            require_room(source, cells := cells + sum(map(len, grid.rows)))
            columns = read_columns(grid, *find_table(grid))
            tables[str(grid.source)] = Table(str(grid.source), columns, grid.notes)
    return list(tables.values())


def stack(tables: Sequence[Table]) -> Table:
    """One table under another, matched by column name, with each row's `source`."""
    parts = [_by_name(table.columns) for table in tables]
    places = [place for table in tables for place in table.columns[0].places]
    joined: dict[str, Column] = {}
    for key, column in (each for part in parts for each in part.items()):
        joined.setdefault(key, Column(column.name, places, [], []))
    notes = []
    for table, part in zip(tables, parts, strict=True):
        height = len(table.columns[0].places)
        for key, column in joined.items():
            column.extend(part.get(key) or Column("", [], [""] * height, [None] * height))
            notes += [] if key in part else [f"{table.name} has no column {column.name}."]
    if all(len(part) < len(joined) for part in parts):
        hint = "If they are the same thing, match them in SQL with AS and UNION ALL."
        raise ToolError(f"The columns differ: {' '.join(notes[:10])}", "arguments", hint)
    notes += [note for table in tables for note in table.notes]
    name = distinct([*(column.name for column in joined.values()), "source"])[-1]
    origins = [table.name for table in tables for _ in table.columns[0].places]
    return Table("merged", [*joined.values(), Column(name, places, [*origins], origins)], notes)


def _by_name(columns: list[Column]) -> dict[str, Column]:
    """Columns by a loose name: `Order Id` is `order_id`, unless one table has both."""
    loosely = {column.name.casefold().replace("_", " "): column for column in columns}
    return loosely if len(loosely) == len(columns) else {c.name.casefold(): c for c in columns}


def _expand(space: Sandbox, source: Source, but: Path | None) -> Iterator[Source]:
    path, pattern = space.locate(source.path), source.path.removeprefix("./")
    found = [] if path.is_file() else space.walk(pattern if path.suffix else f"{pattern}.*")
    # `~$a.xlsx` is the lock file of a workbook that is open in Excel.
    matches = [p for p in found if p.suffix.lower() in _ENDINGS and p != but and p.name[:2] != "~$"]
    if "*" in pattern and "**" not in pattern:
        matches = [p for p in matches if space.name(p).count("/") == pattern.count("/")]
    if not matches or (len(matches) > 1 and "*" not in pattern):
        matches = [space.file(source.path)]
    return (source.model_copy(update={"path": space.name(p.resolve())}) for p in matches)
