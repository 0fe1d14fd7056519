"""Numbers and dates as people write them, each brought to one spelling."""

import re
from collections.abc import Iterator
from decimal import Decimal

_CURRENCY = (
    r"usd|eur|gbp|cny|rmb|chf|jpy|inr|brl|cad|aud|sek|nok|dkk|pln|czk|rs\.?|rp\.?|kr\.?|zł|kč"
    r"|dollars?|euros?|yuan"
)
_SIGN = "$¢-¥฿\u20a0-\u20bf"
_NUMBER = re.compile(
    rf"(?<![a-z0-9_#])(?<![a-z0-9][.:])(?<![a-z]-)([{_SIGN}] ?|(?:{_CURRENCY}) ?)?"
    r"([0-9]{1,18}+(?:[.,'][0-9]{1,18}+){0,8}+)"
    r"(k\b|[千万萬만亿億]| (?:million|mio|lakh|crore)\b)?"
    rf"( ?(?:{_CURRENCY})\b| ?[元块円원{_SIGN}%])?(?![a-z0-9_]|:[0-9])"
)
_FIGURE = re.compile(
    rf"-?(?:[a-z]{{0,2}}[{_SIGN}]|{_CURRENCY})? ?-?\d(?:[\d.,'’٫٬]| (?=\d{{3}})){{0,40}}"
    rf"(?: ?(?:{_CURRENCY}|[元块円원{_SIGN}%]))?"
)
_USUAL = re.compile(r"(?:[0-9]+(?:[,'][0-9]{3})*|[0-9]{1,2}(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]+)?")
_CONTINENTAL = re.compile(r"(?:[1-9][0-9]{0,2}(?:[.'][0-9]{3})+|[0-9]+)(?:,[0-9]{1,2})?")
_SPACED = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}(?: [0-9]{3})+(?![0-9])")
_MYRIADS = re.compile(r"(?<![0-9.,])([0-9]{1,4})[万萬만] ?([0-9],?[0-9]{3}|[0-9](?=千))千?")
_PLAIN = re.compile(r"[0-9]{1,18}(?:\.[0-9]{1,18})?")
_MARKS = str.maketrans("’٫٬", "'.,")
_SCALES = {
    "k": 10**3,
    "十": 10,
    "百": 100,
    "千": 10**3,
    "万": 10**4,
    "亿": 10**8,
    "萬": 10**4,
    "만": 10**4,
    "億": 10**8,
    " lakh": 10**5,
    " million": 10**6,
    " mio": 10**6,
    " crore": 10**7,
}
_DIGITS = {char: n for n, char in enumerate("零一二三四五六七八九")} | {"两": 2}
_CHINESE = re.compile(r"(?<![0-9])[一二两三四五六七八九十][零一二两三四五六七八九十百千万]{0,15}")
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH = {word: n for n, word in enumerate(_SMALL.split())}
_ENGLISH |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_WORD = rf"(?:{'|'.join(_ENGLISH)}|hundred|thousand)\b"
_SPELLED = re.compile(rf"\b{_WORD}(?:(?:[ -]|(?<=d) and ){_WORD}){{0,8}}")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_DAY = r"[0-9]{1,2}(?![0-9]|[.,][0-9])(?:st|nd|rd|th)?"
DATE = re.compile(
    r"(?<![a-z0-9_-])(?:"
    r"(?P<y1>[12][0-9]{3})[-/.](?P<m1>[01]?[0-9])[-/.](?P<d1>[0-3]?[0-9])(?![0-9-])"
    r"(?:[t ][0-9]{1,2}:[0-9:.]{2,15}(?:z|[+-][0-9:]{4,5})?)?"
    r"|(?:(?P<y2>[12][0-9]{3})年)?(?P<m2>[01]?[0-9])月(?P<d2>[0-3]?[0-9])[日号]?"
    r"|(?P<m3>[0-3]?[0-9])[-/.](?P<d3>[0-3]?[0-9])[-/.](?P<y3>[12][0-9]{3})(?![0-9-])"
    rf"|(?P<m4>{_MONTH}) (?P<d4>{_DAY})(?:,? (?P<y4>[12][0-9]{{3}}))?"
    rf"|(?P<d5>{_DAY}) (?:of )?(?P<m5>{_MONTH})(?:,? (?P<y5>[12][0-9]{{3}}))?)"
)


def spell(number: Decimal) -> str:
    """The one spelling of an amount, which `59`, `59.00` and `-59` share."""
    return f"{abs(number).normalize():f}"


def numbers(text: str) -> Iterator[tuple[Decimal, str]]:
    """Each number that stands alone in folded text, with its unit: `$`, `%` or none.

    One that countries read differently, as `1.299` or `1 299`, comes once for each reading.
    """
    if _PLAIN.fullmatch(text):
        yield Decimal(text), "$" if text[-3:-2] == "." else ""
        return
    if not text.isascii():
        text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text.translate(_MARKS))
        text = _MYRIADS.sub(lambda m: m[1] + m[2].replace(",", "").ljust(4, "0"), text)
    joined = _SPACED.sub(lambda groups: groups[0].replace(" ", "'"), text)
    found = [*(_NUMBER.findall(joined) if joined != text else ()), *_NUMBER.findall(text)]
    for before, digits, scale, after in dict.fromkeys(found):
        priced = before or after or digits[-3:-2] in (".", ",")
        unit = "%" if "%" in after else "$" if priced else ""
        for number in _readings(digits):
            yield number * _SCALES.get(scale, 1), unit


def is_figure(text: str) -> bool:
    """Whether folded text is one number, with a currency or `%` at most."""
    return bool(_FIGURE.fullmatch(text))


def spelled_numbers(text: str) -> Iterator[Decimal]:
    """The numbers that are written in words, such as `fifty-nine` and `五十九`."""
    for found in _SPELLED.findall(text):
        total = group = 0
        for word in re.split("[ -]", found):
            if word == "thousand":
                total, group = total + max(group, 1) * 1000, 0
            else:
                group = max(group, 1) * 100 if word == "hundred" else group + _ENGLISH.get(word, 0)
        yield Decimal(total + group)
    yield from (Decimal(_chinese(found)) for found in _CHINESE.findall(text))


def spelled_percents(text: str) -> Iterator[Decimal]:
    """The percentages that are written in words, such as `half`, and `八折` for 80%."""
    if re.search(r"\bhalf\b|一半|半价", text):
        yield Decimal(50)
    for found in re.findall("(?<![0-9.])([1-9一二三四五六七八九][.]?[1-9五八]?)折", text):
        digits = "".join(str(_DIGITS.get(char, char)) for char in found if char != ".")
        yield Decimal(digits.ljust(2, "0"))


def dates(match: re.Match[str]) -> list[str]:
    """A match of `DATE` as `year-month-day`, with no year if it has none. `5/6/2024` is two."""
    parts = {name[0]: part for name, part in match.groupdict().items() if part}
    month = int(parts["m"]) if parts["m"].isdigit() else _MONTHS.index(parts["m"][:3]) + 1
    day, year = int(parts["d"].rstrip("stndrh")), parts.get("y", "")
    return [f"{year}-{month}-{day}", *([f"{year}-{day}-{month}"] if match["m3"] else [])]


def _readings(digits: str) -> list[Decimal]:
    usual = [re.sub("[,']", "", digits)] if _USUAL.fullmatch(digits) else []
    other = [re.sub("[.']", "", digits).replace(",", ".")] if _CONTINENTAL.fullmatch(digits) else []
    if usual or other:
        return list(map(Decimal, dict.fromkeys([*usual, *other])))
    listed = digits.split(",")
    return [Decimal(part) for part in listed if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", part)]


def _chinese(text: str) -> int:
    total = digit = 0
    for char in text:
        if char in _DIGITS:
            digit = _DIGITS[char]
        elif char == "万":
            total, digit = (total + digit) * _SCALES[char], 0
        else:
            total, digit = total + max(digit, 1) * _SCALES[char], 0
    # 三百五 is 350.
    return total + digit * (_SCALES.get(text[-2:-1], 10) // 10)
