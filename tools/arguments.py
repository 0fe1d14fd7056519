"""Validated arguments as JSON: all that a tool will get, and which of it the call left out."""

import base64
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import BaseModel, RootModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

Path = tuple[str | int, ...]
ABSENT: Any = object()


@dataclass(frozen=True)
class Arguments:
    """Arguments that passed validation."""

    values: dict[str, Any]
    """As the function takes them."""
    canonical: dict[str, Any]
    """As JSON with one spelling for each value, and without defaults."""
    complete: dict[str, Any]
    """The same with defaults: what a person is shown."""
    defaults: tuple[Path, ...] = ()
    """The places in `complete` that the call left out."""
    generated: tuple[Path, ...] = ()
    """Those defaults that a factory made, such as a new id. They may differ each time."""

    def without(self, paths: Iterable[Path]) -> dict[str, Any]:
        found = self.complete
        for path in paths:
            found = put(found, path, ABSENT)
        return found

    def generated_as(self, earlier: Mapping[str, Any]) -> "Arguments":
        """A copy with the generated values of an earlier `complete`, such as a person saw."""
        complete = self.complete
        for path in self.generated:
            if (value := at(earlier, path)) is not ABSENT:
                complete = put(complete, path, value)
        return dataclasses.replace(self, complete=complete)


def at(value: Any, path: Path) -> Any:
    """What is at a place in JSON, or `ABSENT`."""
    for step in path:
        if not _has(value, step):
            return ABSENT
        value = value[step]
    return value


def put(value: Any, path: Path, new: Any) -> Any:
    """A copy of JSON with one place set, or removed if `new` is `ABSENT`. It makes no parents."""
    step, rest = path[0], path[1:]
    if not (_has(value, step) or (isinstance(value, dict) and not rest)):
        return value
    changed = list(value) if isinstance(value, list | tuple) else dict(value)
    changed[step] = put(value[step], rest, new) if rest else new  # type: ignore[index]
    if not rest and new is ABSENT:
        del changed[step]  # type: ignore[arg-type]
    return changed


def canonical(value: Any) -> Any:
    """JSON in which `59`, `59.0` and `Decimal("59.00")` are the same, as are equal sets."""
    match value:
        case dict():
            return {str(key): canonical(item) for key, item in value.items()}
        case list() | tuple():
            return [canonical(item) for item in value]
        case set() | frozenset():
            return sorted(map(canonical, value), key=repr)
        case float() | Decimal():
            number = Decimal(str(value))
            if not number.is_finite() or abs(number.adjusted()) > 300:
                raise ValueError(f"{value} is not a usable number")
            if number == number.to_integral_value():
                return int(number)
            exact = Decimal(str(float(number))) == number
            return float(number) if exact else f"{number:f}".rstrip("0")
    value = value.get_secret_value() if hasattr(value, "get_secret_value") else value
    try:
        return to_jsonable_python(value, fallback=str)
    except UnicodeDecodeError:  # Such as `Base64Bytes` has made.
        return base64.b64encode(value).decode()


class _Member(NamedTuple):
    """One field of a model or a dataclass."""

    name: str
    value: Any
    left_out: bool = False
    from_factory: bool = False


@dataclass
class Reader:
    """Turns validated objects into JSON, and notes where their defaults are.

    It reads the objects themselves, since a model's serializers may hide or change a field.
    """

    defaults: list[Path] = field(default_factory=list)
    generated: list[Path] = field(default_factory=list)

    def read(self, value: Any, given: Any, path: Path = (), is_default: bool = False) -> Any:
        """A validated value as JSON. `given` is the JSON that it was made from."""
        if isinstance(value, RootModel):
            return self.read(value.root, given, path, is_default)
        if isinstance(value, list | tuple):
            return [
                self.read(item, at(given, (n,)), (*path, n), is_default)
                for n, item in enumerate(value)
            ]
        if isinstance(value, set | frozenset):
            return sorted((Reader().read(item, None, (), is_default) for item in value), key=repr)
        if not (isinstance(value, dict | BaseModel) or dataclasses.is_dataclass(value)):
            return _default(value) if is_default else canonical(value)
        return self._object(_members(value, given), given, path, is_default)

    def read_fields(self, model: BaseModel, given: Any, names: Mapping[str, str]) -> dict[str, Any]:
        """Some of a model's fields, each under the name given for it."""
        return self._object(_fields(model, names), given, (), False)

    @property
    def places(self) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        return tuple(self.defaults), tuple(self.generated)

    def _object(
        self, members: Iterable[_Member], given: Any, path: Path, is_default: bool
    ) -> dict[str, Any]:
        found = {}
        for name, item, left_out, from_factory in members:
            place = (*path, name)
            shown = self.read(item, at(given, (name,)), place, is_default or left_out)
            if shown is ABSENT or (isinstance(shown, list) and ABSENT in shown):
                continue
            found[name] = shown
            if left_out:
                self.defaults.append(place)
            if left_out and from_factory and shown:
                self.generated.append(place)
        return found


def _has(value: Any, step: str | int) -> bool:
    if isinstance(value, list | tuple):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, Mapping) and step in value


def _members(value: Any, given: Any) -> Iterator[_Member]:
    if isinstance(value, dict):
        yield from (_Member(str(canonical(key)), item) for key, item in value.items())
    elif isinstance(value, BaseModel):
        declared = type(value).model_fields
        yield from _fields(value, {name: _input_name(name, declared[name]) for name in declared})
        yield from (_Member(*extra) for extra in (value.model_extra or {}).items())
    else:
        fields = [each for each in dataclasses.fields(value) if each.init]
        by_name = isinstance(given, dict) and given.keys() <= {each.name for each in fields}
        for each in fields:
            is_made = each.default_factory is not dataclasses.MISSING
            left_out = by_name and each.name not in given
            yield _Member(each.name, getattr(value, each.name, None), left_out, is_made)


def _fields(model: BaseModel, names: Mapping[str, str]) -> Iterator[_Member]:
    for name, shown_as in names.items():
        info = type(model).model_fields[name]
        is_made = bool(info.default_factory or info.validate_default)
        yield _Member(shown_as, getattr(model, name), name not in model.model_fields_set, is_made)


def _input_name(name: str, info: FieldInfo) -> str:
    """The key by which a call, or a person's edit, sets a field."""
    alias = info.validation_alias
    options = [each for each in getattr(alias, "choices", [alias]) if isinstance(each, str)]
    return options[0] if options else name


def _default(value: Any) -> Any:
    """A default as JSON, or `ABSENT` if it is a secret or an object such as a client."""
    if hasattr(value, "get_secret_value") or isinstance(value, Iterator):
        return ABSENT
    try:
        to_jsonable_python(value)
    except ValueError:
        return ABSENT
    try:
        return canonical(value)
    except ValueError:
        return str(value)
