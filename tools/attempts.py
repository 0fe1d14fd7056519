"""One write, from its claim to a settled outcome or a doubt."""

import asyncio
import random
from typing import Any

from sqlalchemy import Connection

from surestep.state.calls import Result
from surestep.state.errors import ToolError
from surestep.state.record import CallState
from surestep.state.writes import Write, WriteState
from surestep.storage import ledger, processes
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.case import context_for
from surestep.tools.contract import Tool
from surestep.tools.screening import ask

RETRIES = 2
BACKOFF_SECONDS = 0.3
GRACE_SECONDS = 3.0
"""How long a cancelled run waits for its write, to spare a person the doubt."""
_FOUND = Result(note="A look-up showed that it took effect.")


async def back_off(retry: int) -> None:
    await asyncio.sleep(BACKOFF_SECONDS * 2**retry * random.uniform(0.75, 1.25))


def tool_arguments(session: Session, tool: Tool, args: dict[str, Any], key: str) -> dict[str, Any]:
    context = {tool.context: context_for(session.record, key)} if tool.context else {}
    return tool.parameters.validate(args).values | context


def hook_values(session: Session, tool: Tool, args: dict[str, Any], key: str) -> dict[str, Any]:
    return {"ctx": context_for(session.record, key)} | tool.parameters.validate(args).values


async def attempt(
    session: Session, tool: Tool, write: Write, retrying: bool = False
) -> Write | None:
    """Claim a write and call its tool once. `None` if the claim was not to be had.

    Raises `ToolError`, having claimed nothing, if the tool is down or busy.
    """
    arguments = tool_arguments(session, tool, write.args, write.key)
    database = session.database

    def claim(connection: Connection) -> Write | None:
        if session.stop_asked:
            return None
        return (ledger.claim_again if retrying else ledger.claim)(connection, write)

    def record(ended: invoke.Ended) -> Write:
        assert claimed
        tool.guard.leave()
        state, running_in = _outcome(ended, retrying)
        result = invoke.as_result(ended)
        tool.guard.report(result.error is not None and result.error.kind == "transient")
        return database.write(ledger.end_attempt, claimed, state, result, running_in)

    tool.guard.check()
    await tool.guard.enter(tool.timeout)
    claimed = None
    try:
        claimed = await session.commit_with(claim)
    finally:
        if not claimed:
            tool.guard.leave()
    if not claimed:
        return None
    # Never cancelled: that would hide the attempt without ending it. A late end is still recorded.
    future: asyncio.Future[Write] = invoke.start(tool.function, arguments, record)
    try:
        await asyncio.wait([future], timeout=tool.timeout)
    except asyncio.CancelledError:
        await asyncio.wait([future], timeout=GRACE_SECONDS)
        raise
    if future.done():
        return future.result()
    tool.guard.report(passing_fault=True)
    late = invoke.as_result(invoke.Ended(error=invoke.overdue(tool.timeout)))
    return await database.awrite(ledger.end_attempt, claimed, "unknown", late, claimed.running_in)


async def own_claim(session: Session, state: CallState) -> Write | None:
    """The ledger's entry for a call that was left open by a crash or a doubt."""
    write = await session.database.aread(ledger.get, state.claim) if state.claim else None
    mine = write and (write.thread_id, write.call) == (session.thread_id, state.call.id)
    return write if mine else None


async def look_up(session: Session, tool: Tool | None, write: Write) -> Write:
    """What the ledger, or else the tool's `reconcile`, now says of an unsettled write."""
    write = await session.database.aread(ledger.current, write.key)
    if not (write.unsettled and tool and tool.reconcile):
        return write
    # Asked first: an attempt that ends during the look-up may have acted just after it.
    ended = await asyncio.to_thread(processes.is_alive, write.running_in) is False
    try:
        values = hook_values(session, tool, write.args, write.key)
    except ValueError:  # The tool's parameters have changed since.
        return write
    found = await invoke.call_hook(tool.reconcile, values, tool.timeout)
    happened = found.value is not None and found.value is not False and found.value not in ([], {})
    if found.error or not (happened or ended):
        return await session.database.aread(ledger.current, write.key)
    state: WriteState = "done" if happened else "failed"
    result = _FOUND if found.value is True else invoke.as_result(found) if happened else None
    return await session.commit_with(lambda c: ledger.settle(c, write.key, state, result))


async def retry_with_same_key(session: Session, tool: Tool, write: Write) -> Write:
    """Try an unsettled write of an idempotent tool again, until it is settled or out of tries."""
    while tool.idempotent and write.unsettled and write.attempt <= RETRIES:
        await back_off(write.attempt - 1)
        try:
            again = await attempt(session, tool, write, retrying=True)
        except ToolError:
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
    about = {"call": write.call, "origins": state.origins} if state else {}
    ask(session, "doubt", why, None, tool=write.tool, args=write.args, subject=write.key, **about)


def _outcome(ended: invoke.Ended, retrying: bool) -> tuple[WriteState, str | None]:
    """The write's state, and where the attempt may still be going on."""
    if ended.error is None:
        return "done", None
    if retrying:  # Whatever this attempt says, an earlier one may have acted, or may yet.
        return "unknown", processes.UNTRACEABLE
    if isinstance(ended.error, ToolError):
        return "failed", None
    lost = invoke.is_timeout(ended.error) or isinstance(ended.error, asyncio.CancelledError)
    return "unknown", processes.UNTRACEABLE if lost else None
