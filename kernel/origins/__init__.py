"""Never from nowhere: where each value in a call came from. Pure rules; see docs/origins.md."""

from surestep.kernel.origins.evidence import Evidence

__all__ = ["Evidence"]
