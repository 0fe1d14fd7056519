"""Why a run did what it did, in plain words. Written by code from the journal, with no model."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Literal

from surestep.explain.masking import Family, read_family
from surestep.state import events as e
from surestep.state.base import Frozen, shorten, to_json
from surestep.state.errors import UsageError
from surestep.state.flow import Stepped
from surestep.state.messages import Sent
from surestep.state.plan import Step
from surestep.state.record import CallState, Record, RunState
from surestep.state.requests import Outcome, Request
from surestep.state.run import describe_call, run_of
from surestep.state.usage import Usage
from surestep.storage.database import Database
from surestep.storage.journal import Entry

Tone = Literal["plain", "good", "bad", "waiting"]
Fact = tuple[str, str]
_CHARS = 600
_MOST_ORIGINS = 20
_ACTIONS = {
    "run": "Let it run",
    "send_back": "Sent it back to the model",
    "ask": "Asked a person",
    "refuse": "Refused it",
    "repeat": "Did not run it again",
    "settle": "Held it back",
    "needs_intent": "Had a model check that the user asked for it",
}
DECISIONS = {
    "approve": "Approved",
    "edit": "Edited",
    "reject": "Rejected",
    "answer": "Answered",
    "happened": "Settled as happened",
    "not_happened": "Settled as not happened",
    "give_up": "Given up on",
}
_WRITES = {
    "done": "It took effect",
    "failed": "It did not take effect",
    "undone": "It was undone",
}
_THEN = {"retry": "Try it again.", "otherwise": "Take the other way.", "halt": "End the run."}
_NEXT = {"retry": "try again", "drop": "drop the step", "replan": "plan again"}


class Point(Frozen):
    """One thing that happened, with the labelled facts that account for it."""

    at: datetime
    worker: str = ""
    title: str
    tone: Tone = "plain"
    facts: tuple[Fact, ...] = ()


class Explanation(Frozen):
    thread_id: str
    run: int
    trace_id: str
    user: str | None
    goal: str
    status: e.Status
    answer: str
    reason: str
    usage: Usage
    points: tuple[Point, ...]


def explain(database: Database, thread_id: str, number: int | None = None) -> Explanation:
    """A thread's last run, or the one with that number, and the work of its workers. Masked."""
    return explain_family(read_family(database, thread_id), number)


def explain_family(family: Family, number: int | None) -> Explanation:
    (record, entries), *children = family
    state = record.runs[run_number(record, number) - 1]
    points = list(_points(record, entries, state.number, ""))
    workers = {child.thread: child.worker for child in state.children.values()}
    for child, its_entries in children:
        if child.thread_id in workers:
            points += _points(child, its_entries, 1, workers[child.thread_id])
    shared = {"thread_id", "trace_id", "status", "answer", "reason", "usage"}
    return Explanation(
        **run_of(record, state).model_dump(include=shared),
        run=state.number,
        user=state.started.user,
        goal=state.goal.task,
        points=tuple(sorted(points, key=lambda point: point.at)),
    )


def _points(record: Record, entries: Sequence[Entry], number: int, worker: str) -> Iterator[Point]:
    about: dict[str, list[e.Event]] = {}
    for *_, event in entries:
        about.setdefault(_call_of(event, record), []).append(event)
    for _, run, at, event in entries:
        told = _told(event, record, record.runs[run - 1], about) if run == number else ()
        for title, tone, facts in told:
            kept = tuple(_worth_telling(facts))
            yield Point(at=at, worker=worker, title=title, tone=tone, facts=kept)


def run_number(record: Record, number: int | None) -> int:
    if number is not None and not 1 <= number <= len(record.runs):
        raise UsageError(f"Thread {record.thread_id} has runs 1 to {len(record.runs)}.")
    return number or len(record.runs)


def _told(
    event: e.Event, record: Record, run: RunState, about: dict[str, list[e.Event]]
) -> Iterator[tuple[str, Tone, list[Fact]]]:
    """An event of any other kind is passed over."""
    match event:
        case e.Started(goal=goal) if event.parent:
            yield "Took up a task", "plain", [("Task", goal.task)]
        case e.Finished() if run.started.parent:
            facts = [("Answer", event.answer), ("Because", event.reason)]
            yield event.status.capitalize(), "good" if event.status == "done" else "bad", facts
        case e.Started(goal=goal) if event.explicit and not run.flow:
            terms = goal.model_dump(exclude={"task", "kind"}, exclude_defaults=True)
            listed = [(k.replace("_", " ").capitalize(), to_json(v)) for k, v in terms.items()]
            if listed:
                yield "The goal has terms", "plain", listed
        case e.Recalled() | e.Remembered() if event.memories:
            memories = [(memory.kind.capitalize(), str(memory)) for memory in event.memories]
            yield event.kind.capitalize(), "plain", memories
        case e.Warned():
            yield "Went on with less", "waiting", [("Warning", event.text)]
        case e.ModelCalled() if event.error:
            yield f"The {event.role} model gave no reply", "bad", [("Error", event.error)]
        case e.Planned() if event.steps:
            facts = [(f"Step {step.number}", str(step)) for step in event.steps]
            facts += [("Corrected", correction) for correction in event.corrections]
            yield "Reused a plan that worked before" if event.recipe else "Planned", "plain", facts
        case e.StepEnded(status="dropped"):
            yield f"Dropped step {event.number}", "waiting", [("Because", event.reason)]
        case e.Proposed(reply=reply):
            for call in reply.calls:
                state = record.calls[call.id]
                said = ("Model", reply.text.strip() or reply.reasoning.strip())
                facts = [said, *_call_facts(state, record, run.plan, about.get(call.id, []))]
                yield describe_call(call.tool, call.args), _tone(state), facts
        case e.Requested(request=request) if not request.call:
            shown = ("Shown", to_json(request.args) if request.args else "")
            facts = [("Because", request.why), shown, _decision(request, record)]
            yield "Asked a person", "waiting" if request.id in record.pending else "plain", facts
        case e.Reflected(expected=False):
            facts = [("Because", event.why), ("Judged by", "a model" if event.by_model else "code")]
            yield f"Chose to {_NEXT.get(event.next, event.next)}", "waiting", facts
        case e.Judged() if event.missing or event.unverified:
            facts = [("Missing", text) for text in event.missing.values()]
            facts += [("Not verified", text) for text in event.unverified]
            yield "Did not accept the answer", "bad", facts
        case e.Judged():
            yield "Checked the answer against the goal and the ledger", "good", []
        case e.Folded(start=start) if start:
            yield "Left earlier turns out of the prompt", "plain", [("Summary", event.summary)]
        case e.Halted():
            title = f"{event.status.capitalize()} (rule: {event.rule})"
            yield title, "bad", [("Because", event.reason)]
        case Sent(message=message) if message.type in ("question", "handoff", "status"):
            title = f"{message.sender} sent {message.receiver} a {message.type}"
            yield title, "plain", [("Saying", message.instruction)]
        case e.ModelCalled(reply=reply) if reply and run.flow:
            yield f"Asked the model for {event.purpose}", "plain", [("Model", to_json(reply.data))]
        case Stepped(error=""):
            changes = [("Set", f"{name} = {to_json(new)}") for name, new in event.update.items()]
            yield f"Ended the step {event.step}", "good", changes
        case Stepped():
            facts = [("Because", event.error), ("Next", _THEN.get(event.then, ""))]
            yield f"The step {event.step} did not succeed", "bad", facts
        case e.Resumed():
            yield "Resumed", "plain", []


def _call_of(event: e.Event, record: Record) -> str:
    match event:
        case e.Requested(request=request):
            return request.call or ""
        case e.WriteSettled() if event.write in record.writes:
            return record.writes[event.write].call.id
        case e.Traced() | e.Gated() | e.Answered() | e.StepEnded():
            return event.call
    return ""


def _call_facts(
    state: CallState, record: Record, plan: Sequence[Step], events: list[e.Event]
) -> Iterator[Fact]:
    steps = [step for step in plan if step.call == state.call.id]
    steps += [step for step in plan if step.tool == state.call.tool and step.status != "done"]
    yield from ((f"Step {step.number}", step.purpose or step.tool) for step in steps[:1])
    origins = state.request.origins if state.edited and state.request else state.origins
    for origin in origins[:_MOST_ORIGINS]:
        concern = f"; {origin.concern}" if origin.concern else ""
        value = shorten(to_json(origin.value), 120)
        yield "Argument", f"{origin.argument} = {value}, {origin.place}{concern}"
    if left := len(origins[_MOST_ORIGINS:]):
        yield "Argument", f"and {left} more values"
    settled = {event.state for event in events if isinstance(event, e.WriteSettled)}
    for event in events:
        match event:
            case e.Gated():
                yield "Gate", f"{_ACTIONS[event.action]} (rule: {event.rule}). {event.why}"
            case e.Requested(request=request):
                yield "Doubt", request.why if request.kind == "doubt" else ""
                yield _decision(request, record)
            case e.Answered(result=result) if event.ran or not result.error:
                said = result.error.message if result.error else to_json(result.data)
                if result.error or result.data is not None or event.state not in settled:
                    yield "Error" if result.error else "Result", said
                if event.state and event.state not in settled:
                    yield "Ledger", _ledger(event.state, None)
            case e.WriteSettled():
                yield "Ledger", _ledger(event.state, event.by)
    if state.claim and state.result is None and not settled:
        yield "Ledger", "It was begun, and its outcome is not known yet."


def _ledger(state: str, by: str | None) -> str:
    return _WRITES.get(state, "Its outcome is not known") + (f" ({by})." if by else ".")


def _decision(request: Request, record: Record) -> Fact:
    outcome: Outcome | None = record.outcomes.get(request.id)
    if outcome is None:
        return "Decision", f"Request {request.id} waits for a person."
    decision = outcome.decision
    who = f"{DECISIONS[decision.type]} by {outcome.by or 'someone unnamed'}"
    parts = [
        outcome.lapsed.capitalize() if outcome.lapsed else who,
        f"at {outcome.at:%Y-%m-%d %H:%M:%S} UTC.",
        f"Changed to {to_json(decision.args)}." if decision.args else "",
        decision.message,
    ]
    return "Decision", " ".join(filter(None, parts))


def _tone(state: CallState) -> Tone:
    if state.result is None or state.state in ("unknown", "abandoned"):
        return "waiting"
    return "good" if state.ok else "bad"


def _worth_telling(facts: list[Fact]) -> Iterator[Fact]:
    told = ((label, shorten(text.strip(), _CHARS)) for label, text in facts if text.strip())
    return (fact for fact, _ in groupby(told))
