"""Values in an answer that the thread never saw."""

import re
from collections.abc import Collection
from itertools import islice

from surestep.kernel.origins.codes import claimed
from surestep.tools.values import text

_CHECKED = 20
_EXAMPLE = re.compile(
    r"(?:\be\.g\.|\b(?:for example|such as|(?:looks?|something) like|format)\b|例如|比如|格式)"
    r"[^\n。]{0,60}+\S{0,60}"
)
_MASKED = re.compile(r"(?<=[a-z0-9])\*{2}[a-z0-9.*]{0,64}+@[a-z0-9.*-]+")


def unfounded(answer: str, seen: Collection[text.Key]) -> list[str]:
    """The addresses, links and codes of this job that an answer gives and the thread never saw.

    A value that is offered as an example claims nothing, nor does `l***7@example.com`.
    """
    folded = _MASKED.sub(" ", _EXAMPLE.sub(" ", text.fold(answer).replace("\\n", " ")))
    found = [*text.EMAIL.findall(folded), *filter(text.is_plain_link, text.links(folded))]
    codes = [word for word in text.identifiers(folded) if not _is_known(word, seen)]
    found += claimed(codes, folded, seen)
    new = (value for value in dict.fromkeys(found) if not _is_known(value, seen))
    unknown = [value for value in islice(new, _CHECKED) if not _is_ending(value, seen)]
    return [_as_written(value, answer) for value in unknown]


def _is_known(value: str, seen: Collection[text.Key]) -> bool:
    key = text.whole(value)
    return key in seen or (text.host(key) if key[0] == "link" else ("number", key[1])) in seen


def _is_ending(value: str, seen: Collection[text.Key]) -> bool:
    """Whether a value is the end of a seen one, as "card 7359776" is of `gift_card_7359776`."""
    kind, word = text.whole(value)
    return kind == "word" and any(known.endswith(word) for _, known in seen)


def _as_written(folded: str, answer: str) -> str:
    found = re.search(re.escape(folded), answer, re.IGNORECASE)
    return found[0] if found else folded
