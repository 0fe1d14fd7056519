"""Words that may take back a known preference, however they are put.

A first preference is kept only if it is plainly one. Missing its correction would leave the old
one to win, so here the net is wide, and a doubtful catch is kept as tentative.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from surestep.memory import topics
from surestep.memory.statements import Statement, own_sentences
from surestep.models.words import keywords
from surestep.state.memories import Memory

_HABITS = set("吃喝住坐穿听叫甜辣酸咸")
"""Words of one character, which is too short for a keyword."""
_LASTING = topics.pattern(
    "any ?more|no longer|no more|these days|nowadays|changed my mind|for good|stop \\w+ing"
    "|不[想要用]?再|别再|改主意|(?:以后|今后|往后|现在)(?:都|改|只|不|别)",
    whole=True,
)
_TURNS = topics.pattern(
    "now|instead|rather|actually|again|lately|recently|better|turns? out|after all|used to"
    "|(?:switch|chang|start|stopp|mov|relocat)(?:e?d|ing)|change my|switch|forget|gone|given up"
    "|tired of|sick of|not|\\w+n't|cannot|never|现在|最近|已经|其实|还是|开始|[改换搬戒腻不]"
    "|(?<![特分区级类性])别(?!的)",
    whole=True,
)
_TELLS = topics.pattern(
    "I|we|is|are|should|works?|whenever|(?<!\\w)我|[要只太了吧都是]", whole=True
)
_ONE_CASE = re.compile(
    r"\b(?:this|that|these(?! days)|those|order|booking)\b|[a-z]-?\d{3}|\d{5}|[这那][^样么]|订单",
    re.I,
)
_ERRAND = re.compile(
    r"^(?:please|can|could|would|will|what|when|where|which|who|why|how|is|are|did)\b"
    r"|\bI(?:'d like| need| want) (?:you|an?|to (?!\w+ every))\b"
    r"|帮我|麻烦|^请|^给我|^我[想要]|一[下张份]|什么|怎么|哪",
    re.I,
)


def corrections(
    message: str, plain: Sequence[Statement], known: Sequence[Memory]
) -> Iterator[Statement]:
    """The sentences that bear on a known preference, and hold none of the plain statements."""
    firm = [old for old in known if not old.tentative]
    for text in own_sentences(message) if firm else ():
        touched = [old for old in firm if touches(text, old)]
        if not touched or any(said.text in text for said in plain):
            continue
        if _LASTING.search(text):
            yield Statement("preference", text, own=True, tentative=bool(_ONE_CASE.search(text)))
        elif not _ERRAND.search(text) and not _ONE_CASE.search(text):
            rival = any(topics.differ(text, old) for old in touched)
            if rival or turns(text) or _TELLS.search(text):
                yield Statement("preference", text, own=True, tentative=True)


def touches(text: str, old: Memory) -> bool:
    """It shares a word with the old statement, or speaks of its topic."""
    ours, theirs, names = _words(text), _words(str(old)), topics.of(old)
    if ours & theirs or any(topics.is_named(name, text) for name in names):
        return True
    akin = {word[:4] for word in ours} & {word[:4] for word in theirs}
    return turns(text) and bool(akin or any(topics.is_about(name, text) for name in names))


@lru_cache(maxsize=20_000)
def turns(text: str) -> bool:
    """It has a word of change or denial."""
    return bool(_TURNS.search(text) or _LASTING.search(text))


@lru_cache(maxsize=20_000)
def _words(text: str) -> set[str]:
    return keywords(text) | _HABITS & set(text)
