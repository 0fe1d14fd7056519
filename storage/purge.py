"""Deleting threads whole. The ledger keeps keyed hashes of their writes, so none runs twice."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, column, delete, inspect, select, table

from surestep.state.events import Delegated
from surestep.state.owners import Owner
from surestep.state.writes import Write
from surestep.storage import (
    aliases,
    journal,
    ledger,
    processes,
    served,
    stale_copies,
    tables,
    threads,
)
from surestep.storage.database import Database
from surestep.storage.memories import empty_log
from surestep.storage.seals import HASHES, Seal, seal_occasions, seal_write

_CHECKPOINTS = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")


def of_owner(connection: Connection, owner: Owner) -> list[str]:
    ids = _ids(connection, *tables.owned_by(owner))
    return ids + served.threads_never_run(connection, owner=owner)


def has_namesake(connection: Connection, user: str) -> bool:
    """Whether any tenant has threads of a user with this name."""
    c = tables.threads.c
    return bool(_ids(connection, c.owner == user, c.tenant.is_not(None)))


def idle_since(connection: Connection, moment: float, owner: Owner | None) -> list[str]:
    """The threads not used since then. A worker's is as old as the one that it worked for."""
    c = tables.threads.c
    where = c.updated < moment, c.status != "new", *tables.owned_by(owner)
    parents = dict(connection.execute(select(c.id, c.parent).where(*where).order_by(c.id)).all())
    never_run = served.threads_never_run(connection, owner=owner, since=moment)
    busy = {id for id, parent in parents.items() if parent and parent not in parents}
    return [id for id in parents if id not in busy or not parent_of(connection, id)] + never_run


def exists(connection: Connection, thread_id: str) -> bool:
    never_run = served.threads_never_run(connection, thread_id=thread_id)
    return bool(never_run or threads.get(connection, thread_id))


def parent_of(connection: Connection, thread_id: str) -> str | None:
    """The thread that a worker's thread worked for, if that is still there."""
    first = journal.opening(connection, thread_id)
    parent = first and first.parent and threads.get(connection, first.parent.thread)
    return parent.id if parent else None


def with_offshoots(connection: Connection, thread_id: str) -> list[str]:
    """A thread, with the copies and workers that share its ledger."""
    c = tables.threads.c
    offshoots = _ids(connection, c.root == thread_id) + _ids(connection, c.parent == thread_id)
    return list(dict.fromkeys([thread_id, *offshoots]))


def row_ids(connection: Connection, thread_ids: Iterable[str]) -> list[str]:
    """The ids by which the rows of these threads are filed: their own, and their writes' hashes."""
    found = list(thread_ids)
    for write in [write for id in found for write in _writes(connection, id)]:
        found += [write.key, *filter(None, (getattr(write.identity, name) for name in HASHES))]
    return found


def hindrance(connection: Connection, thread_id: str, only_finished: bool) -> str | None:
    """Why a thread is to be kept for now. A thread and its workers' go together or not at all."""
    top = parent_of(connection, thread_id) or thread_id
    c = tables.journal.c
    events = connection.scalars(select(c.event).where(c.thread_id == top, c.kind == "delegated"))
    family = [top, *(Delegated.model_validate_json(event).thread for event in events)]
    return next(filter(None, (_hindrance(connection, id, only_finished) for id in family)), None)


def _hindrance(connection: Connection, thread_id: str, only_finished: bool) -> str | None:
    thread, writes = threads.get(connection, thread_id), _writes(connection, thread_id)
    unsettled = [write for write in writes if write.unsettled]
    at_work = threads.is_held(connection, thread_id) or (thread and thread.status == "running")
    if at_work or any(processes.is_alive(write.running_in) for write in unsettled):
        return "it is at work"
    if only_finished and unsettled:
        return "the outcome of a write is not known"
    if only_finished and thread and thread.status in ("paused", "interrupted"):
        return f"it is {thread.status}"
    return served.hindrance(connection, thread_id, only_finished)


def erase(
    connection: Connection, ids: Iterable[str], home: Path, idle_since: float | None
) -> dict[str, str | None]:
    """Delete threads. Gives each one's hindrance, or `None` if it is gone."""
    holders = [each for each in tables.metadata.sorted_tables if "thread_id" in each.c]
    saved = (*_CHECKPOINTS, *(["writes"] if connection.dialect.name == "sqlite" else []))
    if served.is_served(connection):
        saved = (*saved, "thread")  # With its runs.
    present = filter(inspect(connection).has_table, saved)
    stores: list[Any] = [*holders, *(table(name, column("thread_id")) for name in present)]
    found: dict[str, str | None] = {}
    seal = Seal(connection)
    for id in ids:
        this = tables.threads.c.id == id
        updated = connection.scalar(select(tables.threads.c.updated).where(this).with_for_update())
        used = idle_since is not None and (updated or 0) >= idle_since
        found[id] = "it was just used" if used else hindrance(connection, id, bool(idle_since))
        if found[id] is None:
            for write in _writes(connection, id):
                _strip(connection, write, home, seal)
            seal_occasions(connection, seal, tables.occasions.c.thread == id)
            for store in stores:
                connection.execute(delete(store).where(store.c.thread_id == id))
            connection.execute(tables.threads.delete().where(this))
    return found


def scrub(database: Database, ids: Collection[str] = ()) -> bool:
    """Clear what deleted rows leave in the files. False if a reader keeps SQLite's log in use.

    Given the `ids` of those rows, SQLite's file is rebuilt only if one of them has left a copy.
    """
    with database.errors(), database.open().connect() as connection:
        if not database.is_sqlite:
            servers = served.TABLES if served.is_served(connection) else ()
            ours = [*tables.metadata.tables, *_CHECKPOINTS, *servers]
            names = filter(inspect(connection).has_table, ours)
            statement = f"VACUUM {', '.join(names)}"
            connection.rollback()
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(statement)
            return True
        if ids and not empty_log(connection):
            return False
        if ids and not stale_copies.may_remain(database.url.database or "", ids):
            return True
        connection.exec_driver_sql("VACUUM")
        return empty_log(connection)


def _ids(connection: Connection, *conditions: Any) -> list[str]:
    c = tables.threads.c
    return list(connection.scalars(select(c.id).where(*conditions).order_by(c.id)))


def _writes(connection: Connection, thread_id: str) -> list[Write]:
    first = journal.opening(connection, thread_id)
    writes = ledger.of_root(connection, (first and first.root) or thread_id)
    return [write for write in writes if write.thread_id == thread_id]


def _strip(connection: Connection, write: Write, home: Path, seal: Seal) -> None:
    """Leave only sealed hashes of a write. The repeat of an unknown one will go to a person."""
    if (files := home / "undo" / write.key).exists():
        for folder in files.parent.glob(f"{write.key}*"):
            shutil.rmtree(folder)
    if write.state == "failed":
        connection.execute(tables.ledger.delete().where(tables.ledger.c.key == write.key))
        aliases.move(connection, write.key, None, seal)
        return
    bare = Write(
        **write.model_dump(include={"key", "tool", "identity", "repeat", "at"}),
        root=ledger.hashed(write.root),
        thread_id="",
        run=0,
        call="",
        args={},
        state="abandoned" if write.unsettled else write.state,
    )
    key = seal_write(connection, seal, bare.model_dump(mode="json"))
    connection.execute(tables.counts.update().filter_by(key=write.key).values(key=key))
    aliases.move(connection, write.key, key, seal)
