"""The one executor. Reads run side by side; a write runs alone, gated again and in the ledger."""

import time
from datetime import timedelta
from itertools import takewhile

from surestep.kernel import attempts, cache, doubts, hooks
from surestep.kernel.case import GateCase
from surestep.kernel.screening import StandIn, Tools, answer, ask_about, open_case, screen, trace
from surestep.state.calls import Result
from surestep.state.errors import ToolError, UsageError
from surestep.state.events import Claiming, WriteSettled
from surestep.state.record import CallState
from surestep.state.writes import Write
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Tool

UNKNOWN = Result.failed(
    "unknown_outcome",
    "It is not known whether this took effect.",
    "Do not repeat it. Tell the user that a person has to check.",
)


def leading_reads(session: Session, tools: Tools) -> list[CallState]:
    """The open calls that can run now, side by side."""
    record = session.record

    def is_free_read(state: CallState) -> bool:
        tool, request = tools.get(state.call.tool), state.request
        return bool(tool and not tool.writes) and not (request and request.id in record.pending)

    return list(takewhile(is_free_read, record.run.open_calls))


async def execute(session: Session, tools: Tools, state: CallState, ttl: timedelta | None) -> None:
    """Take a call as far as it can go without a person. One left open is to be taken again."""
    if (write := await doubts.own_claim(session, state)) and write.state != "failed":
        return await _recover(session, tools.get(write.tool), state, write)
    if not (case := open_case(session, tools, state)):
        return None
    if state.edited:
        trace(session, tools, case)
    verdict = await screen(session, case)
    if verdict.action == "run" and isinstance(case.tool, StandIn):
        await case.tool.serve(session, case)
    elif verdict.action == "run":
        if session.database.is_replay:
            raise UsageError(f"A replay cannot run {case.tool.name}.")
        await (_write if case.tool.writes else _read)(session, case)
    elif verdict.action == "settle":
        await _settle_earlier(session, case)
    elif verdict.action in ("ask", "needs_intent"):
        ask_about(session, case, verdict, ttl)
    return None


async def answer_from_ledger(
    session: Session, tool: Tool | None, state: CallState, write: Write, seconds: float = 0
) -> None:
    result = UNKNOWN
    if write.state in ("done", "undone"):
        result = await hooks.on_result(session, tool, state, write.result or Result(), write.key)
    elif write.state == "failed":
        result = write.result or doubts.without_effect(write)
    became = "unknown" if write.unsettled else write.state
    answer(session, state, result, ran=True, write=write.key, state=became, seconds=seconds)


async def _read(session: Session, case: GateCase) -> None:
    began = time.monotonic()
    result = await cache.through_cache(session, case, lambda: _fresh(session, case))
    answer(session, case.state, result, ran=True, seconds=time.monotonic() - began)


async def _fresh(session: Session, case: GateCase) -> Result:
    tool = case.tool
    arguments = attempts.tool_arguments(
        session, tool, case.state.call.args, "", case.arguments.complete
    )

    def leave(ended: invoke.Ended) -> invoke.Ended:
        tool.breaker.leave()
        return ended

    try:
        tool.breaker.check()
        for retry in range(attempts.RETRIES + 1):
            await tool.breaker.enter(tool.timeout)
            ended = await invoke.within(tool.timeout, invoke.start(tool.function, arguments, leave))
            result = invoke.as_result(ended)
            if not _is_passing(result) or retry == attempts.RETRIES:
                break
            await invoke.back_off(retry)
        tool.breaker.report(_is_passing(result))
    except ToolError as error:
        return invoke.as_result(invoke.Ended(error=error))
    return await hooks.on_result(session, tool, case.state, result, "")


async def _write(session: Session, case: GateCase) -> None:
    """Leaves the call open, for the gate to look again, if a rival or a limit got in first."""
    tool, state, began = case.tool, case.state, time.monotonic()
    try:
        session.add(Claiming(call=state.call.id, write=case.write.key))
        write = await attempts.attempt(session, tool, case.write, case.ledger)
    except ToolError as error:
        return answer(session, state, invoke.as_result(invoke.Ended(error=error)), ran=True)
    if write is None:
        return None
    if write.state == "failed" and _may_retry(tool, write):
        return await invoke.back_off(write.attempt - 1)
    if (write := await doubts.resolve(session, tool, write)).unsettled:
        return doubts.doubt(session, write)
    return await answer_from_ledger(session, tool, state, write, time.monotonic() - began)


async def _recover(session: Session, tool: Tool | None, state: CallState, write: Write) -> None:
    """A claim that turns out never to have taken effect leaves its call to the gate again."""
    write = await doubts.resolve(session, tool, write) if tool else write
    if write.unsettled:
        doubts.doubt(session, write)
    elif write.state != "failed":
        await answer_from_ledger(session, tool, state, write)


async def _settle_earlier(session: Session, case: GateCase) -> None:
    """An earlier call's write is tried again only if this call asks for the very same."""
    write = next(w for w in case.ledger if w.unsettled and w.root == case.root)
    same = write.identity.exact == case.identity.exact
    write = await (doubts.resolve if same else doubts.look_up)(session, case.tool, write)
    if write.unsettled:
        doubts.doubt(session, write)
    else:
        session.add(WriteSettled(write=write.key, state=write.state))


def _is_passing(result: Result | None) -> bool:
    return bool(result and result.error and result.error.kind == "transient")


def _may_retry(tool: Tool, write: Write) -> bool:
    return tool.idempotent and _is_passing(write.result) and write.attempt <= attempts.RETRIES
