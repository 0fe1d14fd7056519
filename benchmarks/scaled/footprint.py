"""What a Python process holds, and how long its event loop stalls, under load."""

import asyncio
import gc
import threading
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from typing import Any

from surestep import Agent


async def _watched(work: Awaitable[Any]) -> tuple[float, int]:
    """The longest stall in seconds, and the most threads."""
    task, longest, most = asyncio.ensure_future(work), 0.0, 0
    while not task.done():
        began = time.monotonic()
        await asyncio.sleep(0.005)
        longest, most = max(longest, time.monotonic() - began), max(most, threading.active_count())
    task.result()
    return longest, most


def longest_stall_by_rows(agent: Agent, count: int) -> str:
    stall, _ = asyncio.run(_watched(agent.arun(f"List {count} meters and reset M-40001")))
    return f"{stall:.2f} s"


def most_threads_by_runs_at_once(agent: Agent, count: int) -> str:
    async def together() -> None:
        await asyncio.gather(*(agent.arun("Ping it") for _ in range(count)))

    return str(asyncio.run(_watched(together()))[1])


def memory_kept_by_finished_runs_of_100_kb(agent: Agent, count: int) -> str:
    tracemalloc.start()
    for _ in range(count):
        agent.run("List 1300 meters")
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return f"{kept / 1e6:.0f} MB"


FOOTPRINTS: dict[Callable[[Agent, int], str], int] = {
    longest_stall_by_rows: 6500,
    most_threads_by_runs_at_once: 20,
    memory_kept_by_finished_runs_of_100_kb: 10,
}
