"""One attempt at a write: its claim, the one call of its tool, and the outcome in the ledger."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection
from tenacity import Retrying, retry_if_exception_type, wait_exponential

from surestep.kernel import hooks, questions
from surestep.state.calls import Result
from surestep.state.errors import StorageError
from surestep.state.questions import Question
from surestep.state.writes import Write, WriteState
from surestep.storage import ledger, processes, threads
from surestep.storage.database import Database
from surestep.storage.session import Session
from surestep.tools import failures, invoke
from surestep.tools.contract import Hook, Tool
from surestep.tools.dialogue import Declined, Dialogue

Claim = Callable[[Connection, Write], Write | None]
GRACE_SECONDS = 3.0
"""How long a cancelled run waits for its write, to spare a person the doubt."""
_NOT_CALLED = Result.failed("not_run", "The database was lost before the tool was called.")
_BY_FAILURE = {"check": "done", "unknown_outcome": "unknown"}
"""What became of a write whose `HostResult` is a failure. After any other, nothing happened."""
_through_outages = Retrying(
    retry=retry_if_exception_type(StorageError),
    wait=wait_exponential(0.25, max=5),
)


async def attempt(
    session: Session, tool: Tool, function: Hook, write: Write, claim: Claim
) -> Write | None:
    """Claim a write and call `function` once. `None` if the claim was not to be had.

    Raises `ToolError`, having claimed nothing, if the tool is down or busy or its precondition
    does not hold.
    """
    arguments = hooks.inputs_of_write(session, tool, write).for_function(tool)
    start, retrying = partial(invoke.start, function, arguments), claim is ledger.claim_again
    told = questions.dialogue_of(session.record, write.call, write)

    async def claim_and_call() -> Write | None:
        claimed = None
        try:
            claimed = await _claim(session, tool, write, claim, retrying)
        finally:
            if not claimed:
                tool.breaker.leave()
        return claimed and await _call(session.database, tool, start, claimed, retrying, told)

    tool.breaker.check()
    if not await tool.breaker.enter(tool.timeout, session.must_end):
        return None
    may_claim = False
    try:
        # An earlier attempt may itself have made the precondition false.
        may_claim = retrying or await hooks.precondition_holds(session, tool, write)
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


async def _call(
    database: Database,
    tool: Tool,
    start: Callable[..., Any],
    claimed: Write,
    retrying: bool,
    told: Dialogue,
) -> Write:
    """Start a claimed write and wait until its timeout. An end that comes later is recorded too."""
    over, loop = threading.Event(), asyncio.get_running_loop()
    asked: asyncio.Future[Write] = loop.create_future()

    def on_asked(write: Write) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: None if asked.done() else asked.set_result(write))

    def beat() -> None:
        while not over.wait(threads.LEASE_SECONDS / 4):
            with suppress(StorageError):
                if not database.write(ledger.beat, claimed.key):
                    return

    def record(ended: invoke.Ended) -> Write:
        over.set()
        tool.breaker.leave()
        write = outcome(tool, claimed, ended, retrying)
        result = write.result or Result()
        tool.breaker.report(ended.error is not None and is_passing(result))
        timed = claimed.model_copy(update={"lands_by": write.lands_by, "question": write.question})
        return _through_outages(
            lambda: database.write(ledger.end_attempt, timed, write.state, result, write.running_in)
        )

    told.wait_for = partial(questions.wait_in_attempt, database, claimed, on_asked)
    future: asyncio.Future[Write] = start(record, told)
    threading.Thread(target=beat, daemon=True, name="surestep-attempt").start()
    await asyncio.wait([future, asked], timeout=tool.timeout, return_when=asyncio.FIRST_COMPLETED)
    if future.done() or asked.done():
        return (future if future.done() else asked).result()
    tool.breaker.report(passing_fault=True)
    late = invoke.as_result(invoke.Ended(error=invoke.overdue(tool.timeout)))
    return await database.awrite(ledger.end_attempt, claimed, "unknown", late, claimed.running_in)


def outcome(tool: Tool, claimed: Write, ended: invoke.Ended, retrying: bool) -> Write:
    """The write as an attempt leaves it."""
    error, write = ended.error, claimed.model_copy(update={"lands_by": 0.0, "running_in": None})
    if error is None:
        result = invoke.as_result(ended)
        state = _BY_FAILURE.get(result.error.kind, "failed") if result.error else "done"
        return write.model_copy(update={"state": state, "result": result})
    if isinstance(error, invoke.ToolQuestion) and isinstance(error.value, Question):
        waits = {"result": questions.WAITING, "question": questions.numbered(error.value)}
        return write.model_copy(update={"state": "unknown", **waits})
    if isinstance(error, Declined):  # The person gave it up. What it did before it asked may stand.
        return write.model_copy(update={"state": "abandoned", "result": invoke.as_result(ended)})
    # Whatever a retry says, an earlier attempt may have acted, or may yet.
    if not (retrying or ended.half_way) and failures.nothing_happened(error, tool.refusals):
        refusal = invoke.as_result(invoke.Ended(error=invoke.as_refusal(error)))
        return write.model_copy(update={"state": "failed", "result": refusal})
    write = write.model_copy(update={"state": "unknown", "result": invoke.as_result(ended)})
    if retrying or (landing := failures.landing(error)) == "any_time":
        return write.model_copy(update={"running_in": processes.UNTRACEABLE})
    return _landing(write, tool) if landing == "soon" else write


def _landing(write: Write, tool: Tool) -> Write:
    """The write, with the tool's timeout from now for its request to take effect."""
    changes = {"lands_by": time.monotonic() + tool.timeout, "clock": processes.place()}
    return write.model_copy(update=changes)


def is_passing(result: Result | None) -> bool:
    return bool(result and result.error and result.error.kind == "transient")
