"""Calling users' functions: with a timeout that holds, and a `Result` whatever they do."""

import asyncio
import contextvars
import json
import logging
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from surestep.state import limits
from surestep.state.base import clean, depth, shorten
from surestep.state.calls import FailureKind, Result
from surestep.state.cuts import start_of
from surestep.state.errors import ErrorKind, StorageError, ToolError
from surestep.state.keys import without_keys
from surestep.tools import background, dialogue, failures
from surestep.tools.contract import Hook
from surestep.tools.lazy import Evaluation
from surestep.tools.results import Conversion

log = logging.getLogger("surestep")
_threads = background.DaemonThreads()
_MOST_NOTES = 10
BACKOFF_SECONDS = 0.3
LAST_SECONDS = 1.0
"""How long a hook is still given once its run must end."""


class Ended(NamedTuple):
    """How a function ended."""

    value: Any = None
    error: BaseException | None = None
    half_way: bool = False
    """The error came after a part of its lazy result had been made."""


class HostResult:
    """A call's result as its host has made it, returned in place of a value."""

    def __init__(self, result: Result) -> None:
        self.result = result


class ToolQuestion(Exception):
    """A call cannot go on without a person's answer."""

    def __init__(self, value: Any) -> None:
        self.value = value


class ToolPaused(Exception):
    """A read was interrupted in a way that its host deals with. Its call stays open."""


def start(
    function: Hook,
    arguments: Mapping[str, Any],
    then: Callable[[Ended], Any] = lambda ended: ended,
    told: dialogue.Dialogue | None = None,
) -> asyncio.Future[Any]:
    """Start a function on a daemon thread. `then` runs there when it ends, even if nobody waits.

    An async function goes on to the caller's own event loop, to which its clients may be tied.
    Under the sync API it goes to one apart from the run's, so that it may block.
    """
    loop, level = asyncio.get_running_loop(), background.level()
    abandoned: Future[None] = Future()

    def awaited(value: Awaitable[Any]) -> Any:
        home = loop if level < 0 else background.free_loop_at(level + 1)
        running = asyncio.run_coroutine_threadsafe(_ended(value), home)
        abandoned.add_done_callback(lambda _: running.cancel())
        if (ended := running.result()).error is not None:
            raise ended.error
        return ended.value

    def run() -> Any:
        dialogue.current.set(told)
        evaluation = Evaluation(awaited)
        try:
            ended = Ended(evaluation.of(function(**arguments)))
        except BaseException as error:
            ended = Ended(error=error, half_way=evaluation.items > 0)
        return then(ended)

    future = loop.run_in_executor(_threads, contextvars.copy_context().run, run)
    future.add_done_callback(lambda _: abandoned.cancel())
    return future


async def within(
    seconds: float, future: asyncio.Future[Ended], must_end: Callable[[], bool] = lambda: False
) -> Ended:
    """Wait for something that is safe to abandon, until a timeout or the end of the run."""
    began = time.monotonic()
    try:
        while not future.done():
            if (taken := time.monotonic() - began) >= seconds:
                return Ended(error=overdue(seconds))
            if taken >= LAST_SECONDS and must_end():
                return Ended(error=TimeoutError("no result before the run had to end"))
            await asyncio.wait([future], timeout=min(seconds - taken, 0.1))
        return future.result()
    finally:
        future.cancel()


async def back_off(retry: int) -> None:
    await asyncio.sleep(BACKOFF_SECONDS * 2**retry * random.uniform(0.75, 1.25))


def objection(ended: Ended, default: str) -> str | None:
    """What a check found wrong. Only a true value that is not text passes."""
    if ended.error:
        return explain(ended.error)
    if isinstance(ended.value, str):
        return clean(ended.value) or default
    return None if ended.value else default


def overdue(seconds: float) -> TimeoutError:
    return TimeoutError(f"no result within {seconds:g} s")


def explain(error: BaseException) -> str:
    text = error.public if isinstance(error, StorageError) else failures.message_of(error)
    deliberate = isinstance(error, ToolError | AssertionError) and text
    return clean(shorten(without_keys(deliberate or f"{type(error).__name__}: {text}"), 1000))


def as_result(ended: Ended) -> Result:
    """A function's value as JSON, or its error as a failure."""
    if (error := ended.error) is None:
        return ended.value.result if isinstance(ended.value, HostResult) else _data(ended.value)
    if isinstance(error, ToolError):
        stated = error.kind if error.kind in get_args(ErrorKind) else "business"
        return Result.failed(stated, explain(error), clean(without_keys(str(error.hint or ""))))
    if isinstance(error, dialogue.Declined):
        why = f"Its question got no answer, and it ended: {explain(ToolError(str(error)))}"
        return Result.failed("rejected", why, "Do not call it again. Tell the user how it ended.")
    log.debug("A tool raised.", exc_info=error)
    kind: FailureKind = "permission" if isinstance(error, PermissionError) else "unexpected"
    return Result.failed("transient" if failures.is_passing(error) else kind, explain(error))


def as_refusal(error: BaseException) -> ToolError:
    """An error that its tool lists as a refusal, with the service's reason if it gave one."""
    if isinstance(error, ToolError):
        return error
    kinds: dict[int | None, ErrorKind] = {400: "arguments", 422: "arguments"}
    kinds |= {401: "permission", 403: "permission"}
    usual: ErrorKind = "transient" if failures.is_passing(error) else "business"
    reason = ""
    with suppress(Exception):
        reason = f" {error.response.text}"  # type: ignore[attr-defined]
    return ToolError(explain(error) + reason, kinds.get(failures.status_of(error), usual))


def _data(value: Any) -> Result:
    """A return value as JSON. One that cannot be kept still counts as a success."""
    conversion = Conversion()
    try:
        data = conversion.of(value)
        text = clean(without_keys(json.dumps(data, ensure_ascii=False)))
    except Exception as error:
        return Result(note=f"It ran, but its result cannot be shown ({explain(error)}).", cut=True)
    if len(text) > limits.RESULT_CHARS:
        note = f"The result had {len(text):,} characters. Only its start was kept; ask for less."
        return Result(data=start_of(text, 10_000), note=note, cut=True)
    too_deep = depth(data, limits.NESTING) > limits.NESTING
    data = text if too_deep else json.loads(text, parse_constant=str)
    note = clean(without_keys(" ".join(list(conversion.notes)[:_MOST_NOTES])))
    return Result(data=data, note=note, cut=conversion.lost)


async def _ended(value: Awaitable[Any]) -> Ended:
    try:
        return Ended(await value)
    except BaseException as error:  # A `SystemExit` would end the loop.
        return Ended(error=error)
