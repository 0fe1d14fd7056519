"""The runs that lessons may be drawn from, and those in which each lesson was put to the test."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, case, exists, func, or_, select

from surestep.state.owners import Owner
from surestep.storage import threads as stored_threads
from surestep.storage.tables import journal, lesson_trials, owned_by, ratings, threads
from surestep.storage.threads import ThreadRow

_MOST_THREADS = 500


class LessonScore(NamedTuple):
    helped: int = 0
    failed: int = 0


def troubled_threads(
    connection: Connection, agent: str, owner: Owner | None, since: float
) -> list[ThreadRow]:
    """An agent's latest threads with a bad rating, or a call that may have failed for good."""
    c, id = journal.c, threads.c.id
    errors = (c.event.contains(f'"kind":"{kind}"') for kind in ("arguments", "business"))
    failed = exists().where(c.thread_id == id, c.kind == "answered", or_(*errors))
    rated = exists().where(ratings.c.thread_id == id, ~ratings.c.good)
    own = threads.c.agent_name == agent, threads.c.updated >= since, *owned_by(owner)
    return stored_threads.matching(connection, *own, rated | failed, limit=_MOST_THREADS)


def add(connection: Connection, lesson: str, thread_id: str, run: int, helped: bool | None) -> None:
    """Record a trial, in place of any of the same run. `None` leaves the verdict to ratings."""
    key = {"lesson": lesson, "thread_id": thread_id, "run": run}
    connection.execute(lesson_trials.delete().filter_by(**key))
    connection.execute(lesson_trials.insert().values(**key, helped=helped))


def clear(connection: Connection, lesson: str) -> None:
    connection.execute(lesson_trials.delete().filter_by(lesson=lesson))


def scores(connection: Connection, lessons: Collection[str]) -> dict[str, LessonScore]:
    """For each of the lessons. A trial with no verdict of its own goes by the run's ratings."""
    c = lesson_trials.c
    rated = exists().where(ratings.c.thread_id == c.thread_id, ratings.c.run == c.run)
    by_ratings = case((rated.where(~ratings.c.good), False), (rated, True))
    trials = select(c.lesson, func.coalesce(c.helped, by_ratings)).where(c.lesson.in_(lessons))
    verdicts: dict[str, list[bool | None]] = defaultdict(list)
    for lesson, helped in connection.execute(trials):
        verdicts[lesson].append(helped)
    return {id: LessonScore(verdicts[id].count(True), verdicts[id].count(False)) for id in lessons}
