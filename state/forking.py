"""Work to do when the process forks, on the systems where it can."""

import os
from collections.abc import Callable


def on_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, which Windows has no need of."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)
