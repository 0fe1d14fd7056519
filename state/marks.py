"""What a thread's calls and results show to be private, by their tools' marks and by field names.

The journal holds the marks, so that `why` needs no agent to know them.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

from surestep.state import events as e
from surestep.state import personal
from surestep.state.calls import RESULT, Mark, Result
from surestep.state.delegation import SharedResult
from surestep.state.mask import as_text, leaves
from surestep.state.private_values import PrivateValues
from surestep.state.record import Record

KINDS = ("marked", "started", "proposed", "requested", "decided", "answered", "returned")
"""The events that tell of private values."""


class Learner:
    """Learns from the events of a thread and its workers, and only once somebody asks."""

    def __init__(self, events: Iterable[e.Event] = ()) -> None:
        self._values, self._marks = PrivateValues(), dict[str, set[Mark]]()
        self._parts: list[tuple[str, dict[str, Any]]] = []
        self._tools: dict[str, str] = {}
        """By the id of a call or a request."""
        self._followed: dict[str, tuple[Record, int]] = {}
        self._lock = threading.RLock()
        self.learn(events)

    @property
    def values(self) -> PrivateValues:
        with self._lock:
            for id, (record, seen) in list(self._followed.items()):
                new = record.events[seen:]
                self._followed[id] = (record, seen + len(new))
                self.learn(new)
            return self._values

    def following(self, record: Record) -> Self:
        with self._lock:
            before, seen = self._followed.get(record.thread_id, (None, 0))
            self._followed[record.thread_id] = (record, seen if before is record else 0)
        return self

    def learn(self, events: Iterable[e.Event]) -> None:
        with self._lock:
            for event in events:
                self._learn(event)

    def notice(self, data: Any) -> PrivateValues:
        """Learn from a model's reply as a tracer gets it, which is before the journal does."""
        with self._lock:
            values = self.values
            for name, marks in self._marks.items():
                for call in _calls_in(data, name):
                    self._take(marks, call)
            return values

    def _learn(self, event: e.Event) -> None:
        match event:
            case e.Marked():
                for mark in event.marks:
                    self._marks.setdefault(mark.tool, set()).add(mark)
                for tool, part in self._parts:  # A deploy may mark what was there before.
                    self._take(self._marks.get(tool, ()), part)
            case e.Started():
                for found in personal.find(event.goal.task):
                    if found.labelled:
                        self._values.add_labelled(found.kind, found.value)
            case e.Proposed():
                for call in event.reply.calls:
                    self._add(call.tool, call.args, call.id)
            case e.Requested(request=request):
                self._add(request.tool or "", request.args, request.id)
            case e.Decided():
                self._add(self._tools.get(event.request, ""), event.outcome.decision.args or {})
            case e.Answered():
                self._add_result(self._tools.get(event.call, ""), event.result)
            case e.Returned():
                for request in event.pending:
                    self._add(request.tool or "", request.args, request.id)
                for read in (each for each in event.known if isinstance(each, SharedResult)):
                    self._add(read.call.tool, read.call.args)
                    self._add_result(read.call.tool, read.result)

    def _add_result(self, tool: str, result: Result) -> None:
        self._add(tool, {RESULT: [result.data, result.artifact, result.update]})

    def _add(self, tool: str, part: dict[str, Any], id: str = "") -> None:
        if id:
            self._tools[id] = tool
        self._parts.append((tool, part))
        self._take(self._marks.get(tool, ()), part)
        for field, leaf in leaves(part):
            if kind := personal.kind_named(field, text := as_text(leaf)):
                self._values.add_labelled(kind, text)

    def _take(self, marks: Iterable[Mark], part: dict[str, Any] | str) -> None:
        for mark in sorted(marks, key=str):
            first, *rest = path = mark.path.split(".")
            found = _under(part, path) if isinstance(part, str) else _under(part.get(first), rest)
            for field, leaf in leaves(list(found), path[-1]):
                self._values.add(mark.kind, as_text(leaf), field)


_learner: ContextVar[Learner | None] = ContextVar("learner", default=None)


def current() -> Learner:
    """The one that the caller works under, as a worker does under its team's, or a new one."""
    return _learner.get() or Learner()


@contextmanager
def learning(learner: Learner) -> Iterator[None]:
    """Within it, what the learner knows is masked in logs and spans."""
    before = _learner.get()
    _learner.set(learner)
    try:
        yield
    finally:
        _learner.set(before)


def _under(value: Any, path: list[str]) -> Iterator[Any]:
    """What these fields hold, at any depth, also in JSON that came as text or was cut short."""
    if not path:
        yield value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _under(inner, path[1:] if name == path[0] else path)
    elif isinstance(value, list):
        for inner in value:
            yield from _under(inner, path)
    elif isinstance(value, str):
        for match in re.finditer(rf'"{re.escape(path[-1])}"\s*:\s*', value):
            with suppress(ValueError, RecursionError):
                yield json.JSONDecoder().raw_decode(value, match.end())[0]


def _calls_in(data: Any, tool: str) -> Iterator[dict[str, Any] | str]:
    """The arguments of each call to a tool, and each text that may spell one out."""
    if isinstance(data, dict) and data.get("name") == tool:
        given = (data.get(name) for name in ("args", "arguments", "input"))
        yield from (args for args in given if isinstance(args, dict | str))
    elif isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _calls_in(inner, tool)
    elif isinstance(data, str) and f'"{tool}"' in data:
        yield data
