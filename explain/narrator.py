"""The narrator: turns a journal's events into told lines. Code writes them, and no model.

The live terminal, a thread's timeline, `why`, the console and replay each choose among these.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, Literal

from surestep.state import events as e
from surestep.state.base import Frozen, shorten, to_json
from surestep.state.calls import Call, Origin, Reply
from surestep.state.flow import Advanced, Stepped
from surestep.state.images import lifted
from surestep.state.messages import Sent
from surestep.state.plan import Step
from surestep.state.requests import Outcome, Request
from surestep.state.run import describe_call

Tone = Literal["plain", "good", "bad", "waiting"]
Fact = tuple[str, str]
Topic = Literal[
    "start", "plan", "model", "call", "gate", "request", "decision", "result",
    "step", "node", "task", "message", "review", "note", "end",
]  # fmt: skip
_MOST_ORIGINS = 20
_OWN_NODES = {
    "intake",
    "plan",
    "route",
    "decide",
    "approve",
    "execute",
    "reflect",
    "judge",
    "finish",
}
_CONTROLS = {"ask_user", "hand_over", "find_tools", "read_result", "pin_fact", "remember"}
_ACTIONS = {
    "run": "Let it run",
    "send_back": "Sent it back to the model",
    "ask": "Asked a person",
    "refuse": "Refused it",
    "repeat": "Did not run it again",
    "settle": "Held it back",
    "needs_intent": "Had a model check that the user asked for it",
}
_WOULD = {
    "send_back": "sent it back to the model",
    "ask": "asked a person",
    "refuse": "refused it",
    "repeat": "not run it again",
    "needs_intent": "had a model check that the user asked for it",
}
_DECISIONS = {
    "approve": "approved",
    "edit": "edited",
    "reject": "rejected",
    "answer": "answered",
    "happened": "settled as happened",
    "not_happened": "settled as not happened",
    "give_up": "given up on",
}
_WRITES: dict[str, tuple[str, Tone]] = {
    "done": ("It took effect", "good"),
    "failed": ("It did not take effect", "bad"),
    "undone": ("It was undone", "plain"),
}
_IN_DOUBT: tuple[str, Tone] = "Its outcome is not known", "waiting"
_THEN = {"retry": "Try it again.", "otherwise": "Take the other way.", "halt": "End the run."}
_NEXT = {"retry": "try again", "drop": "drop the step", "replan": "plan again"}
_MESSAGES: dict[str, Tone] = {"result": "good", "status": "bad"}


class Line(Frozen):
    """One thing that happened. In short it is its title and text; in full, its title and facts."""

    kind: Topic
    name: str
    """What happened, in words, or the name of a tool."""
    args: dict[str, Any] | None = None
    """A call's arguments, or what a workflow's step changed."""
    text: str = ""
    tone: Tone = "plain"
    facts: tuple[Fact, ...] = ()
    about: str = ""
    """The id of the call, or of the request with no call, whose story this is a part of."""
    minor: bool = False
    """Only a full account needs it."""
    took: tuple[str, float] | None = None
    """Who was waited for, a model, a tool or a person, and for how many seconds."""

    @property
    def title(self) -> str:
        is_call = self.args is not None and self.kind != "step"
        return describe_call(self.name, self.args or {}) if is_call else self.name


class Narrator:
    """Tells one thread's events in order, and keeps what later ones refer to."""

    def __init__(self) -> None:
        self.plan: dict[int, Step] = {}
        self.open_calls: dict[str, Call] = {}
        self.halted: e.Halted | None = None
        self._by_code = self._was_done = False
        self._calls: dict[str, Call] = {}
        self._tools: set[str] = set()
        self._traced: set[str] = set()
        self._requests: dict[str, Request] = {}
        self._claims: dict[str, str] = {}
        self._outcomes: dict[str, str] = {}

    def tell(self, event: e.Event) -> list[Line]:
        return [*self._of_the_run(event), *self._of_a_call(event), *_notes(event)]

    def copy(self) -> "Narrator":
        twin = Narrator()
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        return twin

    def call(self, id: str) -> Call | None:
        """A call as it stands, after any edit."""
        return self._calls.get(id)

    def loose_ends(self) -> Iterator[Line]:
        """The requests that still wait, and the writes that were begun and have no outcome."""
        for request in self._requests.values():
            waits = f"Request {request.id} waits for a person."
            yield _part(request.call or request.id, ("Decision", waits), tone="waiting")
        for call in self._claims.values():
            if call in self.open_calls and call not in self._outcomes:
                yield _part(call, ("Ledger", "It was begun, and its outcome is not known yet."))

    def _of_the_run(self, event: e.Event) -> Iterator[Line]:
        match event:
            case e.Started():
                self.plan, self.halted, self._was_done = {}, None, False
                yield _started(event)
            case e.Resumed():
                self.halted = None
                yield from [] if self._was_done else [_note("Resumed")]
            case e.Planned():
                if event.steps:
                    yield _planned(event, "New plan" if self.plan else "Plan")
                self.plan = {step.number: step for step in event.steps}
            case e.StepEnded() if step := self.plan.get(event.number):
                self.plan[step.number] = step.model_copy(update={"status": event.status})
                if event.status == "dropped":
                    yield _note(f"Dropped step {step.number}", "waiting", ("Because", event.reason))
            case Advanced():
                self._by_code = True
            case Stepped():
                self._by_code = True
                yield _stepped(event, event.step in self._tools)
            case e.Moved(waits=False) if not self._by_code and event.node not in _OWN_NODES:
                yield Line(kind="node", name=f"Ran the node {event.node}")
            case e.Halted():
                self.halted = event
                name = f"{event.status.capitalize()} (rule: {event.rule})"
                yield _note(name, "bad", ("Because", event.reason))
            case e.Finished():
                self._was_done = event.status == "done"
                tone: Tone = "good" if event.status == "done" else "bad"
                facts = ("Answer", event.answer), ("Because", event.reason)
                yield Line(kind="end", name=event.status, text=event.answer, tone=tone, facts=facts)

    def _of_a_call(self, event: e.Event) -> Iterator[Line]:
        match event:
            case e.Proposed():
                yield from self._proposed(event.reply)
            case e.Traced() if event.call not in self._traced:
                self._traced.add(event.call)
                yield _part(event.call, *_origins(event.origins))
            case e.Gated():
                name = f"{_ACTIONS[event.action]} (rule: {event.rule})"
                fact = "Gate", f"{name}. {event.why}"
                stops = event.action in ("ask", "refuse", "send_back", "repeat")
                yield _part(event.call, fact, kind="gate" if stops else "note", name=name)
            case e.Shadowed():
                name = f"Would have {_WOULD[event.action]} (rule: {event.rule})"
                if event.call:
                    yield _part(
                        event.call, ("Shadow", f"{name}. {event.why}"), kind="gate", name=name
                    )
                else:
                    yield _note(
                        f"Would have ended the run (rule: {event.rule})",
                        "waiting",
                        ("Because", event.why),
                    )
            case e.Requested(request=request):
                self._requests[request.id] = request
                yield from self._took_edit_back(request)
                yield _requested(request)
            case e.Endorsed() if event.request in self._requests:
                request, name = self._requests[event.request], f"Approved by {event.by.name}"
                fact = "Decision", f"{name}, which was not yet enough."
                yield _part(request.call or request.id, fact, kind="decision", name=name)
            case e.Decided() if event.request in self._requests:
                yield self._decided(self._requests.pop(event.request), event.outcome)
            case e.Claiming():
                self._claims[event.write] = event.call
                self._outcomes.pop(event.call, None)
            case e.Answered() if event.call in self.open_calls:
                yield self._answered(self.open_calls.pop(event.call), event)
            case e.WriteSettled() if call := self._calls.get(self._claims.get(event.write, "")):
                self._outcomes[call.id] = event.state
                said, tone = _WRITES.get(event.state, _IN_DOUBT)
                said += f" ({event.by})." if event.by else "."
                yield _of(call, "result", text=said, tone=tone, facts=[("Ledger", said)])
            case e.NotUndone() if call := self._calls.get(self._claims.get(event.write, "")):
                said = f"It was not undone{f' ({event.by})' if event.by else ''}: {event.why}"
                yield _of(call, "result", text=said, tone="bad", facts=[("Undo", said)])

    def _proposed(self, reply: Reply) -> Iterator[Line]:
        steps = [step for step in self.plan.values() if step.status == "open"]
        for call in reply.calls:
            self._calls[call.id] = self.open_calls[call.id] = call
            self._tools.add(call.tool)
            facts = [("Model", reply.text.strip() or reply.reasoning.strip())]
            if step := next((step for step in steps if step.tool == call.tool), None):
                steps.remove(step)
                facts.append((f"Step {step.number}", step.purpose or step.tool))
            yield _of(call, "call", tone="waiting", facts=facts, minor=True)

    def _took_edit_back(self, request: Request) -> Iterator[Line]:
        if (refused := request.refused_edit) and (call := self.open_calls.get(request.call or "")):
            name = f"Refused the edit, and asked again (rule: {refused.rule})"
            self._claims = {write: id for write, id in self._claims.items() if id != call.id}
            as_it_was = call.model_copy(update={"args": request.call_args()})
            self._calls[call.id] = self.open_calls[call.id] = as_it_was
            yield Line(
                kind="decision",
                name=name,
                text=refused.why,
                tone="waiting",
                facts=(("Gate", f"{name}. {refused.why}"),),
                about=call.id,
            )

    def _decided(self, request: Request, outcome: Outcome) -> Line:
        decision, who = outcome.decision, outcome.by or "someone unnamed"
        if decision.type == "edit" and (call := self.open_calls.get(request.call or "")):
            edited = call.model_copy(update={"args": request.call_args(decision)})
            self._calls[call.id] = self.open_calls[call.id] = edited
        what = outcome.lapsed or f"{_DECISIONS[decision.type]} by {who}"
        parts = [
            f"{what[0].upper()}{what[1:]} at {outcome.at:%Y-%m-%d %H:%M:%S} UTC.",
            f"Changed to {to_json(decision.args)}." if decision.args else "",
            f"Left out {', '.join(decision.unset)}." if decision.unset else "",
            f"Granted {decision.grant}." if decision.grant else "",
            decision.message,
        ]
        return Line(
            kind="decision",
            name=f"{request.tool or request.kind} {what}",
            text=decision.message,
            facts=(("Decision", " ".join(filter(None, parts))),),
            about=request.call or request.id,
            took=(outcome.lapsed or who, (outcome.at - request.at).total_seconds()),
        )

    def _answered(self, call: Call, event: e.Answered) -> Line:
        result, error = event.result, event.result.error
        is_settled = bool(event.state) and self._outcomes.get(call.id) == event.state
        said, tone = _WRITES.get(event.state or "", _IN_DOUBT)
        facts = []
        if error and event.ran:
            facts.append(("Error", error.message))
        elif not error and not (is_settled and result.data is None):
            facts.append(("Result", to_json(lifted(result.data)[0])))
        if event.state and not is_settled and (event.ran or not error):
            facts.append(("Ledger", f"{said}."))
        if event.write:
            self._claims[event.write] = call.id
        if event.state in ("unknown", "abandoned"):
            text = "outcome unknown"
        elif error:
            text, tone = error.message, "bad"
        elif event.ran or call.tool in _CONTROLS:
            text, tone = f"{event.seconds:.1f} s" * (event.seconds >= 1), "good"
        else:
            text, tone = result.note or "not run again", "plain"
        took = (call.tool, event.seconds) if event.ran else None
        asks = call.tool in ("ask_user", "hand_over") and not error
        return _of(call, "result", text=text, tone=tone, facts=facts, took=took, minor=asks)


def _notes(event: e.Event) -> Iterator[Line]:
    """The lines of the events that refer to no earlier one."""
    match event:
        case e.ModelCalled(reply=reply):
            purpose = event.purpose or event.role
            yield Line(
                kind="model",
                name=f"Asked the model for {purpose}",
                facts=(("Model", to_json(reply.data)),) if reply else (),
                took=(purpose, event.seconds),
            )
            if event.error:
                yield _note(f"The {event.role} model gave no reply", "bad", ("Error", event.error))
        case e.Proposed(reply=reply) if reply.moved_up:
            yield _note("Moved up from the cheap model", "plain", ("Because", reply.moved_up))
        case e.Proposed(reply=reply) if reply.cached_from and not reply.calls:
            source = "Thread", reply.cached_from
            yield _note("Served the answer from the cache", "good", source, kind="review")
        case e.Seen():
            seen = f"{event.detail}: {event.text}" if event.detail else event.text
            yield _note("Showed the model text from the state", "plain", ("Free text", seen))
        case e.Forked():
            yield _note(f"Went back to an earlier checkpoint, before {event.node}", "waiting")
        case e.Remembered(memories=(first, *_)) if first.status in ("forgotten", "retired"):
            memories = [(memory.kind.capitalize(), str(memory)) for memory in event.memories]
            yield _note(first.status.capitalize(), "plain", *memories)
        case e.Recalled() | e.Remembered() if event.memories:
            memories = [(memory.kind.capitalize(), str(memory)) for memory in event.memories]
            yield _note(event.kind.capitalize(), "plain", *memories)
        case e.Warned():
            yield _note("Went on with less", "waiting", ("Warning", event.text))
        case e.Folded() if event.start:
            yield _note("Left earlier turns out of the prompt", "plain", ("Summary", event.summary))
        case e.Reflected(expected=False):
            yield Line(
                kind="review",
                name=f"Chose to {_NEXT.get(event.next, event.next)}",
                text=event.why,
                tone="waiting",
                facts=(
                    ("Because", event.why),
                    ("Judged by", "a model" if event.by_model else "code"),
                ),
                minor=not event.by_model,
            )
        case e.Judged() if event.missing or event.unverified:
            facts = [("Missing", text) for text in event.missing.values()]
            facts += [("Not verified", text) for text in event.unverified]
            yield _note("Did not accept the answer", "bad", *facts, kind="review")
        case e.Judged():
            name = "Checked the answer against the goal and the ledger"
            yield Line(kind="review", name=name, tone="good", minor=True)
        case e.Delegated():
            yield Line(kind="task", name=f"{event.worker} works on thread {event.thread}")
        case Sent(message=sent):
            name, tone = f"{sent.sender} to {sent.receiver}", _MESSAGES.get(sent.type, "plain")
            kind: Topic = "task" if sent.type in ("task", "result", "answer") else "message"
            yield _note(name, tone, (sent.type.capitalize(), sent.instruction), kind=kind)


def _started(event: e.Started) -> Line:
    terms = event.goal.model_dump(exclude={"task", "kind"}, exclude_defaults=True)
    facts = [(name.replace("_", " ").capitalize(), to_json(term)) for name, term in terms.items()]
    listed = tuple(facts) if event.explicit else ()
    return Line(kind="start", name=event.user or "", text=event.goal.task, facts=listed)


def _planned(event: e.Planned, name: str) -> Line:
    facts = [(f"Step {step.number}", str(step)) for step in event.steps]
    roles = {step.tool: step.role for step in event.steps if step.role}
    facts += [("Role", f"{n} [{', '.join(r.tools)}] {r.instructions}") for n, r in roles.items()]
    facts += [("Corrected", correction) for correction in event.corrections]
    facts.append(("Memory", "Reused a plan that worked before." if event.recipe else ""))
    facts.append(("State", "It was found in the graph's state." if event.edited else ""))
    left = " → ".join(step.tool for step in event.steps if step.status == "open")
    return Line(kind="plan", name=name, text=left, facts=tuple(facts), minor=not left)


def _stepped(event: Stepped, is_a_tool: bool) -> Line:
    facts = [("Set", f"{name} = {to_json(new)}") for name, new in event.update.items()]
    facts += [("Because", event.error), ("Next", _THEN.get(event.then, ""))]
    return Line(
        kind="step",
        name=f"Step {event.step} {'did not succeed' if event.error else 'ended'}",
        args=event.update,
        text=event.error,
        tone="bad" if event.error else "good",
        facts=tuple(facts),
        minor=is_a_tool,
    )


def _requested(request: Request) -> Line:
    name = f"Asked a person ({request.kind} {request.id})"
    text = describe_call(request.tool, request.args) if request.tool else request.why
    facts = [("Doubt", request.why)] if request.kind == "doubt" else []
    facts += [("Preview", to_json(request.preview))] * (request.preview is not None)
    if not request.call:
        facts = [("Because", request.why), ("Shown", to_json(request.args) if request.args else "")]
    about = request.call or request.id
    return Line(kind="request", name=name, text=text, facts=tuple(facts), about=about)


def _origins(origins: tuple[Origin, ...]) -> Iterator[Fact]:
    for origin in origins[:_MOST_ORIGINS]:
        concern = f"; {origin.concern}" if origin.concern else ""
        value = shorten(to_json(origin.value), 120)
        yield "Argument", f"{origin.argument} = {value}, {origin.place}{concern}"
    if left := len(origins[_MOST_ORIGINS:]):
        yield "Argument", f"and {left} more values"


def _note(name: str, tone: Tone = "plain", *facts: Fact, kind: Topic = "note") -> Line:
    """A line whose short form is its facts without their labels."""
    text = " ".join(text for _, text in facts)
    return Line(kind=kind, name=name, text=text, tone=tone, facts=facts)


def _of(call: Call, kind: Topic, **more: Any) -> Line:
    """A line that has a call for its title."""
    return Line(kind=kind, name=call.tool, args=call.args, about=call.id, **more)


def _part(
    about: str, *facts: Fact, kind: Topic = "note", name: str = "", tone: Tone = "plain"
) -> Line:
    """A line that only adds facts to the story of a call or a request."""
    return Line(kind=kind, name=name, tone=tone, facts=facts, about=about, minor=True)
