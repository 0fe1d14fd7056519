"""Cases, scoring, fault injection, replay, backtests and reports."""

from surestep.evals.backtest import backtest
from surestep.evals.reading import load_suite
from surestep.evals.running import evaluate
from surestep.evals.world import World

__all__ = ["World", "backtest", "evaluate", "load_suite"]
