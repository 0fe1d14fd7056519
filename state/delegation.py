"""What passes between a run and the agents that work for it on child threads."""

from typing import Any, Literal

from pydantic import BaseModel

from surestep.state.base import Frozen, Status
from surestep.state.calls import Call, Result, Source
from surestep.state.requests import Request
from surestep.state.usage import Spent, Usage
from surestep.state.writes import WriteState


class SharedText(Frozen):
    """Words that a thread was given, with how far they can be trusted."""

    kind: Literal["told"] = "told"
    id: str
    text: str
    source: Source
    detail: str = ""


class SharedResult(Frozen):
    """A call and its result, with what another thread needs to know of the tool to judge it."""

    kind: Literal["reading"] = "reading"
    id: str
    call: Call
    result: Result
    ran: bool
    write: str | None = None
    state: WriteState | None = None
    tool: dict[str, Any] = {}
    """Its `effect`, `returns`, `sends` and `kinds`. With none, the result is free text."""
    excerpt: str | None = None
    """What the model was shown of the result, if that was not all of it."""


SharedEvidence = SharedText | SharedResult


class Delegated(Frozen):
    """An agent takes up a task on a child thread."""

    kind: Literal["delegated"] = "delegated"
    key: str
    worker: str
    thread: str


class EvidenceShared(Frozen):
    """What a child's parent or peer had been told and had read, and the calls rejected so far."""

    kind: Literal["informed"] = "informed"
    known: tuple[SharedEvidence, ...] = ()
    rejected: tuple[Call, ...] = ()


class Standing(BaseModel):
    """How far a child has got."""

    thread: str
    status: Status = "running"
    answer: str = ""
    output: Any = None
    reason: str = ""
    rule: str = ""
    """What halted it, if anything did."""
    usage: Usage = Usage()
    """All that it has spent so far, as is `spent`."""
    spent: tuple[Spent, ...] = ()
    pending: tuple[Request, ...] = ()


class Returned(Standing, Frozen):
    """A child has ended, or can go no further for now."""

    kind: Literal["returned"] = "returned"
    known: tuple[SharedEvidence, ...] = ()


class Child(Standing):
    """An agent's work for a run, as last reported."""

    worker: str

    @property
    def open(self) -> bool:
        return self.status in ("running", "paused")
