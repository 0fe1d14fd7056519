"""One attempt at a write, from its claim to its outcome in the ledger."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection
from tenacity import Retrying, retry_if_exception_type, wait_exponential

from surestep.kernel.case import context_for
from surestep.state.base import digest
from surestep.state.calls import Result
from surestep.state.errors import StorageError, ToolError
from surestep.state.writes import Write, WriteState
from surestep.storage import ledger, processes, threads
from surestep.storage.database import Database
from surestep.storage.session import Session
from surestep.tools import failures, invoke
from surestep.tools.contract import Tool

Claim = Callable[[Connection, Write], Write | None]
RETRIES = 2
GRACE_SECONDS = 3.0
"""How long a cancelled run waits for its write, to spare a person the doubt."""
_NOT_CALLED = Result.failed("not_run", "The database was lost before the tool was called.")
_through_outages = Retrying(
    retry=retry_if_exception_type(StorageError),
    wait=wait_exponential(0.25, max=5),
)


def tool_arguments(
    session: Session, tool: Tool, args: dict[str, Any], key: str, complete: dict[str, Any] | None
) -> dict[str, Any]:
    context = {tool.context: context_for(session, key)} if tool.context else {}
    return tool.parameters.validate(args, complete).values | context


def hook_values(
    session: Session, tool: Tool, args: dict[str, Any], key: str, complete: dict[str, Any] | None
) -> dict[str, Any]:
    values = tool.parameters.validate(args, complete).values
    return {"ctx": context_for(session, key)} | values


async def attempt(
    session: Session, tool: Tool, write: Write, seen: Sequence[Write] | None = None
) -> Write | None:
    """Claim a write and call its tool once. `None` if the claim was not to be had.

    Raises `ToolError`, having claimed nothing, if the tool is down or busy or its precondition
    does not hold.
    """
    return await _attempt(session, tool, write, partial(ledger.claim, seen=seen), retrying=False)


async def attempt_again(session: Session, tool: Tool, write: Write) -> Write | None:
    """Another attempt, with the same key, at a write whose outcome is unknown.

    Raises `ValueError` if a deploy has changed what the tool would be given.
    """
    now = tool.parameters.validate(write.args, write.complete).complete
    if write.complete is not None and digest(now) != digest(write.complete):
        raise ValueError("its arguments are no longer those of the first attempt")
    return await _attempt(session, tool, write, ledger.claim_again, retrying=True)


async def _attempt(
    session: Session, tool: Tool, write: Write, claim: Claim, retrying: bool
) -> Write | None:
    arguments = tool_arguments(session, tool, write.args, write.key, write.complete)

    async def claim_and_call() -> Write | None:
        claimed = None
        try:
            claimed = await _claim(session, tool, write, claim, retrying)
        finally:
            if not claimed:
                tool.breaker.leave()
        return claimed and await _call(session.database, tool, arguments, claimed, retrying)

    tool.breaker.check()
    if not await tool.breaker.enter(tool.timeout, session.must_end):
        return None
    may_claim = False
    try:
        # An earlier attempt may itself have made the precondition false.
        may_claim = retrying or await _precondition_holds(session, tool, write)
    finally:
        if not may_claim:
            tool.breaker.leave()
    if not may_claim:
        return None
    # Never cancelled: that would leave a claim with no attempt, or an attempt out of sight.
    running = asyncio.ensure_future(claim_and_call())
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running], timeout=GRACE_SECONDS)
        raise


async def _claim(
    session: Session, tool: Tool, write: Write, claim: Claim, retrying: bool
) -> Write | None:
    """Commit a claim, unless the run must end. One that may have gone through unseen is released.

    Left as it is, it would pass for an attempt that is running for as long as this process lives.
    """
    made: Future[Write | None] = Future()

    def claim_unless_stopped(connection: Connection) -> Write | None:
        claimed = None
        if made.set_running_or_notify_cancel():
            try:
                claimed = None if session.must_end() else claim(connection, _landing(write, tool))
            finally:
                made.set_result(claimed)
        return claimed

    def release() -> None:
        if claimed := made.result():
            state: WriteState = "unknown" if retrying else "failed"
            _through_outages(session.database.write, ledger.release, claimed, state, _NOT_CALLED)

    try:
        return await session.commit_with(claim_unless_stopped)
    except BaseException:
        if not made.cancel():
            await asyncio.wait([invoke.start(release, {})], timeout=GRACE_SECONDS)
        raise


def _landing(write: Write, tool: Tool) -> Write:
    """With the tool's timeout, from now, for its request to take effect."""
    changes = {"lands_by": time.monotonic() + tool.timeout, "clock": processes.place()}
    return write.model_copy(update=changes)


async def _precondition_holds(session: Session, tool: Tool, write: Write) -> bool:
    """Raises `ToolError` if it does not. False if the run must end, whatever it said."""
    if tool.precondition:
        values = hook_values(session, tool, write.args, write.key, write.complete)
        ended = await invoke.call_hook(session, tool, tool.precondition, values)
        if session.must_end():
            return False
        if problem := invoke.objection(ended, "its precondition does not hold"):
            raise ToolError(f"{tool.name} was not run: {problem}")
    return True


async def _call(
    database: Database, tool: Tool, arguments: dict[str, Any], claimed: Write, retrying: bool
) -> Write:
    """Waits until the tool's timeout. An end that comes later is still recorded."""
    over = threading.Event()

    def beat() -> None:
        while not over.wait(threads.LEASE_SECONDS / 4):
            with suppress(StorageError):
                if not database.write(ledger.beat, claimed.key):
                    return

    def record(ended: invoke.Ended) -> Write:
        over.set()
        tool.breaker.leave()
        write = _outcome(tool, claimed, ended, retrying)
        result = write.result or Result()
        tool.breaker.report(result.error is not None and result.error.kind == "transient")
        timed = claimed.model_copy(update={"lands_by": write.lands_by})
        return _through_outages(
            lambda: database.write(ledger.end_attempt, timed, write.state, result, write.running_in)
        )

    future: asyncio.Future[Write] = invoke.start(tool.function, arguments, record)
    threading.Thread(target=beat, daemon=True, name="surestep-attempt").start()
    await asyncio.wait([future], timeout=tool.timeout)
    if future.done():
        return future.result()
    tool.breaker.report(passing_fault=True)
    late = invoke.as_result(invoke.Ended(error=invoke.overdue(tool.timeout)))
    return await database.awrite(ledger.end_attempt, claimed, "unknown", late, claimed.running_in)


def _outcome(tool: Tool, claimed: Write, ended: invoke.Ended, retrying: bool) -> Write:
    """The write as an attempt leaves it."""
    error, write = ended.error, claimed.model_copy(update={"lands_by": 0.0, "running_in": None})
    if error is None:
        return write.model_copy(update={"state": "done", "result": invoke.as_result(ended)})
    # Whatever a retry says, an earlier attempt may have acted, or may yet.
    if not (retrying or ended.half_way) and failures.nothing_happened(error, tool.refusals):
        refusal = invoke.as_result(invoke.Ended(error=invoke.as_refusal(error)))
        return write.model_copy(update={"state": "failed", "result": refusal})
    write = write.model_copy(update={"state": "unknown", "result": invoke.as_result(ended)})
    if retrying or (landing := failures.landing(error)) == "any_time":
        return write.model_copy(update={"running_in": processes.UNTRACEABLE})
    return _landing(write, tool) if landing == "soon" else write
