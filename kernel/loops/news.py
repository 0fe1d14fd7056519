"""Which results told the model something, and which only gave back what it had said."""

from collections import defaultdict
from collections.abc import Iterable

from surestep.kernel.loops.attempts import Attempt


def telling(attempts: Iterable[Attempt]) -> set[Attempt]:
    """The attempts whose result was the first of its kind from their tool.

    A tool that answers every call alike has told nothing, even the first time.
    """
    by_tool: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        if not attempt.failed:
            by_tool[attempt.tool].append(attempt)
    news: set[Attempt] = set()
    for calls in by_tool.values():
        firsts: dict[frozenset[str], Attempt] = {}
        for gist, attempt in zip(_gists(calls), calls, strict=True):
            firsts.setdefault(gist, attempt)
        if len(firsts) > 1 or len(calls) == 1:
            news.update(attempt for gist, attempt in firsts.items() if gist)
    return news


def _gists(calls: list[Attempt]) -> list[frozenset[str]]:
    """Each result of one tool, less the echoes of its arguments and any count of its calls."""
    echoes = frozenset[str]().union(*(call.given for call in calls))
    starts = [
        {int(token) - place for token in call.returned if token.isdecimal()}
        for place, call in enumerate(calls)
    ]
    counters = set.intersection(*starts) if len(calls) > 1 else set()
    counts = {start + place for start in counters for place in range(len(calls))}
    return [
        frozenset(t for t in call.returned - echoes if not (t.isdecimal() and int(t) in counts))
        for call in calls
    ]
