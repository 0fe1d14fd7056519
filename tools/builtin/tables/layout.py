"""Finds a grid's header and records, without remarks."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct
from surestep.tools.builtin.tables.grids import Grid, Row
from surestep.tools.builtin.tables.spellings import CODE, MISSING, Number, kind_of

_COLUMNS = 2_000
_TOP = 60


def find_table(grid: Grid) -> tuple[dict[str, int], list[Row]]:
    """Each column's place by its name, and the records."""
    source = grid.source
    rows = [Row(*row) for row in enumerate(grid.rows, 1) if row[0] not in source.skip]
    if not (rows := [row for row in rows if "".join(row.cells).strip("-–—=`*\x1a")]):
        raise ToolError(f"{source} is empty.")
    if (width := max(len(row.cells) for row in rows)) > _COLUMNS:
        raise ToolError(f"{source} has more than {_COLUMNS:,} columns.")
    number = _header(rows[:_TOP]) if source.header is None else source.header
    header = next((row for row in rows if row.number == number), Row(number, []))
    size = len(header.cells) or width
    for row in (*rows, header):
        row.cells.extend([""] * (width - len(row.cells)))
    body = [row for row in rows if row.number > number and row.cells != header.cells]
    names = [" ".join(cell.replace("\0", "").split()) for cell in header.cells]
    kinds = [kind_of([row.cells[at] for row in body], name) for at, name in enumerate(names)]
    # Only names above numbers or dates prove a header.
    proof = {name.lower() for name, kind in zip(names, kinds, strict=True) if kind is not str}
    if source.header is None and (header is not rows[0] or proof <= MISSING):
        grid.notes.append(f"{source} has {f'{header} as its' if number else 'no'} header.")
    body = list(_without_remarks(grid, header, body, kinds))
    if size < width and (wide := [row for row in body if any(row.cells[size:])]):
        raise ToolError(grid.doubt(wide[0], "has more cells than the header"), "arguments")
    used = [at for at in range(width) if names[at] or any(row.cells[at] for row in body)]
    names = distinct(names[at] or f"column_{at + 1}" for at in used)
    return dict(zip(names, used, strict=True)), body


def _header(top: list[Row]) -> int:
    """The first of the fullest rows of names, or 0."""
    half, numbers = max(len(row.filled) for row in top) / 2, {row.number for row in top}
    full = [row for row in top if len(row.filled) >= half]
    named = [a for a, b in pairwise([*full, [Row(0, []), *full][-2]]) if _names_things(a, b)]
    # A row that begins a block of values is likelier than a title.
    heads = [a for a, b in pairwise(full) if b not in named and a.number - 1 not in numbers]
    return max(named, key=lambda row: (len(row.filled), row in heads)).number if named else 0


def _names_things(row: Row, other: Row) -> bool:
    """Whether a row has no figure, and no cell like the one below."""
    alike = any(_shape(a) == _shape(b) != "" for a, b in zip(row.cells, other.cells, strict=False))
    return not alike and not any(_shape(c) is Number or CODE.fullmatch(c) for c in row.filled)


def _shape(cell: str) -> object:
    """A cell's kind of value, or a pattern such as `A-0`."""
    if (kind := kind_of([cell])) is not str and not re.fullmatch(r"(19|20)\d\d", cell):
        return kind
    pattern, found = re.subn(r"^\S+@\S+|\d+", "0", cell[:99])
    return pattern if found else ""


def _without_remarks(grid: Grid, header: Row, body: list[Row], kinds: list[type]) -> Iterator[Row]:
    """Leaves out footers, and sparse rows with a word for a value."""
    usual, dropped = max((len(row.filled) for row in body[:_TOP]), default=0), None
    for above, row in pairwise([header, *body]):
        sparse, apart = 3 * len(row.filled) <= 2 * usual, row.number > above.number + 1
        if (sparse or above is header) and row.number not in grid.source.keep:
            cells = [p for p in zip(kinds, row.cells, strict=True) if p[1].lower() not in MISSING]
            values = {kind_of([cell], "date") for kind, cell in cells if kind is not str} - {str}
            words = [kind is not str for kind, cell in cells if not re.search(r"\d", cell[:3])]
            if values:
                footer = above is dropped and datetime in kinds
                remark = sparse and datetime not in values and (footer or words == [True])
            else:
                remark = any(words[:1]) or (sparse and (apart or above is dropped))
            if remark:
                grid.notes.append(f"{grid.source}: {row} is left out as a remark or a total.")
                dropped = row
                continue
        yield row
