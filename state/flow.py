"""The journal's account of a workflow: each superstep, what its tasks returned and where they led.

A task is one run of a step in a superstep. It is named after the step, as `STEP~HASH` for a `Send`.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from surestep.state.base import Frozen

Json = dict[str, Any]


class SendInput(Frozen):
    """What a `Send` gives its step, as JSON, with the class of each part that is not JSON."""

    value: Any = None
    classes: dict[str, str] = {}


Tasks = dict[str, SendInput | None]


def step_of(task: str) -> str:
    return task.partition("~")[0]


class Stepped(Frozen):
    """One try at a workflow's step ended."""

    kind: Literal["stepped"] = "stepped"
    step: str
    task: str = ""
    """Format version 1 knew no `Send`, and left this out."""
    update: Json = {}
    goto: Tasks = {}
    """Where its `Command` goes."""
    improvised: bool = False
    """A model wrote the update freely."""
    approved: tuple[str, ...] | None = None
    """The fields that a person has just seen and approved."""
    error: str = ""
    rejected: bool = False
    then: Literal["go_on", "retry", "otherwise", "halt"] = "go_on"

    @property
    def key(self) -> str:
        return self.task or self.step


class Branched(Frozen):
    """Where a task of a workflow led."""

    kind: Literal["branched"] = "branched"
    task: str
    to: Tasks = {}


class Advanced(Frozen):
    """A workflow's superstep began."""

    kind: Literal["advanced"] = "advanced"
    after: int = -1
    """The superstep whose state it changes: the last, except in a fork."""
    changes: Json = {}
    added: Json = {}
    """For a field that only grew, what it grew by, so that the journal grows linearly."""
    due: Annotated[Tasks, BeforeValidator(lambda v: dict.fromkeys(v) if type(v) is list else v)]
    """Its tasks. Format version 1 listed them."""
    expected: tuple[str, ...] = ()
    """After a client's edit, the tasks that the edges had called for."""
    arrived: dict[str, tuple[str, ...]] = {}
    """For each join that still waits for some of its steps, those that have ended."""
    foreign: tuple[str, ...] = ()
    """What a client did that nobody has approved: the fields it edited, `FORK` or `JUMP`."""
    depth: int = 0
    """How many supersteps lead to it."""
    checkpoint: str = ""
    widens: bool = False
    """It only adds a task to the last superstep."""


FORK, JUMP = "<fork>", "<jump>"


def joined(value: Any, added: Any) -> Any:
    return value | added if isinstance(value, dict) else value + added


@dataclass
class Superstep:
    began: Advanced
    place: int
    """Among the thread's supersteps, from 0."""
    number: int
    """Among its run's, from 1."""
    values: Json
    """The user's state as its tasks see it."""
    due: Tasks
    foreign: set[str]
    missed: list[Stepped]
    """The steps before it that went `otherwise`."""
    tries: dict[str, int] = field(default_factory=dict)
    retried: dict[str, int] = field(default_factory=dict)
    """How many of its retries each task has used. A resume gives them back."""
    ended: dict[str, Stepped] = field(default_factory=dict)
    led: dict[str, Tasks] = field(default_factory=dict)

    @property
    def left(self) -> list[str]:
        return [task for task in self.due if task not in self.ended]

    @property
    def failure(self) -> Stepped | None:
        return next((end for end in self.ended.values() if end.then == "halt"), None)


class Flow:
    """A view of a record: the supersteps of all its runs, forks included."""

    def __init__(self) -> None:
        self.supersteps: list[Superstep] = []
        self.outputs: dict[int, Json] = {}
        """The latest state of each run, by its number."""
        self.improvised = False
        """In the latest run, a model has written a value that it did not pick from a list."""
        self._runs, self._has_ended = 0, False

    @property
    def now(self) -> Superstep:
        return self.supersteps[-1]

    def apply(self, event: Any, record: Any) -> None:
        match event:
            case Advanced(widens=True):
                self.now.due |= event.due
                self.now.foreign.update(event.foreign)
            case Advanced():
                self._advance(event)
            case Stepped(key=task):
                self.now.tries[task] = self.now.tries.get(task, 0) + 1
                self.improvised |= event.improvised
                if event.then == "retry":
                    self.now.retried[task] = self.now.retried.get(task, 0) + 1
                else:
                    self.now.ended[task] = event
            case Branched():
                self.now.led[event.task] = event.to
        if event.kind == "started":
            self._runs, self.improvised = self._runs + 1, False
        elif event.kind == "resumed" and self._has_ended:
            self._try_again(self.now)
        if event.kind in ("started", "resumed", "forked", "finished"):
            self._has_ended = event.kind == "finished"

    def _advance(self, event: Advanced) -> None:
        values, missed, number = event.changes, [], 1
        if self._runs in self.outputs:
            before, number = self.supersteps[event.after], self.now.number + 1
            grown = {name: joined(before.values[name], new) for name, new in event.added.items()}
            values = before.values | event.changes | grown
            missed = before.missed + [end for end in before.ended.values() if end.error]
        place, due, foreign = len(self.supersteps), dict(event.due), set(event.foreign)
        self.supersteps.append(Superstep(event, place, number, values, due, foreign, missed))
        self.outputs[self._runs] = values

    def _try_again(self, now: Superstep) -> None:
        now.ended = {task: end for task, end in now.ended.items() if end.then != "halt"}
        now.retried = {}
        for task in now.left:  # The failure withdrew their calls and requests.
            now.tries[task] = now.tries.get(task, 0) + 1
