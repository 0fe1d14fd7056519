"""How a running call gets a person's answers to its server's questions."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from surestep.state.questions import Question
from surestep.state.requests import Outcome


class Declined(Exception):
    """A server ended a call with an error, once its question had been declined or withdrawn."""


@dataclass
class Dialogue:
    """What the kernel gives one attempt. A question that it cannot answer is a `ToolQuestion`."""

    answered: list[tuple[Question, Outcome]] = field(default_factory=list)
    """What a person told earlier attempts of this call."""
    resumed: tuple[Question, Outcome] | None = None
    """The question from whose continuation this attempt goes on."""
    wait_for: Callable[[Question], Outcome | None] | None = None
    """In a write: asks a person and blocks until they decide. `None` if nobody will."""

    def recall(self, question: Question) -> Outcome | None:
        """The answer that this very question has had. Each is given once."""
        for place, (asked, outcome) in enumerate(self.answered):
            if asked.is_like(question):
                del self.answered[place]
                return outcome
        return None


current: ContextVar[Dialogue | None] = ContextVar("surestep_dialogue", default=None)
