"""Reads the fields of a state class, be it a Pydantic model or a `TypedDict`."""

from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

from langchain_core.messages import AnyMessage
from langgraph.graph import add_messages
from pydantic import BaseModel, BeforeValidator, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict, get_type_hints, is_typeddict

from surestep.nodes.hosting.inputs import with_id
from surestep.state.errors import UsageError
from surestep.state.flow import Json

typed_dict: Any = TypedDict


def read_fields(schema: Any) -> tuple[dict[str, FieldInfo], TypeAdapter[Any]]:
    """The fields of a model or a `TypedDict`, and its validator. A key may always be absent."""
    if not (is_typeddict(schema) or (isinstance(schema, type) and issubclass(schema, BaseModel))):
        raise UsageError(
            f"A workflow's state is a Pydantic model class or a TypedDict, not {schema!r}."
        )
    try:
        if is_typeddict(schema):
            hints = {name: _for_pydantic(hint) for name, hint in _hints(schema).items()}
            fields = {
                name: FieldInfo.from_annotated_attribute(hint, ... if is_required else None)
                for name, hint in hints.items()
                for is_required in [name in schema.__required_keys__]
            }
            adapter = TypeAdapter[Any](typed_dict(schema.__name__, hints, total=False))
        else:
            fields, adapter = schema.model_fields, TypeAdapter(schema)
        adapter.json_schema()
    except PydanticUserError as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f"{schema.__name__} must hold JSON-like types. {reason}") from None
    return fields, adapter


def _hints(schema: Any) -> Json:
    hints: Json = get_type_hints(schema, include_extras=True)
    marks: Any = (Required, NotRequired)
    return {n: get_args(h)[0] if get_origin(h) in marks else h for n, h in hints.items()}


def _for_pydantic(kind: Any, within: tuple[Any, ...] = ()) -> Any:
    """A type that Pydantic takes. Before Python 3.12 it refuses `typing.TypedDict`."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated and add_messages in parts:
        return Annotated[list[AnyMessage], BeforeValidator(with_ids), add_messages]
    if is_typeddict(kind) and kind not in within:
        hints = {n: _for_pydantic(hint, (*within, kind)) for n, hint in _hints(kind).items()}
        optional = {name: NotRequired[hints[name]] for name in kind.__optional_keys__}
        return typed_dict(kind.__name__, hints | optional)
    if (changed := tuple(_for_pydantic(part, within) for part in parts)) == parts:
        return kind
    generic: Any = Union if origin is UnionType else origin
    return generic[changed]


def with_ids(messages: Any) -> list[Any]:
    return [with_id(each) for each in (messages if isinstance(messages, list) else [messages])]


def without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return reduce(or_, [part for part in get_args(kind) if part is not NoneType])
    return kind
