"""The one path to a side effect. Hosts import these names, and nothing else of this folder."""

from surestep.kernel.cache import has_write_since
from surestep.kernel.decisions import read_decision
from surestep.kernel.executor import Perform
from surestep.kernel.gate import AGAIN, is_usable
from surestep.kernel.identity import identify, same_value
from surestep.kernel.limits import STOPPED, Halt
from surestep.kernel.origins import Evidence
from surestep.kernel.policy import Policy
from surestep.kernel.rulings import by_cap
from surestep.kernel.screening import Tools
from surestep.kernel.thread import Thread, hold
from surestep.kernel.undo import Reversal, obstacles_to_undo, writes_for
from surestep.kernel.verdicts import Verdict

__all__ = [
    "AGAIN",
    "STOPPED",
    "Evidence",
    "Halt",
    "Perform",
    "Policy",
    "Reversal",
    "Thread",
    "Tools",
    "Verdict",
    "by_cap",
    "has_write_since",
    "hold",
    "identify",
    "is_usable",
    "obstacles_to_undo",
    "read_decision",
    "same_value",
    "writes_for",
]
