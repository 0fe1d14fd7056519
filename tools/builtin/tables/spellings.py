"""Numbers and dates as people type them."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

SYMBOL = r"[A-Z]{0,3}(?:[$¢-¥฿₠-⃀￥]|kr\.?)|人民币|[美欧日港]?元|円|원|RMB|R[ps]\.?"
MISSING = {"", "-", "--", "–", "—", "/", "$-", "n/a", "na", "nan", "null", "none", "无"}
CODE = re.compile(r"0\d+|\d+E\d+|\d{16,}|\+\d{10,}|\d+(\.\d\d?){2,}|(\w+-)*\d{3,}-\d{3}[-\w]*")
"""Digits that a number would spoil: `007`, `12E3`, `1.2.3`, a card, a phone number."""
DAY_NUMBER = re.compile(r"[1-7]\d{4}([.,]\d+)?")
_PLAIN = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d\d?)?")
_NUMBER = re.compile(
    rf"[-+]? ?(?P<before>{SYMBOL}|[A-Z]{{3}}(?!0\d))? ?[-+]?"
    r"([\d.,]([\d.,' ]*\d)?)(?P<power>[eE][-+]?\d\d?)? ?(?P<scale>[万亿]?)"
    rf"( ?(%|{SYMBOL})|k[gm]|[cm]m|ml|(?<= )[^\W\d]{{1,4}})?-?"
)
_DIGITS = {
    "point": r"(\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?",
    "comma": r"(\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?",
}
_ZONE = r"[a-z]{0,4} ?([-+][\d:]+)?"
_CLOCK = re.compile(rf"(?:t| at|[, 日]) ?(\d\d?):(\d\d)(?::(\d\d\.?\d*))? ?([ap]m)? ?{_ZONE}$")
_ISO = re.compile(r"(19|20)\d\d-?\d\d-?\d\d(?![\d.,])")
_ORDERS = ("dmy", "mdy", "ymd")
_DATE_NAME = r"(?i)(\b|_)(date|datum|day$)|^time|日$|日期|时间"


class Stored(str):
    """A workbook's number: always with a decimal point."""


class Merged(str):
    """A merged cell, below its first row."""


def units_of(numbers: list[str]) -> dict[str, str]:
    """What stands beside the figures, each with an example."""
    text = re.sub(r"\d+([eE](?=[-+\d])| ?[万亿])?|[-+.,'() ]", "", _typed("\n".join(numbers)))
    return dict(zip(re.sub("(?m)^¥?元$", "¥", text).split("\n"), numbers, strict=False))


def _typed(text: str) -> str:
    return re.sub("[−–]", "-", unicodedata.normalize("NFKC", text)).replace("’", "'")


def is_currency(unit: str) -> bool:
    from babel import numbers

    return bool(re.fullmatch(SYMBOL, unit)) or numbers.is_currency(unit.upper())


def kind_of(cells: list[str], name: str = "") -> type:
    """What most cells are. `20240115` or `45306` is a date only under a date's name."""
    cells = list(dict.fromkeys(cells))
    present = {cell for cell in cells[:: len(cells) // 200 + 1] if cell.lower() not in MISSING}
    numbers = {*filter(number, present)}
    if re.search(_DATE_NAME, name) and all(map(date, numbers)):
        numbers.clear()
    if 2 * sum(map(bool, map(date, present - numbers))) >= len(present) > 0:
        return str if "code" in name.lower() else datetime
    return Decimal if 2 * len(numbers) >= len(present) > 0 else str


def readings(cells: list[str], kind: type) -> dict[str, Any]:
    """The cells' values, by way of reading."""
    ways: dict[str, Any] = {}
    for cell in dict.fromkeys(cells if kind is not str else ()):
        for way, value in (number if kind is Decimal else date)(cell).items():
            ways.setdefault(way, {})[cell] = value
    return ways


def number(cell: str) -> dict[str, Decimal]:
    if _PLAIN.fullmatch(cell):
        marks = ["point"] if "." in cell and type(cell) is str else _DIGITS
        return dict.fromkeys(marks, Decimal(cell))
    # A footnote's mark would be normalized to a digit.
    if len(cell) > 40 or CODE.fullmatch(cell) or re.search("[⁰¹²³⁴-⁹①-⑳]", cell):
        return {}
    text = re.sub(r"^(\D{0,4})\((.*)\)", r"-\1\2", re.sub("[.,]-+$", "", _typed(cell)))
    found, ways = _NUMBER.fullmatch(text), {}
    if not found or (found["before"] and not is_currency(found["before"])):
        return {}
    sign = "-" if re.search(r"^\D*-|-$", text) else ""
    power = found["power"] or {"万": "e4", "亿": "e8"}.get(found["scale"], "")
    for mark, digits in _DIGITS.items():
        if parts := re.fullmatch(_DIGITS["point"] if type(cell) is Stored else digits, found[2]):
            whole = re.sub(r"\D", "", parts[1])
            ways[mark] = Decimal(f"{sign}{whole}.{parts[2] or ''}{power}")
    return ways


def date(cell: str) -> dict[str, datetime]:
    """The day by each order that fits. The time is as written."""
    if DAY_NUMBER.fullmatch(cell):
        seconds = round(float(cell.replace(",", ".")) * 86400)
        return dict.fromkeys(_ORDERS, datetime(1899, 12, 30) + timedelta(0, seconds))
    with suppress(ValueError):
        if _ISO.match(cell):
            return dict.fromkeys(_ORDERS, datetime.fromisoformat(cell).replace(tzinfo=None))
    text, time = _typed(cell[:60]).lower(), timedelta()
    if (clock := _CLOCK.search(text)) and int(clock[1]) < 24:
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        time = timedelta(hours=hour, minutes=int(clock[2]), seconds=float(clock[3] or 0))
        text = text[: clock.start()]
    return {order: day + time for order in _ORDERS if (day := _day(text, order))}


@lru_cache(20_000)
def _day(text: str, order: str) -> datetime | None:
    """Three parts, in `order` unless they show their own."""
    parts = re.findall(r"\d+|[^\W\d年月日]{3,}", re.sub(r"^[a-z]+,|星期.", "", text))
    if len(parts) != 3 or re.search(r":|\d,\d+[,.]|\.\d+,|\d{5}|\b(25|\d)\d\d\b", text):
        return None
    if re.match(r"\d{4}|\d\d年", text):
        order = "ymd"
    elif not (parts[0] + parts[1]).isdecimal() or re.fullmatch(r"\d+\.\d+\.\d{4}", text):
        order = "dmy" if parts[0].isdecimal() else "mdy"
    with suppress(ValueError):
        year, month, day = (parts[order.index(part)] for part in "ymd")
        (month,) = [month] if month.isdecimal() else _months(month)
        return datetime.strptime(f"{month} {day} {year}", "%m %d %Y" if year[2:] else "%m %d %y")
    return None


def _months(word: str) -> set[str]:
    from babel.dates import get_month_names

    languages = ("en", "de", "es", "fr", "id", "it", "nl", "pl", "pt", "ru", "sv", "tr")
    names = (pair for each in languages for pair in get_month_names(locale=each).items())
    return {str(at) for at, name in names if name.lower().startswith(word)}
