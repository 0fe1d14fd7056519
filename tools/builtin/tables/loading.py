"""Tables from the workspace, alone or stacked."""

from pathlib import Path
from typing import NamedTuple

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct
from surestep.tools.builtin.tables import formats, layout, totals
from surestep.tools.builtin.tables.columns import Column, read_columns, settle
from surestep.tools.builtin.tables.grids import Source, require_room
from surestep.tools.builtin.workspace import Sandbox

_ENDINGS = (".csv", ".tsv", ".xls", ".xlsx", ".xlsm")


class Table(NamedTuple):
    name: str
    columns: list[Column]
    notes: list[str]


def load(space: Sandbox, names: list[str], but: Path | None = None) -> list[Table]:
    """Each named table, once. A pattern never matches `but`."""
    sources = (each for name in names for each in _expand(space, Source.parse(name), but))
    tables, cells = {}, 0
    for source in dict.fromkeys(sources):
        if not source.path.lower().endswith((*_ENDINGS, ".txt")):
            raise ToolError(f"{source} is no table. Save it as .xlsx or .csv.")
        for grid in formats.read(source, space.read(source.path)):
            require_room(source, cells := cells + sum(map(len, grid.rows)))
            places, rows = layout.find_table(grid)
            columns = read_columns(grid, places, rows)
            if (records := totals.without_totals(grid, rows, columns)) != rows:
                columns = read_columns(grid, places, records)
            tables[grid.source] = Table(str(grid.source), columns, grid.notes)
    return list(tables.values())


def stack(tables: list[Table], sourced: bool = False) -> Table:
    """One table under another, by column name."""
    parts = [_by_name(t.columns) for t in tables]
    places = [place for t in tables for place in t.columns[0].places]
    joined: dict[str, Column] = {}
    for key, column in (each for part in parts for each in part.items()):
        joined.setdefault(key, Column(column.name, places, [], []))
    notes = [note for t in tables for note in t.notes]
    for table, part in zip(tables, parts, strict=True):
        height = len(table.columns[0].places)
        for key, column in joined.items():
            own = part.get(key) or Column("", [], [""] * height, [None] * height)
            column.cells += own.cells
            column.values += own.values
            column.notes |= own.notes
            if key not in part:
                notes.insert(0, f"{table.name} has no column {column.name}.")
    if all(len(part) < len(joined) for part in parts):
        hint = "If they are the same, match them in SQL with AS and UNION ALL."
        raise ToolError(f"The columns differ: {' '.join(notes[:9])}", "arguments", hint)
    columns = list(map(settle, joined.values()))
    if sourced:
        name = distinct([*(c.name for c in columns), "source"])[-1]
        origins = [str(source) for source, _ in places]
        columns.append(Column(name, places, origins, origins))
    return Table("merged" if sourced else tables[0].name, columns, notes)


def _by_name(columns: list[Column]) -> dict[str, Column]:
    """`Order Id` is `order_id`."""
    names = distinct(c.name.lower().replace("_", " ") for c in columns)
    return dict(zip(names, columns, strict=True))


def _expand(space: Sandbox, source: Source, but: Path | None) -> list[Source]:
    path, pattern = space.locate(source.path), source.path.removeprefix("./")
    found = [] if path.is_file() else space.walk(pattern if path.suffix else f"{pattern}.*")
    # `~$a.xlsx` is Excel's lock file.
    matches = [p for p in found if p.suffix.lower() in _ENDINGS and p != but and p.name[:2] != "~$"]
    if "*" in pattern and "**" not in pattern:
        matches = [p for p in matches if space.name(p).count("/") == pattern.count("/")]
    if not matches or (len(matches) > 1 and "*" not in pattern):
        matches = [space.file(source.path)]
    return [source.model_copy(update={"path": space.name(p.resolve())}) for p in matches]
