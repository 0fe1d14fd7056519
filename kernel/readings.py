"""Earlier results of the tools themselves, for `ctx.seen` and `ctx.history`."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from surestep.kernel.identity import loosely
from surestep.state import events as e
from surestep.state.base import as_number
from surestep.state.calls import Call, Result
from surestep.state.delegation import SharedResult
from surestep.state.errors import ToolError, UsageError
from surestep.state.record import Record
from surestep.state.run import describe_call
from surestep.storage import ledger
from surestep.storage.session import Session
from surestep.tools.contract import Tool
from surestep.tools.values.arguments import leaves, parsed


class Unseen(ToolError):
    """A result is wanted that has not been read, or not since a write."""

    def __init__(self, wanted: Call, why: str) -> None:
        told = describe_call(wanted.tool, wanted.args)
        hint = f"Call {told} and read its result. Then make this call again, if it is still right."
        super().__init__(f"{told} {why}.", "arguments", hint)
        self.wanted = wanted


@dataclass
class Reading:
    call: Call
    result: Result | None
    """`None` for a write that has, or may have, taken effect without one."""
    changes: bool
    place: str
    """Its thread and its number in that journal."""
    seconds: float = 0.0
    """How long the call took. Its result may be that much older than its place says."""
    validated: Mapping[str, Any] | None = None
    """Its arguments as the tool got them, once a hook has needed them."""

    @cached_property
    def named(self) -> frozenset[str]:
        return values_in(self.call.args)

    @cached_property
    def mentioned(self) -> frozenset[str]:
        return values_in(parsed(self.result.data) if self.result else None)


class Readings:
    """A view of a record: the calls that gave a result or changed something, in order."""

    def __init__(self) -> None:
        self.all: list[Reading] = []
        self._events = 0

    def apply(self, event: e.Event, record: Record) -> None:
        place, self._events = f"{record.thread_id}:{self._events}", self._events + 1
        match event:
            case e.Answered():
                self._take(record.calls[event.call].call, event, place, event.seconds)
            case e.EvidenceShared() | e.Returned():
                for item in event.known:
                    if isinstance(item, SharedResult):
                        self._take(item.call, item, item.id)
            case e.WriteSettled(state="undone") if event.write in record.writes:
                self.all.append(Reading(record.writes[event.write].call, None, True, place))

    def _take(
        self, call: Call, ended: e.Answered | SharedResult, place: str, seconds: float = 0.0
    ) -> None:
        result = None if ended.result.error or ended.result.is_only_a_note else ended.result
        changes = ended.state not in (None, "failed")
        if ended.ran and (result or changes):
            self.all.append(Reading(call, result, changes, place, seconds))


@dataclass(frozen=True)
class EarlierResults:
    """What had been read when a hook began. It is asked from the hook's own thread."""

    session: Session
    readings: Sequence[Reading]
    count: int

    def latest(self, tools: Sequence[str], args: Mapping[str, Any]) -> Any:
        """Raises `Unseen` unless there is a result that no write since may have changed."""
        args = to_jsonable_python(args)
        wanted = Call(tool=tools[0], args=dict(args))
        if (place := next(self._places(tools, args), None)) is None:
            if tools[0] not in self.session.tools:
                raise UsageError(f"This agent has no tool {tools[0]}.")
            raise Unseen(wanted, "has not been read yet")
        read = self.readings[place]
        # A write's other arguments, such as how it was paid, do not say what its result is about.
        about = args if read.changes and args else read.call.args
        named = values_in(about)
        later = (each for each in self.readings[place + 1 : self.count] if each.changes)
        changing = (w for w in later if w.named & named or not self._names_another(w, read, about))
        if write := next((w.call.tool for w in changing), None) or self._elsewhere(read, named):
            raise Unseen(wanted, f"was read before a call of {write}")
        return self._value(read)

    def history(self, tools: Sequence[str], args: Mapping[str, Any]) -> list[Any]:
        places = list(self._places(tools, to_jsonable_python(args)))
        return [self._value(self.readings[place]) for place in reversed(places)]

    def _places(self, tools: Sequence[str], args: Mapping[str, Any]) -> Iterator[int]:
        """Where the results of calls with these very arguments are, the latest first."""
        for name in tools:
            self._check(name, args, tools)
        for place in reversed(range(self.count)):
            if (read := self.readings[place]).call.tool in tools and read.result:
                given, validated = read.call.args, self._validated(read) if args else {}
                if all(
                    _same(value, validated.get(key)) or (key in given and _same(value, given[key]))
                    for key, value in args.items()
                ):
                    yield place

    def _check(self, name: str, args: Mapping[str, Any], among: Sequence[str]) -> None:
        """A misspelt name must not pass for a tool that has not been called."""
        if tool := self.session.tools.get(name):
            if stray := args.keys() - set(tool.parameters.names):
                raise UsageError(f"{name} has no parameter {min(stray)}.")
        elif all(read.call.tool != name for read in self.readings):
            others = self.session.tools.keys() - set(among)
            if near := difflib.get_close_matches(name, others, 1, 0.8):
                raise UsageError(f"This agent has no tool {name}. It has {near[0]}.")

    def _validated(self, read: Reading) -> Mapping[str, Any]:
        if read.validated is None and (tool := self.session.tools.get(read.call.tool)):
            with suppress(ValueError):  # The tool's parameters have changed since.
                read.validated = tool.parameters.validate(read.call.args).complete
        return read.validated or read.call.args

    def _value(self, read: Reading) -> Any:
        assert read.result
        if read.result.cut:
            raise UsageError(f"The result of {read.call.tool} was too large to be kept.")
        tool: Tool | None = self.session.tools.get(read.call.tool)
        data = to_jsonable_python(read.result.data)  # A copy, which the hook may change.
        return parsed(tool.restore(data) if tool else data)

    def _names_another(self, write: Reading, read: Reading, about: Mapping[str, Any]) -> bool:
        """Whether a write's item, which its first parameter names, is another of the read's kind.

        What a write changes is not known, so any other may have changed what was read.
        """
        tool: Tool | None = self.session.tools.get(write.call.tool)
        first = next(iter(tool.parameters.names if tool else write.call.args), "")
        if first not in about or (item := write.call.args.get(first)) is None:
            return False
        # A number in the result is more likely a count or a price than this item.
        return isinstance(item, int | float) or read.mentioned.isdisjoint(values_in(item))

    def _elsewhere(self, read: Reading, named: frozenset[str]) -> str | None:
        """The tool of a write on another thread that has since named what this read named."""
        if not (self.session.is_held and named):  # For a backtest, the ledger is in the future.
            return None
        thread, _, number = read.place.rpartition(":")
        record = self.session.record
        since = thread, int(number), read.seconds, record.writes
        for write in self.session.database.read(ledger.since_event, *since):
            is_others = write.thread_id not in (thread, record.thread_id)
            is_tenants = write.tenant == record.run.started.tenant
            if is_others and is_tenants and values_in(write.args) & named:
                return write.tool
        return None


def values_in(value: Any) -> frozenset[str]:
    """The numbers and texts in a value. Spellings that may be of one thing count as one."""
    found = (leaf.value for leaf in leaves(value))
    return frozenset(loosely(each) for each in found if not isinstance(each, bool | None))


def _same(one: Any, other: Any) -> bool:
    """Text must be equal to the letter: `aB3` and `Ab3` may be two records."""
    if isinstance(one, str) and isinstance(other, str):
        return one == other
    number = as_number(one)
    return bool(one == other) if number is None else number == as_number(other)
