"""A document as passages that can each be understood alone."""

import re
import unicodedata
from collections.abc import Iterator

_BYTES = 900
"""About what a small embedding model reads, in English and in Chinese."""
_HEADING = re.compile(r"^(#{1,6})[ \t]+(\S.{0,200})$", re.M)
_UNDERLINED = re.compile(r"(?:\A|(?<=\n\n))(\w.{0,78})\n(?:(={3,})|-{3,})$", re.M)
_TABLE_HEAD = re.compile(r"(\|.{1,300})\n\|[-:| ]+\n")
_SENTENCE = re.compile(r".{1,280}?(?:[.!?;](?=\s)|[。！？；]|$)|.{1,280}(?=\s)|.{1,280}")
_ITEM = re.compile(r"\n(?=[-*•|]|\d+[.)、]|第.{1,5}条)|(?<=[。！？])\n")
_WRAPPED = re.compile(r"(?<=[\u3400-\u9fff，、])\n(?=[\u3400-\u9fff])(?!第.{1,5}条)")


def passages(text: str) -> Iterator[str]:
    """Paragraphs, cut between sentences if long, each after the headings that it stands under."""
    headings: dict[int, str] = {}
    title, bare = "", 0
    for block in _blocks(text):
        heading = _HEADING.fullmatch(block)
        level = len(heading[1]) if heading else 0
        if (title and (heading or _is_title(block))) or 0 < level <= bare:
            yield _under(headings, "", title)
            title = ""
        bare = level  # A heading with nothing under it is a passage itself.
        if heading:
            headings = {n: h for n, h in headings.items() if n < level} | {level: heading[2]}
        elif _is_title(block):
            title = block
        else:
            yield from (_under(headings, title, part) for part in _parts(block))
            title = ""
    if title or bare:
        yield _under(headings, "", title)


def _blocks(text: str) -> list[str]:
    lines = unicodedata.normalize("NFC", text.removeprefix("\ufeff")).splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines)
    text = _UNDERLINED.sub(lambda found: f"{'#' if found[2] else '##'} {found[1]}", text)
    blocks = _HEADING.sub(r"\n\n\g<0>\n\n", text).split("\n\n")
    return [block.strip() for block in blocks if re.search(r"[^\W_]", block)]


def _is_title(block: str) -> bool:
    """A short line with no full stop leads into the next paragraph."""
    return len(block.encode(errors="replace")) < 80 and not re.search(r"\n|[.。!！]$", block)


def _under(headings: dict[int, str], title: str, part: str) -> str:
    path = " > ".join(h.strip(" #:：") for h in [*headings.values(), title] if h)
    return ": ".join(filter(None, [path, part]))


def _parts(block: str) -> Iterator[str]:
    """Each part of a long table begins with the names of its columns."""
    table = _TABLE_HEAD.match(block)
    lead, rest = (table[1], block[table.end() :]) if table else ("", block)
    part = ""
    for item in _ITEM.split(_WRAPPED.sub("", rest)):
        item = " " + item.replace("\n", " ")
        for sentence in [item] if table and len(item) < 280 else _SENTENCE.findall(item):
            if len((part + sentence).encode(errors="replace")) > _BYTES and part.strip():
                yield (lead + part).strip()
                part = ""
            part += sentence
    if part.strip():
        yield (lead + part).strip()
