"""What each column holds. A doubtful one stays text."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from surestep.state.errors import ToolError
from surestep.tools.builtin.tables import spellings
from surestep.tools.builtin.tables.grids import Grid, Row, Source
from surestep.tools.builtin.tables.spellings import CODE, MISSING, Merged, Number

_WAYS: dict[type, Any] = {
    Number: (spellings.number, spellings.MARKS, "decimal", "may have decimals or thousands"),
    datetime: (spellings.date, spellings.ORDERS, "dates", "may have its day or its month first"),
}
_POINTED = r"(?ms)(?=.*\d,)(.*[$£¥\u3040-\ud7a3]|(?=.*^\d+$).*,\d\d0$)"
"""What shows that commas mark thousands: money, CJK, or 950 beside 1,200."""
_FIGURE = (
    r"(?!\d+$|\d{4}(-\d\d|-?[QW]\d+)$|\d\d:\d\d(:\d\d)?$)([^\w#]*\d[\d\W]*\D{0,9}"
    r"|.{0,30}(\d[.,:]\d|\d[月万]|(?<!-)\b(19|20)\d\d\b).{0,30})"
)
"""An amount or date in an unknown spelling."""
SUMMED, MEASURED, NAMED, STARRED = 1, 2, 3, 4
"""A column's uses: added up, sorted, named, or shown by `*`."""


@dataclass
class Column:
    name: str
    places: list[tuple[Source, int]]
    cells: list[str]  # As they are written.
    values: list[Any]  # As they are read.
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
        """The notes for a use, unless one forbids it."""
        if doubts := [text for text, forbidden in self.notes.items() if use <= forbidden]:
            raise ToolError(doubts[0], "arguments", "If it is no record, use skip= or header=.")
        if use > SUMMED and self.kind is Number and (cut := _cut(self.cells)):
            self.note(f"has {cut[0]}, read as {cut[0][:-1]}. For codes, use text={self.name}")
        return list(self.notes)


def read_columns(grid: Grid, names: dict[str, int], rows: list[Row]) -> list[Column]:
    """One file's columns, read as it writes numbers and dates."""
    places = [(grid.source, row.number) for row in rows]
    columns = [Column(n, places, [row.cells[at] for row in rows], []) for n, at in names.items()]
    free = [c for c in columns if c.name.lower() not in map(str.lower, grid.source.text)]
    for column in free:
        column.kind = spellings.kind_of(column.cells, column.name)
    # The clear columns decide for the others.
    shown = {way for c in free if len(ways := _readings(c, 1000)) == 1 for way in ways}
    for at, column in enumerate(columns):
        leading = any(c.kind is Number for c in columns[at + 1 :])
        if column.kind is Number and Merged in map(type, column.cells):
            _unmerge(column, leading)
        coded = column.kind is Number and _has_codes(column, leading and not grid.source.decimal)
        if column.kind is not str and not coded:
            _parse(column, grid, shown)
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


def _readings(column: Column, rows: int | None = None, way: str = "") -> dict[str, Any]:
    """Each cell's value, in the stated way or in those that fit best."""
    parse, ways, *_ = _WAYS.get(column.kind, (None, ()))
    cells = dict.fromkeys(column.cells[:rows])
    read = {w: {c: v for c in cells if (v := parse(c, w))} for w in ([way] if way else ways)}
    return {w: values for w, values in read.items() if len(values) == max(map(len, read.values()))}


def _parse(column: Column, grid: Grid, shown: set[str]) -> None:
    cells = [cell for cell in dict.fromkeys(column.cells) if cell.lower() not in MISSING]
    named = re.search(r"(?i)(\b|_)date|datum|日期|^day$", column.name)
    if days := named and all(re.fullmatch(r"[2-7]\d{4}([.,]\d+)?", cell) for cell in cells):
        column.kind = datetime
        column.note("is read as day numbers")
    _, known, option, why = _WAYS[column.kind]
    readings = _readings(column, way="excel" if days else getattr(grid.source, option))
    ways, text = list(readings), "\n".join([column.name, *cells])
    if len(shown & {*known}) == 1 and not ("point" in shown and re.search(r"\$.*\.", text)):
        ways = [way for way in ways if way in shown] or ways
    elif grid.separator == "," and "point" in ways and re.match(_POINTED, text):
        ways = ["point"]
    elif ways == ["dmy", "ymd"] and len({c[:2] for c in cells}) > 2 * len({c[6:8] for c in cells}):
        ways = ["dmy"]  # Days vary more than years.
    read = {cell: readings[ways[0]].get(cell, str(cell)) for cell in cells}
    column.values = list(map(read.get, column.cells))
    if odd := [c for way in ways[1:] for c in cells if readings[way].get(c, c) != read[c]]:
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
    """Gives a column one kind and unit, over all files."""
    kinds = Counter(map(type, filter(None, column.values)))
    column.kind = max(kinds, key=lambda kind: (kinds[kind], kind is not str), default=str)
    pairs = zip(column.values, column.cells, strict=True)
    units = {v.unit: cell for v, cell in pairs if type(v) is Number and any(v)}
    column.unit, *others = sorted(units, reverse=True) or [""]
    if len(kinds) > 1 and (datetime in kinds or not any(map(CODE.fullmatch, column.cells))):
        odd = next(at for at, v in enumerate(column.values) if v and type(v) is not column.kind)
        column.doubt(column.cells[odd], "is not like the others")
    # A bare number is in the others' currency, but not in `%` or `k`.
    elif others and (others != [""] or not spellings.is_currency(column.unit)):
        column.doubt(units[column.unit], f"is in another unit than {units[others[0]]}")
    if any(column.notes.values()) or len(kinds) > 1:
        column.kind, column.unit, column.values = str, "", [cell or None for cell in column.cells]
    elif column.kind is Number:
        column.values = [v and v.value for v in column.values]
    if column.unit:
        column.note(f"is in {column.unit}")
    if empty := column.values.count(None):
        column.note(f"has no value in {empty} of {len(column.cells)} rows")
    return column
