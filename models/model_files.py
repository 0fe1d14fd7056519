"""Models that are converted on this machine, kept in the user's cache folder."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def made_once(name: str, write: Callable[[Path], None]) -> Path:
    """The file of that name, written if it is missing. Other processes wait for the whole of it."""
    target = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "surestep" / name
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            write(partial := target.with_suffix(".partial"))
            partial.replace(target)
    return target
