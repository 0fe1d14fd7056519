"""Finds a call that has reached its tool on the record, or puts its whole reply there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Self, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from pydantic_core import to_jsonable_python

from surestep.models.hosted import found_in
from surestep.runtime.guard.context import GuardContext
from surestep.runtime.guard.runs import close_turn
from surestep.state.base import digest
from surestep.state.calls import Call, Reply
from surestep.state.record import CallState, Record
from surestep.tools.contract import Tool


@dataclass(frozen=True)
class Proposal:
    """One call of a reply, as it is after all other middleware."""

    messages: Sequence[BaseMessage]
    position: int
    """Where its reply is among them."""
    place: int
    """Which of the reply's calls it is."""
    tool: str
    args: dict[str, Any]
    broken: str = ""

    @classmethod
    def of(cls, messages: Sequence[BaseMessage], call: ToolCall) -> Self:
        """A call that is in no reply of the state, as after a `Send`, counts as one by itself."""
        for position in reversed(range(len(messages))):
            if isinstance(reply := messages[position], AIMessage):
                same = [n for n, own in enumerate(reply.tool_calls) if own["id"] == call["id"]]
                exact = [n for n in same if reply.tool_calls[n]["args"] == call["args"]]
                if same:
                    return cls(messages, position, (exact or same)[0], call["name"], call["args"])
                break
        return cls.of([*messages, AIMessage("", tool_calls=[call])], call)

    @property
    def reply(self) -> AIMessage:
        return cast(AIMessage, self.messages[self.position])

    @cached_property
    def slot(self) -> str:
        """Names its place in the thread, whatever becomes of its arguments."""
        own = self.reply.tool_calls[self.place]
        return digest(self.reply.id or self.position, self.place, own["id"])[:12]

    @cached_property
    def reply_calls(self) -> list["Proposal"]:
        """The calls of its reply that the state has no result for, itself among them."""
        later = self.messages[self.position :]
        answered = {message.tool_call_id for message in later if isinstance(message, ToolMessage)}
        return [
            self
            if n == self.place
            else Proposal(self.messages, self.position, n, c["name"], c["args"])
            for n, c in enumerate(self.reply.tool_calls)
            if n == self.place or c["id"] not in answered
        ]

    def in_last_turn(self, record: Record) -> CallState | None:
        return next((s for s in record.run.latest if s.call.id.startswith(self.slot)), None)

    def is_known(self, record: Record) -> bool:
        """Whether its reply is the record's last turn, or a part of that."""
        return any(each.in_last_turn(record) for each in self.reply_calls)

    def tries(self, record: Record) -> list[CallState]:
        """Each time that it has been on the record with these arguments."""
        found = (record.calls.get(self._id(number)) for number in count())
        return list(iter(found.__next__, None))

    def as_call(self, record: Record) -> Call:
        own = self.reply.tool_calls[self.place]
        unaltered = _as_json(own["args"]) if own["args"] != self.args else None
        id = self._id(len(self.tries(record)))
        return Call(id=id, tool=self.tool, args=self._json, unaltered=unaltered, broken=self.broken)

    @cached_property
    def _json(self) -> dict[str, Any]:
        return _as_json(self.args)

    @cached_property
    def _stem(self) -> str:
        return f"{self.slot}-{digest(self.tool, self._json)[:8]}"

    def _id(self, number: int) -> str:
        return f"{self._stem}-{number}"


def standing(ctx: GuardContext, proposal: Proposal, tool: Tool | None) -> CallState | None:
    """The call's state on the record, unless it is to be tried afresh.

    A read that comes again runs again, as under LangGraph alone. A write gets its recorded result.
    """
    if not (tries := proposal.tries(ctx.record)):
        return None
    if (result := (last := tries[-1]).result) is None or ctx.run.halted or ctx.run.finished:
        return last
    is_read = last.ran and not (tool and tool.writes)
    was_closed = result.error and result.error.kind == "not_run" and not last.bound_to
    return None if is_read or was_closed or last.call.id in ctx.invocation.raised else last


async def propose(ctx: GuardContext, proposal: Proposal) -> list[CallState]:
    """Put the call on the record and, if it is the first of its reply to come, the others too."""
    record, tools = ctx.record, ctx.setup.tools
    is_beside_a_branch = ctx.invocation.step == ctx.step and ctx.run.open_calls
    if is_beside_a_branch or proposal.is_known(record):
        return [await ctx.thread.amend(proposal.as_call(record), proposal.in_last_turn(record))]
    if ctx.run.open_calls:
        await close_turn(ctx)
    calls = tuple(
        each.as_call(record)
        for each in proposal.reply_calls
        if each is proposal or (each.tool in tools and not standing(ctx, each, tools[each.tool]))
    )
    reply, ctx.invocation.step = proposal.reply, ctx.step
    return ctx.thread.propose(Reply(text=str(reply.text), calls=calls, found=found_in(reply)))


def _as_json(args: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = to_jsonable_python(args, fallback=str)
    return plain
