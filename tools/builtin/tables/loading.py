"""The workspace's tables, alone or stacked."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from surestep.state.errors import ToolError

from ..rows import distinct
from ..workspace import Sandbox
from .columns import Column, settle
from .formats import read_grids
from .grids import Source, require_room
from .layout import read_table

_ENDINGS = (".csv", ".tsv", ".xls", ".xlsx", ".xlsm")


class Table(NamedTuple):
    name: str
    columns: list[Column]
    notes: list[str]


def load(space: Sandbox, names: list[str], but: Path | None = None) -> list[Table]:
    sources = dict.fromkeys(s for n in names for s in _expand(space, Source.parse(n), but))
    return _read(space.root, *((source, hash(space.read(source.path))) for source in sources))


@lru_cache(4)
def _read(root: Path, *files: tuple[Source, int]) -> list[Table]:
    """Kept until a file's hash changes."""
    tables = list[Table]()
    for source, _ in files:
        if not source.path.lower().endswith((*_ENDINGS, ".txt")):
            raise ToolError(f"{source} is no table. Save it as .xlsx or .csv.")
        for grid in read_grids(source, (root / source.path).read_bytes()):
            tables.append(Table(str(grid.source), read_table(grid), grid.notes))
            require_room(source, sum(len(c.cells) for t in tables for c in t.columns))
    return tables


def stack(tables: list[Table], sourced: bool = False) -> Table:
    parts = [_by_name(t.columns) for t in tables]
    places = [place for t in tables for place in t.columns[0].places]
    columns, notes = [], [note for t in tables for note in t.notes]
    for key in dict.fromkeys(key for part in parts for key in part):
        column = Column(next(part[key].name for part in parts if key in part), places, [], [])
        for table, part in zip(tables, parts, strict=True):
            if not (own := part.get(key)):
                notes.insert(0, f"{table.name} has no column {column.name}.")
                height = len(table.columns[0].places)
                own = Column("", [], [""] * height, [None] * height)
            column.cells += own.cells
            column.values += own.values
            column.notes |= own.notes
        columns.append(settle(column))
    if all(len(part) < len(columns) for part in parts):
        hint = "If they are the same, match them in SQL with AS and UNION ALL."
        raise ToolError(f"The columns differ: {' '.join(notes[:9])}", "arguments", hint)
    if sourced:
        origins = [str(source) for source, _ in places]
        name = distinct([*(c.name for c in columns), "source"])[-1]
        columns.append(Column(name, places, origins, origins))
    return Table("merged" if sourced else tables[0].name, columns, notes)


def _by_name(columns: list[Column]) -> dict[str, Column]:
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
