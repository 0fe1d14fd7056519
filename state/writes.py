"""A write as the ledger knows it."""

from typing import Any, Literal

from pydantic import Field

from surestep.state.base import Frozen
from surestep.state.calls import Result
from surestep.state.questions import Question

WriteState = Literal["claimed", "done", "failed", "unknown", "abandoned", "undone"]


class WriteIdentity(Frozen):
    """Hashes that say when two calls are the same write."""

    exact: str
    """Of the tool and its validated arguments."""
    gist: str
    """The same, leaving prose out."""
    once: str | None = None
    """Of the tool and its `once_per` arguments. Unique across a tenant's threads."""
    with_defaults: bool = False
    """False for what format version 1 stored, whose hashes leave defaults out."""
    former: "WriteIdentity | None" = Field(default=None, exclude=True)
    """The same call's hashes as version 1 made them."""
    aliases: frozenset[str] = Field(default=frozenset(), exclude=True)
    """Shared with a call on the same thread that may be this one, respelt or before a deploy."""
    once_aliases: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The same for the `once_per` arguments, across threads."""


class Parent(Frozen):
    """The run that a child thread works for."""

    thread: str
    run: int


class Write(Frozen):
    key: str
    """The idempotency key: a hash of root thread, tool, arguments and repeat number."""
    root: str
    tenant: str | None = None
    user: str | None = None
    thread_id: str
    run: int
    parent: Parent | None = None
    """The run that its thread worked for, if that is a child thread."""
    call: str
    tool: str
    args: dict[str, Any]
    complete: dict[str, Any] | None = None
    """The validated arguments with their defaults, which hold for each attempt and hook."""
    identity: WriteIdentity
    repeat: int = 0
    undoes: str | None = None
    """The key of the write that this one reverses."""
    state: WriteState = "claimed"
    """`abandoned` is an unknown outcome that a person gave up on."""
    result: Result | None = None
    question: Question | None = None
    """What its server has asked, and the last attempt cannot end without."""
    attempt: int = 1
    running_in: str | None = None
    """The process of the last attempt, until that attempt is known to have ended."""
    beats: int = 0
    """Counts up while an attempt runs, which shows other hosts that it does."""
    lands_by: float = 0.0
    """Until then, a request that the attempt sent may take effect even after the attempt's end."""
    clock: str = ""
    """The host by whose monotonic clock `lands_by` is."""
    at: float = 0.0
    """When it was claimed. Later than any claim before it, even if the clock was set back."""

    def known_as(self, **hashes: Any) -> "Write":
        return self.model_copy(update={"identity": self.identity.model_copy(update=hashes)})

    @property
    def made_for(self) -> Parent:
        """The run that answers the user's message."""
        return self.parent or Parent(thread=self.thread_id, run=self.run)

    @property
    def unsettled(self) -> bool:
        return self.state in ("claimed", "unknown")
