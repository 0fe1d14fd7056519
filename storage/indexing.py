"""Keeps what is made from the journal, the search index and the metrics, in step with it.

No step of a run writes to them. Whoever reads one first has it take in the threads that changed.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Column, ColumnElement, Connection, Table, bindparam, func, select

from surestep.state.errors import StorageError
from surestep.state.owners import Owner
from surestep.storage import journal
from surestep.storage.database import Database
from surestep.storage.journal import Entry
from surestep.storage.tables import owned_by, threads

log = logging.getLogger("surestep")
Rows = Iterator[tuple[Table, dict[str, Any]]]
_THREADS_A_TRANSACTION = 50
_THREADS_A_ROUND = 1_000
_KEEP_UP_SECONDS = 30


class Member(NamedTuple):
    """A thread as it was read."""

    id: str
    updated: float
    tenant: str | None
    owner: str | None
    standing: str
    entries: list[Entry]


@dataclass(frozen=True, eq=False)
class Index:
    """Tables whose rows are made from a thread and its workers, and filed under that thread."""

    tables: tuple[Table, ...]
    mark: Column[float]
    """The column of `threads` that says how far they have got."""
    rows: Callable[[Database, Sequence[Member]], Rows]
    _workers: WeakKeyDictionary[Database, threading.Thread] = field(
        default_factory=WeakKeyDictionary
    )
    _looked: WeakKeyDictionary[Database, float] = field(default_factory=WeakKeyDictionary)
    _starting: threading.Lock = field(default_factory=threading.Lock)

    def catch_up(
        self, database: Database, owner: Owner | None = None, patience: float | None = None
    ) -> int:
        """Take in the threads that have changed, newest first. Says how many are still to come.

        With `patience`, work that takes more seconds than that goes on in the background.
        """
        if patience is None:
            self.take_in(database, database.read(self._stale, owner, None))
            return 0
        deadline, earlier = time.monotonic() + patience, self._workers.get(database)
        if earlier:  # It may have begun before the latest changes.
            earlier.join(patience)
        if not (worker := self._start(database)):
            return 0
        worker.join(max(deadline - time.monotonic(), 0))
        return database.read(self.behind, owner)

    def keep_up(self, database: Database) -> None:
        """Now and then, catch up in the background, so that a later reader need not wait."""
        if time.monotonic() >= self._looked.get(database, -math.inf) + _KEEP_UP_SECONDS:
            self._looked[database] = time.monotonic()
            self._start(database)

    def take_in(self, database: Database, ids: list[str]) -> None:
        for at in range(0, len(ids), _THREADS_A_TRANSACTION):
            families = database.read(_families, ids[at : at + _THREADS_A_TRANSACTION])
            made = [(family, self._rows_of(database, family)) for family in families]
            with database.transaction(flush=False) as connection:
                self._save(connection, made)

    def behind(self, connection: Connection, owner: Owner | None = None) -> int:
        """How many threads it has yet to take in. One that is at work is never up to date."""
        counts = self.mark.is_(None) | (threads.c.status != "running"), threads.c.parent.is_(None)
        query = select(func.count()).where(*self._is_stale(owner), *counts)
        return connection.execute(query).scalar_one()

    def _start(self, database: Database) -> threading.Thread | None:
        """The thread that is catching up, unless there is nothing to do."""
        with self._starting:
            worker = self._workers.get(database)
            if not (worker and worker.is_alive()):
                if not (stale := database.read(self._stale, None, _THREADS_A_ROUND)):
                    return None
                worker = threading.Thread(target=self._work, args=(database, stale), daemon=True)
                worker.start()
                self._workers[database] = worker
            return worker

    def _work(self, database: Database, stale: list[str]) -> None:
        try:
            self.take_in(database, stale)
            while len(stale) == _THREADS_A_ROUND:
                self.take_in(database, stale := database.read(self._stale, None, len(stale)))
        except StorageError as error:
            log.warning("Indexing stopped, and goes on at the next read: %s", error)

    def _is_stale(self, owner: Owner | None) -> list[ColumnElement[bool]]:
        c = threads.c
        return [self.mark.is_distinct_from(c.updated), c.status != "new", *owned_by(owner)]

    def _stale(self, connection: Connection, owner: Owner | None, limit: int | None) -> list[str]:
        query = select(threads.c.id).where(*self._is_stale(owner))
        return list(connection.scalars(query.order_by(threads.c.updated.desc()).limit(limit)))

    def _rows_of(self, database: Database, family: Sequence[Member]) -> list[Any]:
        """One thread that cannot be read must not keep all others from being found."""
        try:
            return list(self.rows(database, family)) if family[0].entries else []
        except (ValueError, LookupError, RecursionError) as error:
            log.warning("Thread %s could not be indexed: %s", family[0].id, type(error).__name__)
            return []

    def _save(self, connection: Connection, made: list[tuple[list[Member], list[Any]]]) -> None:
        """Rows are saved under a lock on their thread, so that none outlives a purge.

        A thread that another has locked is passed over, and stays behind.
        """
        c, tops = threads.c, [family[0].id for family, _ in made]
        locked = select(c.id).where(c.id.in_(tops)).order_by(c.id).with_for_update(skip_locked=True)
        there = set(connection.scalars(locked))
        made = [(family, rows) for family, rows in made if family[0].id in there]
        for table in self.tables:
            connection.execute(table.delete().where(table.c.thread_id.in_(there)))
            if own := [row for _, rows in made for into, row in rows if into is table]:
                connection.execute(table.insert(), own)
        if marks := [{"thread": m.id, "then": m.updated} for family, _ in made for m in family]:
            free = select(c.id).where(c.id == bindparam("thread")).with_for_update(skip_locked=True)
            marking = threads.update().where(c.id == free.scalar_subquery())
            connection.execute(marking.values({self.mark: bindparam("then")}), marks)


def _families(connection: Connection, ids: list[str]) -> list[list[Member]]:
    """For each of these, the thread that it works for or itself, and then that one's workers."""
    c = threads.c
    columns = select(c.id, c.updated, c.tenant, c.owner, c.standing, c.parent)
    found = {row.id: row for row in connection.execute(columns.where(c.id.in_(ids)))}
    new = list(found.values())
    while new:  # Subagents may have subagents.
        is_kin = c.id.in_({row.parent for row in new}) | c.parent.in_([row.id for row in new])
        new = [row for row in connection.execute(columns.where(is_kin)) if row.id not in found]
        found |= {row.id: row for row in new}
    # Read after the rows, so that an event which comes in between makes its thread stale again.
    journals, families = journal.of_threads(connection, list(found)), defaultdict(list)
    for row in found.values():
        top, depth = row, 0
        while top.parent in found and depth < len(found):
            top, depth = found[top.parent], depth + 1
        member = Member._make([*row[:-1], journals.get(row.id, [])])
        families[top.id].append((depth, [entry.at for entry in member.entries[:1]], row.id, member))
    return [[member for *_, member in sorted(family)] for family in families.values()]
