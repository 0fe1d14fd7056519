"""What became of decided requests: each is followed through the journal to the ledger."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

from sqlalchemy import Connection

from surestep.state import events as e
from surestep.state.base import Frozen
from surestep.state.requests import Outcome, Request
from surestep.state.writes import Write
from surestep.storage import journal, ledger, threads

Stage = Literal[
    "due", "running", "asked_again", "asking", "taken", "not_run", "refused", "sent_back",
    "repeat", "done", "failed", "unknown", "undone",
]  # fmt: skip
_KINDS = ("requested", "decided", "gated", "claiming", "answered", "finished")
_BY_ACTION: dict[str, Stage] = {"refuse": "refused", "send_back": "sent_back", "repeat": "repeat"}
_BY_STATE: dict[str, Stage] = {"done": "done", "failed": "failed", "undone": "undone"}


class Fate(Frozen):
    """How far a decision has been carried out."""

    stage: Stage
    """`due`: no process has acted on it yet. `taken`: the run has it, and no call hangs on it."""
    why: str = ""
    ran: dict[str, Any] | None = None
    """The arguments that the tool was called with, if the ledger has them."""
    next: str | None = None
    """The request that came of it, such as a doubt or a new plan."""


def follow(connection: Connection, decided: Iterable[tuple[Request, Outcome]]) -> dict[str, Fate]:
    """The fate of each request, by its id. Each thread's journal is read once."""
    stories: dict[str, _Story] = {}
    fates = {}
    for request, outcome in decided:
        thread_id = request.child or request.thread_id
        if thread_id not in stories:
            stories[thread_id] = _Story(connection, thread_id)
        fates[request.id] = stories[thread_id].fate(request, outcome)
    return fates


class _Story:
    """What one thread's journal says of its requests and calls."""

    def __init__(self, connection: Connection, thread_id: str) -> None:
        self.connection, self.thread_id = connection, thread_id
        self.taken: set[str] = set()
        self.following: dict[str, Request] = {}
        """For a request, the next of its run about the same call or, with no call, of its kind."""
        self.claims: dict[str, str] = {}
        self.verdicts: dict[str, str] = defaultdict(str)
        self.answers: dict[str, e.Answered] = {}
        last: dict[str, str] = {}
        for event in journal.events_of(connection, thread_id, _KINDS):
            match event:
                case e.Requested(request=request):
                    about = request.call or f"{request.kind} {request.subject}"
                    if about in last:
                        self.following[last[about]] = request
                    last[about] = request.id
                case e.Decided():
                    self.taken.add(event.request)
                case e.Gated():
                    self.verdicts[event.call] = event.action
                case e.Claiming():
                    self.claims[event.call] = event.write
                case e.Answered():
                    self.answers[event.call] = event
                case e.Finished():
                    last = {about: id for about, id in last.items() if about in self.claims}

    def fate(self, request: Request, outcome: Outcome) -> Fate:
        after, rejected = self.following.get(request.id), outcome.decision.type == "reject"
        if request.kind == "approval" and request.call and rejected:
            return Fate(stage="not_run")
        if after and after.kind == "approval" and request.call:
            return Fate(stage="asked_again", next=after.id)
        write = ledger.get(self.connection, request.subject) if request.kind == "doubt" else None
        if request.id not in self.taken and not (write and not write.unsettled):
            return Fate(stage="due")
        if write:
            fate = self._of_write(write)
        elif request.call and (request.kind == "approval" or request.is_from_a_write):
            fate = self._of_call(request.call)
        else:
            fate, after = Fate(stage="taken"), after if rejected or request.call else None
        while after and after.id in self.taken and after.id in self.following:
            after = self.following[after.id]
        if after and after.is_from_a_tool and after.id not in self.taken and fate.stage != "taken":
            fate = Fate(stage="asking", ran=fate.ran)
        return fate.model_copy(update={"next": after and after.id})

    def _of_call(self, call: str) -> Fate:
        answer = self.answers.get(call)
        error = answer and answer.result.error
        key = answer.write if answer else self.claims.get(call)
        write = ledger.get(self.connection, key) if key else None
        if write and (write.thread_id, write.call) == (self.thread_id, call):
            fate = self._of_write(write)
            if fate.stage == "done" and error and error.kind == "check":
                return fate.model_copy(update={"why": error.message})
            return fate if answer or fate.stage != "failed" else Fate(stage="due")
        if answer is None:
            return Fate(stage="due")
        why = error.message if error else ""
        if not answer.ran:
            return Fate(stage=_BY_ACTION.get(self.verdicts[call], "not_run"), why=why)
        if call in self.claims and not answer.write:  # It was turned away just before its claim.
            return Fate(
                stage="not_run" if error and error.kind == "transient" else "refused", why=why
            )
        return Fate(stage="failed" if error else "done", why=why)

    def _of_write(self, write: Write) -> Fate:
        is_at_work = write.state == "claimed" and threads.is_held(self.connection, write.thread_id)
        stage = "running" if is_at_work else _BY_STATE.get(write.state, "unknown")
        error = write.result.error if write.result and stage in ("failed", "unknown") else None
        return Fate(stage=stage, why=error.message if error else "", ran=write.complete)
