"""Names for a goal's Python checks and output class, so that a stored goal can find them again.

Only Python callers and goal files produce such names. A server's client cannot.
"""

import pkgutil
import sys
import uuid
from pathlib import Path
from typing import Any

_KEPT = 10_000
_in_this_process: dict[str, Any] = {}


def name_of(target: Any) -> str:
    """`module:name` where another process can import it; else a name good only in this one."""
    if isinstance(target, str):
        return target
    module = getattr(target, "__module__", None) or ""
    inner = getattr(target, "__qualname__", type(target).__name__)
    importable = getattr(sys.modules.get(module), inner, None) is target
    name = f"{_script() if module == '__main__' else module}:{inner}"
    name += "" if importable else f"#{uuid.uuid4().hex[:8]}"
    _in_this_process[name] = target
    if len(_in_this_process) > _KEPT:
        del _in_this_process[next(iter(_in_this_process))]
    return name


def find(name: str) -> Any | None:
    """What `name_of` named, or `None` if this process cannot reach it."""
    if name in _in_this_process:
        return _in_this_process[name]
    module, _, inner = name.partition(":")
    try:
        return pkgutil.resolve_name(f"__main__:{inner}" if module == _script() else name)
    except (ImportError, AttributeError, ValueError):
        return None


def _script() -> str:
    return Path(getattr(sys.modules["__main__"], "__file__", None) or "__main__").stem
