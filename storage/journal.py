"""The journal: each thread's events, only ever appended to."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from surestep.state.events import EVENT, Event, Started
from surestep.state.record import Record
from surestep.storage.tables import journal

_APPEND = journal.insert()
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


def append(connection: Connection, thread_id: str, entries: Sequence[Entry]) -> None:
    rows = [
        {
            "thread_id": thread_id,
            "seq": entry.seq,
            "run": entry.run,
            "at": entry.at.timestamp(),
            "kind": entry.event.kind,
            "event": entry.event.model_dump_json(),
        }
        for entry in entries
    ]
    if rows:
        connection.execute(_APPEND, rows)


def entries(connection: Connection, thread_id: str, start: int = 0) -> list[Entry]:
    rows = connection.execute(_SINCE, {"thread": thread_id, "start": start})
    return [
        Entry(row.seq, row.run, datetime.fromtimestamp(row.at, UTC), EVENT.validate_json(row.event))
        for row in rows
    ]


def catch_up(connection: Connection, record: Record) -> Record:
    """Add to a record the events that it has not seen."""
    for entry in entries(connection, record.thread_id, len(record.events)):
        record.add(entry.event)
    return record


def time_of(connection: Connection, thread_id: str, seq: int) -> datetime:
    row = connection.execute(_SINCE.limit(1), {"thread": thread_id, "start": seq}).one()
    return datetime.fromtimestamp(row.at, UTC)


def opening(connection: Connection, thread_id: str) -> Started | None:
    """The event that began a thread."""
    first = connection.execute(_SINCE.limit(1), {"thread": thread_id, "start": 0}).first()
    return Started.model_validate_json(first.event) if first else None
