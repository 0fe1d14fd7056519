"""The mask: one keyed disguise for all that is logged, explained or exported.

Get a data folder's from `Database.mask`. Mask a value before shortening or laying it out, since
half a number is no longer recognised.
"""

import hmac
import re
from collections.abc import Callable
from string import ascii_lowercase
from typing import Any

from pydantic_core import to_jsonable_python

from surestep.state import personal
from surestep.state.base import clean
from surestep.state.keys import known_keys
from surestep.state.personal import Kind

_WORD = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_!@#$%*+-]|\.(?=[A-Za-z0-9])){5,}+")
_WRAPPERS = ("number", "value")
Leaf = Callable[[str, str], str]


class Mask:
    """`mask(value)` is any text, model or JSON-like value as plain JSON data, masked.

    `13812345678` becomes `<phone:kqzvbmte>`, the same wherever the key is the same.
    With no key, nothing is masked.
    """

    def __init__(self, key: bytes | None) -> None:
        self._key = key

    def __call__(self, value: Any) -> Any:
        """What only a label gives away in one part of the value is masked in all its parts."""
        data = value if isinstance(value, str) else _plain(value)
        if self._key is None:
            return data
        keys, labelled, done = known_keys(), dict[str, str](), dict[str, str]()

        def first(field: str, text: str) -> str:
            if text and (kind := next(personal.kinds_named(field, text), None)):
                return labelled.setdefault(text, self._token(kind, text))
            if text not in done:
                done[text] = self._text(text, keys, labelled)
            return done[text]

        data = _each(data, first)
        words = {word: token for word, token in labelled.items() if not word.isalpha()}
        if not words:
            return data
        return _each(data, lambda _, text: _WORD.sub(lambda m: words.get(m[0], m[0]), text))

    def _text(self, text: str, keys: list[str], labelled: dict[str, str]) -> str:
        for key in keys:
            if key in text:
                text = text.replace(key, self._token("secret", key))
        parts, end = [], 0
        for found in personal.find(text):
            token = self._token(found.kind, found.value)
            parts += [text[end : found.start], token]
            end = found.end
            if found.labelled:
                labelled[found.value] = token
        return "".join(parts) + text[end:]

    def _token(self, kind: Kind, value: str) -> str:
        spelt = personal.spelling(kind, value).encode(errors="replace")
        code = hmac.digest(self._key or b"", spelt, "sha256")[:8]
        return f"<{kind}:{''.join(ascii_lowercase[byte % 26] for byte in code)}>"


def _plain(value: Any, depth: int = 4) -> Any:
    try:
        return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
    except ValueError:  # Bytes that are not text, half a surrogate pair, or a cycle.
        if depth and isinstance(value, dict):
            return {str(key): _plain(item, depth - 1) for key, item in value.items()}
        if depth and isinstance(value, list | tuple):
            return [_plain(item, depth - 1) for item in value]
        return clean(str(value))


def _each(data: Any, leaf: Leaf, field: str = "") -> Any:
    """Applies `leaf` to each key, text and long whole number, with the name that it is under."""
    if isinstance(data, dict):
        return {
            leaf("", key): _each(item, leaf, field if key in _WRAPPERS else key)
            for key, item in data.items()
        }
    if isinstance(data, list):
        return [_each(item, leaf, field) for item in data]
    if isinstance(data, str):
        return leaf(field, data)
    if isinstance(data, int | float) and 100 <= data < 1e30 and data == int(data):
        masked = leaf(field, digits := str(int(data)))
        return data if masked == digits else masked
    return data
