"""Never endless: stops, budgets and loops."""

from surestep.kernel.loops import find_loop
from surestep.kernel.workers import family_usage
from surestep.state.events import Halted, Noted
from surestep.state.record import Record
from surestep.storage.session import Session

STOPPED = Halted(rule="stop", reason="It was stopped on request.")
WARN_AT, STOP_AT = 3, 5


class Halt(Exception):
    """Raised when the run must end short of its goal."""

    def __init__(self, event: Halted) -> None:
        self.event = event


def reached(session: Session, seconds: float) -> Halted | None:
    """Why nothing more may be spent, counting `seconds` that are not on the record yet."""
    parent, run = session.parent, session.record.run
    if session.stop_asked or (parent and parent.stop_asked):
        return STOPPED
    reason = run.started.budget.exceeded(run.usage, seconds)
    if parent and not reason:
        shared = parent.record.run.started.budget
        reason = shared.exceeded(family_usage(parent), parent.seconds_in_node)
    return Halted(rule="budget", reason=reason) if reason else None


def out_of_steps(session: Session) -> Halted | None:
    """Why the model gets no further turn, by the run's own budget or its parent's."""
    for each in filter(None, [session, session.parent]):
        if reason := each.record.run.started.budget.out_of_steps(family_usage(each)):
            return Halted(rule="budget", reason=reason)
    return None


def on_repetition(record: Record) -> Halted | Noted | None:
    """A warning or an end, if the latest turn is part of a repetition that gets nowhere."""
    if not (loop := find_loop(record)) or loop.count < WARN_AT:
        return None
    if loop.count >= STOP_AT:
        return Halted(rule="loop", reason=f"No progress: {loop.what} {loop.count} times.")
    advice = "Change course, or answer with what you have."
    return Noted(text=f"{loop.what} {loop.count} times. {advice}")
