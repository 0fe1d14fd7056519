"""Tables from the workspace, alone or stacked."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct
from surestep.tools.builtin.tables import grids
from surestep.tools.builtin.tables.columns import Column, Value, read_columns, text_column
from surestep.tools.builtin.tables.grids import Cell, Source
from surestep.tools.builtin.tables.layout import find_table
from surestep.tools.builtin.tables.spellings import is_code, is_missing
from surestep.tools.builtin.workspace import Sandbox


class Table(NamedTuple):
    name: str
    columns: list[Column]
    notes: list[str]
    """What was left out or assumed in reading it."""

    @property
    def height(self) -> int:
        return len(self.columns[0].values)


def load(space: Sandbox, names: Sequence[str], but: Path | None = None) -> list[Table]:
    """Each table that the names stand for, once. A pattern never matches `but`."""
    sources = (each for name in names for each in _expand(space, Source.parse(name), but))
    tables: dict[str, Table] = {}
    cells = 0
    for source in dict.fromkeys(sources):
        for grid in grids.read_grids(source, space.read(source.path)):
            if (cells := cells + sum(map(len, grid.rows))) > grids.CELLS:
                raise ToolError(f"The tables have more than {grids.CELLS:,} cells.")
            layout = find_table(grid)
            columns, name = read_columns(grid, layout), str(grid.source)
            tables[name] = Table(name, columns, [*layout.notes, *_remarks(name, columns)])
    return list(tables.values())


def stack(tables: Sequence[Table]) -> Table:
    """One table under another, matched by column name, with each row's `source`."""
    parts = [_by_name(table.columns) for table in tables]
    names = {key: column.name for part in parts for key, column in part.items()}
    shapes = {frozenset(part): table for part, table in zip(parts, tables, strict=True)}
    for (one, first), (other, second) in combinations(shapes.items(), 2):
        if one - other and other - one:
            has, lacks = names[min(one - other)], names[min(other - one)]
            why = f"{first.name} has {has}, but {second.name} has {lacks}."
            hint = "If they are the same thing, match them in SQL with AS and UNION ALL."
            raise ToolError(f"The columns differ: {why}", "arguments", hint)
    notes = [note for table in tables for note in table.notes]
    columns = []
    for key in names:
        pieces = [(table, part.get(key)) for table, part in zip(tables, parts, strict=True)]
        columns.append(_joined(pieces))
        notes += [f"{t.name} has no column {names[key]}." for t, piece in pieces if not piece]
    name = distinct([*(column.name for column in columns), "source"])[-1]
    origins = [table.name for table in tables for _ in range(table.height)]
    return Table("merged", [*columns, text_column(name, origins)], notes)


def _by_name(columns: list[Column]) -> dict[str, Column]:
    """Columns by a loose name: `Order Id` is `order_id`, unless one table has both."""
    loosely = {column.name.casefold().replace("_", " "): column for column in columns}
    return loosely if len(loosely) == len(columns) else {c.name.casefold(): c for c in columns}


def _expand(space: Sandbox, source: Source, but: Path | None) -> Iterator[Source]:
    path = space.locate(source.path)
    if path.is_file():
        matches = [path]
    else:
        found = space.walk(source.path if "*" in source.path or path.suffix else f"{source.path}.*")
        readable = (p for p in found if p.name.lower().endswith((".csv", ".tsv", *grids.WORKBOOKS)))
        # `~$a.xlsx` is the lock file of a workbook that is open in Excel.
        matches = [p for p in readable if p != but and not p.name.startswith("~$")]
        if "*" in source.path:
            depth = source.path.removeprefix("./").count("/")
            deep = "**" in source.path
            matches = [p for p in matches if deep or space.name(p).count("/") == depth]
        if not matches or (len(matches) > 1 and "*" not in source.path):
            matches = [space.file(source.path)]
    for match in matches:
        yield source.model_copy(update={"path": space.name(match.resolve())})


def _remarks(table: str, columns: list[Column]) -> Iterator[str]:
    for column in columns:
        if column.unit:
            yield f"{table}: {column.name} is in {column.unit}."
        if column.kind != "text" and (missing := column.values.count(None)):
            yield f"{table}: {column.name} has no value in {missing} of {len(column.values)} rows."


def _joined(pieces: list[tuple[Table, Column | None]]) -> Column:
    present = [(table, column) for table, column in pieces if column]
    filled = [(t, c) for t, c in present if not all(map(is_missing, c.cells))] or present[:1]
    name, (first, like) = present[0][1].name, filled[0]
    cells: list[Cell] = []
    values: list[Value] = []
    for table, column in pieces:
        cells += column.cells if column else [""] * table.height
        alike = column and column.kind == like.kind
        values += column.values if column and alike else [None] * table.height
    doubted = sorted((c for _, c in filled if c.doubt), key=lambda c: not c.ambiguous)
    text = text_column(name, cells)
    if doubted:
        return text._replace(doubt=doubted[0].doubt, ambiguous=doubted[0].ambiguous)
    for table, column in filled:
        if column.kind != like.kind:
            kinds = f"{like.kind} in {first.name} but {column.kind} in {table.name}"
            doubt = f"{name} is {kinds}. Correct it, or read it as text with ?text={name}."
            return text if any(map(is_code, cells)) else text._replace(doubt=doubt)
        if column.unit != like.unit:
            units = [
                f"in {c.unit or 'no stated unit'} in {t.name}"
                for t, c in ((first, like), (table, column))
            ]
            fix = f"Convert them in SQL, or keep them as written with ?text={name}."
            return text._replace(doubt=f"{name} is {' but '.join(units)}. {fix}", ambiguous=True)
    return Column(name, like.kind, values, cells, like.unit)
