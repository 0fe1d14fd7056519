"""What each column holds. One that could be read in two ways is kept as text, with its doubt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from surestep.state.base import shorten
from surestep.tools.builtin.tables import spellings
from surestep.tools.builtin.tables.grids import Cell, Grid, Merged, Number, Row, Source, as_text
from surestep.tools.builtin.tables.spellings import is_code, is_currency, is_missing

KINDS = {Number: "number", datetime: "date", str: "text"}
_WAYS: dict[type, Any] = {
    Number: (spellings.number, spellings.MARKS, "decimal", "may have decimals or thousands"),
    datetime: (spellings.date, spellings.ORDERS, "dates", "may have its day or its month first"),
}
_POINTED = r"(?ms)\A[^,]*\Z|[$£¥￥元]|\A(?=.*^\d+$).*,\d\d0$"
"""In a file of commas, what shows a decimal point: no comma, money, or 950 beside 1,200."""
_FIGURE = (
    r"(\W*|[A-Z][a-z]{1,2}\W+)\d[\d\W]*\w{0,9}\W?|[〇一二三四五六七八九十百千万亿年月日元]{2,}"
    r"|.{0,12}(\d[.,]\d|\d[月万]|(?<!\w-)\b(19|20)\d\d\b).{0,20}|.{0,40}\d:\d\d.{0,40}"
)
"""An amount or a date, in a spelling that is not known."""
_DAY_NUMBER = r"(?m)^[2-7]\d{4}([.,]\d+)?$"
_SORTS_AS_TEXT = r"\d{4}(-\d\d|-?[QW]\d+)|\d\d:\d\d(:\d\d)?"


@dataclass
class Column:
    name: str
    places: list[tuple[Source, int]]
    cells: list[Cell]  # As they are written.
    values: list[Any]  # As they are read.
    notes: list[str] = field(default_factory=list)  # Each goes after its name.
    doubt: str = ""
    """Why it cannot be calculated with or compared by size, and what to do."""
    ambiguous: bool = False
    """Its cells may mean two things, so that it cannot even be shown by name, matched or merged."""
    kind: type = str
    unit: str = ""

    def extend(self, other: "Column") -> None:
        self.cells += other.cells
        self.values += other.values
        self.notes += [note for note in other.notes if note not in self.notes]
        self.ambiguous, self.doubt = max((each.ambiguous, each.doubt) for each in (self, other))

    def question(self, cell: Cell, why: str, option: str = "text", *values: str) -> None:
        source, row = self.places[self.cells.index(cell)]
        fix = " or ".join(source.using(option, value) for value in values or [self.name])
        place = f"{source}, row {row}, column {self.name}: {shorten(as_text(cell), 40)!r}"
        if not self.ambiguous:
            self.doubt, self.ambiguous = f"{place} {why}. Correct it, or use {fix}.", bool(values)


def read_columns(grid: Grid, names: dict[str, int], rows: list[Row]) -> list[Column]:
    """One file's columns, with numbers and dates read as that file writes them."""
    places = [(grid.source, row.number) for row in rows]
    columns = [Column(n, places, [row.cells[at] for row in rows], []) for n, at in names.items()]
    stated = {name.casefold() for name in grid.source.text}
    for column in columns:
        if column.name.casefold() not in stated:
            column.kind = spellings.kind_of(column.cells, column.name)
    # How the file's unmistakable columns are written decides for the others.
    shown = {ways[0] for c in columns if len(ways := _fitting(c.kind, c.cells[:1000])) == 1}
    for column in columns:
        if Merged in map(type, column.cells):
            _unmerge(column, columns)
        if column.kind is datetime or (column.kind is Number and not _has_codes(column.cells)):
            _parse(column, grid, shown)
        elif column.name.casefold() not in stated:
            _check_text(column, grid.encoding)
        column.values = column.values or [as_text(cell) or None for cell in column.cells]
    if columns[0].kind is str and "" in columns[0].cells:
        columns[0].notes.append("is empty in some rows, which may belong to the label above them.")
    return columns


def _unmerge(column: Column, columns: list[Column]) -> None:
    """A label merged over several rows belongs to each. An amount must count once."""
    label = r"\d*" if column is columns[0] else r"((19|20)\d\d)?"
    beside = any(other.kind is Number and other is not column for other in columns)
    if column.kind is str or (beside and all(re.fullmatch(label, str(c)) for c in column.cells)):
        for at in (at for at, cell in enumerate(column.cells) if type(cell) is Merged):
            column.cells[at] = column.cells[at - 1]
    else:
        column.notes.append("has merged numbers, each counted once. If labels, read it as text.")


def _has_codes(cells: list[Cell]) -> bool:
    """Whether there is a code such as `007`, or `1.1` beside `1.10` and no sign of amounts."""
    plain = all(re.fullmatch(r"(\d+(\.[1-9]\d?)?)?", str(cell)) for cell in cells)
    tens = {str(cell)[:-1] for cell in cells if plain and re.search(r"\.[1-4]0$", str(cell))}
    return not tens.isdisjoint(cells) or any(map(is_code, cells))


def _fitting(kind: type, cells: Sequence[Cell]) -> list[str]:
    parse, ways, *_ = _WAYS.get(kind, (None, ()))
    return [way for way in ways if all(parse(cell, way) or is_missing(cell) for cell in cells)]


def _parse(column: Column, grid: Grid, shown: set[str]) -> None:
    present = [cell for cell in dict.fromkeys(column.cells) if not is_missing(cell)]
    text = "\n".join(map(str, present))
    if re.search("(?i)date|datum|日期", column.name) and not re.sub(_DAY_NUMBER, "", text).strip():
        column.kind = datetime
        if grid.source.dates != "excel":
            column.question(present[0], "may be a day number", "dates", "excel")
    parse, known, option, why = _WAYS[column.kind]
    typed = [c for c in present if isinstance(c, str) and not re.match(r"-?\d+$|\d{4}[-/]", c)]
    nearest = max(known, key=lambda way: sum(bool(parse(cell, way)) for cell in typed[:200]))
    ways = _fitting(column.kind, typed) or [nearest]
    if stated := getattr(grid.source, option):
        ways = [stated]
    elif len(shown & {*known}) == 1:
        ways = [way for way in ways if way in shown] or ways
    elif grid.separator == "," and "point" in ways and re.search(_POINTED, text):
        ways = ["point"]
    elif ways == ["dmy", "ymd"] and len({c[:2] for c in typed}) > 2 * len({c[6:8] for c in typed}):
        ways = ["dmy"]  # In 15/01/24, 20/01/24 and 22/01/24, it is the day that varies.
    read = {cell: parse(cell, ways[0]) or as_text(cell) for cell in present}
    column.values = list(map(read.get, column.cells))
    if odd := next((c for way in ways[1:] for c in typed if parse(c, way) != read[c]), None):
        column.question(odd, why, option, *ways)
    zones = re.findall(rf"(?im):\d\d(?:\.\d+)?(?: ?[ap]m)? ?({spellings.ZONE})$", text)
    if named := set(zones) - {"", "Z", "+00:00", "+0000"}:
        column.notes.append(f"has times as written, in {', '.join(sorted(named))}.")


def _check_text(column: Column, encoding: str) -> None:
    sample = list(dict.fromkeys(c for c in column.cells[:1000] if isinstance(c, str) and c))
    short = [text for text in sample if all("\xc0" <= letter < "\u0800" for letter in text)]
    mixed = [t for t in short if len({unicodedata.name(c, "")[:4] for c in t}) > 1]
    if encoding == "utf-8" and 2 * len(mixed) > len(sample):
        column.question(mixed[0], "mixes alphabets", "encoding", "gb18030", "utf-8")
    if encoding.startswith(("Windows", "ISO")) and not "".join(sample).isascii():
        column.notes.append(f"is read as {encoding}. If its letters look wrong, add the encoding.")
    dated = re.search(spellings.DATE_NAME, column.name)
    figures = [t for t in sample if re.fullmatch(_FIGURE, t) and (dated or not is_code(t))]
    if 2 * len(figures) > len(sample) and not all(re.fullmatch(_SORTS_AS_TEXT, f) for f in figures):
        column.question(figures[0], "is no number or date, and compares as text")


def settle(column: Column) -> Column:
    """Gives a column one kind and unit, once it has the rows of all files. Else it is text."""
    kinds = Counter(map(type, filter(None, column.values)))
    column.kind = max(kinds, key=lambda kind: (kinds[kind], kind is not str), default=str)
    numbers = (p for p in zip(column.values, column.cells, strict=True) if type(p[0]) is Number)
    units = {number.unit: cell for number, cell in numbers if any(number)}
    column.unit, *others = sorted(units, reverse=True) or [""]
    if len(kinds) > 1 and (datetime in kinds or not any(map(is_code, column.cells))):
        odd = next(at for at, v in enumerate(column.values) if v and type(v) is not column.kind)
        column.question(column.cells[odd], f"is not a {KINDS[column.kind]} like the others")
    # A bare number among dollars is in dollars. Among `%` or `k` it may not be the like.
    elif others and (others != [""] or not is_currency(column.unit)):
        column.question(units[column.unit], f"is in another unit than {units[others[0]]}")
    if column.doubt or len(kinds) > 1:
        column.kind, column.unit = str, ""
        column.values = [as_text(cell) or None for cell in column.cells]
    elif column.kind is Number:
        column.values = [value and value.value for value in column.values]
        column.notes += [f"is in {column.unit}."] if column.unit else []
    if column.kind is not str and (empty := column.values.count(None)):
        column.notes.append(f"has no value in {empty} of {len(column.cells)} rows.")
    return column
