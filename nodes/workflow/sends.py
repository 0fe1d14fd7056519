"""The input of a `Send`, to and from the JSON that the journal keeps of it."""

from contextlib import suppress
from functools import cache
from types import NoneType
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from surestep.state import references
from surestep.state.errors import UsageError
from surestep.state.flow import SendInput

_names: dict[type, str] = {}
_adapter = cache(TypeAdapter)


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
