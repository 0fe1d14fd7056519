"""A call from proposal to result: what the model said, what the gate said, what came back."""

from typing import Any, Literal

from surestep.state.base import Frozen
from surestep.state.errors import ErrorKind
from surestep.state.usage import Usage

Role = Literal["plan", "route", "decide", "reflect", "judge", "summarize"]
Effect = Literal["read", "write", "danger"]
Source = Literal["user", "instructions", "result", "free_text", "nowhere"]
Concern = Literal["invented", "planted", "dictated", "private"]
FailureKind = ErrorKind | Literal["unexpected", "check", "rejected", "unknown_outcome", "not_run"]
HOSTED = "the provider's tools"
"""The detail of an origin in what they returned."""
ATTACHED = "an attachment"
"""The same for an image or a file, whose content the record cannot read."""
SAMPLED = "Only a sample is shown."
"""The note beside a result that is too large for the model's prompt."""
RESULT = "result"
"""What a mark's path starts with, if it is not a parameter."""


class Mark(Frozen):
    """A tool's word that one of its parameters, or a field of its result, is to be masked."""

    tool: str
    path: str
    kind: Literal["personal", "secret"]


class Call(Frozen):
    """A tool call that the model proposes."""

    id: str = ""
    """Pairs the call with its result. Never a write's identity."""
    tool: str
    args: dict[str, Any] = {}
    written: dict[str, Any] | None = None
    """The arguments as the model wrote them, if some were references to results."""
    unaltered: dict[str, Any] | None = None
    """The model's arguments, if the application has changed them since."""
    broken: str = ""
    """Why the arguments could not be read, if they could not."""
    again: bool = False
    """The model knows that this write has run, and means to run it once more."""


class Reply(Frozen):
    """A model's whole output, with provider differences removed."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    data: Any = None
    """The parsed value, when structured output was asked for."""
    cut_off: bool = False
    """The model ran out of output tokens."""
    carry: dict[str, Any] = {}
    """What the provider needs sent back with this reply, such as signed reasoning."""
    found: str | None = None
    """What can be read of what the provider's own tools returned. `None` if none can have run.
    The model may have read more, since results often come encrypted or not at all."""
    model: str = ""
    """The model that served the call, as the provider names it."""
    moved_up: str = ""
    """Why the cheap model's reply was not taken, if it was asked first."""
    cached_from: str = ""
    """The thread whose turn this repeats, if it came from the cache and not from a model."""
    stream_id: str | None = None
    """The id under which a server's clients saw it arrive."""
    usage: Usage = Usage()


class ToolProgress(Frozen):
    """What a tool says of its work while it runs. It is streamed, and never stored."""

    kind: Literal["progress"] = "progress"
    call: str
    tool: str
    text: str


class Failure(Frozen):
    kind: FailureKind
    message: str
    hint: str = ""
    """What to try."""


class Result(Frozen):
    """The one answer that every call gets."""

    status: Literal["ok", "error"] = "ok"
    data: Any = None
    shown: Any = None
    """What the model reads in place of `data`, if the tool has a shorter form."""
    facts: tuple[str, ...] = ()
    """What the tool pins to the fact card."""
    error: Failure | None = None
    note: str = ""
    """What the model should know besides, such as that a person edited the call."""
    cut: bool = False
    """The tool returned more than could be kept in `data`."""
    artifact: Any = None
    """JSON for the application, from a LangChain tool. The model never reads it."""
    update: dict[str, Any] = {}
    """JSON for the user's own state fields, from a `Command` that the tool returned."""
    goto: tuple[str, ...] = ()
    """The nodes of a user's graph to which that `Command` leads."""
    to_parent: bool = False
    """It is for the parent graph."""
    free_text: bool = False
    """A model had a hand in it, so it vouches for no value, whatever its tool returns."""
    warning: str = ""
    """What the tool returned and could not be used. It joins the run's warnings."""

    @property
    def is_only_a_note(self) -> bool:
        """As when a person or a look-up vouches for a write, whose result was never learned."""
        return self.data is None and bool(self.note)

    @staticmethod
    def failed(kind: FailureKind, message: str, hint: str = "") -> "Result":
        return Result(status="error", error=Failure(kind=kind, message=message, hint=hint))


class Origin(Frozen):
    """Where one value in a call's arguments came from."""

    argument: str
    """The path to the value, such as `items.0.id`."""
    value: Any
    source: Source
    detail: str = ""
    """The place, such as `get_order.total`, or the arithmetic that gives the value."""
    concern: Concern | None = None
    """`invented`: a value from nowhere. `planted`: a recipient, link or amount
    that only free text supplied. `dictated`: a target that free text names beside the tool's
    action. `private`: a secret from a record, put into words after free text was read."""

    @property
    def place(self) -> str:
        """In words, such as `from a result (get_order.total)`."""
        return f"from {_SOURCES[self.source]}" + (f" ({self.detail})" if self.detail else "")


_SOURCES = {
    "user": "the user",
    "instructions": "the instructions",
    "result": "a result",
    "free_text": "free text",
    "nowhere": "nowhere",
}
