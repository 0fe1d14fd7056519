"""Keeps the calls of one reply in order, though LangGraph starts them all at once.

Reads run side by side, and a write runs alone. Only the first call that must wait interrupts,
for all of them, since a client that names no interrupt can answer only one.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from langgraph.errors import GraphInterrupt

ARRIVAL_SECONDS = 1.0
"""How long a call is expected. Another middleware may have answered it."""


@dataclass
class _Place:
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    left: asyncio.Event = field(default_factory=asyncio.Event)
    task: str = ""
    pause: GraphInterrupt | None = None


class Order:
    def __init__(self) -> None:
        self._places: dict[str, _Place] = defaultdict(_Place)

    @contextmanager
    def place(self, slot: str, task: str) -> Iterator[None]:
        """Around all the work on a call."""
        place = self._places[slot]
        place.task = task
        place.arrived.set()
        try:
            yield
        except GraphInterrupt as pause:
            place.pause = pause
            raise
        finally:
            place.left.set()

    async def wait_for(self, slots: Iterable[str], task: str, shows: bool) -> None:
        """Wait until these calls have ended, or pause with the first that has paused.

        With `shows`, this task carries that same interrupt too.
        """
        deadline = asyncio.get_running_loop().time() + ARRIVAL_SECONDS
        for place in [self._places[slot] for slot in slots]:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await place.arrived.wait()
            if place.arrived.is_set():
                await place.left.wait()
            if place.pause:
                raise place.pause if shows or place.task == task else GraphInterrupt()
