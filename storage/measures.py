"""Each run's measures as rows, and their sums. The metrics read no journal."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, RowMapping, case, func, select

from surestep.state.events import Started
from surestep.state.measures import Measures, measure
from surestep.state.owners import Owner
from surestep.state.record import Record
from surestep.state.standing import ENDED, standing_of
from surestep.storage.database import Database
from surestep.storage.indexing import Index, Member, Rows
from surestep.storage.tables import owned_by, part_measures, run_measures, threads

_DAY = 86_400
_THREADS_AT_ONCE = 50
_RUNS_OF_A_SHORT_THREAD = 10
_due: WeakKeyDictionary[Database, list[str]] = WeakKeyDictionary()
_OF_RUNS = ("useful", "judged", "correct", "asked", "tokens", "cost", "seconds")
_OF_PARTS = ("times", "judged", "correct", "errors", "asked", "tokens", "timed", "seconds")


def _rows(database: Database, family: Sequence[Member]) -> Rows:
    top, standings = family[0], _standings(family[0])
    for number, (at, started, run) in _with_workers(family).items():
        about = {"thread_id": top.id, "run": number, "at": at}
        about |= {"tenant": top.tenant, "owner": top.owner}
        standing, kind = standings[number - 1], started.goal.kind.replace("\0", "")
        yield run_measures, about | {"kind": kind, "standing": standing} | _totals(run)
        for part, name, counts in _parts(run, standing in ENDED):
            named = {"day": int(at // _DAY), "part": part, "name": json.dumps(name)}
            yield part_measures, about | named | dict.fromkeys(_OF_PARTS) | counts


def _with_workers(family: Sequence[Member]) -> dict[int, tuple[float, Started, Measures]]:
    """Each run of a thread, by its number, with the work of its workers counted in."""
    runs: dict[int, tuple[float, Started, Measures]] = {}
    counts_towards: dict[tuple[str, int], Measures] = {}
    for member in family:
        for number, group in groupby(member.entries, lambda entry: entry.run):
            entries = list(group)
            started, own = entries[0].event, measure([entry.event for entry in entries])
            assert isinstance(started, Started)
            if not (parent := started.parent):
                runs[number] = entries[0].at.timestamp(), started, own
                counts_towards[member.id, number] = own
            elif above := counts_towards.get((parent.thread, parent.run)):
                above.include(own)
                counts_towards[member.id, number] = above
    return runs


def _standings(thread: Member) -> list[str]:
    """Of each run. The thread's row has the last, which spares most threads the fold."""
    if thread.entries[-1].run == 1:
        return [thread.standing]
    record = Record(thread.id)
    for entry in thread.entries:
        record.add(entry.event)
    return [standing_of(record, run) for run in record.runs]


def _totals(run: Measures) -> dict[str, Any]:
    return {
        "steps": len(run.turns),
        "useful": sum(turn.useful for turn in run.turns),
        "judged": sum(call.right is not None for call in run.calls),
        "correct": sum(bool(call.right) for call in run.calls),
        "asked": int(run.asked),
        "tokens": run.usage.tokens,
        "cost": run.usage.cost,
        "seconds": run.seconds,
    }


def _parts(run: Measures, has_ended: bool) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    tools: dict[str, Counter[str]] = defaultdict(Counter)
    for call in run.calls:
        counts: dict[str, Any] = {"times": 1, "errors": int(call.failed), "asked": int(call.asked)}
        counts |= {} if call.right is None else {"judged": 1, "correct": int(call.right)}
        counts |= {} if call.seconds is None else {"timed": 1, "seconds": call.seconds}
        tools[call.tool[:200]].update(counts)  # A model may make up a name too long for a key.
    yield from (("tool", tool, dict(counted)) for tool, counted in tools.items())
    for number, turn in enumerate(run.turns if has_ended else (), 1):
        spent = {"tokens": turn.tokens, "seconds": turn.seconds}
        yield "step", number, {"times": 1, "correct": int(turn.useful)} | spent
    caught = Counter((rule, tool[:200], action) for rule, tool, action in run.caught)
    yield from (("shadow", verdict, {"times": times}) for verdict, times in caught.items())


MEASURES = Index((run_measures, part_measures), threads.c.measured, _rows)


def measure_soon(database: Database, record: Record) -> None:
    """Note that a run has paused or ended, and measure every so many together.

    A program that never reads its metrics thus leaves little for the first reader to catch up on.
    A long thread is left to that reader, since each time would cost more than the last.
    """
    if not 1 <= len(record.runs) <= _RUNS_OF_A_SHORT_THREAD or record.status == "running":
        return
    due = _due.setdefault(database, [])
    due.append(record.thread_id)
    if len(due) >= _THREADS_AT_ONCE:
        MEASURES.take_in(database, _due.pop(database, []))


def next_start(connection: Connection, since: float) -> float | None:
    """When the first run since then started."""
    at = run_measures.c.at
    first: float | None = connection.scalar(select(func.min(at)).where(at >= since))
    return first


def of_runs(
    connection: Connection, since: float, until: float, owner: Owner | None, interrupted: list[str]
) -> Sequence[RowMapping]:
    """Sums over the runs that started in a span, by kind, standing and number of steps."""
    c = run_measures.c
    died = (c.standing == "running") & c.thread_id.in_(interrupted)
    sums = [func.sum(c[name]).label(name) for name in _OF_RUNS]
    counts = [func.count().label("runs"), func.count(c.cost).label("priced")]
    counts.append(func.count(case((died, 1))).label("interrupted"))
    within = c.at >= since, c.at < until, *owned_by(owner, run_measures)
    keys = c.kind, c.standing, c.steps
    query = select(*keys, *counts, *sums).where(*within).group_by(*keys)
    return connection.execute(query).mappings().all()


def of_parts(
    connection: Connection, since: float, owner: Owner | None
) -> dict[str, dict[Any, Counter[str]]]:
    """Sums for each `tool`, `step` and `shadow` verdict, over the runs that started since then."""
    c = part_measures.c
    keys, sums = (c.day, c.part, c.name), [func.sum(c[name]) for name in _OF_PARTS]
    query = select(*keys, *sums).where(*_since(since, owner)).group_by(*keys)
    found: dict[str, dict[Any, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for _, part, stored, *values in connection.execute(query).all():
        name, counts = json.loads(stored), zip(_OF_PARTS, values, strict=True)
        summed: dict[str, Any] = {field: float(value or 0) for field, value in counts}
        found[part][tuple(name) if part == "shadow" else name].update(summed)
    return found


def last_caught(
    connection: Connection, since: float, owner: Owner | None, verdict: Sequence[str]
) -> str:
    """The thread of the latest run that had this verdict in shadow mode."""
    c = part_measures.c
    same = c.part == "shadow", c.name == json.dumps(verdict), *_since(since, owner)
    query = select(c.thread_id).where(*same).order_by(c.day.desc(), c.at.desc()).limit(1)
    return connection.scalar(query) or ""


def _since(moment: float, owner: Owner | None) -> list[Any]:
    c = part_measures.c
    return [c.day >= int(moment // _DAY), c.at >= moment, *owned_by(owner, part_measures)]
