"""Cases, scoring, fault injection, replay and reports."""

from surestep.evals.reading import load_suite
from surestep.evals.running import evaluate
from surestep.evals.world import World

__all__ = ["World", "evaluate", "load_suite"]
