"""Where a workflow's run stands. It moves in waves: all the steps that are due, side by side."""

from typing import Any, Literal

from pydantic import BaseModel

from surestep.state.base import Frozen


class Stepped(Frozen):
    """One try at a workflow's step ended."""

    kind: Literal["stepped"] = "stepped"
    step: str
    update: dict[str, Any] = {}
    improvised: bool = False
    """A model wrote the update freely."""
    error: str = ""
    rejected: bool = False
    then: Literal["go_on", "retry", "otherwise", "halt"] = "go_on"


class Advanced(Frozen):
    """A workflow's state took the updates of a wave of steps, and the next wave is due."""

    kind: Literal["advanced"] = "advanced"
    changes: dict[str, Any] = {}
    added: dict[str, Any] = {}
    """For a field that only grew, what it grew by, so that the journal grows linearly."""
    due: tuple[str, ...] = ()
    arrived: dict[str, tuple[str, ...]] = {}
    """For each edge that still waits for some of its steps, those that have ended."""


def joined(value: Any, added: Any) -> Any:
    return value | added if isinstance(value, dict) else value + added


class Flow(BaseModel):
    wave: int = 0
    due: tuple[str, ...] = ()
    values: dict[str, Any] = {}
    """The user's state as JSON. It changes only between waves."""
    arrived: dict[str, tuple[str, ...]] = {}
    tries: dict[str, int] = {}
    """How often each step has been tried in this wave."""
    retried: dict[str, int] = {}
    """How many of its retries each has used. A resume gives them back."""
    ended: dict[str, Stepped] = {}
    missed: list[Stepped] = []
    """The steps of earlier waves that went `otherwise`."""
    improvised: bool = False
    """A model has written a value that it did not pick from a list."""

    @property
    def left(self) -> list[str]:
        return [name for name in self.due if name not in self.ended]

    @property
    def failure(self) -> Stepped | None:
        return next((end for end in self.ended.values() if end.then == "halt"), None)

    def apply(self, event: Advanced | Stepped) -> None:
        match event:
            case Advanced():
                self.missed += [end for end in self.ended.values() if end.error]
                self.wave, self.due, self.arrived = self.wave + 1, event.due, event.arrived
                grown = {name: joined(self.values[name], new) for name, new in event.added.items()}
                self.values = self.values | event.changes | grown
                self.tries, self.retried, self.ended = {}, {}, {}
            case Stepped(step=name):
                self.tries[name] = self.tries.get(name, 0) + 1
                self.improvised |= event.improvised
                if event.then == "retry":
                    self.retried[name] = self.retried.get(name, 0) + 1
                else:
                    self.ended[name] = event

    def resume(self) -> None:
        self.ended = {name: end for name, end in self.ended.items() if end.then != "halt"}
        self.retried = {}
        for name in self.left:  # The failure withdrew their calls and requests.
            self.tries[name] = self.tries.get(name, 0) + 1
