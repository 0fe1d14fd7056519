"""From a person's decision to its consequence for a call or for the ledger."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection

from surestep.kernel import doubts
from surestep.kernel.executor import answer_from_ledger
from surestep.kernel.screening import Tools, answer
from surestep.state.calls import Result
from surestep.state.errors import DecisionError
from surestep.state.events import Decided, Halted, WriteSettled
from surestep.state.requests import Decision, Outcome, Request
from surestep.state.writes import Write, WriteState
from surestep.storage import ledger, requests
from surestep.storage.session import Session

_SETTLES: dict[str, WriteState] = {
    "happened": "done",
    "not_happened": "failed",
    "give_up": "abandoned",
}


def read_decision(request: Request, given: Any, tools: Tools) -> Decision:
    """A decision that can be carried out. Raises `DecisionError` for any other."""
    decision = request.read(given)
    if request.kind == "approval" and request.tool and decision.type != "reject":
        if request.tool not in tools:
            raise DecisionError(
                f"Request {request.id} is for {request.tool}, unknown to this agent."
            )
        try:
            tools[request.tool].parameters.validate(request.call_args(decision.args))
        except ValueError as error:
            raise DecisionError(f"Request {request.id}: bad arguments: {error}.") from None
    return decision


async def collect(session: Session, tools: Tools) -> None:
    """Act on what has been decided, has expired, or has become known of a doubted write."""
    record = session.record
    if not record.pending:
        return

    pending = dict(record.pending)

    def decided(connection: Connection) -> dict[str, Outcome]:
        requests.expire(connection, pending.values())
        return requests.outcomes(connection, pending)

    outcomes = await session.commit_with(decided)
    for request in pending.values():
        outcome = outcomes.get(request.id)
        if request.kind == "doubt":
            await _settle_doubt(session, tools, request, outcome)
        elif outcome:
            session.add(Decided(request=request.id, outcome=outcome))
            is_own = request.call and not record.is_childs(request)
            state = record.calls[request.call or ""] if is_own else None
            if state and state.result is None and (result := _result(request, outcome)):
                answer(session, state, result)


async def close_calls(session: Session, tools: Tools, reason: str) -> None:
    """Withdraw a run's requests and give each open call a true result. Runs no tool."""
    if pending := list(session.record.pending.values()):
        await session.commit_with(lambda c: requests.withdraw(c, pending, reason))
        await collect(session, tools)
    for state in session.record.run.open_calls:
        if write := await doubts.own_claim(session, state):
            tool = tools.get(write.tool)
            if (write := await doubts.look_up(session, tool, write)).unsettled:
                doubts.doubt(session, write)
            await answer_from_ledger(session, tool, state, write)
        else:
            answer(session, state, Result.failed("not_run", f"It was not run. {reason}"))


def _result(request: Request, outcome: Outcome) -> Result | None:
    """What the model is told, unless the call is now to run."""
    decision = outcome.decision
    if decision.type == "answer":
        return Result(data=decision.message, note="This is the person's answer.")
    if decision.type != "reject":
        return None
    if outcome.lapsed == "withdrawn":
        return Result.failed("not_run", f"It was not run. {decision.message}")
    what = "No answer was given." if request.kind == "question" else "It was rejected."
    hint = "Do not ask for it again. Tell the user that it was not done."
    return Result.failed("rejected", f"{what} {decision.message}".strip(), hint)


async def _settle_doubt(
    session: Session, tools: Tools, request: Request, outcome: Outcome | None
) -> None:
    """What the ledger or `reconcile` has learned outranks what a person believes."""
    write = await session.database.aread(ledger.current, request.subject)
    write = await doubts.look_up(session, tools.get(write.tool), write)
    if outcome is None:
        if write.unsettled:
            return
        outcome = await session.commit_with(lambda c: _close_as_known(c, request, write))
    if any(child.thread == request.child for child in session.record.run.open_children):
        session.add(Decided(request=request.id, outcome=outcome))
        return  # The worker that asked acts on it.
    said, by = outcome.decision, outcome.by
    denied = said.type == "not_happened"
    if denied and (remark := await doubts.why_it_may_yet(session, request, write)):
        session.add(Decided(request=request.id, outcome=outcome))
        doubts.doubt(session, write, remark)
        return
    note = f"{by or 'A person'} confirmed that it took effect. {said.message}".strip()
    results = {"happened": Result(note=note), "not_happened": doubts.without_effect(write)}
    write = await session.commit_with(
        lambda c: ledger.settle(c, write, _SETTLES[said.type], results.get(said.type))
    )
    session.add(
        Decided(request=request.id, outcome=outcome),
        WriteSettled(write=write.key, state=write.state, by=by),
    )
    if write.undoes and write.state == "done":
        session.add(WriteSettled(write=write.undoes, state="undone", by=by))
    run = session.record.run
    if (
        write.state == "abandoned"
        and not run.halted
        and any(s.claim == write.key for s in run.open_calls)
    ):
        reason = f"{by or 'A person'} gave up on {write.tool}, whose outcome is not known."
        session.add(Halted(rule="gave_up", reason=reason))


def _close_as_known(connection: Connection, request: Request, write: Write) -> Outcome:
    word = next((word for word, state in _SETTLES.items() if state == write.state), "happened")
    known = Outcome(decision=request.read(word), by="the ledger", at=datetime.now(UTC))
    requests.close(connection, request.id, known)
    return requests.outcomes(connection, [request.id])[request.id]
