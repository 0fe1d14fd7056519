"""The graph's state: what happens next, and what the model is shown.

Clients can write it, so it grants nothing: the kernel holds every effect against its own record.
LangGraph saves state before validating it, so no value here may ever raise.
"""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from langchain_core.messages import AnyMessage, BaseMessage, ChatMessage, convert_to_messages
from langgraph.channels import DeltaChannel, LastValue
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from pydantic import BaseModel, ConfigDict, SkipValidation, ValidationError, WrapValidator
from pydantic_core import PydanticUseDefault

from surestep.state.base import Status, digest
from surestep.state.calls import Call
from surestep.state.events import Judged, Reflected, Routed
from surestep.state.goal import Goal
from surestep.state.plan import Step
from surestep.state.requests import Request
from surestep.state.run import CallReport
from surestep.state.usage import Usage

T = TypeVar("T")
Update = dict[str, Any]
UNREADABLE = "unreadable"
"""The role given to input that is not a message."""


class _Latest(LastValue[Any]):
    """Takes the last of several writes in one step, which a client's jump can cause."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update(values[-1:])


class _Furthest(LastValue[Any]):
    """Takes the largest of them."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update(sorted(value for value in values if type(value) is int)[-1:])


class _Messages(DeltaChannel[Any]):
    """Saves all messages the less often the more there are, so that checkpoints grow linearly."""

    @property
    def snapshot_frequency(self) -> int:
        return max(self._least, len(self.value) // 3 if isinstance(self.value, list) else 0)

    @snapshot_frequency.setter
    def snapshot_frequency(self, updates: int) -> None:
        self._least = min(updates, 8)


def _or_default(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise PydanticUseDefault from None


def merge_messages(held: Any, updates: Sequence[Any]) -> list[BaseMessage]:
    """Appends, replaces by id, or removes, as `add_messages` does. It never raises."""
    try:
        messages: dict[str | None, BaseMessage] = {message.id: message for message in held}
    except (TypeError, AttributeError):  # A client's `Overwrite` holds anything.
        messages, updates = {}, [held, *updates]
    for update in updates:
        for given in update if isinstance(update, list) else [update]:
            if given is None:
                continue
            message = _as_message(given, messages)
            if message.type != "remove":
                messages[message.id] = message
            elif message.id == REMOVE_ALL_MESSAGES:
                messages.clear()
            else:
                messages.pop(message.id, None)
    return list(messages.values())


def _as_message(given: Any, before: dict[str | None, BaseMessage]) -> BaseMessage:
    try:
        message = given if isinstance(given, BaseMessage) else convert_to_messages([given])[0]
    except Exception:
        message = ChatMessage(role=UNREADABLE, content=type(given).__name__, id=None)
    if message.id:
        return message
    return message.model_copy(
        update={"id": digest(len(before), next(reversed(before), ""), message.text)}
    )


Lenient = Annotated[T, WrapValidator(_or_default), _Latest]


class Input(BaseModel):
    """Messages, or a goal."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    messages: Annotated[list[AnyMessage], SkipValidation, _Messages(merge_messages)] = []
    goal: Annotated[Goal | str | None, SkipValidation, _Latest] = None
    """A task with scope and acceptance criteria, in place of a message."""


class Output(Input):
    """How the thread's latest run stands. Every node copies these anew from the kernel's record."""

    thread: Lenient[str] = ""
    task: Lenient[str] = ""
    pending: Lenient[list[Request]] = []
    status: Lenient[Status | None] = None
    answer: Lenient[str] = ""
    output: Lenient[Any] = None
    reason: Lenient[str] = ""
    writes: Lenient[list[CallReport]] = []
    usage: Lenient[Usage] = Usage()
    error: Lenient[str] = ""
    """Why the last input or decision was not taken. The thread is as it was before."""
    plan: Lenient[tuple[Step, ...]] = ()
    """Unlike the others, this one steers: a plan that is edited is followed."""


class State(Output):
    """An agent's state. Subclass it to add fields of your own, each with a default."""

    needs_plan: Lenient[bool] = False
    """What has happened calls for a new plan."""
    offered_tools: Lenient[Routed | None] = None
    """The tools that the model is shown next."""
    open_calls: Lenient[list[Call]] = []
    """The calls of the model's last turn that have no result yet."""
    needs_review: Lenient[bool] = False
    """The last turn's results are to be reflected on."""
    last_reflection: Lenient[Reflected | None] = None
    draft_answer: Lenient[str | None] = None
    """The model's answer, until the judge sends it back."""
    last_verdict: Lenient[Judged | None] = None
    halt_reason: Lenient[str] = ""
    """Why no more work may be done, if that is so."""
    resume_at: Lenient[str] = ""
    """The node to go to in place of the usual one, as when a run is carried on."""
    journal_position: Annotated[int, _Furthest] = 0
    """How many of the journal's events this state has taken in."""

    @property
    def step_by_step(self) -> bool:
        """Whether the model is shown only the plan's next step."""
        return bool(self.offered_tools and self.offered_tools.narrow)


def own_fields(schema: type[State]) -> dict[str, Any]:
    """The fields that a subclass adds."""
    return {name: f for name, f in schema.model_fields.items() if name not in State.model_fields}
