"""A write whose outcome is unknown is looked up, tried again with its key, or put to a person."""

import asyncio
import time
from decimal import Decimal
from math import inf
from typing import Any

from surestep.kernel.attempts import RETRIES, attempt_again, hook_values
from surestep.kernel.screening import ask
from surestep.state.calls import Result
from surestep.state.errors import ToolError
from surestep.state.record import CallState
from surestep.state.requests import Request
from surestep.state.writes import Write, WriteState
from surestep.storage import ledger, processes, threads
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Tool

_FOUND = Result(note="A look-up showed that it took effect.")
_STILL_RUNNING = "The attempt is still running, so it may yet."


async def own_claim(session: Session, state: CallState) -> Write | None:
    """The ledger's entry for a call that was left open by a crash or a doubt."""
    write = await session.database.aread(ledger.get, state.claim) if state.claim else None
    mine = write and (write.thread_id, write.call) == (session.thread_id, state.call.id)
    return write if mine else None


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
        values = hook_values(session, tool, write.args, write.key, write.complete)
    except ValueError:  # The tool's parameters have changed since.
        return write
    found = await invoke.call_hook(session, tool, tool.reconcile, values)
    happened = _says_it_happened(found)
    if happened is None or not (happened or ended):
        return await session.database.aread(ledger.current, write.key)
    state: WriteState = "done" if happened else "failed"
    result = _FOUND if found.value is True else invoke.as_result(found)
    result = result if happened else without_effect(write)
    return await session.commit_with(lambda c: ledger.settle(c, write, state, result))


async def resolve(session: Session, tool: Tool, write: Write) -> Write:
    """All that can be done without a person: look it up, then try it again with the same key."""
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
    may_retry = tool.idempotent and not session.database.is_replay
    while may_retry and write.unsettled and write.attempt <= RETRIES:
        await invoke.back_off(write.attempt - 1)
        try:
            again = await attempt_again(session, tool, write)
        except (ToolError, ValueError):
            break
        write = await look_up(session, tool, again or write)
        if again is None:
            break
    return write


def doubt(session: Session, write: Write, remark: str = "") -> None:
    """Put an unknown outcome to a person, unless it has been."""
    record = session.record
    if any(request.subject == write.key for request in record.pending.values()):
        return
    error = write.result and write.result.error
    cause = error.message if error else "its process was cut short"
    why = f"It is not known whether {write.tool} took effect ({cause}). {remark}".strip()
    state = record.calls.get(write.call) if write.thread_id == record.thread_id else None
    about: dict[str, Any] = {"call": write.call, "origins": state.origins} if state else {}
    about["attempt"] = write.attempt
    ask(session, "doubt", why, None, tool=write.tool, args=write.args, subject=write.key, **about)


async def why_it_may_yet(session: Session, request: Request, write: Write) -> str:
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


def without_effect(write: Write) -> Result:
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
    """False if an attempt shows no sign of life for as long as a lease lasts."""
    deadline = time.monotonic() + threads.LEASE_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(0.1)
        if session.must_end() or await session.database.aread(ledger.current, write.key) != write:
            return True
    return False


async def _has_ended(write: Write) -> bool:
    return await asyncio.to_thread(processes.is_alive, write.running_in) is False


def _says_it_happened(found: invoke.Ended) -> bool | None:
    """`0` or `""` could be a count of nothing as well as a write's result, so it says neither."""
    value = found.value
    if found.error or (type(value) in (int, float, Decimal, str) and not value):
        return None
    is_empty = isinstance(value, list | tuple | set | dict) and not value
    return not (value is None or value is False or is_empty)
