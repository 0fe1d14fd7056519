"""What became of a batch: who decided what on its requests, and how their calls ended."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from surestep.explain.language import is_english
from surestep.explain.outcomes import Fate, follow
from surestep.explain.reasons import retold
from surestep.state.requests import Decision, Outcome, Request
from surestep.state.run import describe_call
from surestep.storage import requests
from surestep.storage.database import Database
from surestep.storage.threads import ThreadRow

Tally = dict[str, Any]
_UNEVENTFUL = ("done", "due", "running", "repeat")
_MOST_LISTED = 20
_MOST_KEPT = 1_000


class Span(NamedTuple):
    """A batch that a page shows, by its first and its last request."""

    name: str
    first: Request
    last: Request
    thread: ThreadRow


class Tallies:
    """A page asks again and again, so a batch is read anew only once its thread has moved."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[object, Tally] = {}

    def of(self, span: Span) -> Tally | None:
        """`None` while all of the batch waits."""
        read = self._database.read
        if not (ended := read(requests.ended_between, span.first, span.last)):
            return None
        key = span.name, span.thread, ended, is_english()
        if (tally := self._known.get(key)) is None:
            tally = read(_tally, span)
            if span.thread.status not in ("running", "interrupted"):
                self._known[key] = tally
            for oldest in list(self._known)[:-_MOST_KEPT]:
                self._known.pop(oldest, None)
        return tally if tally["decisions"] else None


def ends_of(connection: Connection, found: Sequence[Request]) -> dict[str, tuple[Outcome, Fate]]:
    """How each request ended and what came of it, by id, but for those that wait."""
    ended = requests.outcomes(connection, [request.id for request in found])
    for request in found:  # Its expiry is stored only when its run goes on.
        if request.expires and request.id not in ended and requests.is_expired(request):
            rejection, at = Decision(type="reject"), request.expires
            ended[request.id] = Outcome(decision=rejection, by=None, at=at, lapsed="expired")
    fates = follow(connection, [(r, ended[r.id]) for r in found if r.id in ended])
    return {id: (ended[id], fate) for id, fate in fates.items()}


def _tally(connection: Connection, span: Span) -> Tally:
    members = requests.like_between(connection, span.first, span.last)
    ends = ends_of(connection, members)
    said = Counter(
        (outcome.lapsed or outcome.decision.type, outcome.by) for outcome, _ in ends.values()
    )
    troubled = [
        {"call": describe_call(r.tool or "", r.args), "stage": f.stage, "why": retold(f.why)}
        for r in members
        for outcome, f in filter(None, [ends.get(r.id)])
        if f.stage not in _UNEVENTFUL and outcome.decision.type != "reject"
    ]
    return {
        "decisions": [{"type": type, "by": by, "count": n} for (type, by), n in said.items()],
        "stages": Counter(fate.stage for _, fate in ends.values()),
        "waiting": len(members) - len(ends),
        "troubled": troubled[:_MOST_LISTED],
    }
