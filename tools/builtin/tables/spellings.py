"""Numbers and dates as people type them. Each parser gives `None` for anything else."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from surestep.tools.builtin.tables.grids import Cell, Number

MARKS, ORDERS = ("point", "comma"), ("dmy", "mdy", "ymd")
SYMBOL = "[A-Z]{0,3}[$¢-¥฿₠-⃀￥]|人民币|[美欧日港]?元|円|RMB"
DATE_NAME = r"(?i)(\b|_)(date|datum|time)|日$|日期|时间"
ZONE = r" ?(?:(?!am|pm)[a-z]{1,4})? ?(?:[-+]\d\d?(?::?\d\d)?)?"
_MISSING = frozenset(("", "-", "--", "–", "—", "/", "n/a", "na", "nan", "null", "none", "无"))
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,20})?")
_CODE = re.compile(r"0\d+|\d+E\d+|\d{16,}|\+\d{10,}|\d+(\.\d\d?){2,}|\S*\d{3}-\d{3}\S*")
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{SYMBOL}|[A-Z]{{3}}(?!0\d))? ?(?P<inner>[-+]?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<power>[eE][-+]?\d\d?)?(?: ?(?P<scale>[万亿]))?"
    rf"(?P<after> ?(?:%|{SYMBOL})|kg|km|cm|mm|ml| [^\W\d]{{1,4}})?(?P<trailing>-?)"
)
_DIGITS = {
    "point": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?"),
    "comma": re.compile(r"(\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_CLOCK = re.compile(rf"(?:t|,? at |[ ,]+|日)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?{ZONE}$")
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(星期|周)."


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.lower() in _MISSING


def is_code(cell: Cell) -> bool:
    """Digits that a number would spoil: `007`, `12E3`, `1.2.3`, a card, a phone number."""
    return isinstance(cell, str) and len(cell) < 99 and bool(_CODE.fullmatch(cell))


def is_currency(unit: str) -> bool:
    from babel import numbers

    return bool(re.fullmatch(SYMBOL, unit)) or numbers.is_currency(unit)


def kind_of(cells: Sequence[Cell], name: str = "") -> type:
    """What most of the cells are. `20240115` is a date only in a column that is named as one."""
    cells = list(dict.fromkeys(cells))
    present = [cell for cell in cells[:: len(cells) // 200 + 1] if not is_missing(cell)]
    others = [cell for cell in present if not any(number(cell, mark) for mark in MARKS)]
    days = present if re.search(DATE_NAME, name) else others
    if 2 * sum(any(date(cell, order) for order in ORDERS) for cell in days) >= len(present) > 0:
        return str if "code" in name.lower() else datetime
    return Number if present and 2 * len(others) <= len(present) else str


def number(cell: Cell, mark: str) -> Number | None:
    if not isinstance(cell, str):
        return cell if isinstance(cell, Number) else None
    if _PLAIN.fullmatch(cell) and (mark == "point" or "." not in cell):
        return Number(Decimal(cell))
    # A power or a footnote's mark would be normalized into one more digit.
    if len(cell) > 40 or is_code(cell) or re.search("[⁰¹²³⁴-⁹①-⑳]", cell):
        return None
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    text, owed = re.subn(r"^(\D{0,4})\((.*)\)", r"\1\2", text)
    if not (found := _NUMBER.fullmatch(text)) or not _DIGITS[mark].fullmatch(found["digits"]):
        return None
    if found["before"] and not is_currency(found["before"]):
        return None
    sign = "-" if owed or "-" in (found["sign"], found["inner"], found["trailing"]) else ""
    digits = re.sub(r"[^\d.]" if mark == "point" else r"[^\d,]", "", found["digits"])
    value = Decimal(f"{sign}{digits.replace(',', '.')}{found['power'] or ''}")
    unit = re.sub("^¥?元$", "¥", f"{found['before'] or ''}{found['after'] or ''}".strip())
    return Number(value.scaleb({"万": 4, "亿": 8}.get(found["scale"], 0)), unit)


def date(cell: Cell, order: str) -> datetime | None:
    """A day, and the time as its clock showed it, in whatever zone."""
    if isinstance(cell, datetime):
        return cell
    if order == "excel" and re.fullmatch(r"[1-9]\d{2,5}([.,]\d+)?", days := str(cell)):
        return datetime(1899, 12, 30) + timedelta(0, round(float(days.replace(",", ".")) * 86400))
    with suppress(ValueError):
        if isinstance(cell, str) and cell[4:5] == cell[7:8] == "-":
            return datetime.fromisoformat(cell).replace(tzinfo=None)
    text = unicodedata.normalize("NFKC", str(cell)[:60]).lower()
    text = re.sub(r"^(\d{8}) ?(\d\d)(\d\d)(\d\d)$", r"\1 \2:\3:\4", text)
    text = re.sub(r" ?下午 ?([\d:]+)", r" \1pm", re.sub(r" ?上午 ?([\d:]+)", r" \1am", text))
    if not (clock := _CLOCK.search(text)):
        return _day(text, order)
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
    time = timedelta(hours=hour, minutes=int(clock[2]), seconds=float(clock[3] or 0))
    return day + time if (day := _day(text[: clock.start()], order)) and hour < 24 else None


@lru_cache(20_000)
def _day(text: str, order: str) -> datetime | None:
    """Three parts with any marks between. `order` says which is which, unless they show it."""
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", text)
    parts = re.findall(r"\d+|[^\W\d年月日]{3,}", re.sub(_WEEKDAY, "", text))
    if len(parts) != 3 or re.search(r":|\d,\d+[,.]|\.\d+,|\d{5}|\b\d{3}\b", text):
        return None
    if re.match(r"\d{4}|\d\d年", text):
        order = "ymd"
    elif not (parts[0] + parts[1]).isdecimal() or re.fullmatch(r"\d+\.\d+\.\d{4}", text):
        order = "dmy" if parts[0].isdecimal() else "mdy"
    year, month, day = (parts[order.replace("excel", "dmy").index(part)] for part in "ymd")
    with suppress(ValueError):
        spelled = f"{year} {month if month.isdecimal() else _month(month)} {day}"
        return datetime.strptime(spelled, "%Y %m %d" if len(year) == 4 else "%y %m %d")
    return None


def _month(word: str) -> int:
    from babel.dates import get_month_names

    languages = ("en", "de", "es", "fr", "id", "it", "nl", "pl", "pt", "ru", "sv", "tr")
    names = (pair for each in languages for pair in get_month_names(locale=each).items())
    (month,) = {at for at, name in names if name.lower().startswith(word)}
    return int(month)
