"""The database: SQLite by default, Postgres by URL. It is opened on first use."""

import asyncio
import os
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_random

from surestep.state.errors import StorageError, UsageError
from surestep.state.forking import on_fork
from surestep.state.mask import Mask
from surestep.state.settings import Settings
from surestep.storage import tables
from surestep.storage.seals import Seal

P = ParamSpec("P")
T = TypeVar("T")
_WAIT_SECONDS = 30
FROZEN_SECONDS = 10.0
_UPGRADE_LOCK = 0x5375726573746570


class Database:
    """Runs queries, each a plain function of a connection, in a transaction of its own."""

    def __init__(self, settings: Settings) -> None:
        self.home = settings.home.expanduser().absolute()
        given = settings.database_url
        default = URL.create("sqlite", database=str(self.home / "surestep.db"))
        self.url = _parse(given.get_secret_value()) if given else default
        self.is_sqlite = self.url.drivername == "sqlite"
        self.redis_url = settings.redis_url
        """Where a server keeps this database's events, for a purge to find."""
        self.is_replay = False
        """Its runs are replays: no real tool runs for them, and no collector hears of them."""
        self._masks, self._mask = settings.mask, Mask(None)
        self._engine: Engine | None = None
        self._new_locks()
        _databases.add(self)

    def _new_locks(self) -> None:
        self._opening = threading.Lock()
        # SQLite makes rival writers sleep and poll. Within a process they can queue.
        self._writing = threading.RLock()

    @property
    def mask(self) -> Mask:
        """The same in every process that uses this database, which keeps its key."""
        if self._engine is None:
            self.open()
        return self._mask

    @contextmanager
    def transaction(self, flush: bool = True) -> Iterator[Connection]:
        """Without `flush` it survives a crash, and a power cut only once a later one has it."""
        with self.errors(), self.open().connect() as connection:
            if self.is_sqlite:
                driver: Any = connection.connection.driver_connection
                driver.execute(f"PRAGMA synchronous={'FULL' if flush else 'NORMAL'}")
                with self._writing, connection.begin():
                    driver.execute("BEGIN IMMEDIATE")
                    yield connection
            else:
                with connection.begin():
                    # Or a process that froze here would keep its rows from all others for good.
                    limit = f"idle_in_transaction_session_timeout = {int(FROZEN_SECONDS * 1000)}"
                    connection.exec_driver_sql(f"SET LOCAL {limit}")
                    yield connection

    def write(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with self.transaction() as connection:
            return query(connection, *args, **kwargs)

    def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with self.errors(), self.open().connect() as connection:
            return query(connection, *args, **kwargs)

    async def awrite(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.to_thread(lambda: self.write(query, *args, **kwargs))

    async def aread(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.to_thread(lambda: self.read(query, *args, **kwargs))

    def open(self) -> Engine:
        with self._opening, self.errors():
            if self._engine is None:
                engine = self._connect()
                with engine.begin() as connection:
                    lock = f"SELECT pg_advisory_xact_lock({_UPGRADE_LOCK})"
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else lock)
                    tables.upgrade(connection)
                    Seal(connection)  # Its key is made now, while no rival can.
                    if self._masks:
                        self._mask = Mask(tables.random_key(connection, "mask_key"))
                self._engine = engine
            return self._engine

    def close(self) -> None:
        with self._opening:
            if self._engine:
                self._engine.dispose()
            self._engine = None

    def connect_sqlite(self) -> sqlite3.Connection:
        """A connection to a file that only its owner can read, and that survives a power cut."""
        path = Path(self.url.database or "")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # Closing any handle on an open database would drop its locks.
            if path.parent == self.home and not any(self.home.iterdir()):
                with suppress(PermissionError):  # A mounted volume may be someone else's.
                    self.home.chmod(0o700)
            os.close(os.open(path, os.O_CREAT, 0o600))
        connection = sqlite3.connect(
            path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        # Switching a new file to WAL does not wait for a rival as other statements do.
        Retrying(
            retry=retry_if_exception_message(match=".*locked"),
            stop=stop_after_delay(_WAIT_SECONDS),
            wait=wait_random(0.01, 0.1),
            reraise=True,
        )(connection.execute, "PRAGMA journal_mode=WAL")
        connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        connection.execute("PRAGMA fullfsync=ON")  # On macOS, `fsync` stops at the disk's cache.
        return connection

    def _connect(self) -> Engine:
        shared: dict[str, Any] = {"hide_parameters": True, "pool_size": 10, "max_overflow": 30}
        if self.is_sqlite:
            return create_engine(self.url, creator=self.connect_sqlite, **shared)
        try:
            # A pooler may give each transaction another session, without what one has prepared.
            driver = {"connect_timeout": 10, "prepare_threshold": None}
            return create_engine(self.url, pool_pre_ping=True, connect_args=driver, **shared)
        except ImportError:
            raise UsageError("Postgres needs the `postgres` extra of surestep.") from None

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except (DBAPIError, PoolTimeout, OSError, self._driver_error()) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            where = self.url.set(query={}).render_as_string()
            public = "The database cannot be reached. The server's log says why."
            raise StorageError(f"Cannot use the database at {where}: {cause}", public) from error

    def _driver_error(self) -> type[Exception]:
        """The checkpointer uses the driver's own connections."""
        error: type[Exception] = getattr(sys.modules.get("psycopg"), "Error", sqlite3.Error)
        return sqlite3.Error if self.is_sqlite else error


_databases: WeakSet[Database] = WeakSet()


def _before_fork() -> None:
    """A SQLite connection that is carried into a child confuses its locks there, even unused."""
    for database in list(_databases):
        if database._engine:
            database._engine.dispose()


def _after_fork() -> None:
    for database in _databases:
        database._new_locks()
        if database._engine:
            database._engine.dispose(close=False)


on_fork(before=_before_fork, after_in_child=_after_fork)


def insert_if_new(connection: Connection, table: Table, **values: Any) -> bool:
    """Insert a row unless it clashes with a unique column. Says whether it was inserted."""
    statement: Insert
    if connection.dialect.name == "sqlite":
        statement = table.insert().prefix_with("OR IGNORE")
    else:
        from sqlalchemy.dialects.postgresql import insert

        statement = insert(table).on_conflict_do_nothing()
    counted = statement.execution_options(preserve_rowcount=True)
    return connection.execute(counted, values).rowcount == 1


def _parse(text: str) -> URL:
    usage = "The database URL must look like postgresql://user@host/name or sqlite:///path."
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise UsageError(usage) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(Path(url.database or "").absolute()))
    raise UsageError(usage)
