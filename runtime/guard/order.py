"""Keeps the calls of one reply in order, though LangGraph starts them all at once.

Reads run side by side, and a write runs alone. Only the first call that must wait interrupts,
for all of them, since a client that names no interrupt can answer only one.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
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
    is_shown_later: bool = False


class Order:
    def __init__(self) -> None:
        self._places: dict[str, _Place] = defaultdict(_Place)

    @contextmanager
    def place(self, slot: str, task: str, has_no_answers: Callable[[], bool]) -> Iterator[None]:
        """Around the work on a call. A task's resume values are kept only with its interrupt."""
        place = self._places[slot]
        place.task = task
        place.arrived.set()
        try:
            yield
        except GraphInterrupt as pause:
            place.pause = pause
            if place.is_shown_later and has_no_answers():
                raise GraphInterrupt from None
            raise
        finally:
            place.left.set()

    async def wait_for(self, slots: Iterable[str], task: str, shows: bool) -> None:
        """Wait until these calls have ended, or pause with the first that has paused.

        With `shows`, this task carries that interrupt: alone, if the other can do without.
        """
        deadline = asyncio.get_running_loop().time() + ARRIVAL_SECONDS
        places = [self._places[slot] for slot in slots]
        for place in places:
            place.is_shown_later |= shows and place.task not in ("", task)
        for place in places:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await place.arrived.wait()
            if place.arrived.is_set():
                await place.left.wait()
            if place.pause:
                raise place.pause if shows or place.task == task else GraphInterrupt()
