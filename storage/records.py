"""The records of the threads that this process held last, which their next runs need not fold."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from surestep.state.record import Record
from surestep.storage.database import Database

_MOST_THREADS = 256
_MOST_BYTES, _LARGE = 1_000_000, 500_000
"""Of journals. In memory, a record with its indexes takes up to sixty times as much."""
_kept: WeakKeyDictionary[Database, dict[str, Record]] = WeakKeyDictionary()


def take(database: Database, thread_id: str) -> Record:
    """A thread's record as it was left, or an empty one."""
    return _kept.get(database, {}).pop(thread_id, None) or Record(thread_id)


def keep(database: Database, record: Record) -> None:
    """A large one is kept only while it is the latest, as a long chat's is."""
    kept = _kept.setdefault(database, {})
    others, room = list(kept.values()), _MOST_BYTES - record.size
    kept[record.thread_id] = record
    for count, other in enumerate(reversed(others), 2):
        if other.size > _LARGE or (room := room - other.size) < 0 or count > _MOST_THREADS:
            kept.pop(other.thread_id, None)


def forget(database: Database, thread_ids: Iterable[str]) -> None:
    for thread_id in thread_ids:
        take(database, thread_id)
