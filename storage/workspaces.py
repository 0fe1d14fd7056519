"""A team's workspace. Versions are only added, so of two writes from one version, one wins."""

import json
from typing import Any

from sqlalchemy import Connection, func, select

from surestep.state import limits
from surestep.state.base import clean, depth
from surestep.state.errors import Conflict, UsageError
from surestep.state.messages import WorkspaceEntry
from surestep.storage.database import Database, insert_if_new
from surestep.storage.tables import threads, workspaces

_C = workspaces.c


class Workspace:
    """The values that the workers on one thread share. Safe from any number of processes."""

    def __init__(self, database: Database, thread_id: str) -> None:
        self._database, self._thread_id = database, thread_id

    def get(self, key: str) -> WorkspaceEntry | None:
        """A key's latest version."""
        return self._database.read(get, self._thread_id, key)

    def put(self, key: str, value: Any, *, version: int = 0, author: str = "") -> WorkspaceEntry:
        """Write a JSON value after the `version` that was read, which is 0 for a new key.

        Raises `Conflict`, and changes nothing, if that version is not the latest.
        """
        if type(version) is not int or not isinstance(author, str):
            raise UsageError("version must be a whole number, and author must be text.")
        entry = WorkspaceEntry(key=valid_key(key), value=value, version=version + 1, author=author)
        return self._database.write(put, self._thread_id, entry)

    def versions(self) -> dict[str, int]:
        """Each key, with its latest version."""
        return self._database.read(versions, self._thread_id)


def valid_key(key: object) -> str:
    if not (isinstance(key, str) and 0 < len(key) <= limits.NAME_CHARS and key.isprintable()):
        raise UsageError(f"A key must be one line of 1 to {limits.NAME_CHARS} characters.")
    return key


def get(connection: Connection, thread_id: str, key: str) -> WorkspaceEntry | None:
    query = select(_C.key, _C.value, _C.version, _C.author, _C.child)
    query = query.where(_C.thread_id == thread_id, _C.key == valid_key(key))
    row = connection.execute(query.order_by(_C.version.desc()).limit(1)).first()
    return WorkspaceEntry(**row._asdict() | {"value": json.loads(row.value)}) if row else None


def versions(connection: Connection, thread_id: str, child: str | None = None) -> dict[str, int]:
    """All keys, or those that one worker's thread wrote."""
    query = select(_C.key, func.max(_C.version)).where(_C.thread_id == thread_id)
    query = query if child is None else query.where(_C.child == child)
    return dict(sorted((key, last) for key, last in connection.execute(query.group_by(_C.key))))


def put(connection: Connection, thread_id: str, entry: WorkspaceEntry) -> WorkspaceEntry:
    """A worker's write that is made again after a crash is no conflict with itself."""
    key, value = valid_key(entry.key), _stored(entry.value)
    # The lock keeps a purge from passing between this look and the write.
    thread = select(threads.c.id).where(threads.c.id == thread_id)
    if connection.scalar(thread.with_for_update(read=True, key_share=True)) is None:
        raise UsageError(f"There is no thread {thread_id}.")
    this = (_C.thread_id == thread_id, _C.key == key)
    latest = select(func.coalesce(func.max(_C.version), 0)).where(*this)
    author = clean(entry.author).replace("\0", "")[: limits.NAME_CHARS]
    row = entry.model_dump(include={"key", "version", "child"}) | {"value": value, "author": author}
    follows = connection.scalar(latest) == entry.version - 1
    if follows and insert_if_new(connection, workspaces, thread_id=thread_id, **row):
        return entry
    mine = select(_C.version).where(*this, _C.child == entry.child, _C.value == value)
    if entry.child and entry.version in set(connection.scalars(mine)):
        return entry
    now = connection.scalar(latest)
    raise Conflict(
        f"{key} is at version {now}, not {entry.version - 1}, so nothing was written. "
        "Read it, merge your change in, and write with the version that you read."
    )


def _stored(value: Any) -> str:
    if depth(value, limits.NESTING) > limits.NESTING:
        raise UsageError(f"A value may nest {limits.NESTING} levels deep at most.")
    try:
        text = clean(json.dumps(value, ensure_ascii=False, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"A value must be JSON: {error}.") from None
    if len(text) > limits.ARGUMENT_CHARS:
        raise UsageError(f"A value may have {limits.ARGUMENT_CHARS:,} characters at most.")
    return text
