"""The one executor. Reads run side by side; a write runs alone, gated again and in the ledger."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection
from tenacity import Retrying, retry_if_exception_type, wait_exponential

from surestep.kernel import cache, doubts, hooks, questions
from surestep.kernel.corrections import return_edit
from surestep.kernel.gate import GateCase
from surestep.kernel.rulings import Policies, caps_of
from surestep.kernel.screening import Tools, answer, ask_about, open_case, screen, trace
from surestep.state.base import digest
from surestep.state.calls import Result
from surestep.state.errors import StorageError, ToolError
from surestep.state.events import Claiming, WriteSettled
from surestep.state.questions import Question
from surestep.state.record import CallState
from surestep.state.writes import Write, WriteState
from surestep.storage import caps, dead_claims, ledger, processes, threads
from surestep.storage.database import Database
from surestep.storage.session import Session
from surestep.tools import failures, invoke
from surestep.tools.contract import Hook, Tool
from surestep.tools.dialogue import Declined, Dialogue

Perform = Callable[[Tool, CallState], Hook]
"""The host's way to call a tool: it gives the function that stands for the tool in one call.

It is asked after the gate and before any claim, so what it raises leaves nothing behind. The
function runs on a thread of its own, with the validated arguments. Besides all that a tool may
do, it may return a `HostResult` or, in a read, raise a `ToolQuestion` or `ToolPaused`.
"""
Claim = Callable[[Connection, Write], Write | None]
RETRIES = 2
GRACE_SECONDS = 3.0
"""How long a cancelled run waits for its write, to spare a person the doubt."""
_NOT_CALLED = Result.failed("not_run", "The database was lost before the tool was called.")
_BY_FAILURE = {"check": "done", "unknown_outcome": "unknown"}
"""What became of a write whose `HostResult` is a failure. After any other, nothing happened."""
_through_outages = Retrying(
    retry=retry_if_exception_type(StorageError),
    wait=wait_exponential(0.25, max=5),
)


def directly(tool: Tool, state: CallState) -> Hook:
    """The `Perform` of a host that adds nothing."""
    return tool.function


def leading_reads(session: Session, tools: Tools) -> list[CallState]:
    """The open calls that can run now, side by side."""
    record = session.record

    def is_free_read(state: CallState) -> bool:
        tool, request = tools.get(state.call.tool), state.request
        return bool(tool and not tool.writes) and not (request and request.id in record.pending)

    return list(takewhile(is_free_read, record.run.open_calls))


async def execute(
    session: Session,
    tools: Tools,
    state: CallState,
    ttl: timedelta | None,
    policies: Policies,
    perform: Perform,
) -> None:
    """Take a call as far as it can go without a person. One left open is to be taken again."""
    if (write := await doubts.own_claim(session, state)) and write.state != "failed":
        return await _recover(session, tools.get(write.tool), state, write, perform)
    if not (case := open_case(session, tools, state)):
        return None
    if state.edited:
        trace(session, tools, case)
    verdict = await screen(session, case, policies, is_due=True)
    if verdict.action == "run" and case.tool.writes:
        await _write(session, case, perform, partial(_claim_within_caps, case, policies))
    elif verdict.action == "run":
        await _read(session, case, perform)
    elif verdict.action == "settle":
        await _settle_earlier(session, case, perform)
    elif verdict.action in ("ask", "needs_intent"):
        ask_about(session, case, verdict, ttl)
    return None


async def _read(session: Session, case: GateCase, perform: Perform) -> None:
    """Run a read. One that asks a question stays open, to run again with the answer."""
    state, began = case.state, time.monotonic()
    read = partial(_read_afresh, session, case, perform(case.tool, state))
    try:
        result = await (read() if state.answers else cache.through_cache(session, case, read))
    except invoke.ToolQuestion as asked:
        return questions.put(session, state, case.arguments.complete, asked.value)
    return answer(session, state, result, ran=True, seconds=time.monotonic() - began)


async def _read_afresh(session: Session, case: GateCase, function: Hook) -> Result:
    """Call a read, and again after a passing fault."""
    tool = case.tool
    arguments = hooks.inputs_of_call(session, case).for_function(tool)

    def leave(ended: invoke.Ended) -> invoke.Ended:
        """Runs on the call's thread, where converting a large value holds up no other run."""
        tool.breaker.leave()
        if ended.error is not None:
            return ended
        return invoke.Ended(invoke.HostResult(invoke.as_result(ended)))

    try:
        tool.breaker.check()
        for retry in range(RETRIES + 1):
            await tool.breaker.enter(tool.timeout)
            told = questions.dialogue_of(session.record, case.state.call.id)
            running = invoke.start(function, arguments, leave, told)
            ended = await invoke.within(tool.timeout, running)
            if isinstance(ended.error, invoke.ToolQuestion | invoke.ToolPaused):
                raise ended.error
            result = invoke.as_result(ended)
            passing = ended.error is not None and _is_passing(result)
            if not passing or retry == RETRIES:
                break
            await invoke.back_off(retry)
        tool.breaker.report(passing)
    except ToolError as error:
        return invoke.as_result(invoke.Ended(error=error))
    return await hooks.on_result(session, tool, case.state, result, "")


def _claim_within_caps(
    case: GateCase, policies: Policies, connection: Connection, write: Write
) -> Write | None:
    """Claim a write, unless a rival has changed what the gate saw or has used up a cap."""
    enforced = caps_of([policy for policy in policies if not policy.shadow], case.tool)
    caps.lock(connection, counted := caps_of(policies, case.tool))
    if not caps.have_room(connection, enforced, write):
        return None
    if claimed := ledger.claim(connection, write, case.ledger):
        caps.count(connection, counted)
    return claimed


async def _write(session: Session, case: GateCase, perform: Perform, claim: Claim) -> None:
    """Claim a write and run it. If a rival or a limit got in first, the call stays open."""
    tool, state, began = case.tool, case.state, time.monotonic()
    function = perform(tool, state)
    try:
        session.add(Claiming(call=state.call.id, write=case.write.key))
        write = await attempt(session, tool, function, case.write, claim)
    except ToolError as error:
        problem = error.problem if isinstance(error, hooks.PreconditionFailed) else ""
        if problem and return_edit(session, state, "precondition", problem):
            return None
        return answer(session, state, invoke.as_result(invoke.Ended(error=error)), ran=True)
    if write is None or not (write := await _past_questions(session, tool, state, write, perform)):
        return None
    may_retry = tool.idempotent and _is_passing(write.result) and write.attempt <= RETRIES
    if write.state == "failed" and may_retry:
        return await invoke.back_off(write.attempt - 1)
    if (write := await _resolve(session, tool, state, write, perform)).unsettled:
        return doubts.doubt(session, write)
    return await doubts.answer_from_ledger(session, tool, state, write, time.monotonic() - began)


async def _recover(
    session: Session, tool: Tool | None, state: CallState, write: Write, perform: Perform
) -> None:
    """Finish a call that has a claim already. If that never took effect, it is gated again."""
    if tool and write.question:
        if not (later := await _past_questions(session, tool, state, write, perform)):
            return None
        if (write := later).state == "failed":
            return await doubts.answer_from_ledger(session, tool, state, write)
    can_learn = tool and (tool.reconcile or tool.idempotent)
    # What a person has said of a dead claim comes before any further attempt.
    if tool and can_learn and await session.commit_with(lambda c: dead_claims.take_back(c, write)):
        write = await _resolve(session, tool, state, write, perform)
    if write.unsettled:
        doubts.doubt(session, write)
    elif write.state != "failed":
        await doubts.answer_from_ledger(session, tool, state, write)
    return None


async def _past_questions(
    session: Session, tool: Tool, state: CallState, write: Write, perform: Perform
) -> Write | None:
    """Take a write past its server's questions. `None` while its call has to stay open."""
    while asked := questions.request_of(write):
        if asked not in session.record.requests:
            questions.put(session, state, write.complete or write.args, write.question)
        if asked not in session.record.outcomes:
            return None
        write = await questions.after_the_answer(session, write, tool.timeout)
        if questions.request_of(write) == asked and write.question and write.question.continuation:
            with suppress(ToolError, ValueError):
                again = await attempt(
                    session, tool, perform(tool, state), write, ledger.claim_again
                )
                write = again or await session.database.aread(ledger.current, write.key)
        if questions.request_of(write) == asked:
            return None if session.must_end() else write
    return write


async def _settle_earlier(session: Session, case: GateCase, perform: Perform) -> None:
    """Settle an earlier call's write, which is tried again only if this call is the very same."""
    write = next(w for w in case.ledger if w.unsettled and w.root == case.root)
    if write.identity.exact == case.identity.exact:
        write = await _resolve(session, case.tool, case.state, write, perform)
    else:
        write = await doubts.look_up(session, case.tool, write)
    if write.unsettled:
        doubts.doubt(session, write)
    else:
        session.add(WriteSettled(write=write.key, state=write.state))


async def _resolve(
    session: Session, tool: Tool, state: CallState, write: Write, perform: Perform
) -> Write:
    """Learn an unknown outcome without a person: look it up, then try again with the same key."""
    write = await doubts.reconcile(session, tool, write)
    while tool.idempotent and write.unsettled and write.attempt <= RETRIES:
        await invoke.back_off(write.attempt - 1)
        function = perform(tool, state)
        try:
            now = tool.parameters.validate(write.args, write.complete).complete
            if write.complete is not None and digest(now) != digest(write.complete):
                break  # A deploy has changed what the tool would be given.
            again = await attempt(session, tool, function, write, ledger.claim_again)
        except (ToolError, ValueError):
            break
        write = await doubts.look_up(session, tool, again or write)
        if again is None:
            break
    return write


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
        tool.breaker.report(ended.error is not None and _is_passing(result))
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


def _is_passing(result: Result | None) -> bool:
    return bool(result and result.error and result.error.kind == "transient")
