"""Updates of the fields that a user's `state_schema` adds."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command
from pydantic import TypeAdapter, ValidationError

from surestep.state.base import shorten
from surestep.state.errors import UsageError
from surestep.state.graph import State, Update, own_fields


def check_schema(schema: Any) -> type[State]:
    if not (isinstance(schema, type) and issubclass(schema, State)):
        raise UsageError(f"state_schema must be a subclass of surestep.State, not {schema!r}.")
    subclasses = (each for each in schema.__mro__ if each not in State.__mro__)
    declared = {name for each in subclasses for name in vars(each).get("__annotations__", ())}
    if taken := declared & State.model_fields.keys():
        raise UsageError(f"{schema.__name__}.{min(taken)} is a field of State. Rename yours.")
    for name, field in own_fields(schema).items():
        if field.is_required():
            raise UsageError(f"{schema.__name__}.{name} needs a default: a run starts without it.")
    return schema


def classes_in(schema: type[State]) -> set[type]:
    """The classes that the user's fields are made of, which a checkpoint may therefore load."""
    parts: list[Any] = [_adapter(schema, name).core_schema for name in own_fields(schema)]
    found: set[type] = set()
    for part in parts:
        if isinstance(part, dict):
            found |= {part["cls"]} if isinstance(part.get("cls"), type) else set()
        if isinstance(part, dict | list | tuple):
            parts += part.values() if isinstance(part, dict) else part
    return found


def checked(update: Mapping[str, Any], state: State) -> Update:
    """Raises `UsageError` for what LangGraph would drop in silence, or save and never load."""
    schema = type(state)
    if unknown := [name for name in update if name not in schema.model_fields]:
        known = ", ".join([*own_fields(schema), "messages"])
        raise UsageError(f"The state has no field {shorten(str(unknown[0]), 80)}. It has: {known}.")
    valid = {}
    for name, value in update.items():
        try:
            valid[name] = _fitted(state, name, value)
        except Exception as error:
            why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise UsageError(f"{name} does not fit the state: {why}") from None
    return valid


def _fitted(state: State, name: str, value: Any) -> Any:
    """The value in its field's type. A reducer may take another type than it gives."""
    adapter, reducer = _adapter(type(state), name), _reducer(type(state), name)
    try:
        (value,) = adapter.validate_python((value,))
    except ValidationError:
        if not reducer:
            raise
    if name in own_fields(type(state)):
        JsonPlusSerializer().dumps_typed(value)
        if callable(reducer):
            channel = BinaryOperatorAggregate(object, reducer)
            channel = channel.from_checkpoint(deepcopy(getattr(state, name)))
            channel.update([value])
            adapter.validate_python((channel.get(),))
    return value


def as_commands(
    update: Update, further: Sequence[Update], state: State
) -> Update | list[Command[Any]]:
    """A node's update and its tools', so that each reducer sees every value in turn."""
    commands: list[Command[Any]] = []
    for each in further:
        own = {name: value for name, value in each.items() if name in own_fields(type(state))}
        for name, value in checked(own, state).items():
            if _reducer(type(state), name):
                commands.append(Command(update={name: value}))
            else:
                update[name] = value
    return [*commands, Command(update=update)] if commands else update


def _reducer(schema: type[State], name: str) -> Any:
    last = next(reversed(schema.model_fields[name].metadata), None)
    is_function = callable(last) and not isinstance(last, type)
    return last if is_function or isinstance(last, BaseChannel) else None


@lru_cache(maxsize=1024)
def _adapter(schema: type[State], name: str) -> TypeAdapter[Any]:
    field = schema.model_fields[name]
    if name in ("messages", "goal"):
        return TypeAdapter(tuple[Any])
    kind = field.rebuild_annotation() if name in own_fields(schema) else field.annotation
    return TypeAdapter(tuple[kind], config=schema.model_config)  # type: ignore[valid-type]
