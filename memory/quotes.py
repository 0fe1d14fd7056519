"""Holds a model's quote against what the user wrote. It goes by punctuation, in any language."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from surestep.state import personal

MOST_CHARS = 400
_TYPED_CHARS = 1_500
"""A message that is longer than this has most likely been pasted."""
_READ_CHARS = 20_000
_TITLE_BYTES = 32
"""A sentence of the user's own may quote this much, such as the name of a book."""
_CLAUSE_END = re.compile(r"[.!?;,:](?=\s|$)|[。！？；，：\n]")
_SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[。！？\n]")
_QUOTATION = re.compile(
    r"```.*?(?:```|\Z)|^>[^\n]*|^-{3,}.*|[\"“„«「][^\"“”„«»「」]{12,}[\"”“»」]", re.S | re.M
)
_COLON = re.compile(r":(?=\s)|：")
_QUESTION_MARKS = frozenset("?？¿؟")
_SECRETS = ("secret", "card", "id")


class Quote(NamedTuple):
    text: str
    """The whole clauses that were quoted, as the user wrote them."""
    is_own: bool
    """False where the user may have pasted someone else's words."""
    is_a_question: bool

    @property
    def holds_a_secret(self) -> bool:
        return any(found.kind in _SECRETS for found in personal.find(self.text))


def find_quote(quote: str, message: str, others: Sequence[str] = ()) -> Quote | None:
    """The quote as it stands in the message, if it does, whatever its case and punctuation.

    It grows to whole clauses, so that no "not" is cut off, but never into the `others`, which
    are quotes that become memories of their own.
    """
    message = message[:_READ_CHARS]
    if not (span := _span(quote, message)):
        return None
    taken = [found for other in others if (found := _span(other, message))]
    stops = [found.end() for found in _CLAUSE_END.finditer(message)]
    start = max(at for at in [0, *stops, *(end for _, end in taken)] if at <= span[0])
    ends = [*(at for at in stops if at > span[1]), *(begin for begin, _ in taken), len(message)]
    end = min(at for at in ends if at >= span[1])
    text = message[start:end].strip().rstrip(",;:，；：")
    is_pasted = _is_pasted(message, *span) or _is_pasted(message, start, end - 1)
    return Quote(text, not is_pasted, not _QUESTION_MARKS.isdisjoint(text))


def statements(message: str) -> list[str]:
    """The sentences that the user typed, less those with a question mark."""
    return [text for text in sentences(message) if _QUESTION_MARKS.isdisjoint(text)]


def sentences(message: str) -> list[str]:
    """The sentences that the user typed, and did not paste."""
    if len(message) > _TYPED_CHARS:
        return []
    stops = [0, *(found.end() for found in _SENTENCE_END.finditer(message)), len(message)]
    typed = (message[a:b].strip() for a, b in pairwise(stops) if not _is_pasted(message, a, b))
    return [text for text in typed if _letters(text)]


def is_part_of(words: str, text: str) -> bool:
    """Whether the text holds these words, whatever their case and punctuation."""
    return _span(words, text) is not None


def _span(words: str, text: str) -> tuple[int, int] | None:
    wanted, letters = "".join(letter for _, letter in _letters(words)), _letters(text)
    at = "".join(letter for _, letter in letters).find(wanted)
    return (letters[at][0], letters[at + len(wanted) - 1][0] + 1) if wanted and at >= 0 else None


def _letters(text: str) -> list[tuple[int, str]]:
    """Each letter and digit, without its accent or case, and the place that it comes from."""
    return [
        (place, letter)
        for place, char in enumerate(text)
        for letter in unicodedata.normalize("NFKD", char).casefold()
        if letter.isalnum()
    ]


def _is_pasted(message: str, start: int, end: int) -> bool:
    """Whether it is part of a quotation, or follows a colon that leads into several sentences."""
    if len(message) > _TYPED_CHARS:
        return True
    for found in _QUOTATION.finditer(message):
        overlap = message[max(start, found.start()) : min(end, found.end())]
        if len(overlap) == end - start or len(overlap.encode(errors="replace")) > _TITLE_BYTES:
            return True
    colon = _COLON.search(message, 0, end)
    rest = message[colon.end() :].rstrip() if colon else ""
    return any(found.end() < len(rest) for found in _SENTENCE_END.finditer(rest))
