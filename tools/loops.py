"""Never endless: finding repetition that gets nowhere. Pure rules; see docs/origins.md."""

import re
from itertools import groupby
from typing import Any, NamedTuple

from surestep.state.base import Frozen, digest
from surestep.state.record import CallState, RunState
from surestep.tools.origins.arguments import leaves, parsed
from surestep.tools.origins.names import words

_TURNS = 24
_CALLS = 256
_VOLATILE_NAME = re.compile(
    r"(request|req|trace|span|correlation) id$"
    r"|\b(timestamp|ts|nonce|etag|elapsed|latency|took|now)\b"
    r"|(generated|fetched|retrieved|checked|served|queried) at$|(server|response|query) time"
    r"|duration m$|duration ms$|时间戳|请求号|请求编号|耗时|查询时间"
)
_VOLATILE_TEXT = re.compile(
    r"(?<![0-9])(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T ])?[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
    r"|\b(?:req(?:uest)?|trace|correlation)[ _-]?id\W{1,3}[\w-]+|\breq_\w+|\b[0-9.]{1,12} ?ms\b",
    re.IGNORECASE,
)
_WAITING = re.compile(
    r"\b(pending|running|queued|processing|waiting|starting|provisioning|building|deploying"
    r"|in[ _-]?progress|not (yet )?(ready|finished|done|complete))\b"
    r"|处理中|进行中|运行中|排队|等待|执行中|生成中|未完成|正在",
    re.IGNORECASE,
)
_STATUS_NAME = re.compile(r"^$|status|state|phase|stage|message|progress|状态|进度", re.IGNORECASE)
_STATUS_CHARS = 200


class Loop(Frozen):
    count: int
    what: str
    """A short clause, such as `get_order returned the same result`."""


class _Attempt(NamedTuple):
    tool: str
    call: str
    outcome: str
    failed: bool
    waiting: bool


def find_loop(run: RunState) -> Loop | None:
    """The longest repetition without progress that the latest model turn is part of."""
    if not run.latest or run.open_calls:
        return None
    recent = [state for state in run.calls[-_CALLS:] if state.turn > run.latest[0].turn - _TURNS]
    turns = [
        [_attempt(state) for state in states if state.result]
        for _, states in groupby(recent, key=lambda state: state.turn)
    ]
    found = [loop for attempt in turns[-1] if (loop := _repeats(attempt, turns))]
    return max(found, key=lambda loop: loop.count, default=None)


def _repeats(last: _Attempt, turns: list[list[_Attempt]]) -> Loop | None:
    """The turns that held this attempt since the run last learned anything new."""
    if last.waiting:
        return None
    seen: set[_Attempt] = set()
    count = 0
    for turn in turns:
        same = [a for a in turn if a == last or (last.failed and _same_error(a, last))]
        news = any(a not in seen and a not in same and not a.failed for a in turn)
        count = bool(same) + (0 if news else count)
        seen.update(turn)
    what = "failed with the same error" if last.failed else "returned the same result"
    return Loop(count=count, what=f"{last.tool} {what}") if count > 1 else None


def _same_error(one: _Attempt, other: _Attempt) -> bool:
    return one.failed and (one.tool, one.outcome) == (other.tool, other.outcome)


def _attempt(state: CallState) -> _Attempt:
    assert state.result
    call, error = state.call, state.result.error
    found = list(leaves(parsed(state.result.data)))
    outcome = (
        [error.kind, _steady(error.message)]
        if error
        else [
            (leaf.path, _steady(leaf.value))
            for leaf in found
            if not _VOLATILE_NAME.search(" ".join(words(leaf.name)))
        ]
    )
    waiting = state.ran and not state.write and any(_says_wait(f.name, f.value) for f in found)
    return _Attempt(call.tool, digest(call.args), digest(outcome), bool(error), waiting)


def _steady(value: Any) -> Any:
    return _VOLATILE_TEXT.sub("", value) if isinstance(value, str) else value


def _says_wait(name: str, value: Any) -> bool:
    short = isinstance(value, str) and len(value) <= _STATUS_CHARS
    return short and bool(_STATUS_NAME.search(name) and _WAITING.search(value))
