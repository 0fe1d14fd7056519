"""Finds a grid's header and records."""

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from itertools import pairwise, zip_longest

from surestep.state.errors import ToolError

from .columns import Column, read_columns
from .grids import Grid, Row
from .spellings import CODE, kind_of
from .totals import DOUBTFUL, ONE, SURE, WORD, Line, weigh

_TOP, _NONE = 60, Row(0, [])
_PAIR = r"[^\d\n]+\n(?!inf$)[^\W\d][^\d\n]*"
_PART = re.compile(r"(?i)\W*(of which|thereof|davon|其中)")


def read_table(grid: Grid) -> list[Column]:
    source = grid.source
    rows = [Row(*row) for row in enumerate(grid.rows, 1) if "".join(row[1]).strip("-–—=`*\x1a")]
    if not (rows := [row for row in rows if row.number not in source.skip]):
        raise ToolError(f"{source} is empty.")
    if max(map(len, grid.rows)) > 2_000:
        raise ToolError(f"{source} has more than 2,000 columns.")
    stated = next((row for row in rows if row.number == source.header), _NONE)
    number, names = header = _header(rows[:_TOP]) if source.header is None else stated
    rows = [row for row in rows if row.number > number and row.cells != names]
    columns = read_columns(grid, names, rows)
    worded = {c.name for c in columns if c.kind is not str and type(c.values[0]) is str}
    # A second row of names has those that the first lacks, or only groups.
    if names and worded and (worded - {*names} or re.fullmatch(_PAIR, "\n".join(rows[0].cells))):
        names = [below or name for name, below in zip_longest(names, rows[0].cells, fillvalue="")]
    for find in (_remarks, _totals):
        if found := {row.number: row for row in find(grid, rows, columns)}:
            for row in found.values():
                grid.notes.append(f"{source}: {row} is left out as a total or remark (see keep=).")
            rows = [row for row in rows if row.number not in found]
            columns = read_columns(grid, names, rows)
    if wide := [row for row in rows if names and any(row.cells[len(names) :])]:
        raise ToolError(grid.doubt(wide[:1], "has more cells than the header"), "arguments")
    # Only names above numbers or dates prove a header.
    proven = number == 1 and any(c.kind is not str and c.name in names for c in columns)
    if source.header is None and not proven:
        grid.notes.append(f"{source} has {f'{header} as its' if number else 'no'} header.")
    return columns


def _header(top: list[Row]) -> Row:
    """The first of the fullest rows of names."""
    half, numbers = max(len(row.filled) for row in top) / 2, {row.number for row in top}
    full = [row for row in top if len(row.filled) >= half]
    named = [a for a, b in pairwise([*full, [_NONE, *full][-2]]) if _has_names(a, b)]
    # One that begins a block is likelier than a title.
    heads = [a for a, b in pairwise(full) if b not in named and a.number - 1 not in numbers]
    return max(named, key=lambda r: (len(r.filled), r in heads), default=_NONE)


def _has_names(row: Row, other: Row) -> bool:
    alike = any(_shape(a) == _shape(b) != "" for a, b in zip(row.cells, other.cells, strict=False))
    return not alike and not any(_shape(c) is Decimal or CODE.fullmatch(c) for c in row.filled)


def _shape(cell: str) -> object:
    if (kind := kind_of([cell])) is not str and not re.fullmatch(r"(19|20)\d\d", cell):
        return kind
    pattern, found = re.subn(r"^\S+@\S+|\d+", "0", cell[:99])
    return pattern if found else ""


def _remarks(grid: Grid, rows: list[Row], columns: list[Column]) -> Iterator[Row]:
    """Footers, a second header, and sparse rows with a word for a value."""
    usual, footer = max((len(row.filled) for row in rows[:_TOP]), default=0), False
    typed = [c for c in columns if c.kind is not str]
    for at, row in enumerate(rows):
        sparse = 3 * len(row.filled) <= 2 * usual
        kinds = {type(c.values[at]) for c in typed} if sparse or not at else {datetime}
        if Decimal in kinds:
            dated = any(c.kind is datetime for c in typed)
            labelled = str in kinds and sum(type(c.values[at]) is str for c in columns) == 1
            footer = sparse and (labelled or (footer and dated))
        else:
            footer = str in kinds or (sparse and (footer or row.number > rows[at - 1].number + 1))
        if footer := footer and datetime not in kinds and row.number not in grid.source.keep:
            yield row


def _totals(grid: Grid, rows: list[Row], columns: list[Column]) -> list[Row]:
    numbered = columns[0].cells[:3] == ["1", "2", "3"]
    amounts = [at for at, c in enumerate(columns) if c.kind is Decimal and at >= numbered]
    texts = {v for c in columns for v in c.values if type(v) is str and len(v) < 60}
    words, parts, lines = {*filter(WORD.search, texts)}, {*filter(_PART.match, texts)}, []
    for row, values in zip(rows, zip(*(c.values for c in columns), strict=True), strict=True):
        if Decimal in (kinds := {*map(type, values)}):
            own = tuple(int(v * ONE) if type(v := values[at]) is Decimal else 0 for at in amounts)
            gaps = tuple(at for at, v in enumerate(values) if v is None)
            word = "".join(words.intersection(row.cells))
            lines.append(Line(row.number, own, values, gaps, datetime in kinds, word))
    marked = {row.number: DOUBTFUL for row in rows if parts.intersection(row.cells)}
    kept = dict.fromkeys(grid.source.keep, 0.0)
    weights = weigh(lines, {**kept}) | marked | kept
    if doubtful := [row for row in rows if 0 < weights.get(row.number, 0) < SURE]:
        grid.notes.append(grid.doubt(doubtful, "is counted, but may be a total, or part of a row"))
    return [row for row in rows if weights.get(row.number, 0) >= SURE]
