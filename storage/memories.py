"""Memories in the database. Each owner has a revision, by which any process sees a change."""

import json
import time
import uuid
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, select

from surestep.state.memories import SEARCHED, Kind, Memory, Status
from surestep.state.owners import Owner
from surestep.storage.database import insert_if_new
from surestep.storage.tables import lesson_trials, memories, memory_revisions, meta

_BATCH = 500
_LISTED = 32


def salt(connection: Connection) -> str:
    """What tells this database's collections from another's on one Chroma server."""
    insert_if_new(connection, meta, name="memory_salt", value=uuid.uuid4().hex)
    return str(connection.scalar(select(meta.c.value).where(meta.c.name == "memory_salt")))


def revisions(connection: Connection, owners: Sequence[Owner]) -> dict[Owner, str]:
    """For those of the owners who have had a memory other than a recipe."""
    rows = connection.execute(
        select(memory_revisions).where(memory_revisions.c.owner.in_([o.key for o in owners]))
    )
    return {Owner.of_key(row.owner): row.revision for row in rows}


def owners(connection: Connection) -> list[Owner]:
    return list(map(Owner.of_key, connection.scalars(select(memory_revisions.c.owner))))


def lock(connection: Connection, owner: Owner) -> None:
    """Make rival writers of an owner's memories wait until this one commits."""
    own = memory_revisions.update().where(memory_revisions.c.owner == owner.key)
    while not connection.execute(own.values(revision=memory_revisions.c.revision)).rowcount:
        insert_if_new(connection, memory_revisions, owner=owner.key, revision=uuid.uuid4().hex)


def revise(connection: Connection, owner: Owner, changed: Collection[str] | None = None) -> None:
    """Mark an owner's memories as changed: all of them, or those with these ids.

    A revision lists the latest changes, newest first, so that a reader need load only those.
    """
    lock(connection, owner)
    steps: list[list[str]] = [[uuid.uuid4().hex]]
    if changed is not None and len(changed) <= _LISTED:
        steps = [[*steps[0], *changed], *_steps(revisions(connection, [owner])[owner])[:_LISTED]]
    own = memory_revisions.update().where(memory_revisions.c.owner == owner.key)
    connection.execute(own.values(revision=json.dumps(steps)))


def changed_since(earlier: str, revision: str) -> set[str] | None:
    """The ids that differ between two revisions, or `None` if the later does not reach back."""
    mark, changed = _steps(earlier)[0][0], set[str]()
    for step, *ids in _steps(revision):
        if step == mark:
            return changed
        changed.update(ids)
    return None


def _steps(revision: str) -> list[list[str]]:
    return json.loads(revision) if revision.startswith("[") else [[revision]]


def find(
    connection: Connection,
    owners: Sequence[Owner] | None = None,
    kinds: Sequence[Kind] | None = None,
    status: Status | None = None,
    *,
    keyed: bool = False,
    key: str | None = None,
    within: Owner | None = None,
    limit: int | None = None,
) -> list[Memory]:
    """Memories that have not expired, oldest first. `None` leaves a column open.

    With a `limit` they are any that fit, not the oldest.
    """
    c = memories.c
    query = select(c.memory).where(_is_current())
    if owners is not None:
        query = query.where(c.owner.in_([owner.key for owner in owners]))
    if within is not None:
        query = query.where(covered_by(within, c.owner))
    if kinds is not None:
        query = query.where(c.kind.in_(kinds))
    if status is not None:
        query = query.where(c.status == status)
    if keyed:
        query = query.where(c.key > "")
    if key is not None:
        query = query.where(c.key == key)
    return _oldest_first(connection.scalars(query.limit(limit)))


def of_lineage(connection: Connection, owner: Owner, first: str) -> list[Memory]:
    """The memory with this id and those that descend from it, if unexpired. Oldest first."""
    c = memories.c
    query = select(c.memory).where((c.id == first) | (c.first_version == first), _is_current())
    return [memory for memory in _oldest_first(connection.scalars(query)) if memory.whose == owner]


def _is_current() -> ColumnElement[bool]:
    return memories.c.expires.is_(None) | (memories.c.expires > time.time())


def _oldest_first(rows: Iterable[str]) -> list[Memory]:
    return sorted(map(Memory.model_validate_json, rows), key=lambda m: (m.at, m.place, m.id))


def get_many(connection: Connection, ids: Collection[str]) -> list[Memory]:
    rows = connection.scalars(select(memories.c.memory).where(memories.c.id.in_(ids)))
    return list(map(Memory.model_validate_json, rows))


def get(connection: Connection, id: str) -> Memory | None:
    stored = connection.scalar(select(memories.c.memory).where(memories.c.id == id))
    return Memory.model_validate_json(stored) if stored else None


def put(connection: Connection, given: Sequence[Memory]) -> None:
    rows = [
        memory.model_dump(include={"id", "kind", "key", "status", "source"})
        | {
            "owner": memory.whose.key,
            "first_version": memory.first_version or None,
            "at": memory.at.timestamp(),
            "expires": memory.expires and memory.expires.timestamp(),
            "memory": memory.model_dump_json(exclude_defaults=True),
        }
        for memory in {memory.id: memory for memory in given}.values()
    ]
    for at in range(0, len(rows), _BATCH):
        batch = rows[at : at + _BATCH]
        _delete(connection, memories.c.id.in_([row["id"] for row in batch]))
        if others := [row for row in batch if row["kind"] != "recipe"]:
            connection.execute(memories.insert(), others)
        for row in batch:
            if row["kind"] == "recipe":  # No revision keeps its writers apart, and any will do.
                insert_if_new(connection, memories, **row)


def delete(connection: Connection, id: str) -> Memory | None:
    if (memory := get(connection, id)) and memory.kind in SEARCHED:
        revise(connection, memory.whose)
    _delete(connection, memories.c.id == id)
    connection.execute(lesson_trials.delete().where(lesson_trials.c.lesson == id))
    return memory


def delete_expired(connection: Connection, owner: Owner) -> list[str]:
    """Returns their ids."""
    expired = memories.c.owner == owner.key, memories.c.expires <= time.time()
    return list(connection.scalars(memories.delete().where(*expired).returning(memories.c.id)))


def delete_document(connection: Connection, owner: Owner, name: str) -> int:
    revise(connection, owner)
    c = memories.c
    return _delete(connection, c.owner == owner.key, c.kind == "knowledge", c.source == name)


def delete_owner(connection: Connection, owner: Owner) -> int:
    """Delete all memories of a user, or of a tenant with all of its users."""
    connection.execute(memory_revisions.delete().where(covered_by(owner, memory_revisions.c.owner)))
    return _delete(connection, covered_by(owner, memories.c.owner))


def covered_by(owner: Owner, keys: ColumnElement[str]) -> ColumnElement[bool]:
    """Match a column of owners' keys with one user's, or with all of a named tenant's."""
    is_tenant = owner.tenant is not None and owner.user is None
    return keys.startswith(owner.key) if is_tenant else keys == owner.key


def empty_log(connection: Connection) -> bool:
    """Clear deleted rows out of SQLite's write-ahead log. False if a reader is in the way."""
    if connection.dialect.name != "sqlite":
        return True
    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def _delete(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return connection.execute(memories.delete().where(*conditions)).rowcount
