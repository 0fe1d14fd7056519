"""What stands in for the world in a replay: the recorded model, tools and checks."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from sqlalchemy import Connection

from surestep.models.faults import after_spending
from surestep.models.roles import Models
from surestep.nodes.context import Halt
from surestep.state import events as e
from surestep.state.base import digest
from surestep.state.calls import Reply, Result, Role
from surestep.state.errors import ModelError
from surestep.state.record import CallState, RunState
from surestep.state.references import name_of
from surestep.state.usage import Usage
from surestep.state.writes import Write
from surestep.storage import ledger
from surestep.storage.session import Session
from surestep.tools import doubts
from surestep.tools.case import Case
from surestep.tools.contract import Tool
from surestep.tools.executor import UNKNOWN, StandIn
from surestep.tools.screening import answer

OFF_THE_RECORD = e.Halted(rule="replay", reason="The recording has nothing for what came next.")
_REACH_OUT = ("precondition", "check", "show", "pin", "reconcile", "undo")


class RecordedModels(Models):
    """Gives each role's recorded replies in order, and its recorded failures."""

    def __init__(self, real: Models, events: Iterable[e.Event]) -> None:
        vars(self).update(vars(real))
        self._calls: dict[object, deque[e.ModelCalled]] = defaultdict(deque)
        for event in events:
            if isinstance(event, e.ModelCalled):
                self._calls[event.role, event.purpose == "intent"].append(event)

    async def chat(self, role: Role, *_: Any, **__: Any) -> Reply:
        if not self._calls[role, False]:
            raise Halt(OFF_THE_RECORD)
        return self._next(role, False)

    async def structured(self, role: Role, messages: Any, schema: dict[str, Any]) -> Reply:
        return self._next(role, role == "judge" and "tools" in schema["properties"])

    def _next(self, role: Role, about_intent: bool) -> Reply:
        if not (calls := self._calls[role, about_intent]):
            raise ModelError(f"The recording has no further reply for {role}.", "setup")
        call = calls.popleft()
        if call.error or not call.reply:
            usage = call.reply.usage if call.reply else Usage()
            raise after_spending(usage, call.error, call.fault or "refused")
        return call.reply


def stand_ins(tools: dict[str, Tool], run: RunState) -> dict[str, Tool]:
    """The tools with none of their code but their argument types and approval rules."""
    recorded: dict[str, list[CallState]] = defaultdict(list)
    for state in run.calls:
        if state.ran or (state.claim and state.result is None):
            recorded[call_key(tools, state.call.tool, state.call.args)].append(state)

    async def serve(session: Session, case: Case) -> None:
        """A read that is made more often than was recorded gets its last result again."""
        if not (states := recorded[call_key(tools, case.tool.name, case.state.call.args)]):
            raise Halt(OFF_THE_RECORD)
        state = states.pop(0) if case.tool.writes or states[1:] else states[0]
        if case.tool.writes and (state.write or state.result is None):
            await _as_recorded(session, case, state)
        else:
            answer(session, case.state, state.result or Result(), ran=True)

    inert = dict.fromkeys(_REACH_OUT) | {"function": _never, "idempotent": False, "serve": serve}
    return {
        name: StandIn(**{field: getattr(tool, field) for field in Tool.model_fields} | inert)
        for name, tool in tools.items()
    }


def call_key(tools: dict[str, Tool], name: str, args: dict[str, Any]) -> str:
    """The same for `59` and `59.0`, and for a default that is spelt out."""
    with suppress(KeyError, ValueError):
        args = tools[name].parameters.validate(args).canonical
    return digest(name, args)


def recorded_checks(run: RunState) -> tuple[str, ...]:
    """The goal's checks are code that may look at real systems, so their verdicts are replayed."""
    early = ("empty", "cut_off", "output", "must_run:")
    reached = [j for j in run.judgements if not any(rule.startswith(early) for rule in j.missing)]

    def recorded(name: str) -> Callable[[Any], Any]:
        verdicts = iter([judged.missing.get(f"check:{name}", True) for judged in reached])
        return lambda run: next(verdicts, "The recording has no further verdict of a check.")

    return tuple(name_of(recorded(str(name))) for name in run.goal.checks)


def enter(connection: Connection, writes: Sequence[Write]) -> None:
    """Put writes in the replay's own ledger, in the states that they are given in."""
    for write in writes:
        if claimed := ledger.claim(connection, write, None):
            ended = "unknown" if write.unsettled else write.state
            ledger.end_attempt(connection, claimed, ended, write.result or Result(), None)


async def _as_recorded(session: Session, case: Case, state: CallState) -> None:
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


def _never(**_: Any) -> NoReturn:
    raise AssertionError("A replay runs no tool.")
