"""Puts a call to the gate with what the database knows, and carries out any verdict but `run`."""

import asyncio
import difflib
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from surestep.kernel import attempts, hooks
from surestep.kernel.case import GateCase
from surestep.kernel.gate import AGAIN, gate, is_usable, turn_away
from surestep.kernel.identity import index_earlier
from surestep.kernel.origins import Evidence
from surestep.state import limits
from surestep.state.base import digest, shorten, to_json
from surestep.state.calls import Call, Reply, Result
from surestep.state.events import Answered, Gated, Requested, Traced
from surestep.state.record import CallState, Record
from surestep.state.requests import Kind, Request
from surestep.state.writes import Write
from surestep.storage import ledger, threads
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Hook, Tool
from surestep.tools.controls import QUESTIONS

Tools = Mapping[str, Tool]


class StandIn(Tool):
    """A tool in a replay. It passes the same gate, and then `serve` answers in its place."""

    serve: Callable[[Session, GateCase], Awaitable[None]]
    objections: Mapping[tuple[str, str], str]
    """What its precheck said, by thread and call."""


def open_case(session: Session, tools: Tools, state: CallState) -> GateCase | None:
    """The case of a valid call. Any other call is answered here."""
    call, run = state.call, session.record.run
    tool = tools.get(call.tool) or QUESTIONS.get(call.tool)
    if tool is None:
        usable = [name for name, known in tools.items() if is_usable(known, run)]
        near = ", ".join(difflib.get_close_matches(call.tool[:200], usable, 5, 0))
        why = f"There is no tool {shorten(call.tool, 100)}."
        verdict = turn_away(state, "send_back", "no_tool", "arguments", why, f"Tools: {near}.")
    elif call.tool in tools and not is_usable(tool, run):
        why = f"{tool.name} is not allowed for this user or this goal."
        verdict = turn_away(state, "refuse", "scope", "permission", why, "Do without it.")
    else:
        try:
            if call.broken:
                raise ValueError(call.broken)
            arguments = tool.parameters.validate(call.args).generated_as(state.shown or {})
            return GateCase(state, tool, arguments, session.record)
        except ValueError as error:
            why, hint = f"Bad arguments: {error}", f"Call {tool.name} again with valid arguments."
            verdict = turn_away(state, "send_back", "arguments", "arguments", why, hint)
    record_verdict(session, verdict)
    return None


def with_usable_calls(reply: Reply, record: Record) -> Reply:
    """The reply with a distinct id for each call, since providers send empty and repeated ones."""
    calls: dict[str, Call] = {}
    for place, call in enumerate(reply.calls):
        unique = call.id and call.id not in record.calls and call.id not in calls
        key = call.id if unique else digest(record.thread_id, len(record.events), place)[:9]
        changes = {
            "id": key,
            "args": {name: value for name, value in call.args.items() if name != AGAIN},
            "again": call.args.get(AGAIN) is True,
        }
        if place >= limits.CALLS_A_REPLY:
            changes["broken"] = f"one reply may hold {limits.CALLS_A_REPLY} calls at most"
        calls[key] = call.model_copy(update=changes)
    return reply.model_copy(update={"calls": tuple(calls.values())})


async def screen_all(
    session: Session,
    tools: Tools,
    calls: Sequence[CallState],
    judge_intent: Callable[[Tool], Awaitable[None]],
    ttl: timedelta | None,
) -> None:
    """Screen a reply's calls. The twin of an earlier one waits to see what becomes of that."""
    cases: dict[str, GateCase] = {}
    for state in calls:
        if case := open_case(session, tools, state):
            trace(session, tools, case)
            cases.setdefault(case.identity.once or case.identity.gist, case)
    for case in cases.values():
        verdict = await screen(session, case)
        if verdict.action == "needs_intent":
            await judge_intent(case.tool)
            verdict = await screen(session, case)
        if verdict.action in ("ask", "needs_intent"):
            ask_about(session, case, verdict, ttl)


def trace(session: Session, tools: Tools, case: GateCase) -> None:
    """Record where a call's arguments came from, before anything more is read."""
    evidence = session.record.view(Evidence, tools)
    origins = evidence.trace(case.tool, case.arguments.canonical)
    session.add(Traced(call=case.state.call.id, origins=origins, exposed=evidence.exposed))


async def screen(session: Session, case: GateCase) -> Gated:
    """The gate's verdict, on the record. A claim that is running elsewhere is waited for."""
    case.approval = await hooks.approval(session, case)
    deadline = time.monotonic() + case.tool.timeout + threads.LEASE_SECONDS
    if case.tool.writes:
        await index_earlier(session.database, case.tool)
    while case.tool.writes:
        case.ledger, running = await session.database.aread(_related, case)
        if not running or session.must_end() or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.05)
    case.overtaken = bool(case.repeated) and await session.database.aread(_is_overtaken, case)
    verdict = gate(case)
    not_yet = Gated(call=verdict.call, action="send_back", rule="not_yet")
    if verdict.action == "repeat" and _open_before(case):
        return not_yet
    if verdict.action == "ask" and case.approval and session.must_end():
        return not_yet
    if verdict.action == "ask" and case.tool.precheck:
        earlier, why = _open_before(case), await _objection(session, case, case.tool.precheck)
        if earlier - {case.tool.name} or (why and (earlier or session.must_end())):
            return not_yet
        if why:
            hint = "Nobody was asked. Put that right first, or tell the user."
            verdict = turn_away(case.state, "send_back", "precheck", "arguments", why, hint)
    record_verdict(session, verdict)
    return verdict


def record_verdict(session: Session, verdict: Gated) -> None:
    if verdict != session.record.calls[verdict.call].verdict:
        session.add(verdict)
    if verdict.result:
        answer(session, session.record.calls[verdict.call], verdict.result)


def answer(session: Session, state: CallState, result: Result, /, **how: Any) -> None:
    """Give a call its one result."""
    if state.edited:
        note = f"A person changed the arguments to {to_json(state.call.args)}. {result.note}"
        result = result.model_copy(update={"note": note.strip()})
    session.add(Answered(call=state.call.id, result=result, **how))


def ask_about(session: Session, case: GateCase, verdict: Gated, ttl: timedelta | None) -> None:
    call = case.state.call
    kind: Kind = "question" if verdict.rule == "question" else "approval"
    args = case.arguments.complete
    given = None if digest(args) == digest(call.args) else call.args
    about = {
        "tool": call.tool,
        "args": args,
        "given": given,
        "call": call.id,
        "subject": case.subject,
    }
    origins = case.state.origins if kind == "approval" else ()
    ask(session, kind, verdict.why, ttl if kind == "approval" else None, origins=origins, **about)


def ask(session: Session, kind: Kind, why: str, ttl: timedelta | None, **about: Any) -> None:
    now, parent = datetime.now(UTC), session.record.run.started.parent
    request = Request(
        id=f"r-{secrets.token_hex(6)}",
        thread_id=parent.thread if parent else session.thread_id,
        child=session.thread_id if parent else None,
        kind=kind,
        why=why,
        at=now,
        expires=None if ttl is None else now + ttl,
        **about,
    )
    session.add(Requested(request=request))


def _open_before(case: GateCase) -> set[str]:
    """Those may make what this call needs. It stays open, to be screened when its turn comes."""
    run = case.record.run
    return {s.call.tool for s in run.open_calls if s.number < case.state.number and not run.by_code}


async def _objection(session: Session, case: GateCase, precheck: Hook) -> str | None:
    call, tool = case.state.call, case.tool
    if isinstance(tool, StandIn):
        return tool.objections.get((session.thread_id, call.id))
    values = attempts.hook_values(session, tool, call.args, "", case.arguments.complete)
    return invoke.objection(
        await invoke.call_hook(session, tool, precheck, values), "It would fail."
    )


def _is_overtaken(connection: Connection, case: GateCase) -> bool:
    """A tool's first parameter is taken to name the item that it acts on."""
    first = next(iter(case.tool.parameters.names), "")
    return ledger.has_successor(connection, case.same[-1], case.state.call.args.get(first))


def _related(connection: Connection, case: GateCase) -> tuple[tuple[Write, ...], bool]:
    writes = ledger.related(connection, case.root, case.tool.name, case.identity)
    running = any(
        write.state == "claimed"
        and write.thread_id != case.record.thread_id
        and threads.is_held(connection, write.thread_id)
        for write in writes
    )
    return tuple(writes), running
