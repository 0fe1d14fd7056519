"""People's ratings of runs. The bad ones wait in the review queue until someone has looked."""

import time
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, and_, func, select

from surestep.state.base import Frozen, clean
from surestep.state.errors import UsageError
from surestep.state.owners import Owner
from surestep.storage.journal import count_runs
from surestep.storage.tables import owned_by, ratings, threads

NOTE_CHARS = 4_000
TO_REVIEW = (~ratings.c.good, ratings.c.reviewer.is_(None))


class Rating(Frozen):
    thread_id: str
    run: int
    rater: str
    good: bool
    note: str
    at: datetime
    reviewer: str | None


def rate(
    connection: Connection,
    thread_id: str,
    run: int | None,
    rater: str,
    good: bool,
    note: str | None = None,
) -> Rating:
    """Rate a run, by default the last, in place of this person's earlier rating of it.

    With no `note`, the earlier one stays.
    """
    if len(note or "") > NOTE_CHARS:
        raise UsageError(f"A note may have {NOTE_CHARS:,} characters at most.")
    key = {"thread_id": thread_id, "run": _run(connection, thread_id, run), "rater": rater}
    if note is None:
        note = connection.scalar(select(ratings.c.note).filter_by(**key)) or ""
    connection.execute(ratings.delete().filter_by(**key))
    said = {"good": good, "note": clean(note).replace("\0", "").strip(), "at": time.time()}
    connection.execute(ratings.insert(), key | said)
    return _select(connection, *(ratings.c[name] == value for name, value in key.items()))[0]


def review(connection: Connection, thread_id: str, run: int | None, reviewer: str) -> None:
    """Take a run, or all of a thread's, off the queue."""
    which = [] if run is None else [ratings.c.run == _run(connection, thread_id, run)]
    waiting = ratings.update().where(ratings.c.thread_id == thread_id, *which, *TO_REVIEW)
    if not connection.execute(waiting.values(reviewer=reviewer)).rowcount:
        raise UsageError(f"That run of thread {thread_id} is not in the review queue.")


def queue(connection: Connection, owner: Owner | None = None) -> list[Rating]:
    """Oldest first. With an owner, only those on their threads."""
    return _select(connection, *TO_REVIEW, *_of(owner))


def of_thread(connection: Connection, thread_id: str) -> list[Rating]:
    return _select(connection, ratings.c.thread_id == thread_id)


def counts(connection: Connection, moment: float, owner: Owner | None) -> tuple[int, ...]:
    """The good and the bad ratings since a moment, and all that wait for review."""
    is_recent = ratings.c.at >= moment
    kinds = is_recent & ratings.c.good, is_recent & ~ratings.c.good, and_(*TO_REVIEW)
    query = select(*(func.count().filter(kind) for kind in kinds)).select_from(ratings)
    return tuple(connection.execute(query.where(*_of(owner))).one())


def _of(owner: Owner | None) -> list[Any]:
    owned = select(threads.c.id).where(*owned_by(owner))
    return [] if owner is None else [ratings.c.thread_id.in_(owned)]


def _run(connection: Connection, thread_id: str, run: int | None) -> int:
    """The run's number. It locks the thread, so that a purge cannot leave a rating behind."""
    connection.execute(select(threads.c.id).where(threads.c.id == thread_id).with_for_update())
    if not (last := count_runs(connection, thread_id)):
        raise UsageError(f"There is no thread {thread_id}.")
    if run is not None and not 1 <= run <= last:
        raise UsageError(f"Thread {thread_id} has runs 1 to {last}.")
    return run or last


def _select(connection: Connection, *conditions: Any) -> list[Rating]:
    rows = connection.execute(select(ratings).where(*conditions).order_by(ratings.c.at))
    return [Rating(**row._asdict() | {"at": datetime.fromtimestamp(row.at, UTC)}) for row in rows]
