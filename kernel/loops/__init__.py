"""Never endless: finding repetition that gets nowhere. Pure rules; see docs/limits.md."""

from collections.abc import Collection
from itertools import groupby

from surestep.kernel.loops.attempts import Attempt, Attempts
from surestep.kernel.loops.news import telling
from surestep.kernel.loops.watches import repeats_asked_for
from surestep.state.base import Frozen
from surestep.state.record import Record

_TURNS = 24
_CALLS = 256


class Loop(Frozen):
    count: int
    what: str
    """A short clause, such as `get_order returned the same result`."""


def find_loop(record: Record) -> Loop | None:
    """The longest repetition without progress that the latest model turn is part of."""
    run, attempts = record.run, record.view(Attempts)
    if not run.latest or run.open_calls:
        return None
    since = max(run.latest[0].turn - _TURNS, run.forked_at or -_TURNS)
    own = (state for state in run.calls[-_CALLS:] if state.number)  # Not those of its workers.
    recent = [state for state in own if state.turn > since]
    earlier = {state.call.tool for state in recent[: -len(run.latest)]}
    if earlier.isdisjoint(state.call.tool for state in run.latest):
        return None
    turns = [
        [attempts.of(state, record) for state in states if state.result]
        for _, states in groupby(recent, key=lambda state: state.turn)
    ]
    before = {mark for turn in turns[:-1] for attempt in turn for mark in attempt.marks}
    again = [last for last in turns[-1] if last.marks & before and not last.waiting]
    if not again:
        return None
    news, asked = telling(attempt for turn in turns for attempt in turn), repeats_asked_for(record)
    found = [loop for last in again if (loop := _loop(last, _repeats(last, turns, news), asked))]
    return max(found, key=lambda loop: loop.count, default=None)


def _loop(last: Attempt, count: int, asked: int) -> Loop | None:
    """What is left of a repetition beyond the user's watch, which covers no failing write."""
    what = "failed with the same error" if last.failed else "returned the same result"
    if asked and not (last.failed and (last.writes or not last.ran)):
        count, what = count - asked, f"{what}, beyond what was asked for,"
    return Loop(count=count, what=f"{last.tool} {what}") if count > 1 else None


def _repeats(last: Attempt, turns: list[list[Attempt]], news: Collection[Attempt]) -> int:
    """The turns that held this attempt since the run last made progress or awaited a job."""
    seen: set[str] = set()
    count = 0
    for turn in turns:
        others = [attempt for attempt in turn if attempt.marks.isdisjoint(last.marks)]
        progress = any(
            other.waiting or (seen.isdisjoint(other.marks) and _excuses(other, last, news))
            for other in others
        )
        count = (len(others) < len(turn)) + (0 if progress else count)
        seen.update(*(attempt.marks for attempt in turn))
    return count


def _excuses(new: Attempt, repeated: Attempt, news: Collection[Attempt]) -> bool:
    """Whether a new attempt is reason enough to make an old one again.

    A call that works may go with each item of a batch. One that fails needs more: news, a change,
    or its tool's having worked since.
    """
    if not repeated.failed:
        return new in news or new.on_an_item or (new.writes and not new.failed)
    changed = new.writes and new.on_an_item
    return not new.failed and (new in news or changed or new.tool == repeated.tool)
