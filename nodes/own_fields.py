"""Updates of the fields that a user's `state_schema` adds."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from langgraph.channels import BaseChannel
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


def checked(update: Mapping[str, Any], schema: type[State]) -> Update:
    """Raises `UsageError` for what LangGraph would drop in silence, or save and never load."""
    valid = {}
    for name, value in update.items():
        if name not in schema.model_fields:
            known = ", ".join([*own_fields(schema), "messages"])
            raise UsageError(f"The state has no field {shorten(str(name), 80)}. It has: {known}.")
        try:
            valid[name] = _adapter(schema, name).validate_python((value,))[0]
        except ValidationError as error:
            if not _has_reducer(schema, name):
                raise UsageError(
                    f"{name} does not fit the state: {error.errors()[0]['msg']}."
                ) from None
            valid[name] = value  # A reducer may take another type than it gives.
    return valid


def as_commands(
    update: Update, further: Sequence[Update], schema: type[State]
) -> Update | list[Command[Any]]:
    """A node's update and its tools', so that each reducer sees every value in turn."""
    commands: list[Command[Any]] = []
    for each in further:
        own = {name: value for name, value in each.items() if name in own_fields(schema)}
        for name, value in checked(own, schema).items():
            if _has_reducer(schema, name):
                commands.append(Command(update={name: value}))
            else:
                update[name] = value
    return [*commands, Command(update=update)] if commands else update


def _has_reducer(schema: type[State], name: str) -> bool:
    metadata = schema.model_fields[name].metadata
    return any(callable(part) or isinstance(part, BaseChannel) for part in metadata)


@lru_cache(maxsize=1024)
def _adapter(schema: type[State], name: str) -> TypeAdapter[Any]:
    field = schema.model_fields[name]
    if name in ("messages", "goal"):
        return TypeAdapter(tuple[Any])
    kind = field.rebuild_annotation() if name in own_fields(schema) else field.annotation
    return TypeAdapter(tuple[kind], config=schema.model_config)  # type: ignore[valid-type]
