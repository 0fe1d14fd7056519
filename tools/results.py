"""Any value as JSON: whole, or with a note of what is missing."""

import base64
import dataclasses
import io
import json
import math
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from datetime import date
from enum import Enum
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from surestep.state.base import shorten
from surestep.tools.failures import message_of

_DEEPEST = 200
_OWN_FORMS = ("to_pylist", "to_dicts", "as_py", "tolist", "to_list", "_repr_png_")
_OWN_FORMS += ("to_dict", "as_dict", "model_dump", "__json__", "toarray")
"""The methods by which libraries and their users give an object's data."""


class Conversion:
    """Turns one value into JSON. A part that it cannot read spoils only itself."""

    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        """What the model must know of the JSON, each once and in order."""
        self.lost = False
        """Of some part there is nothing in it."""
        self._inside: set[int] = set()

    def of(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, bool):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if id(value) in self._inside or len(self._inside) > _DEEPEST:
            return self._lose(value, "it holds itself, or nests too deeply")
        self._inside.add(id(value))
        try:
            return self._convert(value)
        except Exception as error:
            return self._lose(value, f"{type(error).__name__}: {shorten(message_of(error), 200)}")
        finally:
            self._inside.discard(id(value))

    def _convert(self, value: Any) -> Any:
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
        if (fields := _fields(value)) is not None:
            return self._object(fields)
        if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, str):
            return [self.of(item) for item in value]
        with suppress(PydanticSerializationError):
            if not isinstance(value, Iterable) or isinstance(value, str):
                return to_jsonable_python(value, inf_nan_mode="strings")
        return self._unfamiliar(value)

    def _unfamiliar(self, value: Any) -> Any:
        """By what its class offers: a form of its own, its text, its items or its attributes."""
        kind, name = type(value), type(value).__name__
        for method in (each for each in _OWN_FORMS if callable(getattr(kind, each, None))):
            with suppress(TypeError):  # It wants arguments, so it is something else.
                return self.of(getattr(value, method)())
        attributes, has_text = _attributes(value), kind.__str__ is not object.__str__
        if isinstance(value, Iterable) and not has_text:
            if attributes:
                self.notes[f"Of a {name}, only the items are shown."] = None
            return [self.of(item) for item in value]
        # A class that says how it is printed may well mean to keep an attribute to itself.
        if has_text or kind.__repr__ is not object.__repr__:
            self.notes[f"A {name} is shown as it prints, which may not be all of it."] = None
            return str(value)
        return self._object(attributes.items()) if attributes else self._lose(value, "it is not data")

    def _object(self, fields: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        """A name that repeats, as in the rows of a join, is numbered."""
        found: dict[str, Any] = {}
        repeats = Counter[str]()
        for key, item in fields:
            name = first = key if type(key) is str else _as_key(self.of(key))
            while name in found:
                repeats[first] += 1
                name = f"{first} ({repeats[first] + 1})"
            found[name] = self.of(item)
        return found

    def _bytes(self, data: bytes) -> str:
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return data.decode()
        self.notes["Bytes that are not UTF-8 text are in base64."] = None
        return base64.urlsafe_b64encode(data).decode()

    def _lose(self, value: Any, why: str) -> str:
        self.lost = True
        self.notes[f"A {type(value).__name__} in it cannot be shown ({why})."] = None
        return f"<{type(value).__name__}: not shown>"


def _as_key(key: Any) -> str:
    if isinstance(key, list):
        return ",".join(map(_as_key, key))
    return key if isinstance(key, str) else json.dumps(key, ensure_ascii=False)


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
    if hasattr(kind, "keys") and hasattr(kind, "items"):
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


def _attributes(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    names = [*getattr(value, "__dict__", ()), *slots]
    return {n: getattr(value, n) for n in names if not n.startswith("_") and hasattr(value, n)}


@dataclasses.dataclass
class _Row:
    """Fields whose names may repeat."""

    pairs: Iterable[tuple[Any, Any]]

    def keys(self) -> list[Any]:
        return [key for key, _ in self.pairs]

    def items(self) -> Iterable[tuple[Any, Any]]:
        return self.pairs


def _from_a_library(value: Any) -> Any:
    """A table, an array, a plot or XML in plainer types, or else the value itself.

    A library that the program has not imported cannot have made the value.
    """
    if type(value) in (dict, list):
        return value
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame | pandas.Series):
        is_numbered = value.index.names == [None] and value.index.dtype.kind == "i"
        if value.ndim == 1:
            is_a_list = isinstance(value.index, pandas.RangeIndex) and value.index.start == 0
            return list(value) if is_a_list and is_numbered else _Row(list(value.items()))
        table = value if is_numbered else value.reset_index(allow_duplicates=True)
        rows = table.itertuples(index=False, name=None)
        return [_Row(list(zip(table.columns, row, strict=True))) for row in rows]
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
        return _from_numpy(value)
    if ElementTree.iselement(value) and hasattr(value, "attrib"):
        return ElementTree.tostring(value, encoding="unicode")
    if hasattr(type(value), "savefig"):
        value.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()
    if hasattr(type(value), "fetchall") and hasattr(value, "description"):
        names = [column[0] for column in value.description]
        return [_Row(list(zip(names, row, strict=True))) for row in value.fetchall()]
    return value


def _from_numpy(value: Any) -> Any:
    """`tolist` alone drops fields' names, makes numbers of times, and adds digits to a float32."""
    if names := value.dtype.names:
        return [*value] if value.ndim else {name: value[name] for name in names}
    if value.dtype.kind in "mM":
        return [*value] if value.ndim else None if value != value else str(value)
    is_short = value.dtype.kind == "f" and value.dtype.itemsize != 8
    return (value.astype(str).astype(float) if is_short else value).tolist()
