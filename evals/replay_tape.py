"""What stands in for the world in a replay: the recorded models, tools, memory and checks."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import Connection

from surestep.kernel import Halt, doubts
from surestep.kernel.case import GateCase
from surestep.kernel.executor import UNKNOWN
from surestep.kernel.screening import StandIn, answer
from surestep.models.embeddings import Embedder
from surestep.models.faults import after_spending
from surestep.nodes.context import Setup
from surestep.nodes.recording import OFF_THE_RECORD
from surestep.state import events as e
from surestep.state.base import digest
from surestep.state.calls import Reply, Result
from surestep.state.errors import ModelError, ToolError
from surestep.state.flow import Stepped
from surestep.state.memories import Memory
from surestep.state.record import CallState, RunState
from surestep.state.usage import Usage
from surestep.state.writes import Write
from surestep.storage import ledger
from surestep.storage.session import Session
from surestep.tools.contract import Tool, ToolContext

_REACH_OUT = ("precondition", "check", "show", "pin", "reconcile")


class Tape:
    """One run's `Recording`: its events and those of its workers, by thread."""

    def __init__(
        self,
        runs: Mapping[str, RunState],
        events: Mapping[str, Sequence[e.Event]],
        writes: Sequence[Write],
        live: bool,
    ) -> None:
        self.runs, self.events, self.live = runs, events, live
        self._undos = {write.undoes: write.result for write in writes if write.state == "failed"}
        self._queues: dict[object, deque[Any]] = defaultdict(deque)
        self._served: set[int] = set()
        self._objections: dict[tuple[str, str], str] = {}
        self._calls: dict[str, dict[str, list[tuple[str, CallState]]]] = {}
        for thread_id, own in events.items():
            for event in own:
                if isinstance(event, e.ModelCalled):
                    self._queues[thread_id, event.role, event.purpose].append(event)
                elif isinstance(event, Stepped):
                    self._queues[event.step].append(event)
                elif isinstance(event, e.Gated) and event.rule == "precheck":
                    self._objections[thread_id, event.call] = event.why

    def adapt(self, setup: Setup) -> Setup:
        """Of a tool's code, only its argument types and its approval rule are kept."""
        inert: dict[str, Any] = dict.fromkeys(_REACH_OUT) | {"function": _never}
        inert |= {"serve": partial(self._serve, setup.tools), "objections": self._objections}
        tools: dict[str, Tool] = {
            name: StandIn(
                **{field: getattr(tool, field) for field in Tool.model_fields}
                | inert
                | {"undo": tool.undo and self._undo, "precheck": tool.precheck and _never}
            )
            for name, tool in setup.tools.items()
        }
        return replace(
            setup,
            recording=self,
            tools=tools,
            approvals_expire=None,
            memory=None,
            embedder=setup.embedder if self.live else Embedder("none"),
        )

    async def reply(self, thread_id: str, role: str, purpose: str) -> Reply:
        if not (calls := self._queues[thread_id, role, purpose]):
            if (role, purpose) == ("decide", ""):
                raise Halt(OFF_THE_RECORD)
            raise ModelError(f"The recording has no further reply for {role}.", "setup")
        call: e.ModelCalled = calls.popleft()
        if call.error or not call.reply:
            usage = call.reply.usage if call.reply else Usage()
            raise after_spending(usage, call.error, call.fault or "refused")
        return call.reply

    def recalled(self, thread_id: str) -> list[e.Recalled]:
        return [event for event in self.events.get(thread_id, ()) if isinstance(event, e.Recalled)]

    def recipe(self, thread_id: str) -> Memory | None:
        """A live replay asks its model for the plan."""
        for event in () if self.live else self.events.get(thread_id, ()):
            if isinstance(event, e.Planned) and event.recipe:
                return Memory(id=event.recipe, kind="recipe", text="recorded", steps=event.steps)
        return None

    def failed_checks(self, thread_id: str, judgement: int) -> dict[str, str]:
        recorded = self.runs[thread_id].judgements[judgement:] if thread_id in self.runs else []
        missing = recorded[0].missing if recorded else {}
        return {rule: why for rule, why in missing.items() if rule.startswith("check:")}

    def step(self, name: str) -> Stepped:
        if not (tries := self._queues[name]):
            raise Halt(OFF_THE_RECORD)
        ended: Stepped = tries.popleft()
        return ended

    def _attempted(self) -> Iterator[tuple[str, CallState]]:
        """Each call that reached its tool. A parent's copy of a worker's call has no number."""
        for thread_id, run in self.runs.items():
            for state in run.calls:
                if state.number and (state.ran or (state.claim and state.result is None)):
                    yield thread_id, state

    def _undo(self, ctx: ToolContext) -> None:
        if (result := self._undos.get(ctx.undoes)) and result.error:
            raise ToolError(result.error.message)

    async def _serve(self, tools: Mapping[str, Tool], session: Session, case: GateCase) -> None:
        """A thread gets its own results first. A read that is repeated gets its last one again."""
        name = case.tool.name
        if name not in self._calls:
            self._calls[name] = defaultdict(list)
            for thread_id, state in self._attempted():
                if state.call.tool == name:
                    key = call_key(tools, name, state.call.args)
                    self._calls[name][key].append((thread_id, state))
        alike = self._calls[name][call_key(tools, name, case.state.call.args)]
        own = [state for thread_id, state in alike if thread_id == session.thread_id]
        states = own or [state for _, state in alike]
        left = [state for state in states if id(state) not in self._served]
        if not (left := left or ([] if case.tool.writes else states[-1:])):
            raise Halt(OFF_THE_RECORD)
        self._served.add(id(state := left[0]))
        if case.tool.writes and (state.write or state.result is None):
            await _as_recorded(session, case, state)
        else:
            answer(session, case.state, state.result or Result(), ran=True)


def call_key(tools: Mapping[str, Tool], name: str, args: dict[str, Any]) -> str:
    """The same for `59` and `59.0`, and for a default that is spelt out."""
    with suppress(KeyError, ValueError):
        args = tools[name].parameters.validate(args).canonical
    return digest(name, args)


def enter(connection: Connection, writes: Sequence[Write]) -> None:
    """Put writes in the replay's own ledger, in the states that they are given in."""
    for write in writes:
        if claimed := ledger.claim(connection, write, None):
            ended = "unknown" if write.unsettled else write.state
            ledger.end_attempt(connection, claimed, ended, write.result or Result(), None)


async def _as_recorded(session: Session, case: GateCase, state: CallState) -> None:
    """The ledger is kept too, so that the gate knows a repeat when it sees one."""
    in_doubt = state.result is None or state.result == UNKNOWN
    ended = "unknown" if in_doubt else "done" if state.state == "undone" else state.state
    write = case.write.model_copy(update={"state": ended, "result": state.result})
    session.add(e.Claiming(call=case.state.call.id, write=write.key))
    await session.commit_with(lambda connection: enter(connection, [write]))
    if state.result is None or in_doubt:
        doubts.doubt(session, write)
    else:
        answer(session, case.state, state.result, ran=True, write=write.key, state=write.state)


def _never(**_: Any) -> Any:
    raise AssertionError("A replay runs no tool.")
