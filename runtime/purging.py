"""Deleting a thread, a user, a tenant or all old threads, wherever any of it is kept."""

import shutil
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from surestep.memory.store import Memories
from surestep.state.base import Frozen
from surestep.state.errors import StorageError, UsageError
from surestep.state.memories import Memory
from surestep.state.owners import Owner
from surestep.storage import memories as stored
from surestep.storage import purge as rows
from surestep.storage import records, served, threads
from surestep.storage.database import Database

_THREADS_A_TRANSACTION = 50


class Purged(Frozen):
    threads: list[str] = []
    memories: int = 0
    schedules: int = 0
    store_items: int = 0
    assistants: int = 0
    """Like schedules and store items, what the user made on a server."""
    trials: int = 0
    """Data folders that evals left behind."""
    kept: dict[str, str] = {}
    """The threads that were not deleted, each with the reason."""


def purge(
    database: Database,
    *,
    thread_id: str | None = None,
    tenant: str | None = None,
    user: str | None = None,
    older_than: timedelta | None = None,
    dry_run: bool = False,
) -> Purged:
    """Delete a thread, a user or old threads, all within `tenant`. Named alone, it goes whole.

    Memories are meant to outlive their threads, so age alone deletes none.
    """
    named = 3 - [thread_id, user, older_than].count(None)
    if named > 1 or not (named or tenant):
        raise UsageError("Name one of a thread, a user and an age, or else a tenant.")
    since = None if older_than is None else time.time() - older_than.total_seconds()
    within = None if tenant is None and user is None else Owner.named(tenant, user)
    owner = within if thread_id is None and since is None else None
    owned: dict[str, Any] = {}
    if since is not None:
        ids = database.read(rows.idle_since, since, within)
    elif owner:
        # First, or a tick could start a thread that is not on the list.
        owned["schedules"] = database.write(served.schedules, owner, not dry_run)
        ids = database.read(rows.of_owner, owner)
    elif within and thread_id not in database.read(rows.of_owner, within):
        raise UsageError(f"The tenant {tenant} has no thread {thread_id}.")
    elif parent := database.read(rows.parent_of, thread_id or ""):
        raise UsageError(f"That is a worker's thread. It is deleted with thread {parent}.")
    else:
        ids = database.read(rows.with_offshoots, thread_id or "")
    found = {id: database.read(rows.hindrance, id, since is not None) for id in ids}
    free = [id for id, why in found.items() if not why]
    learned = _learned(database, free, owner) if since is None else []
    filed_by = database.read(rows.row_ids, free) + [m.id for m in learned] if thread_id else []
    if not dry_run:
        if database.redis_url and free and not database.is_sqlite:
            served.erase_events(database.redis_url.get_secret_value(), free)
        _forget(database, learned, owner)
        for at in range(0, len(free), _THREADS_A_TRANSACTION):
            batch = free[at : at + _THREADS_A_TRANSACTION]
            found |= database.write(rows.erase, batch, database.home, since)
        records.forget(database, free)
    kept = {id: why for id, why in found.items() if why}
    if owner:
        owned["store_items"] = database.write(served.store_items, owner, not dry_run)
        if not kept:  # A run at work would go with its assistant.
            owned["assistants"] = database.write(served.assistants, owner, not dry_run)
        if not dry_run:
            database.write(served.erase_refused_runs, owner)
    if not dry_run and not rows.scrub(database, filed_by):
        raise StorageError("Deleted, but a reader keeps a copy in SQLite's log. Purge again.")
    trials = _trials(database.home, since, dry_run) if thread_id is None else 0
    gone = [id for id in ids if id not in kept]
    return Purged(threads=gone, memories=len(learned), trials=trials, kept=kept, **owned)


def _trials(home: Path, since: float | None, dry_run: bool) -> int:
    """Count or delete the trials that evals left, whose real reads may hold a user's data."""
    count = 0
    for folder in home.glob("evals/*/"):
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
            for trial in folder.glob("*/"):
                if since is None or trial.stat().st_mtime < since:
                    count += 1
                    if not dry_run:
                        shutil.rmtree(trial)
    return count


def _learned(database: Database, ids: list[str], owner: Owner | None) -> list[Memory]:
    """All of the owner's memories, and any that came from these threads."""
    first = database.read(threads.get, ids[0]) if ids else None
    whose, chosen = owner or (Owner(first.tenant, first.owner) if first else Owner()), set(ids)
    if owner and owner.user is None:
        return database.read(stored.find, within=owner)
    found = database.read(stored.find, [whose, whose.shared])
    sources = ((m, {m.thread_id, *(case.thread_id for case in m.evidence)}) for m in found)
    return [memory for memory, ids in sources if ids & chosen or memory.whose == owner]


def _forget(database: Database, learned: list[Memory], owner: Owner | None) -> None:
    memory = Memories(database=database)
    for each in learned:
        if not (owner and owner.covers(each.whose)):
            memory.forget(each.id)
    if owner:
        memory.forget_owner(owner)
