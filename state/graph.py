"""The graph's state: what Studio and clients see of a thread.

Clients can write it, so it is only a projection of the record, and nothing in it is trusted.
LangGraph saves state before validating it, so no value here may ever raise.
"""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from langchain_core.messages import AnyMessage, BaseMessage, ChatMessage, convert_to_messages
from langgraph.channels import DeltaChannel, LastValue
from pydantic import BaseModel, ConfigDict, SkipValidation, ValidationError, WrapValidator
from pydantic_core import PydanticUseDefault

from surestep.state.base import digest
from surestep.state.events import Status
from surestep.state.goal import Goal
from surestep.state.plan import Step
from surestep.state.requests import Request
from surestep.state.run import CallReport
from surestep.state.usage import Usage

T = TypeVar("T")
UNREADABLE = "unreadable"
"""The role given to input that is not a message."""


class _Latest(LastValue[Any]):
    """A client's jump can make two nodes write in one step."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update(values[-1:])


def _or_default(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise PydanticUseDefault from None


def _add_messages(held: Any, updates: Sequence[Any]) -> list[BaseMessage]:
    """Appends, or replaces by id. A user's new words go last, even under an old id."""
    messages: dict[str | None, BaseMessage] = {}
    for update in (held, *updates):
        for given in update if isinstance(update, list) else [update]:
            if given is not None:
                message = _as_message(given, len(messages))
                if (
                    message.type == "human"
                    and messages.get(message.id, message).text != message.text
                ):
                    del messages[message.id]
                messages[message.id] = message
    return list(messages.values())


def _as_message(given: Any, place: int) -> BaseMessage:
    try:
        message = given if isinstance(given, BaseMessage) else convert_to_messages([given])[0]
    except Exception:
        message = ChatMessage(role=UNREADABLE, content=type(given).__name__)
    return message if message.id else message.model_copy(update={"id": digest(place)})


Shown = Annotated[T, WrapValidator(_or_default), _Latest]


class Input(BaseModel):
    """A message, or a goal."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    messages: Annotated[list[AnyMessage], SkipValidation, DeltaChannel(_add_messages)] = []
    goal: Annotated[Goal | str | None, SkipValidation, _Latest] = None
    """A task with scope and acceptance criteria, in place of a message."""


class State(Input):
    """The thread's latest run."""

    thread: Shown[str] = ""
    seen: Shown[int] = 0
    """How many of the journal's events `messages` covers."""
    task: Shown[str] = ""
    plan: Shown[list[Step]] = []
    pending: Shown[list[Request]] = []
    status: Shown[Status | None] = None
    answer: Shown[str] = ""
    output: Shown[Any] = None
    reason: Shown[str] = ""
    writes: Shown[list[CallReport]] = []
    usage: Shown[Usage] = Usage()
    error: Shown[str] = ""
    """Why the last input or decision was not taken. The thread is as it was before."""
