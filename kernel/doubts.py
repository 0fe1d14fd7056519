"""A write whose outcome is unknown: looking it up, asking a person, and taking their word."""

import asyncio
import time
from datetime import UTC, datetime
from decimal import Decimal
from math import inf

from sqlalchemy import Connection

from surestep.kernel import hooks
from surestep.kernel.screening import Tools, answer
from surestep.state.calls import Result
from surestep.state.doubts import doubt_about
from surestep.state.events import Decided, Halted, Requested, WriteSettled
from surestep.state.record import CallState
from surestep.state.requests import Outcome, Request
from surestep.state.writes import Write, WriteState
from surestep.storage import ledger, processes, requests, threads
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Tool

_SETTLES: dict[str, WriteState] = {
    "happened": "done",
    "not_happened": "failed",
    "give_up": "abandoned",
}
_UNKNOWN = Result.failed(
    "unknown_outcome",
    "It is not known whether this took effect.",
    "Do not repeat it. Tell the user that a person has to check.",
)
_FOUND = Result(note="A look-up showed that it took effect.")
_STILL_RUNNING = "The attempt is still running, so it may yet."


async def own_claim(session: Session, state: CallState) -> Write | None:
    """The ledger's entry for a call that was left open by a crash or a doubt."""
    write = await session.database.aread(ledger.get, state.claim) if state.claim else None
    mine = write and (write.thread_id, write.call) == (session.thread_id, state.call.id)
    return write if mine else None


async def answer_from_ledger(
    session: Session, tool: Tool | None, state: CallState, write: Write, seconds: float = 0
) -> None:
    """Give a call the result of its write, or say that the outcome is unknown."""
    result = _UNKNOWN
    if write.state in ("done", "undone"):
        result = await hooks.on_result(session, tool, state, write.result or Result(), write.key)
    elif write.state == "failed" or _was_declined(write):
        result = write.result or _without_effect(write)
    became = "unknown" if write.unsettled else write.state
    answer(session, state, result, ran=True, write=write.key, state=became, seconds=seconds)


async def look_up(session: Session, tool: Tool | None, write: Write, waited: float = 0) -> Write:
    """What the ledger, or else the tool's `reconcile`, now says of an unsettled write.

    `waited` is how long the caller has seen it just as it is.
    """
    seen, write = write, await session.database.aread(ledger.current, write.key)
    waited = waited if write.lands_by == seen.lands_by else 0
    if not (write.unsettled and tool and tool.reconcile):
        return write
    # Asked first: an attempt that ends during the look-up may have acted just after it.
    ended = await _has_ended(write) and _left(tool, write, waited) <= 0
    try:
        inputs = hooks.inputs_of_write(session, tool, write)
    except ValueError:  # The tool's parameters have changed since.
        return write
    found = await hooks.run(session, tool, tool.reconcile, inputs)
    happened = _says_it_happened(found)
    if happened is None or not (happened or ended):
        return await session.database.aread(ledger.current, write.key)
    state: WriteState = "done" if happened else "failed"
    result = _FOUND if found.value is True else invoke.as_result(found)
    result = result if happened else _without_effect(write)
    return await session.commit_with(lambda c: ledger.settle(c, write, state, result))


async def reconcile(session: Session, tool: Tool, write: Write) -> Write:
    """Look a write up until it is settled, or a request that it sent can no longer land."""
    since = time.monotonic()
    while write.unsettled:
        waited, seen = time.monotonic() - since, write
        left = _left(tool, write, waited)
        write = await look_up(session, tool, write, waited)
        if write.lands_by != seen.lands_by:
            since = time.monotonic()
            continue
        worth_waiting = left > 0 and tool.reconcile and not (tool.idempotent or session.must_end())
        if not (write.unsettled and worth_waiting and await _has_ended(write)):
            break
        await asyncio.sleep(min(left, 1))
    return write


def doubt(session: Session, write: Write, remark: str = "") -> None:
    """Put an unknown outcome to a person, unless it has been."""
    record = session.record
    if not any(request.subject == write.key for request in record.pending.values()):
        session.add(Requested(request=doubt_about(record, write, remark)))


async def settle(session: Session, tools: Tools, request: Request, outcome: Outcome | None) -> None:
    """Close a doubt. What the ledger or `reconcile` has learned outranks what a person believes."""
    write = await session.database.aread(ledger.current, request.subject)
    write = await look_up(session, tools.get(write.tool), write)
    if outcome is None:
        if write.unsettled:
            return
        outcome = await session.commit_with(lambda c: _close_as_known(c, request, write))
    if any(child.thread == request.child for child in session.record.run.open_children):
        session.add(Decided(request=request.id, outcome=outcome))
        return  # The worker that asked acts on it.
    said, by = outcome.decision, outcome.by
    denied = said.type == "not_happened"
    if denied and (remark := await _why_it_may_yet(session, request, write)):
        session.add(Decided(request=request.id, outcome=outcome))
        doubt(session, write, remark)
        return
    note = f"{by or 'A person'} confirmed that it took effect. {said.message}".strip()
    results = {"happened": Result(note=note), "not_happened": _without_effect(write)}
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


async def _why_it_may_yet(session: Session, request: Request, write: Write) -> str:
    """Why a person's word that a write did not happen cannot be taken, if it cannot."""
    if not write.unsettled:
        return ""
    by_time = request.attempt is None and write.at > request.at.timestamp()  # Format version 1.
    if by_time or write.attempt > (request.attempt or write.attempt):
        return "It has been tried again since the last time that this was asked."
    if write.running_in in (None, processes.UNTRACEABLE):
        return ""
    running = await asyncio.to_thread(processes.is_alive, write.running_in)
    if running is not None:
        return _STILL_RUNNING if running else ""
    # Silence cannot tell a dead process from a frozen one, so a person has to.
    unseen = (
        f"It was running in {processes.describe(write.running_in or '')}, which cannot be seen "
        "from here. Say that it did not happen only once that process has ended."
    )
    if not request.why.endswith(unseen):
        return unseen
    return f"{_STILL_RUNNING} {unseen}" if await _may_be_beating(session, write) else ""


def _was_declined(write: Write) -> bool:
    """Whether its server ended it for want of an answer."""
    return bool(write.result and write.result.error and write.result.error.kind == "rejected")


def _without_effect(write: Write) -> Result:
    """The result of a write that turned out not to have happened."""
    result = write.result or Result.failed("not_run", "Its process was cut short.")
    return result.model_copy(update={"note": "It did not take effect."})


def _left(tool: Tool, write: Write, waited: float) -> float:
    """Seconds until a request that was sent can no longer land. No other host's clock is read."""
    if not write.lands_by:
        return 0
    by_own_clock = write.lands_by - time.monotonic()
    return min(tool.timeout - waited, by_own_clock if write.clock == processes.place() else inf)


async def _may_be_beating(session: Session, write: Write) -> bool:
    """Whether an attempt shows any sign of life within the time that a lease lasts."""
    deadline = time.monotonic() + threads.LEASE_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(0.1)
        if session.must_end() or await session.database.aread(ledger.current, write.key) != write:
            return True
    return False


async def _has_ended(write: Write) -> bool:
    return await asyncio.to_thread(processes.is_alive, write.running_in) is False


def _says_it_happened(found: invoke.Ended) -> bool | None:
    """What a look-up found. `0` or `""` may be a count or a write's result, so it says neither."""
    value = found.value
    if found.error or (type(value) in (int, float, Decimal, str) and not value):
        return None
    is_empty = isinstance(value, list | tuple | set | dict) and not value
    return not (value is None or value is False or is_empty)
