"""From a person's decision to its consequence for a call or for the ledger."""

from collections.abc import Container
from typing import Any

from sqlalchemy import Connection

from surestep.kernel import doubts, questions
from surestep.kernel.screening import Tools, answer
from surestep.state.calls import Result
from surestep.state.edits import require_no_flag_as_number
from surestep.state.errors import DecisionError
from surestep.state.events import Decided, Endorsed
from surestep.state.record import CallState
from surestep.state.requests import Decision, Outcome, Request
from surestep.storage import dead_claims, requests
from surestep.storage.session import Session


def read_decision(request: Request, given: Any, tools: Tools) -> Decision:
    """Read a decision on a request. Raises `DecisionError` if it cannot be carried out."""
    decision = request.read(given)
    if request.kind == "approval" and request.tool and decision.type != "reject":
        if request.tool not in tools:
            raise DecisionError(
                f"Request {request.id} is for {request.tool}, unknown to this agent."
            )
        try:
            valid = tools[request.tool].parameters.validate(request.call_args(decision))
            require_no_flag_as_number(decision.args, valid.complete)
        except ValueError as error:
            raise DecisionError(f"Request {request.id}: bad arguments: {error}.") from None
    return decision


async def collect(session: Session, tools: Tools, about: Container[str] | None = None) -> None:
    """Act on what has been decided, has expired, or has become known of a doubted write.

    With `about`, only on the requests that have those subjects.
    """
    record = session.record
    if record.writes and record.run.finished:
        for undo in await session.database.aread(dead_claims.of_undos, session.thread_id):
            doubts.doubt(session, undo)
    pending = {id: r for id, r in record.pending.items() if about is None or r.subject in about}
    if not pending:
        return

    def decided(connection: Connection) -> dict[str, Outcome]:
        requests.expire(connection, pending.values())
        return requests.outcomes(connection, pending)

    outcomes = await session.commit_with(decided)
    for request in pending.values():
        outcome = outcomes.get(request.id)
        if request.quorums and not outcome:
            stored = await session.database.aread(requests.get, request.id)
            new = stored.approved_by[len(request.approved_by) :] if stored else ()
            session.add(*(Endorsed(request=request.id, by=approver) for approver in new))
        if request.kind == "doubt":
            await doubts.settle(session, tools, request, outcome)
        elif outcome:
            session.add(Decided(request=request.id, outcome=outcome))
            is_own = request.call and not record.is_childs(request)
            state = record.calls[request.call or ""] if is_own else None
            if state and state.result is None and (result := _result(request, outcome)):
                answer(session, state, result)


async def close_calls(
    session: Session, tools: Tools, reason: str, only: CallState | None = None
) -> None:
    """Withdraw a run's requests and give each open call a true result. Runs no tool."""
    if pending := [r for r in session.record.pending.values() if not only or r is only.request]:
        await session.commit_with(lambda c: requests.withdraw(c, pending, reason))
        await collect(session, tools)
    for state in [each for each in session.record.run.open_calls if not only or each is only]:
        if write := await doubts.own_claim(session, state):
            tool, write = tools.get(write.tool), await questions.give_up(session, write)
            if (write := await doubts.look_up(session, tool, write)).unsettled:
                doubts.doubt(session, write)
            await doubts.answer_from_ledger(session, tool, state, write)
        else:
            answer(session, state, Result.failed("not_run", f"It was not run. {reason}"))


def _result(request: Request, outcome: Outcome) -> Result | None:
    """The result that a decision gives its call, unless the call is now to run."""
    decision = outcome.decision
    if decision.type == "answer" and not request.is_from_a_tool:
        return Result(data=decision.message, note="This is the person's answer.")
    if decision.type != "reject" or request.is_from_a_write:  # Only its ledger knows what it did.
        return None
    if outcome.lapsed == "withdrawn":
        return Result.failed("not_run", f"It was not run. {decision.message}")
    what = "No answer was given." if request.kind == "question" else "It was rejected."
    hint = "Do not ask for it again. Tell the user that it was not done."
    return Result.failed("rejected", f"{what} {decision.message}".strip(), hint)
