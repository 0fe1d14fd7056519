"""The one executor. Reads run side by side; a write runs alone, gated again and in the ledger."""

import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from itertools import takewhile

from sqlalchemy import Connection

from surestep.kernel import cache, doubts, hooks, questions
from surestep.kernel.attempts import Claim, attempt, is_passing
from surestep.kernel.corrections import return_edit
from surestep.kernel.gate import GateCase
from surestep.kernel.rulings import Policies, caps_of
from surestep.kernel.screening import Tools, answer, ask_about, open_case, screen, trace
from surestep.state.base import digest
from surestep.state.calls import Result
from surestep.state.errors import ToolError
from surestep.state.events import Claiming, WriteSettled
from surestep.state.record import CallState
from surestep.state.writes import Write
from surestep.storage import caps, dead_claims, ledger
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Hook, Tool

Perform = Callable[[Tool, CallState], Hook]
"""The host's way to call a tool: it gives the function that stands for the tool in one call.

It is asked after the gate and before any claim, so what it raises leaves nothing behind. The
function runs on a thread of its own, with the validated arguments. Besides all that a tool may
do, it may return a `HostResult` or, in a read, raise a `ToolQuestion` or `ToolPaused`.
"""
RETRIES = 2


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
            passing = ended.error is not None and is_passing(result)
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
    may_retry = tool.idempotent and is_passing(write.result) and write.attempt <= RETRIES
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
    def go_on(paused: Write) -> Awaitable[Write | None]:
        return attempt(session, tool, perform(tool, state), paused, ledger.claim_again)

    return await questions.see_through(session, state, write, tool.timeout, go_on)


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
