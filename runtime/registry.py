"""Knows which agents this process has made and in which files, so that `sources` can find one."""

import sys
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakSet

runners: WeakSet[Any] = WeakSet()
loading: ContextVar[list[Any] | None] = ContextVar("loading", default=None)
"""While a user's file is being loaded: the agents that it has made so far."""


class StopLoading(BaseException):
    """Ends a script that is being loaded, where it would set its agent to work."""


def defining_file() -> str:
    """The module that was being run when the agent was made, or nothing if it has no file."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    file = frame.f_globals.get("__file__") if frame else None
    return str(Path(file).absolute()) if file else ""


def register(runner: Any) -> None:
    runners.add(runner)
    if (made := loading.get()) is not None:
        made.append(runner)


def halt_if_loading() -> None:
    if loading.get() is not None:
        raise StopLoading
