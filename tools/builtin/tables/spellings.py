"""Numbers and dates as people type them. Anything else parses as `None`."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

MARKS, ORDERS = ("point", "comma"), ("dmy", "mdy", "ymd")
SYMBOL = r"[A-Z]{0,3}(?:[$¢-¥฿₠-⃀￥]|kr\.?)|人民币|[美欧日港]?元|円|원|RMB|R[ps]\.?"
_DATE_NAME = r"(?i)(\b|_)(date|datum|time)|日$|日期|时间"
MISSING = {"", "-", "--", "–", "—", "/", "n/a", "na", "nan", "null", "none", "无"}
CODE = re.compile(r"0\d+|\d+E\d+|\d{16,}|\+\d{10,}|\d+(\.\d\d?){2,}|(\w+-)*\d{3,}-\d{3}[-\w]*")
"""Digits that a number would spoil: `007`, `12E3`, `1.2.3`, a card, a phone number."""
_PLAIN = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d\d?)?")
_NUMBER = re.compile(
    rf"[-+]? ?(?P<before>{SYMBOL}|[A-Z]{{3}}(?!0\d))? ?[-+]?"
    r"(?P<digits>[\d.,]([\d.,' ]*\d)?)(?P<power>[eE][-+]?\d\d?)? ?(?P<scale>[万亿]?)"
    rf"(?P<after> ?(%|{SYMBOL})|k[gm]|[cm]m|ml|(?<= )[^\W\d]{{1,4}})?-?"
)
_DIGITS = {
    "point": r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?",
    "comma": r"(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?",
}
_ZONE = r"[a-z]{0,4} ?([-+]\d\d?(:?\d\d)?)?"
_CLOCK = re.compile(rf"(?:t| at|[ 日]) ?(\d\d?):(\d\d)(?::(\d\d\.?\d*))? ?([ap]m)? ?{_ZONE}$")


class Stored(str):
    """A workbook's number: always with a decimal point."""


class Merged(Stored):
    """The value of a merged cell, below its first row."""


class Number(NamedTuple):
    value: Decimal
    unit: str = ""


def is_currency(unit: str) -> bool:
    from babel import numbers

    return bool(re.fullmatch(SYMBOL, unit)) or numbers.is_currency(unit.upper())


def kind_of(cells: list[str], name: str = "") -> type:
    """What most cells are. `20240115` is a date only under a date's name."""
    cells = list(dict.fromkeys(cells))
    present = [cell for cell in cells[:: len(cells) // 200 + 1] if cell.lower() not in MISSING]
    others = [cell for cell in present if not any(number(cell, mark) for mark in MARKS)]
    days = present if re.search(_DATE_NAME, name) else others
    if 2 * sum(any(date(cell, order) for order in ORDERS) for cell in days) >= len(present) > 0:
        return str if "code" in name.lower() else datetime
    return Number if present and 2 * len(others) <= len(present) else str


def number(cell: str, mark: str) -> Number | None:
    mark = "point" if isinstance(cell, Stored) else mark
    if _PLAIN.fullmatch(cell):
        return Number(Decimal(cell)) if mark == "point" or "." not in cell else None
    # A footnote's mark would be normalized to a digit.
    if len(cell) > 40 or CODE.fullmatch(cell) or re.search("[⁰¹²³⁴-⁹①-⑳]", cell):
        return None
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    found = _NUMBER.fullmatch(text := re.sub(r"^(\D{0,4})\((.*)\)", r"-\1\2", text))
    if not found or not re.fullmatch(_DIGITS[mark], found["digits"]):
        return None
    if found["before"] and not is_currency(found["before"]):
        return None
    sign = "-" if re.search(r"^\D*-|-$", text) else ""
    digits = re.sub(r"[^\d.]" if mark == "point" else r"[^\d,]", "", found["digits"])
    value = Decimal(sign + digits.replace(",", ".") + (found["power"] or ""))
    unit = re.sub("^¥?元$", "¥", f"{found['before'] or ''}{found['after'] or ''}".strip())
    return Number(value.scaleb({"万": 4, "亿": 8}.get(found["scale"], 0)), unit)


def date(cell: str, order: str) -> datetime | None:
    """A day, and the time as written, in whatever zone."""
    if order == "excel" and re.fullmatch(r"[1-9]\d{2,5}([.,]\d+)?", cell):
        return datetime(1899, 12, 30) + timedelta(0, round(float(cell.replace(",", ".")) * 86400))
    with suppress(ValueError):
        if cell[4:5] == cell[7:8] == "-":
            return datetime.fromisoformat(cell).replace(tzinfo=None)
    text = unicodedata.normalize("NFKC", cell[:60]).lower()
    if not (clock := _CLOCK.search(text)):
        return _day(text, order)
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
    time = timedelta(hours=hour, minutes=int(clock[2]), seconds=float(clock[3] or 0))
    return day + time if (day := _day(text[: clock.start()], order)) and hour < 24 else None


@lru_cache(20_000)
def _day(text: str, order: str) -> datetime | None:
    """Three parts, in `order` unless they show their own."""
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", text)
    parts = re.findall(r"\d+|[^\W\d年月日]{3,}", re.sub(r"^[a-z]+,|星期.", "", text))
    if len(parts) != 3 or re.search(r":|\d,\d+[,.]|\.\d+,|\d{5}|\b(25|\d)\d\d\b", text):
        return None
    if re.match(r"\d{4}|\d\d年", text):
        order = "ymd"
    elif not (parts[0] + parts[1]).isdecimal() or re.fullmatch(r"\d+\.\d+\.\d{4}", text):
        order = "dmy" if parts[0].isdecimal() else "mdy"
    with suppress(ValueError):
        year, month, day = (parts[order.index(part)] for part in "ymd")
        spelled = f"{year} {month if month.isdecimal() else _month(month)} {day}"
        return datetime.strptime(spelled, "%Y %m %d" if len(year) == 4 else "%y %m %d")
    return None


def _month(word: str) -> int:
    from babel.dates import get_month_names

    languages = ("en", "de", "es", "fr", "id", "it", "nl", "pl", "pt", "ru", "sv", "tr")
    names = (pair for each in languages for pair in get_month_names(locale=each).items())
    (month,) = {at for at, name in names if name.lower().startswith(word)}
    return int(month)
