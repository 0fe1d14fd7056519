"""The stored format, and the way from each older version of it to this one."""

import os
from collections.abc import Callable

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    bindparam,
    event,
    select,
    text,
)

from surestep.state.errors import UsageError
from surestep.state.owners import Owner


def _to_version_2(connection: Connection) -> None:
    """Events gain fields with defaults, so the journal stays as it is."""
    from surestep.storage import from_version_1  # It needs the tables below.

    from_version_1.migrate(connection)


MIGRATIONS: list[Callable[[Connection], None]] = [_to_version_2]
"""The function at index n takes version n + 1 to version n + 2, journal events included."""

metadata = MetaData()


def _partial_index(name: str, column: str, where: str) -> Index:
    """Its condition is set late, since to name Postgres here would import all of that dialect."""
    index = Index(name, column)

    @event.listens_for(index, "before_create")
    def narrow(_: Index, connection: Connection, **__: object) -> None:
        index.dialect_options[connection.dialect.name]["where"] = text(where)

    return index


meta = Table(
    "surestep_meta",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
_META = select(meta.c.value).where(meta.c.name == bindparam("name"))

threads = Table(
    "surestep_threads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent", Text, nullable=False, default=""),
    Column("agent_name", Text),
    Column("lane", Text),
    Column("tenant", Text),
    Column("owner", Text),
    Column("status", Text, nullable=False, default="new"),
    Column("task", Text, nullable=False, default=""),
    Column("updated", Double, nullable=False, default=0),
    Column("holder", Text),
    Column("held_until", Double, nullable=False, default=0),
    Column("stop", Boolean, nullable=False, default=False),
    Column("standing", Text),
    Column("parent", Text),
    Column("root", Text),
    # What `updated` was when the thread was last measured, and last indexed for search.
    Column("measured", Double),
    Column("indexed", Double),
    _partial_index("surestep_threads_lanes", "id", "lane IS NOT NULL"),
    _partial_index("surestep_threads_parent", "parent", "parent IS NOT NULL"),
    _partial_index("surestep_threads_root", "root", "root IS NOT NULL"),
)

journal = Table(
    "surestep_journal",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("run", Integer, nullable=False),
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("event", Text, nullable=False),
)

requests = Table(
    "surestep_requests",
    metadata,
    Column("id", Text, primary_key=True),
    Column("thread_id", Text, nullable=False, index=True),
    Column("at", Double, nullable=False),
    Column("kind", Text),
    Column("tool", Text),
    Column("expires", Double),
    # For a doubt: its write's key and attempt, and whether it came from no run but a dead claim.
    Column("claim", Text),
    Column("attempt", Integer),
    Column("surfaced", Boolean),
    Column("outcome", Text),
    Column("words", Text),
    Column("request", Text, nullable=False),
    _partial_index("surestep_requests_open", "at", "outcome IS NULL"),
    _partial_index("surestep_requests_claim", "claim", "claim IS NOT NULL"),
)

ledger = Table(
    "surestep_ledger",
    metadata,
    Column("key", Text, primary_key=True),
    Column("root", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("exact", Text, nullable=False),
    Column("gist", Text, nullable=False),
    Column("once", Text, unique=True),
    Column("state", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("at", Double, nullable=False),
    Column("write", Text, nullable=False),
    Index("surestep_ledger_exact", "root", "exact"),
    Index("surestep_ledger_gist", "root", "gist"),
    Index("surestep_ledger_state", "state", "root"),
    Index("surestep_ledger_at", "at"),
)

aliases = Table(
    "surestep_aliases",
    metadata,
    Column("alias", Text, primary_key=True),
    Column("key", Text, primary_key=True, index=True),
)

counts = Table(
    "surestep_counts",
    metadata,
    Column("cap", Text, primary_key=True),
    Column("key", Text, primary_key=True, index=True),
    Column("bucket", Text, nullable=False),
    Column("amount", Text, nullable=False),
    Column("at", Double, nullable=False),
    Index("surestep_counts_bucket", "bucket", "at"),
    Index("surestep_counts_at", "cap", "at"),
)

# The ticks and events that started a server's runs. No column is called thread_id: a row outlives
# its thread's purge, so that nothing starts again.
occasions = Table(
    "surestep_occasions",
    metadata,
    Column("key", Text, primary_key=True),
    Column("thread", Text, nullable=False, index=True),
    Column("hops", Integer, nullable=False),
)

memories = Table(
    "surestep_memories",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("expires", Double),
    Column("memory", Text, nullable=False),
    Column("first_version", Text),
    _partial_index("surestep_memories_versions", "first_version", "first_version IS NOT NULL"),
    Index("surestep_memories_kind", "owner", "kind"),
    Index("surestep_memories_key", "owner", "key"),
    Index("surestep_memories_expires", "owner", "expires"),
)

memory_revisions = Table(
    "surestep_shelves",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("revision", Text, nullable=False),
)

lesson_trials = Table(
    "surestep_lesson_trials",
    metadata,
    Column("lesson", Text, primary_key=True),
    Column("thread_id", Text, primary_key=True, index=True),
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("helped", Boolean),
)

ratings = Table(
    "surestep_ratings",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("rater", Text, primary_key=True),
    Column("good", Boolean, nullable=False),
    Column("note", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("reviewer", Text),
)

answers = Table(
    "surestep_answers",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("question", Text, nullable=False, index=True),
    Column("expires", Double, nullable=False, index=True),
)

notices = Table(
    "surestep_notices",
    metadata,
    Column("request", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("thread_id", Text, nullable=False, index=True),
    Column("due", Double, nullable=False),
    sqlite_with_rowid=False,
)

# This and the next two are made from the journal, by `storage/indexing.py`.
search = Table(
    "surestep_search",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("owner", Text),
    Column("size", Integer, nullable=False),
    Column("words", Text, nullable=False),
    Column("hidden", Text, nullable=False),
)

run_measures = Table(
    "surestep_run_measures",
    metadata,
    Column("at", Double, primary_key=True),
    Column("thread_id", Text, primary_key=True, index=True),
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("tenant", Text),
    Column("owner", Text),
    Column("kind", Text, nullable=False),
    Column("standing", Text, nullable=False),
    Column("steps", Integer, nullable=False),
    Column("useful", Integer, nullable=False),
    Column("judged", Integer, nullable=False),
    Column("correct", Integer, nullable=False),
    Column("asked", Integer, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("cost", Double),
    Column("seconds", Double, nullable=False),
    sqlite_with_rowid=False,
)

# A run's part in a tool, a step's number or a verdict in shadow mode. The key is in the order in
# which they are summed, so SQLite has nothing to sort.
part_measures = Table(
    "surestep_part_measures",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("part", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("thread_id", Text, primary_key=True, index=True),
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("tenant", Text),
    Column("owner", Text),
    Column("times", Integer, nullable=False),
    Column("judged", Integer),
    Column("correct", Integer),
    Column("errors", Integer),
    Column("asked", Integer),
    Column("tokens", BigInteger),
    Column("timed", Integer),
    Column("seconds", Double),
    sqlite_with_rowid=False,
)

workspaces = Table(
    "surestep_workspaces",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("author", Text, nullable=False),
    Column("child", Text, nullable=False),
    Column("value", Text, nullable=False),
)


def owned_by(owner: Owner | None, table: Table = threads) -> list[ColumnElement[bool]]:
    """Conditions for the rows of a user or a whole tenant. With `None`, for all rows."""
    if owner is None:
        return []
    of_user = [] if owner.user is None else [table.c.owner == owner.user]
    return [table.c.tenant == owner.tenant, *of_user]


def random_key(connection: Connection, name: str) -> bytes:
    """One of the database's own keys. Each is made as it is opened, while no rival can."""
    if (key := connection.scalar(_META, {"name": name})) is None:
        connection.execute(meta.insert().values(name=name, value=(key := os.urandom(32).hex())))
    return bytes.fromhex(key)


def upgrade(connection: Connection) -> None:
    """Create the tables or bring them up to date, inside the caller's transaction."""
    current = len(MIGRATIONS) + 1
    meta.create(connection, checkfirst=True)
    stored = connection.scalar(_META, {"name": "version"})
    if stored is None:
        connection.execute(meta.insert().values(name="version", value=str(current)))
    elif int(stored) > current:
        raise UsageError(
            f"The database has format {stored}, and this Surestep reads up to {current}. "
            "Upgrade Surestep."
        )
    elif int(stored) < current:
        for migrate in MIGRATIONS[int(stored) - 1 :]:
            migrate(connection)
        connection.execute(meta.update().filter_by(name="version").values(value=str(current)))
    metadata.create_all(connection)
