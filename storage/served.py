"""What `surestep serve` keeps of a user or a thread outside Surestep's own tables.

Aegra's tables are named here by hand, since a purge may run where Aegra is not installed. Its
`user_id` is an `Owner.key`.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, column, delete, extract, func, inspect, or_, select, table

from surestep.state.errors import StorageError
from surestep.state.owners import Owner
from surestep.storage import tables
from surestep.storage.memories import covered_by

STREAM = "surestep:events"
TABLES = ("thread", "runs", "crons", "store", "assistant", "assistant_versions")
_ENTRIES_A_READ = 1000
_threads = table("thread", column("thread_id"), column("user_id"), column("updated_at"))
_runs = table("runs", column("thread_id"), column("status"), column("lease_expires_at"))
_crons = table("crons", column("user_id"), column("thread_id"))
_assistants = table("assistant", column("user_id"))
_store = table("store", column("prefix"))
_started = select(tables.threads.c.id).where(tables.threads.c.status != "new")


def is_served(connection: Connection) -> bool:
    is_postgres = connection.dialect.name != "sqlite"
    return is_postgres and set(TABLES) <= set(inspect(connection).get_table_names())


def threads_never_run(
    connection: Connection,
    *,
    thread_id: str | None = None,
    owner: Owner | None = None,
    since: float | None = None,
) -> list[str]:
    """Aegra's threads with no journal. They hold metadata, state and refused messages."""
    c = _threads.c
    query = select(c.thread_id).where(c.thread_id.not_in(_started)).order_by(c.thread_id)
    if since is not None:
        query = query.where(extract("epoch", c.updated_at) < since)
    if thread_id is not None:
        query = query.where(c.thread_id == thread_id)
    if owner is not None:
        query = query.where(covered_by(owner, c.user_id))
    return list(connection.scalars(query)) if is_served(connection) else []


def hindrance(connection: Connection, thread_id: str, only_finished: bool) -> str | None:
    """Why a thread is to be kept. No instance takes up a run of it while this transaction lasts."""
    if not is_served(connection):
        return None
    c = _runs.c
    taken = (c.status == "running") & (c.lease_expires_at > func.now())
    open_runs = select(taken).where(c.thread_id == thread_id, c.status.in_(["pending", "running"]))
    found = connection.scalars(open_runs.with_for_update()).all()
    if any(found) or (found and only_finished):
        return "it is at work"
    is_scheduled = _count(connection, _crons, _crons.c.thread_id == thread_id, erase=False)
    return "a schedule runs on it" if only_finished and is_scheduled else None


def schedules(connection: Connection, owner: Owner, erase: bool) -> int:
    return _count(connection, _crons, covered_by(owner, _crons.c.user_id), erase)


def store_items(connection: Connection, owner: Owner, erase: bool) -> int:
    """Count or erase an owner's items. A name with a dot has none: `li.wei` would reach `li`'s."""
    prefix, own = _store.c.prefix, f"users.{owner.key}"
    below = f"{own}." if owner.user else own
    theirs = or_(prefix == own, prefix.startswith(below, autoescape=True))
    return 0 if "." in owner.key else _count(connection, _store, theirs, erase)


def assistants(connection: Connection, owner: Owner, erase: bool) -> int:
    """Count or erase an owner's, with their versions and runs. The server's own are `system`'s."""
    theirs = covered_by(owner, _assistants.c.user_id)
    return 0 if owner.key == "system" else _count(connection, _assistants, theirs, erase)


def erase_refused_runs(connection: Connection, owner: Owner) -> None:
    """Erase what an owner sent under the id of another's thread. That thread itself stays."""
    c, own = _threads.c, _started.where(*tables.owned_by(owner))
    on_others = c.thread_id.in_(_started) & c.thread_id.not_in(own)
    _count(connection, _threads, covered_by(owner, c.user_id) & on_others)


def erase_events(url: str, thread_ids: Collection[str]) -> None:
    """Erase what these threads published, which holds their answers and could start new runs."""
    try:
        import redis
    except ImportError:
        why = "A Redis URL is set, but purging its events needs the `server` extra of surestep."
        raise StorageError(why) from None

    wanted, after = {id.encode() for id in thread_ids}, b"-"
    try:
        with redis.Redis.from_url(url, socket_timeout=10) as sync:
            client: Any = sync
            while entries := client.xrange(STREAM, after, count=_ENTRIES_A_READ):
                if found := [id for id, fields in entries if fields.get(b"thread") in wanted]:
                    client.xdel(STREAM, *found)
                after = b"(" + entries[-1][0]
    except (redis.RedisError, ValueError) as error:
        raise StorageError(f"No thread was deleted, since Redis cannot be used: {error}") from None


def _count(connection: Connection, rows: Any, which: Any, erase: bool = True) -> int:
    if not is_served(connection):
        return 0
    if erase:
        return connection.execute(delete(rows).where(which)).rowcount
    return connection.scalar(select(func.count()).select_from(rows).where(which)) or 0
