"""The world outside the agent: effects that outlive a process, and ways for processes to die."""

import fcntl
import gc
import multiprocessing
import os
import signal
import threading
import uuid
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

FORK = multiprocessing.get_context("fork")
WAIT_SECONDS = 120


class World:
    """A file for each order, with a line for each effect on it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._fuse: tuple[str, float] | None = None

    def new_order(self) -> str:
        order = f"A-{uuid.uuid4().int % 10**12}"
        (self.folder / order).touch()
        return order

    def act(self, order: str, action: str, key: str = "") -> None:
        """Given a key, it acts once for that key, as a payment gateway does."""
        self.reach(f"before {action}")
        with (self.folder / order).open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not (key and f"{action} {key}" in self._lines(order)):
                file.write(f"{action} {key}\n")
        self.reach(f"after {action}")

    def approve(self, order: str) -> None:
        """Note that the person is about to approve the refund, so that an earlier one shows."""
        with (self.folder / order).open("a") as file:
            file.write("approval\n")

    def ask(self, thread: str, question: str) -> None:
        """Note a question that the person was put."""
        with (self.folder / thread).open("a") as file:
            file.write(f"{question}\n")

    def questions(self, thread: str) -> set[str]:
        return set(self._lines(thread)) if (self.folder / thread).exists() else set()

    def actions(self, order: str) -> list[str]:
        return [line.split()[0] for line in self._lines(order)]

    def die_at(self, point: str, delay: float = 0) -> None:
        """Have this process get `kill -9` so many seconds after it reaches a point."""
        self._fuse = (point, delay)

    def reach(self, point: str) -> None:
        if self._fuse and self._fuse[0] == point:
            (_, delay), self._fuse = self._fuse, None
            threading.Timer(delay, die).start() if delay else die()

    def _lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text().splitlines()


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def fork(work: Callable[[], object]) -> BaseProcess:
    """A child has all that its parent imported, so it starts in milliseconds."""

    def run() -> None:
        gc.freeze()  # Freeing the parent's garbage, such as a DuckDB connection, can crash it.
        work()
        os._exit(0)

    child = FORK.Process(target=run, daemon=True)
    child.start()
    return child


def ended(child: BaseProcess) -> int | None:
    """A child's exit code. One that hangs is killed, and gives `None`."""
    child.join(WAIT_SECONDS)
    code = child.exitcode
    child.kill()
    child.join()
    return code
