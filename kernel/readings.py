"""Earlier results of the tools themselves, for `ctx.seen` and `ctx.history`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from surestep.kernel.identity import same_value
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


class Reading(NamedTuple):
    call: Call
    result: Result | None
    """`None` for a write that has, or may have, taken effect without one."""
    changes: bool
    place: str
    """Its thread and its number in that journal."""


class Readings:
    """A view of a record: the calls that gave a result or changed something, in order."""

    def __init__(self) -> None:
        self.all: list[Reading] = []
        self._events = 0

    def apply(self, event: e.Event, record: Record) -> None:
        place, self._events = f"{record.thread_id}:{self._events}", self._events + 1
        match event:
            case e.Answered():
                self._take(record.calls[event.call].call, event, place)
            case e.EvidenceShared() | e.Returned():
                for item in event.known:
                    if isinstance(item, SharedResult):
                        self._take(item.call, item, item.id)
            case e.WriteSettled(state="undone") if event.write in record.writes:
                self.all.append(Reading(record.writes[event.write].call, None, True, place))

    def _take(self, call: Call, ended: e.Answered | SharedResult, place: str) -> None:
        result = None if ended.result.error or ended.result.is_only_a_note else ended.result
        changes = ended.state not in (None, "failed")
        if ended.ran and (result or changes):
            self.all.append(Reading(call, result, changes, place))


@dataclass(frozen=True)
class EarlierResults:
    """What had been read when a hook began. It is asked from the hook's own thread."""

    session: Session
    readings: Sequence[Reading]
    count: int

    def latest(self, tool: str, args: Mapping[str, Any]) -> Any:
        """Raises `Unseen` unless there is a result that no write since may have changed."""
        args, wanted = to_jsonable_python(args), describe_call(tool, to_jsonable_python(args))
        hint = (
            f"Call {wanted} and read its result. Then make this call again, if it is still right."
        )
        if (place := next(self._places(tool, args), None)) is None:
            if tool not in self.session.tools:
                raise UsageError(f"This agent has no tool {tool}.")
            raise Unseen(f"{wanted} has not been read yet.", "arguments", hint)
        read = self.readings[place]
        later = [each.call for each in self.readings[place + 1 : self.count] if each.changes]
        write = next((c.tool for c in later if not _is_about_another(c.args, read)), None)
        if write := write or self._write_elsewhere(read):
            raise Unseen(f"{wanted} was read before a call of {write}.", "arguments", hint)
        return self._value(read)

    def history(self, tool: str, args: Mapping[str, Any]) -> list[Any]:
        places = list(self._places(tool, to_jsonable_python(args)))
        return [self._value(self.readings[place]) for place in reversed(places)]

    def _places(self, name: str, args: Mapping[str, Any]) -> Iterator[int]:
        tool: Tool | None = self.session.tools.get(name)
        if tool and (stray := args.keys() - set(tool.parameters.names)):
            raise UsageError(f"{name} has no parameter {min(stray)}.")
        fields = tool.parameters.schema.get("properties", {}) if tool else {}
        defaults = {k: f.get("default") for k, f in fields.items() if isinstance(f, dict)}
        for place in reversed(range(self.count)):
            if (read := self.readings[place]).call.tool == name and read.result:
                given = defaults | read.call.args
                if all(_same(value, given.get(key)) for key, value in args.items()):
                    yield place

    def _value(self, read: Reading) -> Any:
        assert read.result
        if read.result.cut:
            raise UsageError(f"The result of {read.call.tool} was too large to be kept.")
        tool: Tool | None = self.session.tools.get(read.call.tool)
        data = to_jsonable_python(read.result.data)  # A copy, which the hook may change.
        return parsed(tool.restore(data) if tool else data)

    def _write_elsewhere(self, read: Reading) -> str | None:
        """The tool of a write on another thread that has since named what this read named."""
        if not self.session.is_held:  # A backtest, for which the ledger is in the future.
            return None
        thread, _, number = read.place.rpartition(":")
        tenant, named = self.session.record.run.started.tenant, _values(read.call.args)
        for write in self.session.database.read(ledger.since_event, thread, int(number)):
            is_others = write.thread_id not in (thread, self.session.thread_id)
            if is_others and write.tenant == tenant and _meet(_values(write.args), named):
                return write.tool
        return None


def _is_about_another(args: Mapping[str, Any], read: Reading) -> bool:
    """Whether a write names another item, under the same parameter, and nothing of this read.

    What a write changes is not known, so any other may have changed what was read.
    """
    shared = [args[name] for name in args.keys() & read.call.args.keys()]
    if not shared or _meet(_values(args), _values(read.call.args)):
        return False
    assert read.result
    return not _meet(
        [v for v in _values(shared) if isinstance(v, str)], _values(parsed(read.result.data))
    )


def _values(value: Any) -> list[Any]:
    return [leaf.value for leaf in leaves(value) if not isinstance(leaf.value, bool | None)]


def _meet(some: list[Any], others: list[Any]) -> bool:
    return any(_same(one, other) for one in some for other in others)


def _same(one: Any, other: Any) -> bool:
    are_numbers = not isinstance(one, str) or not isinstance(other, str)
    if are_numbers and (number := as_number(one)) is not None:
        return number == as_number(other)
    return same_value(one, other)
