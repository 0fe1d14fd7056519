"""Metrics over recent runs, as plain data. docs/explaining.md defines each."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import accumulate
from statistics import fmean
from typing import Any

from sqlalchemy import Connection

from surestep.state import events as e
from surestep.state.base import Frozen
from surestep.state.owners import Owner
from surestep.state.standing import ENDED
from surestep.storage import measures, ratings, threads
from surestep.storage.database import Database
from surestep.storage.tables import owned_by

Sums = Mapping[Any, Any]
"""Over the runs of one day that have the same kind, standing and number of steps."""


class Tasks(Frozen):
    """The metrics of a group of runs. A share or a mean of nothing is `None`."""

    runs: int
    statuses: dict[str, int]
    """By `RunStanding`, as in the list of runs."""
    completion: float | None
    step_efficiency: float | None
    call_accuracy: float | None
    stepped_in: float | None
    steps: float | None
    tokens: float | None
    cost: float | None
    seconds: float | None
    suggested_budget: int | None
    total_tokens: int
    total_cost: float
    """US dollars, of unfinished runs too."""
    unpriced: int
    """The runs that it leaves out, since they called a model with no known price."""


class Calls(Frozen):
    calls: int
    accuracy: float | None
    errors: int
    asked: int
    seconds: float | None


class Turns(Frozen):
    runs: int
    efficiency: float | None
    tokens: float | None
    seconds: float | None


class Catches(Frozen):
    """What one rule would have done to the calls of one tool, in shadow mode."""

    rule: str
    tool: str
    """Empty if it would have ended the run."""
    action: e.Action
    times: int
    latest: str
    """The last thread on which it would have."""


class Stats(Frozen):
    days: int
    all: Tasks
    by_type: dict[str, Tasks]
    by_day: dict[str, Tasks]
    by_tool: dict[str, Calls]
    by_step: dict[int, Turns]
    shadow: list[Catches]
    rated_good: int
    rated_bad: int
    to_review: int
    behind: int = 0
    """How many threads have changed and are not counted anew yet."""


def stats(
    database: Database,
    days: int = 30,
    owner: Owner | None = None,
    zone: tzinfo | None = None,
    patience: float | None = None,
) -> Stats:
    """Measures the runs that started in the last `days`: everyone's, a tenant's or a user's.

    With `patience`, it waits only so many seconds for threads that have changed to be measured.
    """
    behind = measures.MEASURES.catch_up(database, owner, patience)
    moment, mask = max(time.time() - days * 86_400, 0), database.mask
    by_day = dict(database.read(lambda c: list(_by_day(c, moment, owner, zone))))
    everything = [sums for day in by_day.values() for sums in day]
    kinds = {kind: mask(kind) or "other" for kind in {sums["kind"] for sums in everything}}
    by_type, tools = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for sums in everything:
        by_type[kinds[sums["kind"]]].append(sums)
    parts = database.read(measures.of_parts, moment, owner)
    for tool, counts in parts["tool"].items():
        tools[mask(tool)].update(counts)
    shadow = [
        Catches(
            rule=rule,
            tool=mask(tool),
            action=action,
            times=int(counts["times"]),
            latest=database.read(measures.last_caught, moment, owner, (rule, tool, action)),
        )
        for (rule, tool, action), counts in parts["shadow"].items()
    ]
    good, bad, to_review = database.read(ratings.counts, moment, owner)
    return Stats(
        days=days,
        all=_tasks(everything),
        by_type={kind: _tasks(by_type[kind]) for kind in sorted(by_type)},
        by_day={day: _tasks(sums) for day, sums in by_day.items()},
        by_tool={tool: _calls(tools[tool]) for tool in sorted(tools)},
        by_step={step: _turns(parts["step"][step]) for step in sorted(parts["step"])},
        shadow=sorted(shadow, key=lambda catches: -catches.times),
        rated_good=good,
        rated_bad=bad,
        to_review=to_review,
        behind=behind,
    )


def _by_day(
    connection: Connection, since: float, owner: Owner | None, zone: tzinfo | None
) -> Iterator[tuple[str, Sequence[Sums]]]:
    """The sums of each day that had runs, by the calendar of `zone` or else the local one."""
    interrupted = threads.interrupted(connection, *owned_by(owner))
    while (first := measures.next_start(connection, since)) is not None:
        day = datetime.fromtimestamp(math.floor(first), zone)
        midnight = (day + timedelta(days=1)).replace(hour=0, minute=0, second=0)
        since = max(midnight.timestamp(), first + 1)
        if sums := measures.of_runs(connection, first, since, owner, interrupted):
            yield f"{day:%Y-%m-%d}", sums


def _tasks(groups: Sequence[Sums]) -> Tasks:
    ended = [sums for sums in groups if sums["standing"] in ENDED]
    statuses, steps_of_done = Counter[str](), Counter[int]()
    for sums in groups:
        statuses[sums["standing"]] += sums["runs"] - sums["interrupted"]
        statuses["interrupted"] += sums["interrupted"]
        if sums["standing"] in ("done", "partial", "undone"):
            steps_of_done[sums["steps"]] += sums["runs"]
    steps, runs = sum(sums["steps"] * sums["runs"] for sums in ended), _sum(ended, "runs")
    return Tasks(
        runs=statuses.total(),
        statuses=+statuses,
        completion=_share(statuses["done"], runs),
        step_efficiency=_share(_sum(ended, "useful"), steps),
        call_accuracy=_share(_sum(groups, "correct"), _sum(groups, "judged")),
        stepped_in=_share(_sum(groups, "asked"), statuses.total()),
        steps=_share(steps, runs),
        tokens=_share(_sum(ended, "tokens"), runs),
        cost=_share(_sum(ended, "cost"), _sum(ended, "priced")),
        seconds=_share(_sum(ended, "seconds"), runs),
        suggested_budget=_ninetieth_percentile(steps_of_done) + 1 if steps_of_done else None,
        total_tokens=int(_sum(groups, "tokens")),
        total_cost=_sum(groups, "cost"),
        unpriced=statuses.total() - int(_sum(groups, "priced")),
    )


def _calls(counts: Counter[str]) -> Calls:
    return Calls(
        calls=int(counts["times"]),
        accuracy=_share(counts["correct"], counts["judged"]),
        errors=int(counts["errors"]),
        asked=int(counts["asked"]),
        seconds=_share(counts["seconds"], counts["timed"]),
    )


def _turns(counts: Counter[str]) -> Turns:
    return Turns(
        runs=int(counts["times"]),
        efficiency=_share(counts["correct"], counts["times"]),
        tokens=_share(counts["tokens"], counts["times"]),
        seconds=_share(counts["seconds"], counts["times"]),
    )


def _ninetieth_percentile(counted: Counter[int]) -> int:
    values, rank = sorted(counted), math.ceil(counted.total() * 9 / 10)
    reached = zip(values, accumulate(counted[value] for value in values), strict=True)
    return next(value for value, so_far in reached if so_far >= rank)


def _sum(groups: Sequence[Sums], name: str) -> float:
    return sum(float(sums[name] or 0) for sums in groups)


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
