"""One thread a database, which looks after all of this process's leases on it.

It is a thread so that code which blocks an event loop cannot starve it.
"""

import logging
import os
import threading
from collections.abc import Callable, Hashable

from surestep.storage import threads

SECONDS = 0.25
Beat = Callable[[], None]


class _Heart(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True, name="surestep-lease")
        self.beats: set[Beat] = set()
        self.ended = threading.Event()

    def run(self) -> None:
        while not self.ended.wait(min(SECONDS, threads.LEASE_SECONDS / 8)):
            for beat in self.beats.copy():
                try:
                    beat()
                except Exception:
                    logging.getLogger("surestep").exception("A lease could not be looked after.")


# By process, since a forked child has none of its parent's threads, and maybe its locks.
_hearts: dict[tuple[int, Hashable], _Heart] = {}
_locks: dict[int, threading.Lock] = {}


def add(database: Hashable, beat: Beat) -> None:
    """Have a function called several times a second, until it is removed."""
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if (key := (os.getpid(), database)) not in _hearts:
            _hearts[key] = _Heart()
            _hearts[key].start()
        _hearts[key].beats.add(beat)


def remove(database: Hashable, beat: Beat) -> None:
    """The last one waits for the thread to end, or a fork could catch that with a lock."""
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if not (heart := _hearts.get(key := (os.getpid(), database))):
            return
        heart.beats.discard(beat)
        if heart.beats:
            return
        del _hearts[key]
    heart.ended.set()
    if threading.current_thread() is not heart:
        heart.join()
