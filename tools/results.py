"""Any value as JSON: whole, or with a note of what is missing."""

import base64
import dataclasses
import inspect
import io
import json
import math
import sqlite3
import sys
from collections import UserString
from collections.abc import Iterable, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from datetime import date
from enum import Enum
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from surestep.state.base import shorten
from surestep.state.images import lifted
from surestep.state.personal import kind_named
from surestep.tools.failures import message_of

_DEEPEST = 200
_MOST_PARTS = 1_000_000
"""Objects that all refer to each other would be spelled out without end."""
_OWN_FORMS = ["to_pylist", "to_dicts", "as_py", "tolist", "to_list", "_repr_png_", "_repr_jpeg_"]
_OWN_FORMS += ["to_dict", "as_dict", "model_dump", "dict", "__json__", "toarray"]
"""The methods by which libraries and their users give an object's data."""


class Conversion:
    """Turns one value into JSON. A part that it cannot read spoils only itself."""

    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        """What the model must know of the JSON, each once and in order."""
        self.lost = False
        """Of some part there is nothing in it."""
        self._inside: set[int] = set()
        self._parts = 0

    def of(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, bool):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if id(value) in self._inside:
            return f"<the {type(value).__name__} that this is a part of>"
        self._parts += 1
        if len(self._inside) > _DEEPEST or self._parts > _MOST_PARTS:
            return self._lose(value, "the result is too large")
        self._inside.add(id(value))
        try:
            return self._convert(value)
        except Exception as error:
            return self._lose(value, f"{type(error).__name__}: {shorten(message_of(error), 200)}")
        finally:
            self._inside.discard(id(value))

    def _convert(self, value: Any) -> Any:
        if type(value) is list:
            return [self.of(item) for item in value]
        if type(value) is dict:
            return self._object(value.items())
        if isinstance(value, _Row):
            return self._object(value.pairs)
        if isinstance(value, Enum):
            return self.of(value.value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._bytes(bytes(value))
        if isinstance(value, BaseModel) or hasattr(type(value), "__pydantic_serializer__"):
            with suppress(PydanticSerializationError, TypeError, ValueError):
                return to_jsonable_python(
                    value, fallback=self.of, bytes_mode="base64", inf_nan_mode="strings"
                )
            if isinstance(value, BaseModel):
                return self.of(value.model_dump(by_alias=True, warnings=False))
        if _is_missing(value):
            return None
        if (simpler := _from_a_library(value)) is not value:
            return self.of(simpler)
        if isinstance(value, list | dict):  # A page of results may have its `total` beside them.
            self._leave_out(
                value, _attributes(value).keys() - set(value if isinstance(value, dict) else ())
            )
        if (fields := _fields(value)) is not None:
            return self._object(fields)
        if isinstance(value, UserString):
            return str(value)
        if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, str):
            return [self.of(item) for item in value]
        with suppress(PydanticSerializationError):
            if not isinstance(value, Iterable) or isinstance(
                value, str | IPv4Network | IPv6Network
            ):
                return to_jsonable_python(value, inf_nan_mode="strings")
        return self._unfamiliar(value)

    def _unfamiliar(self, value: Any) -> Any:
        """By what its class offers: a form of its own, its text, its items or its attributes."""
        kind, name = type(value), type(value).__name__
        for method in (each for each in _OWN_FORMS if callable(getattr(kind, each, None))):
            with suppress(TypeError):  # It wants arguments, so it is something else.
                if (form := getattr(value, method)()) is not None or method == "as_py":
                    return self.of(form)
        attributes, has_text = _attributes(value), _defines(kind, "__str__")
        if isinstance(value, Iterable) and not has_text:
            if attributes:
                self.notes[f"Of a {name}, only the items are shown."] = None
            return [self.of(item) for item in value]
        # A class that says how it is printed may well mean to keep an attribute to itself.
        if has_text or _defines(kind, "__repr__"):
            self.notes[f"A {name} is shown as it prints, which may not be all of it."] = None
            return str(value)
        secrets = [key for key, item in attributes.items() if _is_a_secret(key, item)]
        self._leave_out(value, {*secrets, *_properties(kind)} - (attributes.keys() - set(secrets)))
        fields = [(key, item) for key, item in attributes.items() if key not in secrets]
        return self._object(fields) if fields else self._lose(value, "it is not data")

    def _leave_out(self, value: Any, names: Set[str]) -> None:
        if names:
            listed = shorten(", ".join(sorted(names)), 200)
            self.notes[f"Of a {type(value).__name__}, these are left out: {listed}."] = None

    def _object(self, fields: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        """A name that repeats, as in the rows of a join, is numbered."""
        found: dict[str, Any] = {}
        repeats: dict[str, int] = {}
        for key, item in fields:
            name = first = key if type(key) is str else _as_key(self.of(key))
            while name in found:
                repeats[first] = repeats.get(first, 1) + 1
                name = f"{first} ({repeats[first]})"
            found[name] = self.of(item)
        return found

    def _bytes(self, data: bytes) -> str:
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return data.decode()
        if not lifted(encoded := base64.urlsafe_b64encode(data).decode())[1]:
            self.notes["Bytes that are not UTF-8 text are in base64."] = None
        return encoded

    def _lose(self, value: Any, why: str) -> str:
        self.lost = True
        self.notes[f"A {type(value).__name__} in it cannot be shown ({why})."] = None
        return f"<{type(value).__name__}: not shown>"


def _as_key(key: Any) -> str:
    if isinstance(key, list):
        return ",".join(filter(None, map(_as_key, key)))
    return key if isinstance(key, str) else json.dumps(key, ensure_ascii=False)


def _defines(kind: type, method: str) -> bool:
    return getattr(kind, method) is not getattr(object, method)


def _is_missing(value: Any) -> bool:
    """Whether it is one of pandas' marks for no value."""
    return (isinstance(value, date) and value != value) or type(value).__name__ == "NAType"


def _fields(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The names and values of a mapping, a row or a record. `None` for anything else."""
    kind = type(value)
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, sqlite3.Row):
        return zip(value.keys(), value, strict=True)
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if hasattr(kind, "_asdict") and isinstance(value, Sequence):  # SQLAlchemy's rows too.
        return zip(value._fields, value, strict=True)  # type: ignore[attr-defined]
    if hasattr(kind, "cursor_description"):  # pyodbc
        return zip((column[0] for column in value.cursor_description), value, strict=True)
    if hasattr(kind, "keys") and hasattr(kind, "items") and not _defines(kind, "__str__"):
        return list(value.items())
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(value)]
    elif hasattr(kind, "__mapper__"):  # Attributes that have expired are not among its `vars`.
        loaded = (name for name in kind.__mapper__.relationships.keys() if name in vars(value))  # noqa: SIM118
        names = [*kind.__mapper__.column_attrs.keys(), *loaded]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__ if field.repr]
    elif not (names := getattr(kind, "__struct_fields__", [])):
        return None
    return ((name, getattr(value, name)) for name in names)


def _is_a_secret(name: str, value: Any) -> bool:
    """Whether an attribute is such as a client's key, which nobody chose to return."""
    return isinstance(value, str | bytes) and kind_named(name, str(value)) == "secret"


def _properties(kind: type) -> list[str]:
    """Those that are public. They are not read, since any may do work."""
    members = inspect.getmembers_static(kind, lambda m: isinstance(m, property | cached_property))
    return [name for name, _ in members if not name.startswith("_")]


def _attributes(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    names = [*getattr(value, "__dict__", ()), *slots]
    return {n: getattr(value, n) for n in names if not n.startswith("_") and hasattr(value, n)}


@dataclasses.dataclass
class _Row:
    """Fields whose names may repeat."""

    pairs: Iterable[tuple[Any, Any]]


def _from_a_library(value: Any) -> Any:
    """A table, an array, a plot or XML in plainer types, or else the value itself.

    A library that the program has not imported cannot have made the value.
    """
    if (pandas := sys.modules.get("pandas")) and isinstance(
        value, pandas.DataFrame | pandas.Series
    ):
        return _from_pandas(value)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
        return _from_numpy(value)
    if hasattr(type(value), "getroot"):
        return value.getroot()
    if hasattr(type(value), "toprettyxml"):
        return value.toxml()
    if hasattr(type(value), "makeelement"):
        return ElementTree.tostring(value, encoding="unicode")
    if hasattr(type(value), "savefig"):
        value.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()
    if all(hasattr(type(value), name) for name in ("raise_for_status", "content", "text")):
        return _from_response(value)
    return value if (rows := rows_of_cursor(value)) is None else rows


def rows_of_cursor(value: Any) -> list[Any] | None:
    """A database cursor's rows with their columns' names. `None` for anything else."""
    if not (hasattr(type(value), "fetchall") and getattr(value, "description", None)):
        return None
    names = [column[0] for column in value.description]
    return [
        _Row(list(zip(names, row, strict=True))) if type(row) is tuple else row
        for row in value.fetchall()
    ]


def _from_response(value: Any) -> dict[str, Any]:
    """One of requests' or HTTPX's, without its headers, which may hold cookies."""
    body = value.text if "charset" in value.headers.get("content-type", "") else value.content
    with suppress(ValueError):
        body = json.loads(body)
    return {"status_code": value.status_code, "body": body}


def _from_pandas(value: Any) -> Any:
    """Its index is shown unless it only counts the rows."""
    is_counted = value.index.names == [None] and list(value.index) == list(range(len(value)))
    if value.ndim == 2 and not is_counted:
        value = value.reset_index(allow_duplicates=True)
    if value.ndim == 1:
        return (
            _cells(value) if is_counted else _Row([*zip(value.index, _cells(value), strict=True)])
        )
    rows = zip(*(_cells(column) for _, column in value.items()), strict=True)
    return [_Row(list(zip(value.columns, row, strict=True))) for row in rows]


def _cells(column: Any) -> list[Any]:
    is_short = str(column.dtype).lower() in ("float16", "float32")  # As objects they gain digits.
    cells = column.fillna(0).astype(str).astype(float) if is_short else column
    return list(cells.astype(object).where(column.notna(), None))


def _from_numpy(value: Any) -> Any:
    """`tolist` alone drops fields' names, makes numbers of times, and adds digits to a float32."""
    if names := value.dtype.names:
        return [*value] if value.ndim else {name: value[name] for name in names}
    if value.dtype.kind in "mM":
        return [*value] if value.ndim else None if value != value else str(value)
    is_short = value.dtype.kind == "f" and value.dtype.itemsize != 8
    return (value.astype(str).astype(float) if is_short else value).tolist()
