"""Never from nowhere: where each value in a call came from. Pure rules; see docs/origins.md."""

from surestep.tools.origins.arguments import sends_out, without_prose
from surestep.tools.origins.evidence import Evidence

__all__ = ["Evidence", "sends_out", "without_prose"]
