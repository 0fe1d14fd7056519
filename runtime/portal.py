"""The sync API: one event loop on a thread of its own, so it works inside a running loop too."""

import asyncio
import concurrent.futures
import threading
from collections.abc import AsyncGenerator, Awaitable, Iterator
from contextlib import suppress
from typing import TypeVar

from surestep.tools import background

T = TypeVar("T")
_CLEAN_UP_SECONDS = 5


def wait_for(work: Awaitable[T]) -> T:
    """On Ctrl-C the work is cancelled, and given a moment to let go of its thread."""
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), background.loop_at(background.level() + 1))
    try:
        # In slices: a signal may land on another thread, and would not wake an endless wait.
        while not concurrent.futures.wait([future], timeout=0.2).done:
            pass
    except BaseException:
        future.cancel()
        ended.wait(_CLEAN_UP_SECONDS)
        raise
    return future.result()


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    try:
        while (item := wait_for(anext(items, None))) is not None:
            yield item
    finally:
        with suppress(RuntimeError):  # It is still ending, after a Ctrl-C.
            wait_for(items.aclose())
