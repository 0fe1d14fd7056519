"""LangGraph's own checkpointers on Surestep's database, usable from any event loop."""

import asyncio
import time
import weakref
from collections.abc import AsyncIterator
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from surestep.storage.database import Database

_SETUP_LOCK = 0x436865636B


def open_checkpointer(database: Database) -> BaseCheckpointSaver[str]:
    """A checkpointer that loads plain values and messages, and no other class."""
    database.open()
    serde = JsonPlusSerializer(allowed_msgpack_modules=None)
    with database.errors():
        return _sqlite(database, serde) if database.is_sqlite else _postgres(database, serde)


def _sqlite(database: Database, serde: JsonPlusSerializer) -> BaseCheckpointSaver[str]:
    from langgraph.checkpoint.sqlite import SqliteSaver

    class Saver(_InThreads, SqliteSaver):
        pass

    connection = database.connect_sqlite()
    connection.isolation_level = "IMMEDIATE"
    saver = Saver(connection, serde=serde)
    saver.setup()
    weakref.finalize(database, connection.close)
    return saver


def _postgres(database: Database, serde: JsonPlusSerializer) -> BaseCheckpointSaver[str]:

    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    class Saver(_InThreads, PostgresSaver):
        pass

    pool: Any = ConnectionPool(
        database.url.set(drivername="postgresql").render_as_string(hide_password=False),
        kwargs={"autocommit": True, "row_factory": dict_row},
        check=ConnectionPool.check_connection,
        min_size=1,
        max_size=4,
        open=True,
    )
    weakref.finalize(database, pool.close)
    with pool.connection() as connection:
        # Polled: a waiting lock would deadlock with the set-up's CREATE INDEX CONCURRENTLY.
        take = f"SELECT pg_try_advisory_lock({_SETUP_LOCK}) AS taken"
        while not connection.execute(take).fetchone()["taken"]:
            time.sleep(0.1)
        try:
            PostgresSaver(connection).setup()
        finally:
            connection.execute(f"SELECT pg_advisory_unlock({_SETUP_LOCK})")
    return Saver(pool, serde=serde)


class _InThreads(BaseCheckpointSaver[str]):
    """LangGraph's async savers are tied to the loop that made them. Its sync ones are not."""

    async def aget_tuple(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.get_tuple, *args, **kwargs)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for item in await asyncio.to_thread(lambda: list(self.list(*args, **kwargs))):
            yield item

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.put, *args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        await asyncio.to_thread(self.put_writes, *args, **kwargs)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def aget_delta_channel_history(self, **kwargs: Any) -> Any:
        return await asyncio.to_thread(lambda: self.get_delta_channel_history(**kwargs))
