"""Numbers and dates as people type them. Each function gives `None` for anything else."""

import re
import unicodedata
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from surestep.tools.builtin.tables.grids import Cell

_MISSING = frozenset({"", "-", "--", "–", "—", "n/a", "na", "nan", "null", "none", "无"})
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,20})?")
_SYMBOL, _CODE = "[A-Z]{0,2}[$€£¥₹₩]", "USD|EUR|GBP|CNY|RMB|CHF|JPY"
CURRENCY = re.compile(f"{_SYMBOL}|{_CODE}|元")
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{_SYMBOL}|(?:{_CODE}) )? ?"
    r"(?P<inner>-?)(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<power>[eE][-+]?[0-9]{1,2})?"
    r"(?P<after> ?[%$€£¥]| ?[万亿]?元|kg|km|cm|mm|ml| [^\W\d]{1,4})?(?P<trailing>-?)"
)
_RAISED = re.compile("[⁰¹²³⁴-⁹①-⑳]")
"""A power or a footnote's mark, which would be normalized into one more digit."""
_DIGITS = {
    "point": re.compile(
        r"(0|[1-9]\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|)(?:\.(\d+))?"
    ),
    "comma": re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:n]: at for at, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_TIME = r"(?:[t ,]+(?P<h>\d\d?):(?P<i>\d\d)(?::(?P<s>\d\d)(?P<f>\.\d+)?)? ?(?P<half>[ap]m)?)?"
_DATES = [
    re.compile(pattern + _TIME)
    for pattern in (
        r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
        r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})",
        r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<y>\d{4}|\d\d)",
        r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<y>\d\d)",
        r"(?P<d>\d\d?)[-. ]+(?P<m>[a-z]{3,9})[-., ]+(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})[. ]+(?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{4})",
    )
]


class Number(NamedTuple):
    value: Decimal
    unit: str = ""


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.lower() in _MISSING


def is_code(cell: Cell) -> bool:
    """Digits that a number would spoil: `007`, `12E3`, a card, a phone number with its plus."""
    return isinstance(cell, str) and bool(re.fullmatch(r"0\d+|\d+E\d+|\d{16,}|\+\d{10,}", cell))


def is_value(cell: Cell) -> bool:
    """A number or a date, however it is read."""
    return bool(any_number(cell) or date(cell, "dmy") or date(cell, "mdy"))


def any_number(cell: Cell) -> Number | None:
    return number(cell, "point") or number(cell, "comma")


def number(cell: Cell, decimal: str) -> Number | None:
    if not isinstance(cell, str):
        return Number(cell) if isinstance(cell, Decimal) else None
    if _PLAIN.fullmatch(cell) and (decimal == "point" or "." not in cell):
        return Number(Decimal(cell))
    if len(cell) > 40 or is_code(cell) or _RAISED.search(cell):
        return None
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    owed = text.startswith("(") and text.endswith(")")
    found = _NUMBER.fullmatch(text[1:-1] if owed else text)
    if not found or not (digits := _DIGITS[decimal].fullmatch(found["digits"])):
        return None
    sign = "-" if owed or "-" in (found["sign"], found["inner"], found["trailing"]) else ""
    whole = re.sub(r"\D", "", digits[1]) or "0"
    value = Decimal(f"{sign}{whole}.{digits[2] or ''}{found['power'] or ''}")
    return Number(value, f"{found['before'] or ''}{found['after'] or ''}".strip())


def date(cell: Cell, order: str) -> datetime | None:
    if isinstance(cell, datetime):
        return cell
    if order == "excel" and (days := any_number(cell)) and 60 < days.value < 2_000_000:
        return datetime(1899, 12, 30) + timedelta(seconds=round(days.value * 86400))
    if not isinstance(cell, str) or not 6 <= len(cell) <= 40:
        return None
    text = unicodedata.normalize("NFKC", cell).lower()
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    try:
        return _moment(found.groupdict(""), order) if found else None
    except ValueError:
        return None


def has_short_year(cell: Cell) -> bool:
    """Whether a date is like `24-01-15`, in which the year may as well stand first."""
    return isinstance(cell, str) and bool(re.match(r"\d\d([-/.])\d\d\1\d\d(?!\d)", cell))


def _moment(parts: dict[str, str], order: str) -> datetime:
    if "a" in parts:
        parts |= dict(zip("md" if order == "mdy" else "dm", (parts["a"], parts["b"]), strict=True))
    year, hour = int(parts["y"]), int(parts["h"] or 0)
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    month = _MONTH.get(parts["m"]) or int(parts["m"])
    clock = (hour, int(parts["i"] or 0), int(parts["s"] or 0), int(parts["f"][1:7].ljust(6, "0")))
    return datetime(year, month, int(parts["d"]), *clock)
