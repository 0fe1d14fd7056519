"""A question that a tool's server asks in mid-call. A write that waits for one stays unsettled.

Its attempt waits, and takes the answer from the database whoever stores it, or leaves a
continuation for the next claim, or both. The ledger gives a continuation out once, and the write
is never started again.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from surestep.kernel.screening import ask
from surestep.state import limits
from surestep.state.base import shorten, to_json
from surestep.state.calls import Result
from surestep.state.errors import StorageError, ToolError
from surestep.state.questions import Question, spelled_out
from surestep.state.record import CallState, Record
from surestep.state.requests import FROM_A_TOOL, FROM_A_WRITE, Outcome, new_request_id
from surestep.state.writes import Write
from surestep.storage import ledger, processes, requests
from surestep.storage.database import Database
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.dialogue import Declined, Dialogue

WAITING = Result.failed("unknown_outcome", "it had stopped to ask a question")
_FIRST_POLL, _LONGEST_POLL = 0.05, 1.0


def put(session: Session, state: CallState, args: dict[str, Any], asked: Any) -> None:
    """Put a server's `Question`, or what a read gave `interrupt()`, to a person."""
    about: dict[str, Any] = {"tool": state.call.tool, "args": args, "call": state.call.id}
    if isinstance(asked, Question):
        why = spelled_out(asked)
        about |= {"value": asked.text, "form": asked.form, "id": asked.request}
    else:
        about["value"] = value = invoke.as_result(invoke.Ended(asked)).data
        why = value if isinstance(value, str) else to_json(value)
    subject = FROM_A_WRITE if state.claim else FROM_A_TOOL
    ask(session, "question", shorten(why, limits.MESSAGE_CHARS), None, subject=subject, **about)


def dialogue_of(record: Record, call_id: str, write: Write | None = None) -> Dialogue:
    """What an attempt is told: the answer that it goes on with, or else all earlier ones."""
    if write and write.question and (outcome := record.outcomes.get(write.question.request)):
        return Dialogue(resumed=(write.question, outcome))
    state = record.calls.get(call_id)
    asked = (r for r in record.run.requests if r.call == call_id) if state and state.answers else ()
    ends = ((r.question, record.outcomes.get(r.id)) for r in asked)
    return Dialogue([(q, end) for q, end in ends if q and end and end.decision.type == "answer"])


def request_of(write: Write) -> str:
    """The id of the request for the question that a write has stopped at, if it has."""
    return write.question.request if write.unsettled and write.question else ""


def numbered(question: Question) -> Question:
    return question.model_copy(update={"request": new_request_id()})


def wait_in_attempt(
    database: Database, claimed: Write, on_asked: Callable[[Write], object], question: Question
) -> Outcome | None:
    """Note an attempt's question in the ledger, and block until it is decided or past deciding."""
    question, seconds = numbered(question), _FIRST_POLL
    write: Write | None = database.write(ledger.pause, claimed, question, WAITING)
    if write:
        on_asked(write)
    while write and write.unsettled and write.question == question:
        time.sleep(seconds := min(seconds * 1.2, _LONGEST_POLL))
        with suppress(StorageError):
            if decided := database.read(requests.outcomes, [question.request]):
                taken = question.model_copy(update={"continuation": None})
                write = database.write(ledger.pause, claimed, taken, WAITING)
                return decided[question.request] if write and write.question == taken else None
            write = database.read(ledger.get, claimed.key)
    return None


async def see_through(
    session: Session,
    state: CallState,
    write: Write,
    seconds: float,
    go_on: Callable[[Write], Awaitable[Write | None]],
) -> Write | None:
    """Take a write past its server's questions. `None` while its call has to stay open.

    `go_on` claims and runs a continuation.
    """
    while asked := request_of(write):
        if asked not in session.record.requests:
            put(session, state, write.complete or write.args, write.question)
        if asked not in session.record.outcomes:
            return None
        write = await after_the_answer(session, write, seconds)
        if request_of(write) == asked and write.question and write.question.continuation:
            with suppress(ToolError, ValueError):
                again = await go_on(write)
                write = again or await session.database.aread(ledger.current, write.key)
        if request_of(write) == asked:
            return None if session.must_end() else write
    return write


async def after_the_answer(session: Session, write: Write, seconds: float) -> Write:
    """The write once the attempt that waited has ended or asked again, or has had its time."""
    deadline, asked = time.monotonic() + seconds + _LONGEST_POLL, request_of(write)
    while time.monotonic() < deadline and not session.must_end():
        is_gone = await asyncio.to_thread(processes.is_alive, write.running_in) is False
        write = await session.database.aread(ledger.current, write.key)
        if is_gone or request_of(write) != asked:
            break
        await asyncio.sleep(_FIRST_POLL)
    return write


async def give_up(session: Session, write: Write) -> Write:
    """Abandon a write whose question was withdrawn, as its server would. A late success counts."""
    outcome = session.record.outcomes.get(request_of(write))
    if not outcome or outcome.decision.type == "answer":
        return write
    write = await after_the_answer(session, write, _LONGEST_POLL)
    result = invoke.as_result(invoke.Ended(error=Declined("the question was withdrawn")))
    return await session.commit_with(lambda c: ledger.settle(c, write, "abandoned", result))
