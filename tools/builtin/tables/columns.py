"""What each column holds. One that could be read in two ways is kept as text, with its doubt."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from surestep.state.base import shorten
from surestep.tools.builtin.tables import spellings
from surestep.tools.builtin.tables.grids import Cell, Grid, Source
from surestep.tools.builtin.tables.layout import Layout

Value = Decimal | datetime | str | None
Kind = Literal["number", "date", "text"]
_DATE_NAME = re.compile(r"(\b|_)(date|datum)(\b|_)|日期", re.IGNORECASE)
_ORDERS = ("dmy", "mdy")


class Column(NamedTuple):
    name: str
    kind: Kind
    values: Sequence[Value]
    cells: Sequence[Cell]
    """As they were written."""
    unit: str = ""
    doubt: str = ""
    """Why it cannot be calculated with, and what to do."""
    ambiguous: bool = False
    """The doubt is about what its cells mean, so they cannot be put beside another file's."""


class _Cells(NamedTuple):
    """One column while it is being read."""

    source: Source
    name: str
    cells: Sequence[Cell]
    rows: Sequence[int]
    present: list[Cell]
    """Each different cell that is not empty or `n/a`."""

    def doubted(self, cell: Cell, why: str, fix: str = "", ambiguous: bool = False) -> Column:
        place = f"{self.source}, row {self.rows[self.cells.index(cell)]}, column {self.name}"
        fix = fix or f"Correct the file, or read it as text: {self.source.using('text', self.name)}"
        doubt = f"{place}: {shorten(as_text(cell) or '', 40)!r} {why}. {fix}."
        return text_column(self.name, self.cells)._replace(doubt=doubt, ambiguous=ambiguous)

    def choose(self, cell: Cell, why: str, option: str, one: str, other: str) -> Column:
        fix = f"Say which: {self.source.using(option, one)} or {option}={other}"
        return self.doubted(cell, why, fix, ambiguous=True)


def read_columns(grid: Grid, layout: Layout) -> list[Column]:
    numbers, found = [row.number for row in layout.rows], []
    for at, name in enumerate(layout.names):
        cells = [row.cells[at] for row in layout.rows]
        present = [cell for cell in dict.fromkeys(cells) if not spellings.is_missing(cell)]
        found.append(_Cells(grid.source, name, cells, numbers, present))
    as_written = {name.casefold() for name in grid.source.text}
    mark = grid.source.decimal or _decimal_mark(found)
    return [
        text_column(column.name, column.cells)
        if column.name.casefold() in as_written
        else _read(column, mark, grid.separator)
        for column in found
    ]


def text_column(name: str, cells: Sequence[Cell]) -> Column:
    return Column(name, "text", list(map(as_text, cells)), cells)


def as_text(cell: Cell) -> str | None:
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return f"{cell:f}" if isinstance(cell, Decimal) else cell or None


def _decimal_mark(columns: list[_Cells]) -> str | None:
    """The mark that the file's unmistakable amounts use, if they all use the same."""
    marks: set[str] = set()
    for column in columns:
        sample = column.present[:1000]
        fits = [m for m in ("point", "comma") if all(spellings.number(c, m) for c in sample)]
        marks.update(fits if len(fits) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def _read(column: _Cells, mark: str | None, separator: str | None) -> Column:
    present = column.present
    sample = present[:: len(present) // 200 + 1]
    numbers = sum(bool(spellings.any_number(cell)) for cell in sample)
    dates = sum(any(spellings.date(cell, order) for order in _ORDERS) for cell in sample)
    named_a_date = _DATE_NAME.search(column.name)
    if present and (2 * dates >= len(sample) or (named_a_date and column.source.dates == "excel")):
        return _dates(column)
    if not present or 2 * numbers < len(sample) or any(map(spellings.is_code, present)):
        return text_column(column.name, column.cells)
    read = _numbers(column, mark, separator)
    if named_a_date and all(20_000 < v < 80_000 for v in read.values if isinstance(v, Decimal)):
        fix = f"If it is, use {column.source.using('dates', 'excel')}; if not, text={column.name}"
        return read if read.doubt else column.doubted(present[0], "may be a day number", fix, True)
    return read


def _numbers(column: _Cells, mark: str | None, separator: str | None) -> Column:
    marks = [column.source.decimal] if column.source.decimal else ["point", "comma"]
    # Between commas, a point in a number that needs no quotes is a decimal point.
    if separator == "," and not mark and not any("," in str(cell) for cell in column.present):
        marks = ["point"]
    readings: dict[str, dict[Cell, spellings.Number | None]] = {}
    for each in marks:
        if all(spellings.number(cell, each) for cell in column.present[:50]):
            reading = {cell: spellings.number(cell, each) for cell in column.present}
            readings |= {each: reading} if all(reading.values()) else {}
    if not readings:
        best = mark or max(
            marks, key=lambda m: sum(bool(spellings.number(c, m)) for c in column.present)
        )
        odd = next(cell for cell in column.present if not spellings.number(cell, best))
        return column.doubted(odd, "is not a number like the others")
    read, *others = [readings[mark]] if mark in readings else readings.values()
    if odd := next((cell for cell in read if others and others[0][cell] != read[cell]), ""):
        return column.choose(odd, "may have decimals or thousands", "decimal", "point", "comma")
    found = {cell: number for cell, number in read.items() if number}
    units = {number.unit: cell for cell, number in found.items() if number.unit or number.value}
    # A bare number among dollars is in dollars. Among `%`, `k` or `万元` it may not be the like.
    named = units.keys() - {""}
    if len(units) > 1 and (len(named) > 1 or not spellings.CURRENCY.fullmatch(max(named))):
        return column.doubted(list(units.values())[1], "is in another unit than the others")
    values = [found[cell].value if cell in found else None for cell in column.cells]
    return Column(column.name, "number", values, column.cells, max(units, default=""))


def _dates(column: _Cells) -> Column:
    stated, present = column.source.dates, column.present
    orders = [stated] if stated else _ORDERS
    readings = [{cell: spellings.date(cell, order) for cell in present} for order in orders]
    readings.sort(key=lambda reading: sum(value is None for value in reading.values()))
    read, other = readings[0], readings[-1]
    if odd := [cell for cell in present if read[cell] is None]:
        return column.doubted(odd[0], "is not a date like the others")
    unsure = [cell for cell in present if other[cell] != read[cell]] if all(other.values()) else []
    if unsure or (not stated and all(map(spellings.has_short_year, present))):
        cell = (unsure or present)[0]
        return column.choose(cell, "may have its day or its month first", "dates", *_ORDERS)
    return Column(column.name, "date", [read.get(cell) for cell in column.cells], column.cells)
