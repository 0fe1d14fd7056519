"""What code can tell from wording, in English and Chinese, before a model is asked."""

import re
from collections.abc import Iterable

from surestep.models.words import keywords, scripts
from surestep.tools.contract import Tool

_ASKS = re.compile(
    r"[?？][\s*_\"'”)]*$"
    r"|\b(please|kindly|(could|can|would) you( please)?) "
    r"(provide|share|tell|give|confirm|specify)\b"
    r"|\b(I|we)(['’]ll| will)? (also |first |just )?need (your|you to|the following)\b"
    r"|\bwhat(['’]s| is) your\b|(请|麻烦|能否)[您你]?先?(提供|告诉|告知|确认)",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"(\b(not|cannot|unable|failed|there(['’]s| is) no)|n['’]t)\b( (yet|be|been|to))*( [a-z]+)?"
    r"|(无法|不能|未能)\w{0,2}|(失败|找不到|不存在)了?",
    re.IGNORECASE,
)
_PAST = r"(\w{1,30}[^\We]ed|agreed|freed|been|done|made|sent|paid|set|put|given|taken|written|gone)"
_REPORTS = re.compile(
    rf"(\b(I|we|has|have|was|were|is|are|got)|['’](ve|s))( \w{{1,20}})? {_PAST}\b"
    rf"|(?<!\bbe )(?<!\bget )\b{_PAST}\W{{0,4}}$|^\W{{0,4}}{_PAST}\b"
    r"|\b(success\w*|complete|now|no longer|on (its|the) way)\b|已|了|完成|成功",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.!?:;,](?=\s|$)|[\n。！？：；，—]|\b(?:but|and)\b|但", re.IGNORECASE)
_READABLE = re.compile(r"\b(you|your|the|which|what|sorry)\b|[您你请吗的]|抱歉", re.IGNORECASE)
_LONGEST = 12_000


def asks_the_user(answer: str) -> bool:
    """It ends in a question, or asks for details somewhere."""
    return bool(_ASKS.search(answer[-_LONGEST:]))


def claims_nothing(answer: str) -> bool:
    """It asks or refuses, and no clause of it could report a deed. In doubt, it claims."""
    if len(answer) > _LONGEST or scripts(answer) - {"LATIN", "CJK"} or not _READABLE.search(answer):
        return False
    clauses = _CLAUSE_END.split(answer)
    reasons = {n - 1 for n, it in enumerate(clauses) if it[:4] == " so " and _DENIES.search(it)}
    affirmed = (_DENIES.sub(" _", it) for n, it in enumerate(clauses) if n not in reasons)
    may_report = any(map(_REPORTS.search, affirmed))
    return not may_report and bool(asks_the_user(answer) or _DENIES.search(answer))


def may_mention(text: str, tool: Tool, others: Iterable[Tool]) -> bool:
    """It has a word of the tool's that the others lack, or is in another script."""
    own = _words(tool).difference(*map(_words, others))
    return bool(own & keywords(text) or scripts(text) - scripts(tool.description))


def _words(tool: Tool) -> set[str]:
    return keywords(" ".join([tool.name, tool.summary, *tool.parameters.names]))
