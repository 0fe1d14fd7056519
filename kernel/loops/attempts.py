"""Calls as attempts: what makes two of them the same, and what each one is about."""

import re
from typing import Any, NamedTuple

from surestep.state.base import digest, to_json
from surestep.state.events import Answered, Decided, Event, Proposed, Started
from surestep.state.record import CallState, Record
from surestep.tools.values.arguments import Leaf, leaves, parsed, without_prose
from surestep.tools.values.names import meaning, phrase
from surestep.tools.values.text import fold

_TELLING_CHARS = 200
"""Two calls about one thing do not give the same result of this length by chance."""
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
_SPAN_NAME = re.compile(r"\b(sec|second|min|minute|ms?|duration|delay|interval)$|秒|分钟|时长")
_CODE = re.compile(r"[={}]|\w\(")
_TOKEN = re.compile(r"[0-9]{1,18}|[a-z]+|[^\W_]")
_STATUS_NAME = re.compile(r"^$|status|state|phase|stage|message|progress|状态|进度")
_DONE_NAME = re.compile(r"\b(done|ready|finished|completed?)$")
_BUSY = re.compile(
    r"\b(running|queued|starting|provisioning|building|deploying|in[ _-]?progress|still \w+ing"
    r"|not (yet )?(ready|finished|done|complete))\b|进行中|运行中|排队|执行中|生成中|未完成|正在",
    re.IGNORECASE,
)
_PENDING = re.compile(r"\b(pending|processing|waiting)\b|处理中|等待", re.IGNORECASE)
_POLLS = re.compile(r"status|state|poll|check|wait|job|task|progress|export|result|状态|进度|任务")


class Attempt(NamedTuple):
    tool: str
    marks: frozenset[str]
    """Two attempts that share a mark are the same attempt."""
    ran: bool
    writes: bool
    failed: bool = False
    waiting: bool = False
    """Its result says that a job is still at work."""
    on_an_item: bool = False
    """It is about some thing, as a thought, a pause or a failed guess is not."""
    given: frozenset[str] = frozenset()
    """The words and numbers of its arguments."""
    returned: frozenset[str] = frozenset()
    """The words and numbers of its result."""


class Attempts:
    """A view of a record: the calls of its last run, each worked out when first compared."""

    def __init__(self) -> None:
        self._attempts: dict[str, Attempt] = {}
        self._heard: list[Any] = []
        self._heard_before: dict[str, int] = {}

    def apply(self, event: Event, record: Record) -> None:
        match event:
            case Started():
                self._attempts.clear()
                self._heard.append(event.goal.task)
            case Decided():
                self._heard.append(event.outcome.decision.message)
            case Answered():
                self._heard.append(event.result.data)
            case Proposed(reply=reply):
                self._heard_before |= {call.id: len(self._heard) for call in reply.calls}

    def of(self, state: CallState, record: Record) -> Attempt:
        if state.call.id not in self._attempts:
            attempt = self._success(state) if state.ok else self._failure(state, record)
            self._attempts[state.call.id] = attempt
        return self._attempts[state.call.id]

    def _failure(self, state: CallState, record: Record) -> Attempt:
        """The attempt that a failed call is: its error, and its item if it is one of a batch."""
        assert state.result and state.result.error
        tool, item = state.call.tool, _item(state.call.args)
        works = any(s.ok for s in record.run.calls if s.call.tool == tool and s.turn <= state.turn)
        if not (state.ran and (works or self._were_named(item, state))):
            item = []
        marks = frozenset([digest(tool, item, _steady(state.result.error.message))])
        writes = bool(state.write)
        return Attempt(tool, marks, state.ran, writes, failed=True, on_an_item=bool(item))

    def _success(self, state: CallState) -> Attempt:
        """The attempt that a successful call is. A query that the model reworded is no new one."""
        assert state.result
        tool, args, data = state.call.tool, state.call.args, state.result.data
        text, reads = to_json(data), state.ran and not state.write
        queries = [leaf for leaf in leaves(args) if reads and _named(_QUERY_NAME, leaf.path)]
        if not self._were_named(queries, state):
            asked = {k: v for k, v in args.items() if not _named(_QUERY_NAME, k)}
        else:
            asked = args
        marks = [digest(tool, _item(asked), text)] if reads and len(text) >= _TELLING_CHARS else []
        whole = len(text) > _SEARCHED_CHARS
        found = [Leaf("", "", digest(text))] if whole else list(leaves(parsed(data)))
        outcome = [(f.path, _steady(f.value)) for f in found if not _named(_VOLATILE_NAME, f.name)]
        polls = len(found) == 1 or _named(_POLLS, tool)
        return Attempt(
            tool,
            frozenset([*marks, digest(tool, asked, outcome)]),
            state.ran,
            bool(state.write),
            waiting=reads and any(_says_wait(leaf, polls) for leaf in found),
            on_an_item=not _is_aside(args, reads),
            given=_tokens([leaf.value for leaf in leaves(args)]),
            returned=_tokens([value for _, value in outcome]),
        )

    def _were_named(self, values: list[Leaf], state: CallState) -> bool:
        """Whether each of a call's values stood in an earlier message or result."""
        heard = self._heard[: self._heard_before[state.call.id]]
        spelled = (re.escape(fold(str(leaf.value))[:_TELLING_CHARS]) for leaf in values)
        return all(
            any(pattern.search(fold(str(each)[:_SEARCHED_CHARS])) for each in reversed(heard))
            for pattern in (re.compile(f"(?<![a-z0-9]){value}(?![a-z0-9])") for value in spelled)
        )


def _item(args: dict[str, Any]) -> list[Leaf]:
    """The arguments that say which thing a call is about, and not how much of it or why."""
    named = leaves(without_prose(args))
    return [leaf for leaf in named if meaning(leaf.name) not in ("measure", "money")]


def _is_aside(args: dict[str, Any], reads: bool) -> bool:
    """Whether a call takes only words or a length of time, as a scratchpad and a pause do."""
    rest = without_prose(args)
    if reads:
        return bool(args) and all(_named(_SPAN_NAME, name) for name in rest)
    return bool(args) and not rest and not any(_CODE.search(words) for words in args.values())


def _tokens(values: list[Any]) -> frozenset[str]:
    return frozenset(_TOKEN.findall(fold(" ".join(str(v) for v in values if v is not None))))


def _named(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.search(phrase(name)))


def _steady(value: Any) -> Any:
    return _VOLATILE_TEXT.sub("", value) if isinstance(value, str) else value


def _says_wait(leaf: Leaf, polls: bool) -> bool:
    """Whether a result says to wait. `pending` counts only from a tool made for polling."""
    if leaf.value is False:
        return _named(_DONE_NAME, leaf.name) and polls
    if not isinstance(leaf.value, str) or len(leaf.value) > _TELLING_CHARS:
        return False
    busy = _BUSY.search(leaf.value) or (polls and _PENDING.search(leaf.value))
    return bool(busy) and _named(_STATUS_NAME, leaf.name)
