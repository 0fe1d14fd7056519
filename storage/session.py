"""A thread while its lease is held: its record, and the one way to add to its journal."""

import asyncio
import atexit
import contextlib
import os
import threading
import time
import uuid
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

from sqlalchemy import Connection

from surestep.state import marks
from surestep.state.base import shorten, storable
from surestep.state.calls import ToolProgress
from surestep.state.errors import StorageError, ThreadBusy
from surestep.state.events import Event, Moved, Requested, Started
from surestep.state.logs import masked_by
from surestep.state.record import Record
from surestep.storage import (
    heartbeat,
    journal,
    measures,
    processes,
    records,
    requests,
    spans,
    threads,
)
from surestep.storage.database import Database

T = TypeVar("T")
LINGER_SECONDS = 0.25
LONGEST_LINGER = 3.0


class Session:
    """Events count at once in `record`, and reach the database together at the next commit."""

    def __init__(self, database: Database, record: Record) -> None:
        self.database = database
        self.record = record
        self.thread_id = record.thread_id
        self.stop_asked = False
        self.listeners: list[Callable[[Event], None]] = []
        self.context: Any = None
        """The application's own object for the run's tools. It is never stored."""
        self.tools: Mapping[str, Any] = {}
        """Those of the host that works on it."""
        self.closing = contextlib.AsyncExitStack()
        """What is to be closed when the lease is given up."""
        self.on_progress: Callable[[ToolProgress], None] | None = None
        self.agent = ""
        self.agent_name = ""
        """Set once the thread is known to be this agent's, and saved with its next events."""
        self.parent: Session | None = None
        """The run that this thread works for, while that is driving it."""
        self.children: dict[str, Session] = {}
        self.turn = 0
        """The last turn of the deciding model that has begun."""
        self.entering, self.writing = asyncio.Lock(), asyncio.Lock()
        """For tasks side by side, which start one at a time and write one at a time."""
        self.lingers = False
        """More work is due, so the lease is kept for a moment after its last holder has left."""
        self.saves_later = False
        """The new events are saved with that work's or, if none comes, as the lease is given up."""
        self._lingers_until, self._key = 0.0, (os.getpid(), database, self.thread_id)
        self._holder = ""
        self._moved = self._renewed = 0.0
        self._unsaved: list[journal.Entry] = []
        self._closed = threading.Event()
        self._saving = threading.Lock()

    def add(self, *events: Event) -> None:
        record = self.record
        for event in map(storable, events):
            record.add(event)
            if isinstance(event, Started | Moved):
                self._moved = time.monotonic()
            entry = (len(record.events) - 1, len(record.runs), datetime.now(UTC), event)
            self._unsaved.append(journal.Entry(*entry))

    @property
    def is_held(self) -> bool:
        return bool(self._holder)

    @property
    def seconds_in_node(self) -> float:
        return time.monotonic() - self._moved

    def must_end(self) -> bool:
        """Whether the run at work was stopped or is out of time, so that no wait may go on."""
        run = self.record.run
        spent, limit = run.usage.seconds + self.seconds_in_node, run.started.budget.seconds
        if self.parent and self.parent.must_end():
            return True
        return self.stop_asked or bool(limit and spent >= limit and not run.finished)

    async def commit(self) -> None:
        """Flushed to disk with the next claim, or when the lease is given up."""
        if self._unsaved:
            await self.commit_with(lambda connection: None, flush=False)

    async def commit_with(self, query: Callable[[Connection], T], flush: bool = True) -> T:
        """Save the new events and run a query, in one transaction that needs the lease."""
        found, saved = await asyncio.to_thread(self._save, query, flush)
        for entry in saved:
            for listener in self.listeners:
                listener(entry.event)
        return found

    def _save(self, query: Callable[[Connection], T], flush: bool) -> tuple[T, list[journal.Entry]]:
        with self._saving:
            entries, began = list(self._unsaved), time.monotonic()
            with self.database.transaction(flush) as connection:
                size = self._append(connection, entries)
                found = query(connection)
            self._renewed = began
            self.record.size += size
            del self._unsaved[: len(entries)]
            spans.export(self.database, self.record, entries, self.agent.rpartition("#")[2])
        return found, entries

    def _append(self, connection: Connection, entries: list[journal.Entry]) -> int:
        """Raises `ThreadBusy` if this thread's lease, or its parent's, is lost."""
        summary = self._summary() if entries else {}
        stop = threads.renew(connection, self.thread_id, self._holder, **summary)
        if stop is None:
            raise ThreadBusy(f"Thread {self.thread_id} was taken over by another process.")
        self.stop_asked = stop
        if parent := self.parent:
            if (stop := threads.must_stop(connection, parent.thread_id, parent._holder)) is None:
                raise ThreadBusy(f"Thread {parent.thread_id} was taken over by another process.")
            parent.stop_asked |= stop
        for entry in entries:
            if isinstance(entry.event, Requested):
                requests.add(connection, entry.event.request)
        return journal.append(connection, self.thread_id, entries)

    def _summary(self) -> dict[str, Any]:
        started, status = self.record.run.started, self.record.status
        task = shorten(started.goal.task, 200).replace("\0", "")
        summary = {"status": status, "owner": started.user, "task": task, "updated": time.time()}
        summary |= {"tenant": started.tenant} | threads.place_and_standing(self.record)
        ended = {} if status in threads.UNFINISHED else {"stop": False}
        summary |= {"agent_name": self.agent_name} if self.agent_name else {}
        return summary | ended | ({"agent": self.agent} if self.agent else {})

    def _acquire(self) -> bool:
        with self._saving:
            if self._holder:
                return True
            holder = f"{processes.this_process()} {uuid.uuid4().hex}"
            if self._closed.is_set() or not self.database.write(self._take, holder):
                return False
            self._holder, self._renewed = holder, time.monotonic()
            heartbeat.add(self.database, self._beat)
            self.database.read(self._catch_up)
            self._moved = time.monotonic()
            return True

    def _catch_up(self, connection: Connection) -> None:
        """Another process may have purged the thread since this one last held it."""
        if runs := self.record.runs:
            first = journal.opening(connection, self.thread_id)
            if not first or first.trace_id != runs[0].started.trace_id:
                self.record = Record(self.thread_id)
        journal.catch_up(connection, self.record)

    def _take(self, connection: Connection, holder: str) -> bool:
        stop = threads.acquire(connection, self.thread_id, holder)
        self.stop_asked = bool(stop)
        return stop is not None

    def _beat(self) -> None:
        """Give up a lease that nobody came back for, or renew one that no commit has renewed."""
        now = time.monotonic()
        is_left = _lingering.get(self._key) is self and now >= self._lingers_until
        if is_left and _lingering.pop(self._key, None) is self:
            self._save_and_release()
        elif now - self._renewed >= threads.LEASE_SECONDS / 4 and not self._saving.locked():
            self._renewed = now
            with contextlib.suppress(StorageError), self.database.transaction(False) as connection:
                if threads.renew(connection, self.thread_id, self._holder):
                    self.stop_asked = True

    def _linger(self) -> None:
        """Leave the lease to this process's next `hold`, or to the heartbeat to give up."""
        self.context, self.on_progress, self.listeners = None, None, []
        self.entering, self.writing = asyncio.Lock(), asyncio.Lock()  # That may be on another loop.
        # The next step waits its turn behind those of all the other runs at work.
        seconds = min(LINGER_SECONDS * (1 + len(_leases)), LONGEST_LINGER)
        self._lingers_until, _lingering[self._key] = time.monotonic() + seconds, self

    def _save_and_release(self) -> None:
        """Its record is kept for the next holder only if the journal has all of it."""
        with contextlib.suppress(StorageError, ThreadBusy):
            if self._unsaved:
                self._save(lambda connection: None, flush=False)
            records.keep(self.database, self.record)
        self._release()

    def _release(self) -> None:
        self._closed.set()
        with self._saving, contextlib.suppress(StorageError):
            if self._holder:
                heartbeat.remove(self.database, self._beat)
                self.database.write(threads.renew, self.thread_id, self._holder, holder=None)
                measures.measure_soon(self.database, self.record)


@dataclass
class _Lease:
    session: Session
    holders: int = 0
    taking: asyncio.Lock = field(default_factory=asyncio.Lock)


_leases: dict[Hashable, _Lease] = {}
_lingering: dict[Hashable, Session] = {}


@atexit.register
def _end_lingering() -> None:
    for key, session in _lingering.copy().items():
        if session._key[0] == os.getpid() and _lingering.pop(key, None) is session:
            session._save_and_release()


@contextlib.asynccontextmanager
async def hold(
    database: Database,
    thread_id: str,
    *,
    agent: str = "",
    wait: float | None = None,
    shared_by: Hashable = None,
    lingers: bool = False,
) -> AsyncIterator[Session]:
    """Hold a thread's lease, waiting by default until that of a dead holder would have run out.

    Tasks that give the same `shared_by` get one session, and the last to leave gives the lease up.
    `lingers` is for a host that is called step by step, and is not told when a run has ended.
    """
    key = database, thread_id, shared_by or object()
    if key not in _leases:
        left = _lingering.pop((os.getpid(), database, thread_id), None)
        taken = left or Session(database, records.take(database, thread_id))
        taken.agent, taken.lingers = agent, lingers
        _leases[key] = _Lease(taken)
    lease, session = _leases[key], _leases[key].session
    lease.holders += 1

    async def leave(*error: Any) -> None:
        lease.holders -= 1
        if lease.holders:
            return
        del _leases[key]
        try:
            await session.closing.__aexit__(*error)
            if error[0] is None and not session.lingers:
                records.keep(database, session.record)
        finally:
            if session.lingers and error[0] is None:
                session._linger()
            else:
                # Not a task, which a loop that is closing would cancel before it starts.
                loop = asyncio.get_running_loop()
                await asyncio.shield(loop.run_in_executor(None, session._release))

    with contextlib.ExitStack() as masks:
        async with contextlib.AsyncExitStack() as leaving:
            leaving.push_async_exit(leave)
            async with lease.taking:
                await _wait_for_lease(session, threads.LEASE_SECONDS + 2 if wait is None else wait)
            masks.enter_context(masked_by(database.mask))
            masks.enter_context(marks.learning(marks.current().following(session.record)))
            yield session
            if not (session.lingers and session.saves_later):
                await session.commit()
            session.saves_later = False


async def _wait_for_lease(session: Session, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not (session._moved or await asyncio.to_thread(session._acquire)):
        if time.monotonic() >= deadline:
            raise ThreadBusy(f"Thread {session.thread_id} is running elsewhere. Try again later.")
        await asyncio.sleep(0.05)
