"""Puts a call to the gate with what the database knows, and carries out any verdict but `run`."""

import asyncio
import difflib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from surestep.kernel import hooks
from surestep.kernel.corrections import return_edit
from surestep.kernel.gate import AGAIN, GateCase, gate, is_usable
from surestep.kernel.identity import index_earlier
from surestep.kernel.origins import Evidence
from surestep.kernel.rulings import Policies, rulings
from surestep.kernel.verdicts import Verdict
from surestep.state import limits
from surestep.state.base import digest, shorten, storable, to_json
from surestep.state.calls import Call, Reply, Result
from surestep.state.events import Answered, Gated, Requested, Traced, Warned
from surestep.state.record import CallState, Record
from surestep.state.requests import Kind, Request, new_request_id
from surestep.state.writes import Write
from surestep.storage import ledger, threads
from surestep.storage.session import Session
from surestep.tools.contract import Tool
from surestep.tools.controls import QUESTIONS

Tools = Mapping[str, Tool]
_NOT_YET = Verdict(action="send_back", rule="not_yet")
"""The call stays open, to be screened when its turn comes. It is not recorded."""

_BY_CODE = {"source": "instructions", "detail": "the application", "concern": None}


def open_case(session: Session, tools: Tools, state: CallState) -> GateCase | None:
    """Validate a call for the gate. One that is not valid is answered here."""
    if isinstance(case := validated(session, tools, state), GateCase):
        return case
    _record(session, state, case)
    return None


def validated(session: Session, tools: Tools, state: CallState) -> GateCase | Verdict:
    """A call as the gate takes it, or the verdict on one that is not valid."""
    call, run = state.call, session.record.run
    tool = tools.get(call.tool) or QUESTIONS.get(call.tool)
    if tool is None:
        usable = [name for name, known in tools.items() if is_usable(known, run)]
        near = ", ".join(difflib.get_close_matches(call.tool[:200], usable, 5, 0))
        why = f"There is no tool {shorten(call.tool, 100)}."
        return Verdict.send_back(why, rule="no_tool", hint=f"Tools: {near}.")
    if call.tool in tools and not is_usable(tool, run):
        why = f"{tool.name} is not allowed for this user or this goal."
        return Verdict.refuse(why, rule="scope", kind="permission", hint="Do without it.")
    try:
        if call.broken:
            raise ValueError(call.broken)
        arguments = tool.parameters.validate(call.args).generated_as(state.shown or {})
    except ValueError as error:
        why, hint = f"Bad arguments: {error}", f"Call {tool.name} again with valid arguments."
        return Verdict.send_back(why, rule="arguments", hint=hint)
    return GateCase(state, tool, arguments, session.record)


def with_usable_calls(reply: Reply, record: Record) -> Reply:
    """The reply with a distinct id for each call, since providers send empty and repeated ones."""
    calls: dict[str, Call] = {}
    for place, call in enumerate(storable(reply).calls):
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
    policies: Policies,
) -> None:
    """Screen a reply's calls. The twin of an earlier one waits to see what becomes of that."""
    cases: dict[str, GateCase] = {}
    for state in calls:
        if case := open_case(session, tools, state):
            trace(session, tools, case)
            is_alone = len(calls) == 1
            cases.setdefault("" if is_alone else case.identity.once or case.identity.gist, case)
    for case in cases.values():
        verdict = await screen(session, case, policies)
        if verdict.action == "needs_intent":
            await judge_intent(case.tool)
            verdict = await screen(session, case, policies)
        if verdict.action in ("ask", "needs_intent"):
            ask_about(session, case, verdict, ttl)


def trace(session: Session, tools: Tools, case: GateCase) -> None:
    """Record where a call's arguments came from, before anything more is read."""
    evidence = session.record.view(Evidence, tools)
    origins, own = evidence.trace(case.tool, case.arguments.canonical), case.state.call.unaltered
    # A value that code has put in is no invention, unless it may be made from a doubtful one.
    if own is not None and not any(origin.concern for origin in evidence.trace(case.tool, own)):
        origins = tuple(
            o.model_copy(update=_BY_CODE) if o.concern == "invented" else o for o in origins
        )
    session.add(Traced(call=case.state.call.id, origins=origins, exposed=evidence.exposed))


async def screen(
    session: Session, case: GateCase, policies: Policies, is_due: bool = False
) -> Verdict:
    """Get the gate's verdict and record it. A claim that is running elsewhere is waited for.

    Until the call `is_due`, a verdict that its reply's earlier calls may change is held back.
    """
    deadline = time.monotonic() + case.tool.timeout + threads.LEASE_SECONDS
    if case.tool.writes:
        await index_earlier(session.database, case.tool)
    while case.tool.writes:
        case.ledger, running = await session.database.aread(_related, case)
        if not running or session.must_end() or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.05)
    case.overtaken = bool(case.repeated) and await session.database.aread(is_overtaken, case)
    case.rulings = await rulings(session, case, policies)
    verdict = gate(case)
    if case.tool.preview and (case.state.asked or verdict.action in ("ask", "needs_intent")):
        case.preview = await hooks.preview(session, case, case.tool.preview)
        verdict = gate(case)
    verdict = await _prechecked(session, case, verdict, set() if is_due else _open_before(case))
    if verdict is not _NOT_YET and not _returns_an_edit(session, case, verdict):
        _record(session, case.state, verdict)
    return verdict


def _returns_an_edit(session: Session, case: GateCase, verdict: Verdict) -> bool:
    """Give a refused edit back to its person, unless all it lacks is a read by the model."""
    lacks_a_read = bool(verdict.wants) or verdict.rule == "order"
    if verdict.action not in ("refuse", "send_back") or (
        lacks_a_read and not case.record.run.by_code
    ):
        return False
    return return_edit(session, case.state, verdict.rule, verdict.why)


async def _prechecked(
    session: Session, case: GateCase, verdict: Verdict, earlier: set[str]
) -> Verdict:
    """Hold back a verdict that earlier calls may change, and ask nobody about a doomed call."""
    may_change = verdict.action == "repeat" or (verdict.result and verdict in case.rulings)
    if may_change and earlier:
        return _NOT_YET
    if verdict.action == "ask" and (case.rulings or case.tool.preview) and session.must_end():
        return _NOT_YET
    is_unchecked_edit = verdict.action == "run" and case.state.is_freshly_edited
    if (verdict.action == "ask" or is_unchecked_edit) and case.tool.precheck:
        why = await hooks.precheck(session, case, case.tool.precheck)
        if earlier - {case.tool.name} or (why and (earlier or session.must_end())):
            return _NOT_YET
        if why:
            hint = "Nobody was asked. Put that right first, or tell the user."
            return Verdict.send_back(why, rule="precheck", hint=hint)
    return verdict


def _record(session: Session, state: CallState, verdict: Verdict) -> None:
    gated = Gated(
        call=state.call.id,
        action=verdict.action,
        rule=verdict.rule,
        why=verdict.why,
        by_policy=verdict.by_policy,
        wants=verdict.wants,
    )
    if gated != state.verdict:
        session.add(gated)
    if verdict.result:
        answer(session, state, verdict.result)


def answer(session: Session, state: CallState, result: Result, /, **how: Any) -> None:
    """Give a call its one result."""
    if state.edited:
        note = f"A person changed the arguments to {to_json(state.call.args)}. {result.note}"
        result = result.model_copy(update={"note": note.strip()})
    session.add(Answered(call=state.call.id, result=result, **how))
    if result.warning and result.warning not in session.record.run.warnings:
        session.add(Warned(text=result.warning))


def ask_about(session: Session, case: GateCase, verdict: Verdict, ttl: timedelta | None) -> None:
    """Put a call to a person, with its arguments as they would run."""
    call = case.state.call
    kind: Kind = "question" if verdict.rule == "question" else "approval"
    args = case.arguments.complete
    given = None if digest(args) == digest(call.args) else call.args
    about: dict[str, Any] = {
        "tool": call.tool,
        "args": args,
        "given": given,
        "call": call.id,
        "subject": case.subject,
    }
    if kind == "question":
        return ask(session, kind, verdict.why, None, **about)
    about |= {"origins": case.state.origins, "rules": tuple(case.reasons_to_ask)}
    about |= {"preview": case.preview, "quorums": case.quorums}
    about["proposed"] = case.state.edits[0].args if case.state.edits else None
    about["edited_by"] = tuple(case.record.outcomes[each.id].by for each in case.state.edits)
    about["asker"] = case.record.run.started.user if case.quorums else None
    return ask(session, kind, verdict.why, ttl, **about)


def ask(session: Session, kind: Kind, why: str, ttl: timedelta | None, **about: Any) -> None:
    """Make a request. A worker's is filed under the thread that it works for."""
    now, parent = datetime.now(UTC), session.record.run.started.parent
    request = Request(
        id=about.pop("id", "") or new_request_id(),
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
    """The tools of this reply's earlier calls that are still open. This one may need their work."""
    run = case.record.run
    return {s.call.tool for s in run.open_calls if s.number < case.state.number and not run.by_code}


def is_overtaken(connection: Connection, case: GateCase) -> bool:
    """Whether a later write may have changed the item, which the first parameter names."""
    first = next(iter(case.tool.parameters.names), "")
    return ledger.has_successor(connection, case.same[-1], case.state.call.args.get(first))


def _related(connection: Connection, case: GateCase) -> tuple[tuple[Write, ...], bool]:
    """The writes that bear on a call, and whether another thread is running one of them."""
    writes = ledger.related(connection, case.root, case.tool.name, case.identity)
    running = any(
        write.state == "claimed"
        and write.thread_id != case.record.thread_id
        and threads.is_held(connection, write.thread_id)
        for write in writes
    )
    return tuple(writes), running
