"""A write as the ledger knows it."""

from typing import Any, Literal

from surestep.state.base import Frozen
from surestep.state.calls import Result

WriteState = Literal["claimed", "done", "failed", "unknown", "abandoned", "undone"]


class Identity(Frozen):
    """Hashes that say when two calls are the same write."""

    exact: str
    """Of the tool and its canonical arguments."""
    gist: str
    """The same, leaving prose out."""
    once: str | None = None
    """Of the tool and its `once_per` arguments. Unique across threads."""


class Parent(Frozen):
    """The run that a child thread works for."""

    thread: str
    run: int


class Write(Frozen):
    key: str
    """The idempotency key: a hash of root thread, tool, arguments and repeat number."""
    root: str
    thread_id: str
    run: int
    parent: Parent | None = None
    """The run that its thread worked for, if that is a child thread."""
    call: str
    tool: str
    args: dict[str, Any]
    identity: Identity
    repeat: int = 0
    undoes: str | None = None
    """The key of the write that this one reverses."""
    state: WriteState = "claimed"
    """`abandoned` is an unknown outcome that a person gave up on."""
    result: Result | None = None
    attempt: int = 1
    running_in: str | None = None
    """The process of the last attempt, until that attempt is known to have ended."""
    lands_by: float = 0.0
    """Until then, a request that the attempt sent may take effect even after the attempt's end."""
    at: float = 0.0

    @property
    def made_for(self) -> Parent:
        """The run that answers the user's message."""
        return self.parent or Parent(thread=self.thread_id, run=self.run)

    @property
    def unsettled(self) -> bool:
        return self.state in ("claimed", "unknown")
