"""SIGTERM: every run ends its node, saves it and lets go. Only then does the process end."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from langgraph.runtime import RunControl

from surestep.state.forking import on_fork

_running: set[RunControl] = set()
_draining = threading.Event()
on_fork(after_in_child=_running.clear)


def drain_on_sigterm() -> None:
    """Does nothing if the program has a handler of its own, which can call `drain`."""
    in_main = threading.current_thread() is threading.main_thread()
    if in_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def drain() -> None:
    """Make this process's runs raise `Interrupted` after their current node."""
    for control in list(_running):
        control.request_drain()


@contextmanager
def drainable() -> Iterator[RunControl]:
    control = RunControl()
    _running.add(control)
    if _draining.is_set():
        control.request_drain()
    try:
        yield control
    finally:
        _running.discard(control)
        if _draining.is_set() and not _running:
            _end_process()


def _on_sigterm(number: int, frame: object) -> None:
    """The next SIGTERM, from outside or from the last run to end, ends the process."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _draining.set()
    drain()
    if not _running:
        _end_process()


def _end_process() -> None:
    signal.raise_signal(signal.SIGTERM)
    os._exit(128 + signal.SIGTERM)  # A container's first process is not ended by the signal.
