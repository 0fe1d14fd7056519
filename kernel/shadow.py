"""Shadow mode: the gate's verdicts are recorded and none is carried out.

Writes go into the ledger all the same, so that a repeat is known for one, also once it is enforced.
"""

from sqlalchemy import Connection

from surestep.kernel import attempts
from surestep.kernel.gate import GateCase, gate
from surestep.kernel.identity import index_earlier
from surestep.kernel.rulings import Policies, caps_of, rulings
from surestep.kernel.screening import Tools, answer, is_overtaken, trace, validated
from surestep.kernel.verdicts import Verdict
from surestep.state.calls import Result
from surestep.state.events import Claiming, Shadowed
from surestep.state.record import CallState
from surestep.state.writes import Write
from surestep.storage import caps, ledger
from surestep.storage.session import Session
from surestep.tools import invoke


async def foresee(
    session: Session, tools: Tools, state: CallState, policies: Policies
) -> Write | None:
    """Record the verdict on a call, and claim it if it is a write that the ledger can hold."""
    if isinstance(case := validated(session, tools, state), Verdict):
        _record(session, state, case)
        return None
    trace(session, tools, case)
    if case.tool.writes:
        await _read_ledger(session, case)
    case.rulings = await rulings(session, case, policies)
    _record(session, state, gate(case))
    if not case.tool.writes:
        return None
    write = case.write
    session.add(Claiming(call=state.call.id, write=write.key))

    def claim(connection: Connection) -> Write | None:
        caps.lock(connection, counted := caps_of(policies, tools[write.tool]))
        if claimed := ledger.claim(connection, write, None):
            caps.count(connection, counted)
        return claimed

    return await session.commit_with(claim)


async def witness(
    session: Session, tools: Tools, state: CallState, write: Write | None, ended: invoke.Ended
) -> None:
    """Record a call's result. Nobody is asked about an unknown outcome, so it is given up on."""
    result = invoke.as_result(ended)
    if write is None:
        return answer(session, state, result, ran=True)
    became = attempts.outcome(tools[write.tool], write, ended, retrying=False).state
    if became == "unknown":
        _record(session, state, _doubt(write))
        became = "abandoned"
    await session.commit_with(lambda c: ledger.end_attempt(c, write, became, result, None))
    return answer(session, state, result, ran=True, write=write.key, state=became)


async def _read_ledger(session: Session, case: GateCase) -> None:
    """Give the case the related writes as an enforced call would find them after waiting."""

    async def settled(write: Write) -> Write:
        if not write.unsettled:
            return write
        beside = (
            session.record.calls.get(write.call) if write.thread_id == session.thread_id else None
        )
        if write.root != case.root or (beside and beside.result is None):
            return write.model_copy(update={"state": "done"})
        _record(session, case.state, _doubt(write))
        return await session.commit_with(lambda c: ledger.settle(c, write, "abandoned", Result()))

    database = session.database
    await index_earlier(database, case.tool)
    related = await database.aread(ledger.related, case.root, case.tool.name, case.identity)
    case.ledger = tuple([await settled(write) for write in related])
    case.overtaken = bool(case.repeated) and await database.aread(is_overtaken, case)


def _doubt(write: Write) -> Verdict:
    return Verdict("ask", "doubt", f"It is not known whether {write.tool} took effect.")


def _record(session: Session, state: CallState, verdict: Verdict) -> None:
    if verdict.action != "run":
        about = {"action": verdict.action, "rule": verdict.rule, "why": verdict.why}
        session.add(Shadowed.model_validate(about | {"call": state.call.id}))
