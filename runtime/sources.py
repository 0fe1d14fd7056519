"""Where an agent was defined, so that `surestep approve` can find it again from a thread."""

import sys
from pathlib import Path
from types import FrameType


def defining_file() -> str:
    """The module that was being run when the agent was made, or nothing if it has no file."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    file = frame.f_globals.get("__file__") if frame else None
    return str(Path(file).absolute()) if file else ""
