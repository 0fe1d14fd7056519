"""What the members of a team say to each other, and what they keep in their workspace."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from surestep.state.base import Frozen

ORCHESTRATOR = "orchestrator"


class Message(Frozen):
    """Never the user's words, and never a transcript."""

    id: str
    sender: str
    receiver: str
    type: Literal["task", "status", "result", "question", "answer", "handoff"]
    task: int
    """The number of its step in the run's plan."""
    instruction: str
    """What to do or, in a status, a result or an answer, the summary."""
    constraints: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    """Keys in the workspace."""
    deadline: float | None = None
    """Seconds of work that the receiver has. Waiting for a person or a peer is not counted."""
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Sent(Frozen):
    """The journal's event for a message."""

    kind: Literal["sent"] = "sent"
    message: Message


class WorkspaceEntry(Frozen):
    """One version of a value in a workspace."""

    key: str
    value: Any
    version: int
    """From 1."""
    author: str = ""
    child: str = ""
    """The thread of the worker that wrote it, if one did."""
