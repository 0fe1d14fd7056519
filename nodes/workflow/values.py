"""The user's state and a `Send`'s input, to and from the JSON that is kept of them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from types import NoneType
from typing import Any, Generic, TypeVar, get_origin

from langgraph.graph import add_messages
from langgraph.types import Overwrite
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json, to_jsonable_python

from surestep.nodes.workflow.fields import read_fields, with_ids
from surestep.state import limits, references
from surestep.state.base import clean, depth, portable, problems, shorten
from surestep.state.errors import UsageError
from surestep.state.flow import Json, SendInput, joined

S = TypeVar("S")
OVERWRITE = "__overwrite__"
"""LangGraph's key for an update that passes by the reducer."""
UNSET: Json = {"__unset__": True}
_BY_NAME: dict[str, Any] = {"by_name": True, "by_alias": False, "strict": False}
_plain = partial(to_jsonable_python, by_alias=False, round_trip=True)
_names: dict[type, str] = {}
_adapter = cache(TypeAdapter)


class Schema(Generic[S]):
    def __init__(self, state: type[S], input_schema: type | None) -> None:
        self.fields, self._adapter = read_fields(state)
        self.name, self.model = state.__name__, state if issubclass(state, BaseModel) else None
        required = {name: field for name, field in self.fields.items() if field.is_required()}
        self.inputs, self._input = (
            required if required or self.model else self.fields,
            self._adapter,
        )
        if input_schema:
            self.inputs, self._input = read_fields(input_schema)
        self.require(self.inputs, "input_schema")
        if self.model and (absent := required.keys() - self.inputs.keys()):
            raise UsageError(f"{min(absent)} has no default, so input_schema must have it.")
        self.reducers: dict[str, Callable[[Any, Any], Any]] = {
            name: reducer
            for name, field in self.fields.items()
            for reducer in field.metadata
            if inspect.isroutine(reducer) or isinstance(reducer, partial)
        }
        self._kinds = {n: TypeAdapter[Any](self.fields[n].annotation or Any) for n in self.reducers}

    def require(self, names: Iterable[str], who: str) -> None:
        for name in names:
            if name not in self.fields:
                raise UsageError(
                    f"{who} names {shorten(str(name), 100)}, which is not a field of "
                    f"{self.name}. It has: {', '.join(self.fields)}."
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
            first = self._input.validate_json(text, **_BY_NAME)
            if self._input is self._adapter and self.model:
                return self.dump(first)
            return self.dump(self._valid(self._empty | dict(first)))
        except ValueError as error:
            raise UsageError(f"Bad input: {self.said(error)}") from None

    def load(self, values: Json) -> Any:
        """A copy that shares nothing with the journal's."""
        return self._adapter.validate_json(to_json(values), **_BY_NAME)

    def dump(self, state: Any) -> Json:
        values: Json = self._adapter.dump_python(
            state, mode="json", by_alias=False, round_trip=True
        )
        _require_same(state, self.load(values))
        return values

    def storable(self, values: Json) -> Json:
        """As any checkpointer can hold them. Postgres keeps plain text where no NUL can be."""
        return {
            k: v.replace("\0", "") if type(v) is str else v for k, v in portable(values).items()
        }

    def stored(self, name: str, held: Any, value: Any) -> Any:
        """A field of the graph's state after a write. What does not fit is refused when read."""
        with suppress(Exception):
            return portable(_plain(self._reduced(name, held, value)))
        return value

    def edits(self, values: Json, held: Json) -> Json:
        """The fields of the graph's state that are not as in `values`."""
        stored = {k: v for k, v in self.storable(values).items() if k in self.fields}
        if held == stored:
            return {}
        try:
            was, now = dict(self.load(stored)), self.load(stored | held)
            return {k: v for k, v in self.dump(now).items() if was.get(k, UNSET) != dict(now)[k]}
        except ValueError as error:
            raise UsageError(f"The edited state does not fit: {self.said(error)}.") from None

    def into(self, name: str, result: Any) -> Json:
        """The update that puts a result in a field. A list with a reducer takes it as an item."""
        kind = self.fields[name].annotation
        if name in self.reducers and (get_origin(kind) or kind) is list:
            try:
                self._kinds[name].validate_python(result, **_BY_NAME)
            except ValidationError:
                return {name: [result]}
        return {name: result}

    def checked(self, values: Json, update: Any) -> Json:
        """A step's update as JSON, if the state can take it."""
        if not isinstance(update, Mapping | None):
            raise UsageError(f"It must return a dict of changes, not {type(update).__name__}.")
        self.require(update := dict(update or {}), "Its update")
        for name, value in update.items():
            if isinstance(value, Overwrite):
                update[name] = {OVERWRITE: value.value}
            elif self.reducers.get(name) is add_messages:  # It would make up other ids each time.
                update[name] = with_ids(value)
        try:
            plain = _plain(update)
            _require_same(self.merged(values, [update]), self.merged(values, [plain]))
        except ValidationError as error:
            raise UsageError(f"Its update does not fit the state: {problems(error)}") from None
        except TypeError as error:
            raise UsageError(f"Its update does not fit a reducer: {error}") from None
        if len(text := to_json(plain)) > limits.RESULT_CHARS:
            raise UsageError(f"Its update has more than {limits.RESULT_CHARS:,} bytes.")
        return dict(from_json(text))

    def merged(self, values: Json, updates: Iterable[Mapping[str, Any]]) -> Any:
        """The state that LangGraph is expected to make of some updates."""
        state, written = dict(self.load(values)), set()
        for name, value in (item for update in updates for item in update.items()):
            if name in written and name not in self.reducers:
                raise UsageError(
                    f"Two parallel steps wrote {name}. Give it a reducer, such as "
                    "Annotated[list[str], operator.add]."
                )
            state[name] = self._reduced(name, state.get(name, UNSET), value)
            written.add(name)
        return self._valid(state)

    def difference(self, before: Json, after: Json) -> tuple[Json, Json]:
        """The fields that were replaced, and what a reducer added to those that only grew."""
        changes, added = {}, {}
        for name, value in after.items():
            if name in before and _is_identical(before[name], value):
                continue
            if name in self.reducers and (new := _growth(before.get(name), value)):
                added[name] = new
            else:
                changes[name] = value
        return changes, added

    @staticmethod
    def said(error: Exception) -> str:
        return problems(error) if isinstance(error, ValidationError) else str(error)

    def _reduced(self, name: str, held: Any, value: Any) -> Any:
        if isinstance(value, Overwrite) or (type(value) is dict and value.keys() == {OVERWRITE}):
            return value.value if isinstance(value, Overwrite) else value[OVERWRITE]
        if name not in self.reducers or held is UNSET or (type(value) is dict and value == UNSET):
            return value
        typed = partial(self._kinds[name].validate_python, **_BY_NAME)
        with suppress(ValidationError):  # A reducer may take another type than it gives.
            value = typed(value)
        return self.reducers[name](typed(held), value)

    @property
    def _empty(self) -> Json:
        """As in LangGraph, the reducers of a `TypedDict` start from `[]`, `0` and the like."""
        empty = {}
        for name in () if self.model else self.reducers:
            kind: Any = self.fields[name].annotation
            with suppress(TypeError, ValueError):
                empty[name] = (get_origin(kind) or kind)()
        return empty

    def _valid(self, state: Json) -> Any:
        return self._adapter.validate_python(state, **_BY_NAME)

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


def _require_same(state: Any, stored: Any) -> None:
    back = dict(stored)
    for name, value in dict(state).items():
        if value != back[name]:
            raise UsageError(
                f"{name} would not come back the same from JSON. Give it an exact type, and keep "
                "secrets and connections out of the state."
            )


def packed(given: Any) -> SendInput:
    classes: dict[str, str] = {}

    def plain(value: Any, path: str) -> Any:
        if (kind := type(value)) is dict and all(type(key) is str for key in value):
            return {key: plain(item, f"{path}/{key}") for key, item in value.items()}
        if kind is list:
            return [plain(item, f"{path}/{place}") for place, item in enumerate(value)]
        if kind not in (str, int, float, bool, NoneType):
            classes[path] = _names.get(kind) or _names.setdefault(kind, references.name_of(kind))
        return to_jsonable_python(value, by_alias=False, round_trip=True)

    with suppress(ValueError, PydanticUserError):
        if unpacked(sent := SendInput(value=plain(given, ""), classes=classes)) == given:
            return sent
    raise UsageError("The input of its Send would not come back the same from JSON.")


def unpacked(sent: SendInput) -> Any:
    def typed(value: Any, path: str) -> Any:
        if name := sent.classes.get(path):
            if (kind := references.find(name)) is None:
                raise UsageError(f"Its Send holds a {name}, which cannot be imported.")
            return _adapter(kind).validate_json(to_json(value), by_name=True, by_alias=False)
        if isinstance(value, dict):
            return {key: typed(item, f"{path}/{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [typed(item, f"{path}/{place}") for place, item in enumerate(value)]
        return value

    return typed(sent.value, "")


def from_a_client(sent: SendInput) -> SendInput:
    """The input without any class that no `Send` of this process has held."""
    classes = {path: name for path, name in sent.classes.items() if name in _names.values()}
    return SendInput(value=sent.value, classes=classes)
