"""Cases, scoring, fault injection, replay and reports. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surestep.evals.reading import load_suite as load_suite
    from surestep.evals.running import evaluate as evaluate
    from surestep.evals.world import World as World

_HOMES = {"load_suite": "reading", "evaluate": "running", "World": "world"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
