"""The user's Pydantic state, to and from the JSON that the journal keeps of it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json, to_jsonable_python

from surestep.state import limits
from surestep.state.base import clean, depth, problems, shorten
from surestep.state.errors import UsageError
from surestep.state.flow import joined

S = TypeVar("S", bound=BaseModel)
Json = dict[str, Any]
_BY_NAME: dict[str, Any] = {"by_name": True, "by_alias": False, "strict": False}


class Schema(Generic[S]):
    def __init__(self, model: type[S], input_schema: type[BaseModel] | None) -> None:
        for given in filter(None, [model, input_schema]):
            if not (isinstance(given, type) and issubclass(given, BaseModel)):
                raise UsageError(f"A workflow's state is a Pydantic model class, not {given!r}.")
            try:
                given.model_json_schema()
            except PydanticUserError as error:
                reason = str(error).splitlines()[0]
                raise UsageError(f"{given.__name__} must hold JSON-like types. {reason}") from None
        self.model, self.fields, self._input_schema = model, model.model_fields, input_schema
        required = {name: field for name, field in self.fields.items() if field.is_required()}
        self.inputs = input_schema.model_fields if input_schema else required
        self.require(self.inputs, "input_schema")
        if absent := required.keys() - self.inputs.keys():
            raise UsageError(f"{min(absent)} has no default, so input_schema must have it.")
        self._reducers: dict[str, tuple[Callable[[Any, Any], Any], TypeAdapter[Any]]] = {
            name: (reducer, TypeAdapter(field.annotation or object))
            for name, field in self.fields.items()
            for reducer in field.metadata
            if inspect.isroutine(reducer) or isinstance(reducer, partial)
        }

    def require(self, names: Iterable[str], who: str) -> None:
        for name in names:
            if name not in self.fields:
                raise UsageError(
                    f"{who} names {shorten(str(name), 100)}, which is not a field of "
                    f"{self.model.__name__}. It has: {', '.join(self.fields)}."
                )

    def as_text(self, given: Any) -> str:
        """Input as the JSON object that it stands for. Bare text fills the only input field."""
        if isinstance(given, BaseModel):
            given = {name: getattr(given, name) for name in given.model_fields_set}
        if isinstance(given, str):
            given = self._parsed(given)
        if not isinstance(given, Mapping):
            raise UsageError(f"Bad input: give an object with {self._listed}.")
        if depth(given, limits.NESTING) > limits.NESTING:
            raise UsageError(f"Bad input: it nests deeper than {limits.NESTING} levels.")
        if stray := [shorten(str(name), 100) for name in given if name not in self.inputs]:
            raise UsageError(f"Bad input: {stray[0]} is not an input. Give {self._listed}.")
        try:
            text = to_json({name: given[name] for name in self.inputs if name in given}).decode()
        except ValueError as error:
            raise UsageError(f"Bad input: {error}.") from None
        if len(text) > limits.MESSAGE_CHARS:
            raise UsageError(f"Bad input: it has more than {limits.MESSAGE_CHARS:,} characters.")
        return text

    def start(self, text: str) -> Json:
        """The first state, defaults included, so that no default factory runs twice."""
        try:
            first = (self._input_schema or self.model).model_validate_json(text, **_BY_NAME)
            return self.dump(self._valid(dict(first)) if self._input_schema else first)
        except ValueError as error:
            said = problems(error) if isinstance(error, ValidationError) else error
            raise UsageError(f"Bad input: {said}") from None

    def load(self, values: Json) -> S:
        """A copy that shares nothing with the journal's."""
        return self.model.model_validate_json(to_json(values), **_BY_NAME)

    def dump(self, state: BaseModel) -> Json:
        values: Json = state.model_dump(mode="json", by_alias=False, round_trip=True)
        _require_same(state, self.load(values))
        return values

    def checked(self, values: Json, update: Any) -> Json:
        """A step's update as JSON, if the state can take it."""
        if not isinstance(update, Mapping | None):
            raise UsageError(f"It must return a dict of changes, not {type(update).__name__}.")
        self.require(update := update or {}, "Its update")
        try:
            plain = to_jsonable_python(dict(update), by_alias=False, round_trip=True)
            _require_same(self.merged(values, [update]), self.merged(values, [plain]))
        except ValidationError as error:
            raise UsageError(f"Its update does not fit the state: {problems(error)}") from None
        if len(text := to_json(plain)) > limits.RESULT_CHARS:
            raise UsageError(f"Its update has more than {limits.RESULT_CHARS:,} bytes.")
        return dict(from_json(text))

    def merged(self, values: Json, updates: Iterable[Mapping[str, Any]]) -> S:
        state, written = dict(self.load(values)), set()
        for name, value in (item for update in updates for item in update.items()):
            if name in self._reducers:
                reducer, kind = self._reducers[name]
                value = reducer(state[name], kind.validate_python(value, **_BY_NAME))
            elif name in written:
                raise UsageError(
                    f"Two parallel steps wrote {name}. Give it a reducer, such as "
                    "Annotated[list[str], operator.add]."
                )
            state[name] = value
            written.add(name)
        return self._valid(state)

    def difference(self, before: Json, after: Json) -> tuple[Json, Json]:
        """The fields that were replaced, and what a reducer added to those that only grew."""
        changes, added = {}, {}
        for name, value in after.items():
            if name in before and _is_identical(before[name], value):
                continue
            if name in self._reducers and (new := _growth(before.get(name), value)):
                added[name] = new
            else:
                changes[name] = value
        return changes, added

    def _valid(self, state: Json) -> S:
        return self.model.model_validate(state, **_BY_NAME)

    def _parsed(self, text: str) -> Any:
        text = clean(text).removeprefix("\ufeff").strip()
        if text and not text.startswith("{") and len(self.inputs) == 1:
            return dict.fromkeys(self.inputs, text)
        try:
            return from_json(text)
        except ValueError as error:
            raise UsageError(f"Bad input: give JSON with {self._listed} ({error}).") from None

    @property
    def _listed(self) -> str:
        return ", ".join(self.inputs) or "no fields"


def pick(values: Json, paths: Iterable[str]) -> Json:
    """Fields, or parts of them such as `ticket.text`. A part of `None` is `None`."""
    picked = {}
    for path in paths:
        value: Any = values
        for part in path.split("."):
            if value is not None and not (isinstance(value, dict) and part in value):
                raise UsageError(f"The state has no {path}.")
            value = value and value[part]
        picked[path] = value
    return picked


def without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return reduce(or_, [part for part in get_args(kind) if part is not NoneType])
    return kind


def _growth(old: Any, new: Any) -> Any:
    if type(old) is not type(new) or not isinstance(new, list | str | dict):
        return None
    if isinstance(new, dict):
        added: Any = {key: item for key, item in new.items() if key not in old or old[key] != item}
    else:
        added = new[len(old) :]
    return added if _is_identical(joined(old, added), new) else None


def _is_identical(one: Any, other: Any) -> bool:
    """`==` would miss a new order of keys, and take `True` for `1`."""
    return to_json(one) == to_json(other)


def _require_same(state: BaseModel, stored: BaseModel) -> None:
    for name in type(state).model_fields:
        if getattr(state, name) != getattr(stored, name):
            raise UsageError(
                f"{name} would not come back the same from JSON. Give it an exact type, and keep "
                "secrets and connections out of the state."
            )
