"""Event loops on daemon threads, so that users' code can hold up neither a run nor an exit.

Runs of the sync API are on level 0 and their async tools on level 1. A run that such a tool
starts through the sync API is on level 2, and so on.
"""

import asyncio
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from surestep.state.forking import on_fork

BLOCKED_SECONDS = 2.0


class _Loop(NamedTuple):
    loop: asyncio.AbstractEventLoop
    free: threading.Event


_loops: dict[tuple[int, int], _Loop] = {}
on_fork(after_in_child=_loops.clear)


class DaemonThreads(ThreadPoolExecutor):
    """A thread for each call. The interpreter would wait for those of a pool."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True, name="surestep-call").start()
        return future


def level() -> int:
    """The level of this thread's loop, or -1 on a thread that is the program's own."""
    return getattr(threading.current_thread(), "loop_level", -1)


def loop_at(level: int) -> asyncio.AbstractEventLoop:
    return _started(level, 0).loop


def free_loop_at(level: int) -> asyncio.AbstractEventLoop:
    """A level's usual loop, to which clients are tied, or a spare while a tool blocks that."""
    for spare in itertools.count():
        loop, free = _started(level, spare)
        if free.is_set():
            answered = threading.Event()
            loop.call_soon_threadsafe(answered.set)
            if answered.wait(BLOCKED_SECONDS):
                break
            free.clear()
            loop.call_soon_threadsafe(free.set)
    return loop


def _started(level: int, spare: int) -> _Loop:
    if (level, spare) not in _loops:
        new = _Loop(asyncio.new_event_loop(), threading.Event())
        new.free.set()
        if level % 2:
            new.loop.set_default_executor(DaemonThreads())
        if _loops.setdefault((level, spare), new) is new:
            thread = threading.Thread(target=new.loop.run_forever, daemon=True, name="surestep")
            vars(thread)["loop_level"] = level
            thread.start()
        else:
            new.loop.close()
    return _loops[level, spare]
