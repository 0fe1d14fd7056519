"""The record: what is true of a thread, folded from its journal and from nothing else."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any, Protocol, TypeVar, cast

from pydantic import BaseModel

from surestep.state import events as e
from surestep.state.approvers import Grant
from surestep.state.calls import Call, Mark, Origin, Result
from surestep.state.delegation import Child, SharedResult, SharedText, Standing
from surestep.state.flow import Advanced, Stepped
from surestep.state.goal import Goal
from surestep.state.memories import Memory
from surestep.state.requests import Outcome, Request
from surestep.state.usage import Spent, Usage
from surestep.state.writes import WriteState


class CallState(BaseModel):
    """One call and all that has become of it."""

    call: Call
    number: int = 0
    """Its place among the thread's calls, from 1."""
    turn: int
    """Which of the run's model turns proposed it."""
    origins: tuple[Origin, ...] = ()
    exposed: bool = False
    distrusted: str = ""
    verdict: e.Gated | None = None
    request: Request | None = None
    """The last request made for it."""
    approved: list[str] = []
    """The subjects that a person approved for it."""
    edits: list[Request] = []
    """The requests on which a person changed it, but for edits that were refused."""
    shown: dict[str, Any] | None = None
    """The arguments in its last request for approval."""
    wanted: dict[str, Any] | None = None
    """Those as a person changed them, if that request ended in an edit."""
    asked: Request | None = None
    """Its last request for approval."""
    shadowed: set[str] = set()
    """The rules that would have stopped it."""
    answers: list[Any] = []
    """To the questions that its tool has asked, in order."""
    bound_to: str = ""
    """A hash of the state that its tool reads, as that was when a person was asked."""
    claim: str | None = None
    """The ledger's key that it last tried to claim."""
    result: Result | None = None
    ran: bool = False
    write: str | None = None
    state: WriteState | None = None
    """What became of it as a write."""

    @property
    def ok(self) -> bool:
        return self.result is not None and self.result.status == "ok"

    @property
    def edited(self) -> bool:
        return bool(self.edits)

    @property
    def is_freshly_edited(self) -> bool:
        """Whether its last request for approval ended in an edit that changed something."""
        return self.wanted is not None and self.wanted != self.shown


class Granted(BaseModel):
    """A person's grant of more calls like the one that they approved."""

    request: Request
    grant: Grant
    by: str | None
    used: set[str] = set()


class RunState(BaseModel):
    """One user message and the work on it."""

    number: int
    started: e.Started
    usage: Usage = Usage()
    spent: list[Spent] = []
    recalled: tuple[Memory, ...] = ()
    remembered: tuple[Memory, ...] = ()
    warnings: tuple[str, ...] = ()
    planned: dict[str | None, set[str]] = {}
    """The tools of the latest plan, and under a request's id those of the plan that it showed."""
    unprompted: set[str] = set()
    """Tools that a small model thought of, and that nothing which was said points to."""
    confirmed: set[str] = set()
    """The tools of the plans that a person confirmed."""
    intent: dict[str, bool] = {}
    calls: list[CallState] = []
    latest: list[CallState] = []
    """The calls of the last model turn."""
    rejected: list[CallState] = []
    """The calls that a person rejected, and those that one edited as they were before."""
    grants: dict[str, Granted] = {}
    """The latest for each tool."""
    requests: list[Request] = []
    children: dict[str, Child] = {}
    said: list[str] = []
    """The user's words that came by way of a parent or a child."""
    halted: e.Halted | None = None
    finished: e.Finished | None = None
    forked_at: int = 0
    """The model's last turn before a client went back. A repeat since then is no loop."""
    waits: bool = False
    """It has stopped work to wait for a person."""
    by_code: bool = False
    """Code proposes its calls, each for itself, and no model does."""

    @property
    def goal(self) -> Goal:
        return self.started.goal

    def succeeded(self, tool: str) -> bool:
        return any(state.ok for state in self.calls if state.call.tool == tool)

    @property
    def open_calls(self) -> list[CallState]:
        return [state for state in self.latest if state.result is None]

    @property
    def open_children(self) -> list[Child]:
        return [child for child in self.children.values() if child.open]


class View(Protocol):
    """An index over a record that is kept up one event at a time."""

    def apply(self, event: e.Event, record: "Record") -> None: ...


V = TypeVar("V", bound=View)


@dataclass
class _KeptView:
    view: View
    seen: int = 0
    lock: threading.RLock = field(default_factory=threading.RLock)
    """Another thread may be bringing it up to date."""


class Record:
    """A thread's events, and the state that they add up to."""

    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self.events: list[e.Event] = []
        self.size = self.indexed = 0
        """The characters of the events that the journal has, and of those known to be indexed."""
        self.runs: list[RunState] = []
        self.calls: dict[str, CallState] = {}
        self.writes: dict[str, CallState] = {}
        self.requests: dict[str, Request] = {}
        self.pending: dict[str, Request] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.refused_edits: set[str] = set()
        """The ids of the requests whose edit was refused, and of those that approved such a one."""
        self.heard: set[str] = set()
        self.seen: set[str] = set()
        self.marks: set[Mark] = set()
        self.prompts: dict[str, list[dict[str, Any]]] = {}
        self._views: dict[Callable[..., View], _KeptView] = {}

    @property
    def run(self) -> RunState:
        return self.runs[-1]

    @property
    def root(self) -> str:
        """The thread whose ledger this one shares: itself, unless it is a copy or a worker."""
        return (self.runs and self.runs[0].started.root) or self.thread_id

    @property
    def status(self) -> e.Status:
        if self.run.finished:
            return self.run.finished.status
        return "paused" if self.run.waits and self.waiting else "running"

    @property
    def waiting(self) -> bool:
        """Whether the run's next move needs a person. A doubt blocks only its own tool."""
        asked = [r for child in self.run.open_children for r in child.pending]
        if asked:
            return all(request.id in self.pending for request in asked)
        calls = self.run.open_calls
        if not calls:
            return any(request.kind != "doubt" for request in self.pending.values())
        return self.blocks(calls[0].call)

    def blocks(self, call: Call) -> bool:
        return any(
            request.tool == call.tool if request.kind == "doubt" else request.call == call.id
            for request in self.pending.values()
        )

    def is_childs(self, request: Request) -> bool:
        """Whether a request was made by one of this thread's workers."""
        return request.child not in (None, self.thread_id)

    def view(self, kind: Callable[..., V], *args: Any) -> V:
        """This record's one `kind(*args)`, having seen every event so far."""
        if not (kept := self._views.get(kind)):
            kept = self._views.setdefault(kind, _KeptView(kind(*args)))
        with kept.lock:
            while kept.seen < len(self.events):
                kept.view.apply(self.events[kept.seen], self)
                kept.seen += 1
        return cast(V, kept.view)

    def add(self, event: e.Event) -> None:
        self.events.append(event)
        match event:
            case e.Started():
                intent = dict.fromkeys(event.goal.must_run, True)
                self.runs.append(RunState(number=len(self.runs) + 1, started=event, intent=intent))
                self.heard.update(event.heard)
            case e.InputTaken():
                self.heard.update(event.heard)
            case e.Seen():
                self.seen.add(event.key)
            case e.Marked():
                self.marks.update(event.marks)
            case e.ModelCalled():
                before = self.prompts.get(event.role, [])
                self.prompts[event.role] = [*before[: event.kept], *event.added]
                if event.reply:
                    self.run.usage += event.reply.usage
                    step = self.run.usage.steps + (event.role in ("plan", "route", "decide"))
                    self.run.spent.append(
                        Spent(role=event.role, step=step, usage=event.reply.usage)
                    )
            case e.Requested(request=request):
                self.requests[request.id] = self.pending[request.id] = request
                self.run.requests.append(request)
                self._take_edit_back(request)
                if request.kind == "plan":
                    self.run.planned[request.id] = self.run.planned.get(None, set())
                if request.call:
                    state = self.calls[request.call]
                    state.request = request
                    if request.kind == "approval":
                        state.shown, state.wanted, state.asked = request.args, None, request
            case e.Endorsed():
                request = self.pending[event.request]
                so_far = {"approved_by": (*request.approved_by, event.by)}
                self.pending[request.id] = request.model_copy(update=so_far)
            case e.Shadowed() if event.call:
                self.calls[event.call].shadowed.add(event.rule)
            case e.Decided():
                self._decided(self.pending.pop(event.request), event.outcome)
            case e.Traced():
                state = self.calls[event.call]
                state.origins, state.exposed = event.origins, event.exposed
                state.distrusted = event.distrusted or state.distrusted
            case e.Gated():
                self.calls[event.call].verdict = event
                if (event.rule, event.action) == ("granted", "run"):
                    self.run.grants[self.calls[event.call].call.tool].used.add(event.call)
            case e.StateBound():
                self.calls[event.call].bound_to = event.digest
            case e.Claiming():
                self.calls[event.call].claim = event.write
            case e.Answered():
                self._answered(self.calls[event.call], event)
            case e.WriteSettled():
                if event.write in self.writes:
                    self.writes[event.write].state = event.state
            case e.Delegated():
                child = Child(worker=event.worker, thread=event.thread)
                self.run.children.setdefault(event.key, child).status = "running"
            case e.EvidenceShared():
                self.run.said += _users(event)
                self.run.rejected += [CallState(call=call, turn=0) for call in event.rejected]
            case e.Returned():
                self._returned(event)
            case e.Proposed():
                self._proposed(event)
            case _:
                _advance(self.run, event)

    def _proposed(self, event: e.Proposed) -> None:
        run = self.run
        run.usage += Usage(steps=0 if run.by_code or event.joins else 1)
        new = [
            CallState(call=call, number=number, turn=run.usage.steps)
            for number, call in enumerate(event.reply.calls, len(self.calls) + 1)
        ]
        run.calls += new
        self.calls.update({state.call.id: state for state in new})
        kept = run.latest if event.joins else run.open_calls if run.by_code else []
        place = next((n for n, old in enumerate(kept) if old.call.id == event.replaces), len(kept))
        run.latest = [*kept[:place], *new, *kept[place + 1 :]]

    def _decided(self, request: Request, outcome: Outcome) -> None:
        self.outcomes[request.id] = outcome
        run, decision = self.run, outcome.decision
        if request.kind == "plan" and not self.is_childs(request) and decision.type == "approve":
            run.confirmed.update(run.planned.get(request.id, ()))
        if decision.type == "answer":  # New words of the user's may call for more.
            run.intent = {tool: True for tool, called_for in run.intent.items() if called_for}
        goes_on = request.is_from_a_write or (request.is_from_a_tool and decision.type == "answer")
        if goes_on and not self.is_childs(request):
            self.calls[request.call or ""].answers.append(decision.answer)
        if request.kind != "approval" or not request.call:
            return
        asked = Call(id=request.call, tool=request.tool or "", args=request.call_args())
        is_changed = request.args_after(decision) != request.args
        if self.is_childs(request):
            if is_changed or decision.type == "reject":
                run.rejected.append(CallState(call=asked, turn=0))
            return
        if is_changed and not run.by_code:  # A workflow that tries its step again asks again.
            run.rejected.append(CallState(call=asked, turn=0))
        state = self.calls[request.call]
        if decision.type == "approve":
            state.approved.append(request.subject)
            if decision.grant:
                grant = Granted(request=request, grant=decision.grant, by=outcome.by)
                run.grants[state.call.tool] = grant
        elif decision.type == "edit":
            args = request.call_args(decision)
            state.wanted = request.args_after(decision)
            state.call = state.call.model_copy(update={"args": args})
            state.edits += [request] * is_changed
        elif outcome.lapsed != "withdrawn":  # A resume asks that again.
            run.rejected.append(state)

    def _take_edit_back(self, request: Request) -> None:
        """If a request follows a refused edit, leave its call as it was before that."""
        if not (refused := request.refused_edit) or refused.request in self.refused_edits:
            return
        about = request.child, request.call
        earlier = [id for id, r in self.requests.items() if (r.child, r.call) == about][:-1]
        self.refused_edits |= {
            refused.request,
            *dropwhile(lambda id: id != refused.request, earlier),
        }
        asked = Call(id=request.call or "", tool=request.tool or "", args=request.call_args())
        self.run.rejected = [each for each in self.run.rejected if each.call != asked]
        if not self.is_childs(request):
            state = self.calls[asked.id]
            state.call = state.call.model_copy(update={"args": asked.args})
            state.edits, state.origins, state.claim = state.edits[:-1], request.origins, None

    def _answered(self, state: CallState, event: e.Answered) -> None:
        state.result, state.ran = event.result, event.ran
        state.write, state.state = event.write, event.state
        if event.write:
            self.writes[event.write] = state

    def _returned(self, event: e.Returned) -> None:
        run = self.run
        child = next(child for child in run.children.values() if child.thread == event.thread)
        for request in child.pending:
            self.pending.pop(request.id, None)
        for request in event.pending:
            self.requests[request.id] = self.pending[request.id] = request
            self._take_edit_back(request)
        run.usage += event.usage.since(child.usage)
        run.spent += event.spent[len(child.spent) :]
        run.said += _users(event)
        for name in Standing.model_fields:
            setattr(child, name, getattr(event, name))
        for read in (item for item in event.known if isinstance(item, SharedResult)):
            state = CallState(turn=0, **{k: v for k, v in read if k in CallState.model_fields})
            run.calls.append(state)
            if read.write:
                self.writes[read.write] = state


def _users(event: e.EvidenceShared | e.Returned) -> list[str]:
    return [
        item.text for item in event.known if isinstance(item, SharedText) and item.source == "user"
    ]


def _advance(run: RunState, event: e.Event) -> None:
    match event:
        case e.Recalled():
            run.recalled = event.memories
        case e.Remembered():
            run.remembered += event.memories
        case e.Warned():
            run.warnings += (event.text,)
        case e.Planned(edited=False):
            run.planned[None] = {step.tool for step in event.steps}
            run.unprompted = {step.tool for step in event.steps if step.extra}
        case e.IntentJudged():
            for tool in event.among:
                run.intent[tool] = run.intent.get(tool) or tool in event.called_for
        case Stepped() | Advanced():
            run.by_code = True
            run.usage += Usage(steps=int(isinstance(event, Stepped)))
        case e.Moved():
            run.waits = event.waits
            run.usage += Usage(seconds=event.seconds)
        case e.Halted():
            run.halted = event
        case e.Finished():
            run.finished = event
        case e.Forked(reopens=True):
            run.halted, run.finished, run.forked_at = None, None, run.usage.steps
        case e.Resumed():
            if event.budget:
                run.started = run.started.model_copy(update={"budget": event.budget})
            if run.finished:
                run.halted = run.finished = None
