"""The journal: each thread's events, only ever appended to."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, select

from surestep.state.events import EVENT, Event, Started
from surestep.state.record import Record
from surestep.storage.tables import journal

# With RETURNING, the rows go to Postgres as one statement.
_APPEND = {"sqlite": journal.insert(), "postgresql": journal.insert().returning(journal.c.seq)}
_SINCE = (
    select(journal.c.seq, journal.c.run, journal.c.at, journal.c.event)
    .where(journal.c.thread_id == bindparam("thread"), journal.c.seq >= bindparam("start"))
    .order_by(journal.c.seq)
)


class Entry(NamedTuple):
    seq: int
    run: int
    at: datetime
    event: Event


def append(connection: Connection, thread_id: str, entries: Sequence[Entry]) -> int:
    """Says how many characters that added."""
    texts = [entry.event.model_dump_json() for entry in entries]
    rows = [
        {
            "thread_id": thread_id,
            "seq": entry.seq,
            "run": entry.run,
            "at": entry.at.timestamp(),
            "kind": entry.event.kind,
            "event": text,
        }
        for entry, text in zip(entries, texts, strict=True)
    ]
    if rows:
        connection.execute(_APPEND[connection.dialect.name], rows)
    return sum(map(len, texts))


def entries(connection: Connection, thread_id: str, start: int = 0) -> list[Entry]:
    rows = connection.execute(_SINCE, {"thread": thread_id, "start": start})
    return list(map(_entry, rows))


def events_of(connection: Connection, thread_id: str, kinds: Sequence[str]) -> list[Event]:
    """A thread's events of these kinds. A worker's come after its parent's."""
    query = _SINCE.where(journal.c.kind.in_(kinds))
    rows = connection.execute(query, {"thread": thread_id, "start": 0})
    own = [EVENT.validate_json(row.event) for row in rows]
    parent = own[0].parent if own and isinstance(own[0], Started) else None
    return events_of(connection, parent.thread, kinds) + own if parent else own


def catch_up(connection: Connection, record: Record) -> Record:
    """Add to a record the events that it has not seen."""
    since = {"thread": record.thread_id, "start": len(record.events)}
    for row in connection.execute(_SINCE, since).all():
        record.add(EVENT.validate_json(row.event))
        record.size += len(row.event)
    return record


def time_of(connection: Connection, thread_id: str, seq: int) -> datetime:
    row = connection.execute(_SINCE.limit(1), {"thread": thread_id, "start": seq}).one()
    return datetime.fromtimestamp(row.at, UTC)


def opening(connection: Connection, thread_id: str) -> Started | None:
    """The event that began a thread."""
    first = connection.execute(_SINCE.limit(1), {"thread": thread_id, "start": 0}).first()
    return Started.model_validate_json(first.event) if first else None


def last_opening(connection: Connection, thread_id: str) -> Started:
    """The event that began a thread's latest run."""
    c = journal.c
    query = select(c.event).where(c.thread_id == thread_id, c.kind == "started")
    return Started.model_validate_json(
        connection.scalars(query.order_by(c.seq.desc()).limit(1)).one()
    )


def count_runs(connection: Connection, thread_id: str) -> int:
    c = journal.c
    query = select(c.run).where(c.thread_id == thread_id).order_by(c.seq.desc()).limit(1)
    return connection.scalar(query) or 0


def of_threads(connection: Connection, ids: Sequence[str]) -> dict[str, list[Entry]]:
    c = journal.c
    query = select(journal).where(c.thread_id.in_(ids)).order_by(c.thread_id, c.seq)
    by_thread = groupby(connection.execute(query).all(), lambda row: row.thread_id)
    return {id: list(map(_entry, rows)) for id, rows in by_thread}


def _entry(row: Row[*tuple[Any, ...]]) -> Entry:
    at = datetime.fromtimestamp(row.at, UTC)
    return Entry(row.seq, row.run, at, EVENT.validate_json(row.event))
