"""Calling users' functions: with a timeout that holds, and a `Result` whatever they do."""

import asyncio
import contextlib
import contextvars
import inspect
import json
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from surestep.state import limits
from surestep.state.base import clean, depth, shorten
from surestep.state.calls import FailureKind, Result
from surestep.state.errors import ToolError
from surestep.tools.contract import Hook, hook_arguments

log = logging.getLogger("surestep")
_unfinished: set[asyncio.Task[Any]] = set()


class Ended(NamedTuple):
    """How a function ended."""

    value: Any = None
    error: BaseException | None = None


def start(
    function: Hook, arguments: Mapping[str, Any], then: Callable[[Ended], Any] = lambda ended: ended
) -> asyncio.Future[Any]:
    """Start a function. `then` runs off the event loop when it ends, even if nobody still waits.

    A sync function gets a daemon thread, so that one which hangs cannot keep the process alive.
    """
    loop = asyncio.get_running_loop()

    async def run_async() -> Any:
        try:
            ended = Ended(await function(**arguments))
        except BaseException as error:
            ended = Ended(error=error)
        return await asyncio.to_thread(then, ended)

    if inspect.iscoroutinefunction(function):
        task = loop.create_task(run_async())
        _unfinished.add(task)
        task.add_done_callback(_unfinished.discard)
        return task

    future: asyncio.Future[Any] = loop.create_future()

    def deliver(setter: Callable[[Any], None], value: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: None if future.done() else setter(value))

    def run_sync() -> None:
        try:
            value = function(**arguments)
            if inspect.isawaitable(value):
                value = asyncio.run_coroutine_threadsafe(_awaited(value), loop).result()
            ended = Ended(value)
        except BaseException as error:
            ended = Ended(error=error)
        try:
            deliver(future.set_result, then(ended))
        except Exception as error:
            deliver(future.set_exception, error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run_sync,), daemon=True).start()
    return future


async def within(seconds: float, future: asyncio.Future[Ended]) -> Ended:
    """The end of something that is safe to abandon."""
    try:
        await asyncio.wait([future], timeout=seconds)
        return future.result() if future.done() else Ended(error=overdue(seconds))
    finally:
        future.cancel()


async def call_hook(hook: Hook, available: Mapping[str, Any], seconds: float) -> Ended:
    return await within(seconds, start(hook, hook_arguments(hook, available)))


def objection(ended: Ended, default: str) -> str | None:
    """What a check found wrong. Only a true value that is not text passes."""
    if ended.error:
        return explain(ended.error)
    if isinstance(ended.value, str):
        return clean(ended.value) or default
    return None if ended.value else default


def overdue(seconds: float) -> TimeoutError:
    return TimeoutError(f"no result within {seconds:g} s")


def is_timeout(error: BaseException) -> bool:
    """By name, since every HTTP and database client has timeout classes of its own."""
    return any("Timeout" in kind.__name__ for kind in type(error).__mro__)


def explain(error: BaseException) -> str:
    deliberate = isinstance(error, ToolError | AssertionError) and str(error)
    return clean(shorten(deliberate or f"{type(error).__name__}: {error}", 1000))


def as_result(ended: Ended) -> Result:
    if (error := ended.error) is None:
        return _data(ended.value)
    if isinstance(error, ToolError):
        return Result.failed(error.kind, explain(error), clean(error.hint))
    log.debug("A tool raised.", exc_info=error)
    kind: FailureKind = "permission" if isinstance(error, PermissionError) else "unexpected"
    if is_timeout(error) or any("Connect" in base.__name__ for base in type(error).__mro__):
        kind = "transient"
    return Result.failed(kind, explain(error))


def _data(value: Any) -> Result:
    """A return value as JSON. One that cannot be kept still counts as a success."""
    try:
        data = to_jsonable_python(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
        text = clean(json.dumps(data, ensure_ascii=False))
    except Exception as error:
        return Result(note=f"It ran, but its result cannot be shown ({explain(error)}).")
    if len(text) > limits.RESULT_CHARS:
        note = f"The result had {len(text):,} characters. Only its start was kept; ask for less."
        return Result(data=text[:10_000], note=note)
    too_deep = depth(data, limits.NESTING) > limits.NESTING
    return Result(data=text if too_deep else json.loads(text, parse_constant=str))


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value
