"""Runs the lazy parts of a function's result, so that no work is left undone inside it."""

import copy
import dataclasses
import inspect
import io
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Sized
from concurrent.futures import Future
from ipaddress import IPv4Network, IPv6Network
from typing import Any

from pydantic import BaseModel

from surestep.state import limits
from surestep.tools.results import rows_of_cursor

MOST_ITEMS = 1_000_000


class Evaluation:
    """Awaits coroutines and futures, and turns iterators into lists, at any depth."""

    def __init__(self, wait: Callable[[Awaitable[Any]], Any]) -> None:
        self._wait = wait
        self._inside: set[int] = set()
        self.items = 0
        """How many parts have ended well. An error after one of them came half way."""

    def of(self, value: Any) -> Any:
        """The value itself if no part of it is lazy, or else a copy."""
        if value is None or isinstance(value, str | int | float | bytes | type):
            return value
        if id(value) in self._inside or len(self._inside) > limits.NESTING:
            return value
        self._inside.add(id(value))
        try:
            return self._evaluate(value)
        finally:
            self._inside.discard(id(value))

    def _evaluate(self, value: Any) -> Any:
        if isinstance(value, dict):
            changed = self._changed(value)
            return {**value, **changed} if changed else value
        if isinstance(value, list | tuple | set):
            changed = self._changed(dict(enumerate(value)))
            return [changed.get(n, item) for n, item in enumerate(value)] if changed else value
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            changed = self._changed(getattr(value, "__dict__", {}))
            return _with_fields(value, changed) if changed else value
        if isinstance(value, io.BytesIO | io.StringIO):  # Whatever has been read or written of it.
            return value.getvalue()
        if isinstance(value, io.IOBase):
            return value.read()
        if isinstance(value, Iterator) and (rows := rows_of_cursor(value)) is not None:
            return rows
        if inspect.isawaitable(value):
            return self._counted(self.of(self._wait(value)))
        if isinstance(value, Future):
            return self._counted(self.of(value.result()))
        if isinstance(value, AsyncIterable) and not hasattr(value, "__iter__"):
            return self.of(self._wait(self._collected(value)))
        yields = inspect.isgeneratorfunction(getattr(type(value), "__iter__", None))
        # A network's addresses and a Pydantic 1 model's pairs are there already.
        is_whole = isinstance(value, Sized | IPv4Network | IPv6Network) or hasattr(
            value, "__fields__"
        )
        if isinstance(value, Iterator) or (yields and not is_whole):
            return [self.of(self._counted(item)) for item in value]
        return value

    def _changed(self, parts: dict[Any, Any]) -> dict[Any, Any]:
        pairs = list(parts.items())
        return {key: new for key, old in pairs if (new := self.of(old)) is not old}

    async def _collected(self, items: AsyncIterable[Any]) -> list[Any]:
        return [self._counted(item) async for item in items]

    def _counted(self, item: Any) -> Any:
        self.items += 1
        if self.items > MOST_ITEMS:
            raise OverflowError(f"its result goes on past {MOST_ITEMS:,} items")
        return item


def _with_fields(value: Any, fields: dict[str, Any]) -> Any:
    if isinstance(value, BaseModel):  # Its own serializer would expect the lazy types.
        return dict(value) | fields
    made = copy.copy(value)
    vars(made).update(fields)
    return made
