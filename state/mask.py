"""The mask: one keyed disguise for all that is logged, explained or exported.

Get a data folder's from `Database.mask`.
"""

import hmac
import re
from collections.abc import Callable, Iterator
from string import ascii_lowercase
from typing import Any

from pydantic_core import to_jsonable_python

from surestep.state import personal
from surestep.state.base import clean
from surestep.state.keys import known_keys
from surestep.state.personal import Found, Kind
from surestep.state.private_values import PrivateValues

_WRAPPERS = ("number", "value")
_FIELD_NAME = re.compile(r"[a-z_.]+")
Leaf = str | int | float


class Mask:
    """`mask(value)` is any text, model or JSON-like value as plain JSON data, masked.

    `13812345678` becomes `<phone:kqzvbmte>`, the same wherever the key is the same.
    With no key, nothing is masked.
    """

    def __init__(self, key: bytes | None, known: PrivateValues | None = None) -> None:
        self._key, self._known = key, known or PrivateValues()

    @property
    def is_on(self) -> bool:
        return self._key is not None

    def knowing(self, values: PrivateValues) -> "Mask":
        """This mask, for these values too."""
        return Mask(self._key, values)

    def __call__(self, value: Any) -> Any:
        """What only a label gives away in one part of the value is masked in all its parts."""
        data = value if isinstance(value, str) else plain(value)
        if self._key is None:
            return data
        keys, labelled, shaped = known_keys(), PrivateValues(), dict[str, list[Found]]()

        def by_shape(text: str) -> list[Found]:
            if text not in shaped:
                shaped[text] = [*_keys_in(text, keys), *personal.find(text)]
            return shaped[text]

        for field, leaf in leaves(data):
            if kind := personal.kind_named(field, text := as_text(leaf)):
                labelled.add_labelled(kind, text)
            for found in by_shape(leaf) if isinstance(leaf, str) else ():
                if found.labelled:
                    labelled.add_labelled(found.kind, found.value)

        def hide(field: str | None, leaf: Leaf) -> Leaf:
            text, name = as_text(leaf), field or ""
            if kind := personal.kind_named(name, text) or self._known.kind_in(name, text):
                return self._token(kind, text)
            found = by_shape(text) if isinstance(leaf, str) or text.isdigit() else []
            if field is not None or not _FIELD_NAME.fullmatch(text):
                found = [*found, *labelled.find(text), *self._known.find(text)]
            return self._without(text, found) if found else leaf

        return _each(data, hide)

    def _without(self, text: str, found: list[Found]) -> str:
        """Of values that overlap, the first and longest stands for all."""
        parts, end = [], 0
        for each in sorted(found, key=lambda each: (each.start, -each.end, each.kind == "cut")):
            if each.start >= end:
                parts += [text[end : each.start], self._token(each.kind, each.value)]
            end = max(end, each.end)
        return "".join(parts) + text[end:]

    def _token(self, kind: Kind, value: str) -> str:
        spelt = personal.spelling(kind, value).encode(errors="replace")
        code = hmac.digest(self._key or b"", spelt, "sha256")[:8]
        return f"<{kind}:{''.join(ascii_lowercase[byte % 26] for byte in code)}>"


def plain(value: Any, depth: int = 4) -> Any:
    """Any value as JSON data."""
    try:
        return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
    except ValueError:  # Bytes that are not text, half a surrogate pair, or a cycle.
        if depth and isinstance(value, dict):
            return {str(key): plain(item, depth - 1) for key, item in value.items()}
        if depth and isinstance(value, list | tuple):
            return [plain(item, depth - 1) for item in value]
        return clean(str(value))


def leaves(data: Any, field: str = "") -> list[tuple[str, Leaf]]:
    """Each text, number and boolean in JSON data, with the name that it is under."""
    found: list[tuple[str | None, Leaf]] = []
    _each(data, lambda name, leaf: found.append((name, leaf)), field)
    return [(name, leaf) for name, leaf in found if name is not None]


def as_text(leaf: Leaf) -> str:
    if isinstance(leaf, bool):
        return str(leaf).lower()
    if isinstance(leaf, int) and leaf.bit_length() > 10_000:  # Python will not write it out.
        return hex(leaf)
    return str(int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf)


def _keys_in(text: str, keys: list[str]) -> Iterator[Found]:
    for key in keys:
        for match in re.finditer(re.escape(key), text) if key in text else ():
            yield Found(*match.span(), "secret", key, False)


def _each(data: Any, change: Callable[[str | None, Leaf], Any], field: str = "") -> Any:
    """Changes each leaf, given the name that it is under, and each key, given `None`."""
    if isinstance(data, dict):
        return {
            change(None, key): _each(item, change, field if key in _WRAPPERS else key)
            for key, item in data.items()
        }
    if isinstance(data, list | tuple):
        return [_each(item, change, field) for item in data]
    return change(field, data) if isinstance(data, Leaf) else data
