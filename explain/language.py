"""The language that a reader is told things in: English, or Chinese if their browser asks.

The English text is the key. Each file in `zh/` holds the Chinese for one part of the product.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files

_language = ContextVar("language", default="en")


@contextmanager
def speaking(accept_language: str) -> Iterator[None]:
    """Within this, `t` speaks the first language of an `Accept-Language` header."""
    token = _language.set("zh" if accept_language.lower().startswith("zh") else "en")
    try:
        yield
    finally:
        _language.reset(token)


def is_english() -> bool:
    return _language.get() == "en"


def t(text: str, /, **values: object) -> str:
    """A text in the reader's language, with its `{names}` filled in. Unknown ones stay English."""
    text = _catalogue(_language.get()).get(text, text)
    return text.format_map(values) if values else text


@cache
def _catalogue(language: str) -> dict[str, str]:
    folder = files("surestep.explain") / language
    parts = sorted(folder.iterdir(), key=str) if folder.is_dir() else []
    return {key: text for part in parts for key, text in json.loads(part.read_bytes()).items()}
