"""Never endless: finding repetition that gets nowhere. Pure rules; see docs/limits.md."""

import re
from itertools import groupby
from typing import Any, NamedTuple

from surestep.state.base import Frozen, digest, to_json
from surestep.state.events import Event, Started
from surestep.state.record import CallState, Record
from surestep.tools.origins.arguments import Leaf, leaves, parsed
from surestep.tools.origins.names import phrase

_TURNS = 24
_CALLS = 256
_TELLING_CHARS = 200
"""Two different calls do not give the same result of this length by chance."""
_SEARCHED_CHARS = 50_000
"""A longer result is compared as it is, timestamps and all."""
_VOLATILE_NAME = re.compile(
    r"(request|req|trace|span|correlation) id$|\b(at|as of|time|ms?)$|时间|请求号|请求编号|耗时"
    r"|\b(timestamp|ts|nonce|etag|elapsed|latency|took|now)\b"
)
_VOLATILE_TEXT = re.compile(
    r"(?<![0-9])(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T ])?[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
    r"|\b(?:req(?:uest)?|trace|correlation)[ _-]?id\W{1,3}[\w-]+|\breq_\w+|\b[0-9.]{1,12} ?ms\b",
    re.IGNORECASE,
)
_QUERY_NAME = re.compile(r"\b(q|query|keyword|search|term|question)$|关键词|查询")
_STATUS_NAME = re.compile(r"^$|status|state|phase|stage|message|progress|状态|进度")
_DONE_NAME = re.compile(r"\b(done|ready|finished|completed?)$")
_BUSY = re.compile(
    r"\b(running|queued|starting|provisioning|building|deploying|in[ _-]?progress|still \w+ing"
    r"|not (yet )?(ready|finished|done|complete))\b|进行中|运行中|排队|执行中|生成中|未完成|正在",
    re.IGNORECASE,
)
_PENDING = re.compile(r"\b(pending|processing|waiting)\b|处理中|等待", re.IGNORECASE)
_POLLS = re.compile(r"status|state|poll|check|wait|job|task|progress|export|result|状态|进度|任务")


class Loop(Frozen):
    count: int
    what: str
    """A short clause, such as `get_order returned the same result`."""


class _Attempt(NamedTuple):
    tool: str
    marks: frozenset[str]
    """Two attempts that share a mark are the same attempt."""
    failed: bool = False
    waiting: bool = False


class _Attempts(dict[str, _Attempt]):
    """A view of a record: the calls of its last run, each worked out when first compared."""

    def apply(self, event: Event, record: Record) -> None:
        if isinstance(event, Started):
            self.clear()

    def of(self, state: CallState) -> _Attempt:
        if state.call.id not in self:
            self[state.call.id] = _attempt(state)
        return self[state.call.id]


def find_loop(record: Record) -> Loop | None:
    """The longest repetition without progress that the latest model turn is part of."""
    run, attempts = record.run, record.view(_Attempts)
    if not run.latest or run.open_calls:
        return None
    recent = [state for state in run.calls[-_CALLS:] if state.turn > run.latest[0].turn - _TURNS]
    earlier = {state.call.tool for state in recent[: -len(run.latest)]}
    if earlier.isdisjoint(state.call.tool for state in run.latest):
        return None
    turns = [
        [attempts.of(state) for state in states if state.result]
        for _, states in groupby(recent, key=lambda state: state.turn)
    ]
    found = [loop for attempt in turns[-1] if (loop := _repeats(attempt, turns))]
    return max(found, key=lambda loop: loop.count, default=None)


def _repeats(last: _Attempt, turns: list[list[_Attempt]]) -> Loop | None:
    """The turns that held this attempt since the run last learned or awaited something."""
    seen: set[str] = set()
    count = 0
    for turn in turns:
        others = [attempt for attempt in turn if attempt.marks.isdisjoint(last.marks)]
        news = any(a.waiting or (seen.isdisjoint(a.marks) and not a.failed) for a in others)
        count = (len(others) < len(turn)) + (0 if news else count)
        seen.update(*(attempt.marks for attempt in turn))
    what = "failed with the same error" if last.failed else "returned the same result"
    return Loop(count=count, what=f"{last.tool} {what}") if count > 1 and not last.waiting else None


def _attempt(state: CallState) -> _Attempt:
    assert state.result
    tool, args, error = state.call.tool, state.call.args, state.result.error
    if error:
        return _Attempt(tool, frozenset([digest(tool, _steady(error.message))]), failed=True)
    text, reads = to_json(state.result.data), state.ran and not state.write
    marks = [digest(tool, text)] if reads and len(text) >= _TELLING_CHARS else []
    if len(text) > _SEARCHED_CHARS:
        return _Attempt(tool, frozenset([*marks, digest(tool, args, text)]))
    found = list(leaves(parsed(state.result.data)))
    outcome = [(f.path, _steady(f.value)) for f in found if not _named(_VOLATILE_NAME, f.name)]
    asked = {k: v for k, v in args.items() if not (reads and _named(_QUERY_NAME, k))}
    marks.append(digest(tool, asked, outcome))
    polls = len(found) == 1 or _named(_POLLS, tool)
    waiting = reads and any(_says_wait(leaf, polls) for leaf in found)
    return _Attempt(tool, frozenset(marks), waiting=waiting)


def _named(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.search(phrase(name)))


def _steady(value: Any) -> Any:
    return _VOLATILE_TEXT.sub("", value) if isinstance(value, str) else value


def _says_wait(leaf: Leaf, polls: bool) -> bool:
    """An order can be `pending` for days, so that word counts only from a tool made for polling."""
    if leaf.value is False:
        return _named(_DONE_NAME, leaf.name) and polls
    if not isinstance(leaf.value, str) or len(leaf.value) > _TELLING_CHARS:
        return False
    busy = _BUSY.search(leaf.value) or (polls and _PENDING.search(leaf.value))
    return bool(busy) and _named(_STATUS_NAME, leaf.name)
