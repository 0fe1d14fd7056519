"""Picks the sentences that a later step may have to obey, before they leave the window.

A constraint can be worded in any way and in any language. But it is seldom like the routine text
around it, so the sentences that stand out are kept, beside those that are plainly rules.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from surestep.models.words import terms
from surestep.state.base import shorten, to_json

_RULE = re.compile(
    r"\b(must|never|do not|don't|cannot|may not|not allowed|forbidden|at most|no more than"
    r"|no later than|only if|deadline)\b|必须|不得|禁止|不要|不能|不可|最多|不超过|务必|截止",
    re.IGNORECASE,
)
_RULE_FIELD = re.compile(r"constraint|restriction|rule|warning|deadline|约束|限制|截止", re.I)
_SENTENCE = re.compile(r"(?:[^\n.!?。！？]|\.(?=\S))+")
_CHARS, _READ_CHARS, _READ_SENTENCES = 300, 200_000, 2_000
_COMPARED, _KEPT_A_TEXT, _STANDING_OUT = 200, 3, 12
_LEAST_WORDS, _LEAST_RARITY, _WITH_A_NUMBER = 4, 0.3, 1.5


class _Sentence(NamedTuple):
    text: str
    source: str
    place: int
    """Which of the added texts holds it."""
    words: frozenset[str]
    """Empty for a plain rule, which need not stand out."""


class Constraints:
    """Takes in texts or results one by one, and reads them only once it is asked."""

    def __init__(self) -> None:
        self._unread: list[tuple[Any, str]] = []
        self._sentences: dict[str, _Sentence] = {}
        self._holders: Counter[str] = Counter()
        self._read = 0

    def add(self, value: Any, source: str) -> None:
        self._unread.append((value, source))

    def lines(self) -> list[str]:
        """Up to three plain rules of each text, and the dozen sentences that stand out most."""
        for value, source in self._unread:
            self._take_in(value, source)
        self._unread.clear()
        scores = {s: score for s in self._sentences.values() if (score := self._rarity(s))}
        chosen, taken = set[_Sentence](), Counter[int]()
        for sentence in sorted(scores, key=scores.__getitem__, reverse=True):
            if len(chosen) < _STANDING_OUT and taken[sentence.place] < _KEPT_A_TEXT:
                chosen.add(sentence)
                taken[sentence.place] += 1
        kept = (s for s in self._sentences.values() if s in chosen or not s.words)
        return [f"{to_json(sentence.text)} ({sentence.source})" for sentence in kept]

    def _take_in(self, value: Any, source: str) -> None:
        self._read += 1
        found = list(islice(_sentences(value), _READ_SENTENCES))
        for text in [text for text, is_a_rule in found if is_a_rule][:_KEPT_A_TEXT]:
            self._sentences.setdefault(text, _Sentence(text, source, self._read, frozenset()))
        for text in (text for text, _ in found[:_COMPARED] if text not in self._sentences):
            words = frozenset(term for term in terms(text) if not term.isdigit())
            if len(words) >= _LEAST_WORDS:
                self._sentences[text] = _Sentence(text, source, self._read, words)
                self._holders.update(words)

    def _rarity(self, sentence: _Sentence) -> float:
        """How few other sentences share its words, or 0 if it is routine."""
        rarity = sum(1 / self._holders[word] for word in sentence.words) / (
            len(sentence.words) or 1
        )
        if rarity < _LEAST_RARITY:
            return 0
        return rarity * _WITH_A_NUMBER if any(map(str.isdigit, sentence.text)) else rarity


def _sentences(value: Any, name: str = "") -> Iterator[tuple[str, bool]]:
    """Each sentence, and whether it is plainly a rule, by its words or by its field's name."""
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _sentences(inner, inner_name)
    elif isinstance(value, list):
        for inner in value:
            yield from _sentences(inner, name)
    elif value and _RULE_FIELD.search(name):
        yield shorten(f"{name}: {value}", _CHARS), True
    elif isinstance(value, str) and (" " in value or not value.isascii()):
        for found in _SENTENCE.finditer(value, 0, _READ_CHARS):
            text = found[0].strip()
            if (is_a_rule := bool(_RULE.search(text))) or len(text) <= _CHARS:
                yield shorten(text, _CHARS), is_a_rule
