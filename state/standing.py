"""How a run stands, in the one set of words that lists, pages and metrics share."""

from typing import Literal, get_args

from surestep.state.record import Record, RunState

RunStanding = Literal[
    "running", "paused", "interrupted", "done", "partial", "undone", "stopped", "failed"
]
"""`interrupted` is a running one whose process went away, which only its lease can tell."""
STANDINGS: tuple[RunStanding, ...] = get_args(RunStanding)
ENDED: tuple[RunStanding, ...] = ("done", "partial", "undone", "stopped", "failed")


def standing_of(record: Record, run: RunState | None = None) -> RunStanding:
    """The status of a run, by default the latest, where `done` means done in full.

    One that ended without a write that it planned or tried is `partial`, and one with a write
    that has since been reversed is `undone`.
    """
    run = run or record.run
    if not run.finished:
        return record.status
    if run.finished.status != "done":
        return run.finished.status
    if any(call.state == "undone" for call in run.calls):
        return "undone"
    return "partial" if run.finished.reason else "done"
