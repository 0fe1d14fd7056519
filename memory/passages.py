"""A document as passages that can each be understood alone."""

import re
from collections.abc import Iterator

_BYTES = 900
"""About what a small embedding model reads, in English and in Chinese."""
_HEADING = re.compile(r"^(#{1,6})[ \t]+(\S.{0,200})$", re.M)
_SENTENCE = re.compile(r".{1,280}?(?:[.!?;](?=\s)|[。！？；]|$)|.{1,280}(?=\s)|.{1,280}")
_ITEM = re.compile(r"\n(?=\s*(?:[-*•|]|\d+[.)、]|第.{1,5}条))|(?<=[。！？])\n")


def passages(text: str) -> Iterator[str]:
    """Paragraphs, cut between sentences if long, each after the headings that it stands under."""
    headings: dict[int, str] = {}
    title = ""
    text = "\n".join(text.removeprefix("\ufeff").splitlines())
    for block in re.split(r"\n\s*\n", _HEADING.sub(r"\n\n\g<0>\n\n", text).strip()):
        block = block.strip()
        heading = _HEADING.fullmatch(block)
        if title and (heading or _is_title(block)):
            yield _under(headings, "", title)
            title = ""
        if heading:
            level = len(heading[1])
            headings = {n: h for n, h in headings.items() if n < level} | {level: heading[2]}
        elif _is_title(block):
            title = block
        else:
            yield from (_under(headings, title, part) for part in _parts(block))
            title = ""
    if title:
        yield _under(headings, "", title)


def _is_title(block: str) -> bool:
    """A short line with no full stop leads into the next paragraph."""
    return 0 < len(block.encode(errors="replace")) < 80 and not re.search(r"\n|[.。!！]$", block)


def _under(headings: dict[int, str], title: str, part: str) -> str:
    path = " > ".join(h.strip(" #:：") for h in [*headings.values(), title] if h)
    return f"{path}: {part}" if path else part


def _parts(block: str) -> Iterator[str]:
    part = ""
    for item in _ITEM.split(block):
        for sentence in _SENTENCE.findall(" " + " ".join(item.split())):
            if len((part + sentence).encode(errors="replace")) > _BYTES and part.strip():
                yield part.strip()
                part = ""
            part += sentence
    if part.strip():
        yield part.strip()
