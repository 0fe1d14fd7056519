"""A tool's circuit breaker and concurrency limit, shared by every run in the process."""

import asyncio
import math
import threading
import time
from collections.abc import Callable

from surestep.state.errors import ToolError

FAULTS_TO_OPEN = 5
OPEN_SECONDS = 30.0


class Breaker:
    def __init__(self, name: str, concurrency: int) -> None:
        self._name = name
        self._slots = threading.Semaphore(concurrency)
        self._freed_at = 0.0
        self._faults = 0
        self._open_until = 0.0

    def check(self) -> None:
        """Refuse a call while the breaker is open. After each wait, one call may try."""
        if self._faults < FAULTS_TO_OPEN:
            return
        if (left := self._open_until - time.monotonic()) > 0:
            message = f"{self._name} keeps failing, so it is not called for {math.ceil(left)} s."
            raise ToolError(
                message, "transient", "Do without it, or tell the user that it is down."
            )
        self._open_until = time.monotonic() + OPEN_SECONDS

    def report(self, passing_fault: bool) -> None:
        """Count a call's end. Only outages count, so bad arguments cannot close a tool for all."""
        self._faults = self._faults + 1 if passing_fault else 0
        self._open_until = time.monotonic() + OPEN_SECONDS

    async def enter(self, patience: float, give_up: Callable[[], bool] = lambda: False) -> bool:
        """Wait for a slot, for as long as slots keep coming free. Says whether one was taken."""
        began = time.monotonic()
        while not self._slots.acquire(blocking=False):
            if give_up():
                return False
            if time.monotonic() - max(began, self._freed_at) > patience:
                raise ToolError(f"{self._name} is busy with calls that do not end.", "transient")
            await asyncio.sleep(0.01)
        return True

    def leave(self) -> None:
        self._freed_at = time.monotonic()
        self._slots.release()
