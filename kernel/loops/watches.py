"""Repetition that the user asked for, in English or Chinese.

It is known by the grammar of the request, whatever the tools are named. A miss or a false find
changes only whether the loop rule or the step budget ends a run.
"""

import re
import sys

from surestep.state.record import Record
from surestep.tools.values.numbers import spelled_numbers
from surestep.tools.values.text import fold

ENDLESS = sys.maxsize
_CLAUSES = re.compile(r"[,;:!?。\n]|\.\s|\b(?:so|and|but|then)\b|然后|所以")
_REPORT = re.compile(
    r"^(?:i|we|it|they|he|she|the|this|that|my|our|its|there|why|who)\b"
    r"|^(?:我|它|他|她|为什么)|了[0-9一二两三四五六七八九十半几]"
)
_WISH = re.compile(r"\b(?:you|please|should|must|needs?|want|like)\b|[你请帮要想需]")

_UNIT = r"(?:(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r)s?\b|(?<=[0-9])[smh]\b)"
_SPAN = rf"(?:\S+ ){{0,5}}?[0-9.]*-?{_UNIT}"
_SPAN_ZH = r".{0,8}?(?:秒|分钟|小时|钟头)"
_PACE = re.compile(
    rf"\b(?:every|each|(?:once|twice|times) (?:an?|per)) {_SPAN}|{_UNIT} (?:intervals?|apart)"
    rf"|{_UNIT} (?:in )?between\b|\b(?:intervals? of|minute by minute)\b"
    r"|\b(?:hourly|periodically|repeatedly|continuously|regularly)\b"
    rf"|[每隔]{_SPAN_ZH}|(?:秒|分钟|小时).{{0,6}}一次|反复|不断|不停|定时|定期"
)
_WATCH = re.compile(
    r"(?:^|\b(?:please|you|to|now|just) )(?:watch|monitor|poll|keep (?:on )?\w+ing)\b"
    r"|\bkeep (?:an eye|watch|tabs)\b|^repeat$|\b(?:me|know) (?:as soon as|once|the moment)\b"
    r"|盯|轮询|(?:^|[请我续直])(?:监控|监视|监测|观察)"
)
_LOOK = re.compile(
    r"\b(?:(?:re-?)?(?:check|try|test)|look|ping|probe|observe|track|repeat|wait|stays|remains)"
    r"|[查看测试等]"
)
_END = re.compile(
    rf"\b(?:until|till|(?:for|over|during) {_SPAN})"
    rf"|直到|为止|持续|接下来|(?:连续|[查看测]){_SPAN_ZH}"
)
_TIMES = re.compile(r"(\S{1,20}?) ?(?:more )?(?:times\b|[次遍轮])|\b(\S+) (?:checks|readings)\b")


def repeats_asked_for(record: Record) -> int:
    """How often the user wants something done: 0 if it is not said, `ENDLESS` for a watch."""
    requests = [clause for words in _messages(record) for clause in _requests(words)]
    said = " ".join(requests)
    ends = _LOOK.search(said) and _END.search(said)
    if ends or any(_PACE.search(clause) or _WATCH.search(clause) for clause in requests):
        return ENDLESS
    counts = " ".join(map("".join, _TIMES.findall(said)))
    numbers = [*re.findall("[0-9]{1,9}", counts), *spelled_numbers(counts)]
    most = max(map(int, numbers), default=0)
    return most if most > 1 else 0


def _messages(record: Record) -> list[str]:
    """The run's goal and its answers, after the last goal if no call was made for that."""
    runs = [*(run for run in record.runs[-2:-1] if not run.calls), record.run]
    outcomes = filter(None, (record.outcomes.get(request.id) for request in record.run.requests))
    goals = [words for run in runs for words in (run.goal.task, *run.goal.criteria)]
    return [*goals, *(outcome.decision.message for outcome in outcomes)]


def _requests(message: str) -> list[str]:
    """The clauses that ask for something, as "it crashes every minute" does not."""
    clauses = (clause.strip() for clause in _CLAUSES.split(fold(message)))
    return [clause for clause in clauses if _WISH.search(clause) or not _REPORT.search(clause)]
