"""The web console: an inbox of requests, runs, memory and metrics."""

from surestep.server.console.app import console_app
from surestep.server.console.backend import Identity, Job
from surestep.server.console.notices import announce

__all__ = ["Identity", "Job", "announce", "console_app"]
