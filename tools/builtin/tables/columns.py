"""What each column holds. A doubtful one stays text."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from surestep.state.errors import ToolError

from ..rows import distinct
from .grids import Grid, Row, Source
from .spellings import CODE, DAY_NUMBER, MISSING, Merged, is_currency, kind_of, readings, units_of

_POINTED = r"(?ms)(?=.*\d,)(.*[$£¥\u3040-\ud7a3]|(?=.*^\d+$).*,\d\d0$)"
"""What shows that commas mark thousands: money, CJK, or 950 beside 1,200."""
_FIGURE = (
    r"(?!\d+$|\d{4}(-\d\d|-?[QW]\d+)$|\d\d:\d\d(:\d\d)?$)(=.*|[^\w#]*\d[\d\W]*\D{0,9}"
    r"|.{0,30}(\d[.,:]\d|\d[月万]|(?<!-)\b(19|20)\d\d\b).{0,30})"
)
"""An amount or date in an unknown spelling."""
SUMMED, MEASURED, NAMED, STARRED = 1, 2, 3, 4
"""A column's uses: added up, sorted, named, or shown by `*`."""


@dataclass
class Column:
    name: str
    places: list[tuple[Source, int]]
    cells: list[str]  # As written.
    values: list[Any]  # As read.
    notes: dict[str, int] = field(default_factory=dict)  # Each with the last use that it forbids.
    kind: type = str
    unit: str = ""

    def note(self, text: str) -> None:
        self.notes[f"{self.name} {text}."] = 0

    def doubt(self, cell: str, why: str, option: str = "text", *values: str) -> None:
        source, row = self.places[self.cells.index(cell)]
        fix = " or ".join(source.using(option, value) for value in values or [self.name])
        text = f"{source}, row {row}, column {self.name}: {cell[:40]!r} {why}. Use {fix}."
        self.notes[text] = NAMED if values else MEASURED

    def check(self, use: int) -> list[str]:
        if doubts := [text for text, forbidden in self.notes.items() if use <= forbidden]:
            raise ToolError(doubts[0], "arguments", "If it is no record, use skip= or header=.")
        if use > SUMMED and self.kind is Decimal and (cut := _cut(self.cells)):
            self.note(f"has {cut[0]}, read as {cut[0][:-1]}. For codes, use text={self.name}")
        return list(self.notes)


def read_columns(grid: Grid, names: list[str], rows: list[Row]) -> list[Column]:
    places = [(grid.source, row.number) for row in rows]
    table = enumerate(zip_longest(names, *(r.cells for r in rows), fillvalue=""), 1)
    used = [(name or f"column_{at}", cells) for at, (name, *cells) in table if name or any(cells)]
    names = distinct(" ".join(name.replace("\0", "").split()) for name, _ in used)
    columns = [Column(name, places, used[at][1], []) for at, name in enumerate(names)]
    free = [c for c in columns if c.name.lower() not in map(str.lower, grid.source.text)]
    for column in free:
        column.kind = kind_of(column.cells, column.name)
    read = {c.name: readings(c.cells, c.kind) for c in free}
    # The clear columns decide for the others.
    shown = {ways[0] for each in read.values() if len(ways := _best_ways(each)) == 1}
    for at, column in enumerate(columns):
        leading = any(c.kind is Decimal for c in columns[at + 1 :])
        if column.kind is Decimal and Merged in map(type, column.cells):
            _unmerge(column, leading)
        if column.kind is Decimal and _has_codes(column, leading and not grid.source.decimal):
            column.kind = str
        if column.kind is not str:
            _choose(column, grid, read[column.name], shown)
        elif column in free:
            _check_text(column, grid)
        column.values = column.values or [str(cell) or None for cell in column.cells]
    return columns


def _unmerge(column: Column, leading: bool) -> None:
    """A year ahead of the amounts is a label. An amount counts once."""
    if not leading or not all(re.fullmatch(r"(19|20)\d\d", cell) for cell in column.cells):
        column.cells = ["" if type(cell) is Merged else cell for cell in column.cells]
        column.note(f"has merged cells, counted once. For labels, use text={column.name}")


def _cut(cells: list[str]) -> list[str]:
    """The cells like `3.10`, if all may be codes."""
    plain = all(re.fullmatch(r"\d*(\.(?!00)\d\d?)?", cell) for cell in cells)
    return [cell for cell in cells if cell[-3::2] == ".0"] if plain else []


def _has_codes(column: Column, leading: bool) -> bool:
    """Finds `007`, or `1.9` beside `1.10` ahead of the amounts."""
    wholes = {cell[:-2] for cell in _cut(column.cells) if leading and cell[-2] != "5"}
    return any(cell[:-1] in wholes or CODE.fullmatch(cell) for cell in column.cells)


def _best_ways(read: dict[str, Any]) -> list[str]:
    return [way for way in read if len(read[way]) == max(map(len, read.values()))]


def _choose(column: Column, grid: Grid, read: dict[str, Any], shown: set[str]) -> None:
    """As stated, or as its file suggests."""
    option, why = "dates", "may have its day or its month first"
    if column.kind is Decimal:
        option, why = "decimal", "may have decimals or thousands"
    ways, text = _best_ways(read), "\n".join([column.name, *column.cells])
    if (stated := getattr(grid.source, option)) not in (None, "excel"):
        ways = [stated]
    elif shown & {*ways} and not ("point" in shown and re.search(r"\$.*\.", text)):
        ways = [way for way in ways if way in shown]
    elif grid.separator == "," and "point" in ways and re.match(_POINTED, text):
        ways = ["point"]
    elif ways == ["dmy", "ymd"]:  # Days vary more than years.
        days, years = ({cell[at : at + 2] for cell in read["dmy"]} for at in (0, 6))
        if len(days) > 2 * len(years) or (grid.separator == ";" and "." in text):
            del ways[1]
    values = read.get(ways[0], {})
    column.values = [
        values[c] if c in values else None if c.lower() in MISSING else str(c) for c in column.cells
    ]
    if column.kind is datetime and any(map(DAY_NUMBER.fullmatch, values)):
        column.note("is read as day numbers")
    if odd := [c for way in ways[1:] for c in values if read[way].get(c) != values[c]]:
        column.doubt(odd[0], why, option, *ways)
    if re.search(r":\d\d.*([-+]\d|[A-Z]{3})", text):
        column.note("has times as written, each in its own zone")


def _check_text(column: Column, grid: Grid) -> None:
    sample = list(filter(None, dict.fromkeys(column.cells[:1000])))
    mixed = [t for t in sample if min(t) > "À" and ord(min(t)) + 256 < ord(max(t)) < 0x800]
    if not grid.source.encoding and 2 * len(mixed) > len(sample):
        column.doubt(mixed[0], "mixes alphabets", "encoding", "gb18030", "utf-8")
    figures = [t for t in sample if re.fullmatch(_FIGURE, t) and not CODE.fullmatch(t)]
    if 2 * len(figures) >= len(sample) > 0:
        column.doubt(figures[0], "is no number or date, and compares as text")


def settle(column: Column) -> Column:
    """One kind and unit, over all files."""
    kinds = Counter[type](type(value) for value in column.values if value is not None)
    cells = zip(column.cells, column.values, strict=True)
    units = units_of([cell for cell, v in cells if type(v) is Decimal and (v or cell.strip("0.,"))])
    column.kind = max(kinds, key=lambda kind: (kinds[kind], kind is not str), default=str)
    column.unit, *others = sorted(units, reverse=True) or [""]
    if len(kinds) > 1 and (datetime in kinds or not any(map(CODE.fullmatch, column.cells))):
        odd = [v is None or type(v) is column.kind for v in column.values].index(False)
        column.doubt(column.cells[odd], "is not like the others")
    # A bare number is in the others' currency, but not in `%` or `k`.
    elif others and (others != [""] or not is_currency(column.unit)):
        column.doubt(units[column.unit], f"is in another unit than {units[others[0]]}")
    if any(column.notes.values()) or len(kinds) > 1:
        column.kind, column.unit, column.values = str, "", [cell or None for cell in column.cells]
    if column.unit:
        column.note(f"is in {column.unit}")
    if empty := len(column.cells) - kinds.total():
        column.note(f"has no value in {empty} of {len(column.cells)} rows")
    return column
