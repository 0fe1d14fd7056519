"""Finds what a caller has sent that is new, and checks it."""

import uuid
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, convert_to_messages
from pydantic import BaseModel

from surestep.memory.conversation import REFUSAL_ID, Conversation
from surestep.memory.history import History, message_key
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.lanes import is_inside_a_graph
from surestep.nodes.hosting.setup import Setup
from surestep.state import limits, references
from surestep.state.attachments import attachments_of, require_usable
from surestep.state.base import clean, depth, digest, require_storable, to_json
from surestep.state.errors import UsageError
from surestep.state.goal import Goal
from surestep.state.graph import UNREADABLE
from surestep.state.schemas import Schema

BY_A_NODE = "surestep_node"
"""In the metadata of a message that a user's node has added."""
_SHAPE = 'Each message must look like {"role": "user", "content": "..."}.'


class NewInput(NamedTuple):
    given: Goal | str
    heard: tuple[str, ...] = ()
    """Hashes by which to know it again."""
    message: BaseMessage | None = None
    """The message that it came in, if it came in one."""


def new_input(ctx: Context) -> NewInput | None:
    """The caller's goal or latest message. Other new messages are history, and free text."""
    state, caller = ctx.updates.state, ctx.caller
    if caller.session:
        if not isinstance(caller.goal, tuple):
            return None if caller.goal is None else NewInput(caller.goal)
        return _in_message(next(m for m in reversed(caller.goal) if m.type == "human"))
    history = ctx.record.view(History)
    unseen = [message for _, message in Conversation(history, state.messages).unseen]
    _require_readable(unseen)
    users = [m for m in unseen if m.type == "human" and BY_A_NODE not in m.response_metadata]
    if caller.user:  # What came before a refusal may be anyone's.
        since = takewhile(lambda m: not str(m.id).startswith(REFUSAL_ID), reversed(state.messages))
        ids = {message.id for message in since}
        users = [message for message in users if message.id in ids]
    if state.goal and users:
        raise UsageError("Send a message or a goal, not both.")
    if state.goal:
        goal = _clients_goal(state.goal)
        key = digest(ctx.task_marks[0], goal if isinstance(goal, str) else goal.model_dump_json())
        return None if key in ctx.record.heard else NewInput(goal, (key,))
    if users[1:] and users[-2:] == state.messages[-2:] and caller.user and ctx.record.runs:
        # State does not say who wrote a message, and only the last is surely this caller's.
        raise UsageError("Several messages were waiting, so none was taken. Send one at a time.")
    if unseen and not users and is_inside_a_graph(ctx) and ctx.record.runs and ctx.run.finished:
        users = [m for m in state.messages if message_key(m) in ctx.run.started.heard]
    return _in_message(users[-1]) if users else None


def valid_input(given: Any, setup: Setup) -> Goal | str | tuple[BaseMessage, ...]:
    """What a Python caller gave, or a `UsageError`."""
    if isinstance(given, Goal | str):
        valid = valid_goal(given, setup)
        return valid.task if isinstance(given, str) else valid
    if not isinstance(given, BaseMessage | list | tuple):
        raise UsageError(f"Give messages, text or a Goal, not {type(given).__name__}.")
    is_one = isinstance(given, BaseMessage) or (isinstance(given, tuple) and _is_a_pair(given))
    messages = tuple(map(with_id, [given] if is_one else given))
    _require_readable(messages)
    if not (users := [message for message in messages if message.type == "human"]):
        raise UsageError("The messages hold none of the user's, so there is nothing to do.")
    valid_goal(_in_message(users[-1]).given, setup)
    return messages


def with_id(given: Any) -> BaseMessage:
    """A message, from any form that LangChain takes."""
    try:
        (message,) = convert_to_messages([given])
    except (ValueError, TypeError, NotImplementedError):
        raise UsageError(_SHAPE) from None
    return message if message.id else message.model_copy(update={"id": str(uuid.uuid4())})


def without_repeats(given: Sequence[BaseMessage], held: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Leaves out the start of a conversation that is sent whole to the thread which holds it."""
    last = max(place for place, message in enumerate(given) if message.type == "human")
    rest, known = map(_said, held), set(map(_said, held))
    new = [m for m in given[:last] if (said := _said(m)) not in known or said not in rest]
    return [*new, *given[last:]]


def valid_goal(given: Goal | str, setup: Setup) -> Goal:
    """Raises `UsageError` for a goal that this agent could not work on."""
    goal = given if isinstance(given, Goal) else Goal.parse(clean(given), "Bad message")
    for name in (*(goal.allowed_tools or ()), *goal.forbidden_tools, *goal.must_run):
        if name not in setup.tools:
            raise UsageError(f"The goal names the tool {name}, which this agent does not have.")
    for check in goal.checks:
        if isinstance(check, str) and not callable(references.find(check)):
            raise UsageError(f"The goal's check {check} cannot be imported. Write module:function.")
    try:
        require_storable(goal.output)
    except ValueError as error:
        raise UsageError(f"The goal's output: {error}.") from None
    output_schema(goal)
    return goal


def output_schema(goal: Goal) -> dict[str, Any] | None:
    if goal.output is None:
        return None
    if isinstance(goal.output, dict):
        try:
            faults = Schema(goal.output).faults
        except ValueError as error:
            faults = [str(error)]
        if faults:
            raise UsageError(f"The goal's output is not a JSON schema: {faults[0]}")
        return goal.output
    model = references.find(goal.output) if isinstance(goal.output, str) else goal.output
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise UsageError(f"The goal's output {goal.output} is not an importable Pydantic model.")
    return model.model_json_schema()


def _in_message(message: BaseMessage) -> NewInput:
    text = str(message.text)
    if attachments_of(message) and not text.strip():
        text = "See what is attached."
    return NewInput(text, (message_key(message),), message)


def _said(message: BaseMessage) -> str:
    calls = [(call["name"], call["args"]) for call in vars(message).get("tool_calls", ())]
    return digest(to_json([message.type, message.text, attachments_of(message), calls]))


def _is_a_pair(given: tuple[Any, ...]) -> bool:
    return len(given) == 2 and isinstance(given[0], str)


def _require_readable(messages: Sequence[BaseMessage]) -> None:
    if len(messages) > limits.MESSAGES:
        raise UsageError(f"At most {limits.MESSAGES:,} messages can be sent at once.")
    if any(getattr(message, "role", None) == UNREADABLE for message in messages):
        raise UsageError(_SHAPE)
    if any(len(message.text) > limits.RESULT_CHARS for message in messages):
        raise UsageError(f"A message may hold {limits.RESULT_CHARS:,} characters at most.")
    require_usable(messages)


def _clients_goal(value: Any) -> Goal | str:
    if depth(value, limits.NESTING) > limits.NESTING:
        raise UsageError(f"Bad goal: it nests deeper than {limits.NESTING} levels.")
    if isinstance(value, str | Goal):
        return value
    goal = Goal.parse(value)
    if goal.checks or isinstance(goal.output, str):
        raise UsageError("A client's goal cannot name Python code. Give output as a JSON schema.")
    return goal
