"""What passes between a run and the agents that work for it on child threads."""

from typing import Any, Literal

from surestep.state.base import Frozen
from surestep.state.calls import Call, Result, Source
from surestep.state.writes import WriteState


class Told(Frozen):
    """Words that a thread was given, with how far they can be trusted."""

    kind: Literal["told"] = "told"
    id: str
    text: str
    source: Source
    detail: str = ""


class Reading(Frozen):
    """A call and its result, with what another thread needs to know of the tool to judge it."""

    kind: Literal["reading"] = "reading"
    id: str
    call: Call
    result: Result
    ran: bool
    write: str | None = None
    state: WriteState | None = None
    tool: dict[str, Any] = {}
    """Its `effect`, `returns` and `sends`. With none, the result counts as free text."""


Known = Told | Reading
