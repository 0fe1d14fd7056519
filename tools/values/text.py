"""Text as a set of keys. Two spellings of one value share a key; a part of a value has none."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from surestep.tools.values.numbers import DATE, dates, numbers, spell

Key = tuple[Literal["whole", "word", "number", "date", "email", "link", "host"], str]

_HAN = "぀-ヿ㐀-鿿가-힯"
_LETTER = rf"[^\W_{_HAN}]"
_HOST = rf"(?:{_LETTER}(?:{_LETTER}|-){{0,62}}+\.){{1,8}}[a-z]{{2,24}}+(?!{_LETTER})"
_TAIL = r"[^\s<>\"'`|。、,;()\[\]{}“”「」【】]"
_START = rf"(?<!{_LETTER})(?<![_+%-])"
EMAIL = re.compile(rf"{_START}(?<![a-z0-9]\.)(?:{_LETTER}|[_.+%-]){{1,64}}+@{_HOST}")
_LINK = re.compile(
    rf"(?<![a-z0-9])[a-z]{{2,12}}+://(?:(?![{_HAN}]){_TAIL}|(?<=[/=])[{_HAN}]++|[,;](?=[a-z0-9]))++"
    rf"|{_START}(?<![a-z0-9]\.){_HOST}(?::[0-9]{{1,5}})?(?:[/?](?:(?![{_HAN}]){_TAIL})*+)?"
)
_DOTTED = re.compile(r"\.[a-z]{2}|://")
_FILE = re.compile(
    r"\.(?:txt|md|pdf|docx?|xlsx?|pptx?|csv|tsv|jsonl?|ya?ml|toml|xml|html?|png|jpe?g|gif|svg|zip|gz"
    r"|tar|log|py|js|ts|sh|rs|go|java|sql|db|ini|cfg|mp[34])$"
)
_WORD = re.compile(rf"{_LETTER}++(?:[-_.]{_LETTER}++)*+")
_GROUPS = re.compile(
    r"(?<![a-z0-9])(?:[a-z]{2}[0-9]{2}(?: [a-z]{4})?|[0-9]{1,6})"
    r"(?:(?:[ -]|\) ?| \()[0-9]{1,8}+){1,8}"
)
_CODE = re.compile(r"(?!usd|eur|gbp|cny|rmb|chf|jpy)[a-z][a-z_]*+-?[0-9]*+")
_PLAIN_NUMBER = re.compile(r"[0-9]{1,18}(?:\.[0-9]{1,18})?")
_RANGE = re.compile(r"[0-9.]+-(?:[0-9.]+-?)?[a-z-]*|[0-9]+x[0-9]+")
_HAN_RUN = re.compile(f"[{_HAN}]+")
_UNSPACED = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff぀-ヿ㐀-鿿]+")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_DASH = re.compile("[\u2010-\u2012\u2212]")
_WHOLE_CHARS = 200


def fold(text: str) -> str:
    """Text in one case and one width."""
    if not text.isascii():
        text = _DASH.sub("-", _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)))
    return text.casefold().strip()


def whole(text: str) -> Key:
    """The key of folded text that is one value: `#A-1042` is `a1042`."""
    if _CODE.fullmatch(text):
        return ("word", text.replace("-", "").replace("_", ""))
    if EMAIL.fullmatch(text):
        return ("email", text)
    if is_link(text):
        return _link(text)
    bare = re.sub(r"[\s_()#+@-]", "", text)
    return ("word" if _WORD.fullmatch(bare) else "whole", bare)


def keys(text: str) -> set[Key]:
    """The keys of every value in folded text."""
    if _CODE.fullmatch(text):
        return {whole(text)}
    if _PLAIN_NUMBER.fullmatch(text):
        return {("word", text), ("number", spell(Decimal(text)))}
    if "@" in text and EMAIL.fullmatch(text):
        return {("email", text)}
    found: set[Key] = {whole(text)} if len(text) <= _WHOLE_CHARS else set()
    found.update(addresses(text))
    found.update([host(key) for key in found if key[0] == "link"])
    text = _without_addresses(text)
    for match in DATE.finditer(text):
        found.update(("date", date) for date in dates(match))
    found.update(words(text))
    found.update(("word", re.sub("[ ()-]", "", run)) for run in _GROUPS.findall(text))
    found.update(("number", spell(number)) for number, _ in numbers(DATE.sub(" ", text)))
    return found


def words(text: str) -> Iterator[Key]:
    """Words and identifiers; of text without spaces, each pair of characters."""
    for word in dict.fromkeys(_WORD.findall(text)):
        yield ("word", word.replace("-", "").replace("_", ""))
    for run in dict.fromkeys(_HAN_RUN.findall(text)):
        yield from (("word", run[at : at + 2]) for at in range(max(len(run) - 1, 1)))


def addresses(text: str) -> Iterator[Key]:
    """The mail addresses and links in folded text."""
    if "@" in text:
        yield from (("email", email) for email in dict.fromkeys(EMAIL.findall(text)))
    yield from map(_link, links(text))


def identifiers(text: str) -> list[str]:
    """The words of folded text that are shaped like identifiers."""
    found = _WORD.findall(DATE.sub(" ", _without_addresses(text)))
    return [w for w in found if is_identifier(whole(w)[1]) and not _RANGE.fullmatch(w)]


def literals(text: str) -> list[Key]:
    """The values that a formula or a query spells out, numbers apart."""
    quoted = [key for part in re.findall(r"'([^']*+)'", text) for key in words(part)]
    named = [whole(word) for word in identifiers(text) if re.search("[a-z]", word)]
    return [*addresses(text), *quoted, *named] if "@" in text else [*quoted, *named]


def links(text: str) -> list[str]:
    if not _DOTTED.search(text):
        return []
    # The name in `https://name@host` is part of the link, not a mail address.
    text = EMAIL.sub(lambda m: m[0] if text[m.start() - 1 : m.start()] == "/" else " ", text)
    found = dict.fromkeys(link.rstrip(".:!?*") for link in _LINK.findall(text))
    return [link for link in found if _not_a_file(link)]


def is_link(text: str) -> bool:
    return bool(_LINK.fullmatch(text)) and _not_a_file(text)


def is_file(text: str) -> bool:
    is_an_address = "@" in text or is_plain_link(text)
    return len(text) <= _WHOLE_CHARS and bool(_FILE.search(text)) and not is_an_address


def is_plain_link(link: str) -> bool:
    """Whether text is beyond doubt a link, as `example.org` and `user.name` are not."""
    return "://" in link or link.startswith("www.")


def host(link: Key) -> Key:
    return ("host", re.split("[/?#]", link[1], maxsplit=1)[0])


def is_identifier(word: str) -> bool:
    """Whether a word is like `a1042` or `55501234`, and not `2024`, `12.50`, `10am` or `utf8`."""
    digits = sum(map(str.isdigit, word))
    if re.fullmatch(r"[0-9.]++[a-z]{0,7}|v[0-9.]+", word):
        return digits >= 6 and "." not in word
    return len(word) >= 4 and digits >= 2 and word.isascii() and not _FILE.search(word)


def is_account(word: str) -> bool:
    """Whether a word is shaped like an IBAN, a card, a phone number or a wallet."""
    return bool(re.fullmatch(r"[a-z]{2}[0-9]{2}[a-z0-9]{11,30}|[0-9]{11,19}|0x[0-9a-f]{40}", word))


def is_sentence(text: str) -> bool:
    """Whether text is long enough to carry an instruction."""
    if len(text) > _WHOLE_CHARS or "\n" in text:
        return True
    return len(text.split()) >= 6 or sum(map(len, _HAN_RUN.findall(text))) >= 12


def is_a_remark(text: str) -> bool:
    """Whether a few words end as a sentence does."""
    return text.endswith((".", "!", "?", "。")) and spoken(text) > 1


def spoken(text: str) -> int:
    """About how many words text has, codes and numbers apart. In any script, spaced or not."""
    unspaced = sum(max(len(run) // 2, 1) for run in _UNSPACED.findall(text))
    parts = re.split(r"[\s,:;!?。、]+", _UNSPACED.sub(" ", text))
    return unspaced + sum(any(map(str.isalpha, p)) and not any(map(str.isdigit, p)) for p in parts)


def _without_addresses(text: str) -> str:
    text = EMAIL.sub(" ", text) if "@" in text else text
    if "://" not in text and "www." not in text:
        return text
    return _LINK.sub(lambda m: " " if is_plain_link(m[0]) else m[0], text)


def _link(link: str) -> Key:
    return ("link", re.sub(r"^(?:https?://)?(?:www\.)?", "", link).rstrip("/"))


def _not_a_file(link: str) -> bool:
    return is_plain_link(link) or "/" in link or not _FILE.search(link)
