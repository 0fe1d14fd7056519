"""The sync API: one event loop on a thread of its own, so it works inside a running loop too."""

import asyncio
import concurrent.futures
import contextvars
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from surestep.tools import background
from surestep.tools.invoke import Ended

T = TypeVar("T")
CallBack = Callable[..., Awaitable[Any]]
"""Calls a sync function, with these arguments, on the thread that waits for the work."""
_CLEAN_UP_SECONDS = 5


def wait_for(work: Awaitable[T]) -> T:
    """On Ctrl-C the work is cancelled, and given a moment to let go of its thread."""
    return work_with(lambda call_back: work)


def work_with(work: Callable[[CallBack], Awaitable[T]]) -> T:
    """Wait for work that has sync functions of the caller's to call, and call them meanwhile."""
    jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
    ended = threading.Event()

    async def call_back(function: Callable[..., Any], *arguments: Any) -> Any:
        done: concurrent.futures.Future[Ended] = concurrent.futures.Future()
        jobs.put(partial(contextvars.copy_context().run, _call, done, function, arguments))
        value, error, _ = await asyncio.wrap_future(done)
        if error:
            raise error
        return value

    async def watched() -> T:
        try:
            return await work(call_back)
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), background.loop_at(background.level() + 1))
    future.add_done_callback(lambda _: jobs.put(None))
    try:
        while not future.done():
            # In slices: a signal may land on another thread, and would not wake an endless wait.
            with suppress(queue.Empty):
                if job := jobs.get(timeout=0.2):
                    job()
    except BaseException:
        future.cancel()
        ended.wait(_CLEAN_UP_SECONDS)
        raise
    return future.result()


def _call(
    done: concurrent.futures.Future[Ended], function: Callable[..., Any], arguments: Any
) -> None:
    if done.set_running_or_notify_cancel():
        try:
            done.set_result(Ended(function(*arguments)))
        except Exception as error:
            done.set_result(Ended(error=error))


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    try:
        while (item := wait_for(anext(items, None))) is not None:
            yield item
    finally:
        with suppress(RuntimeError):  # It is still ending, after a Ctrl-C.
            wait_for(items.aclose())
