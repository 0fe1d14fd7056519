"""LangGraph's own checkpointers on Surestep's database, usable from any event loop."""

import asyncio
import copy
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from sqlalchemy import Connection, text

from surestep.storage.database import Database

_SETUP_LOCK = 0x436865636B


def open_checkpointer(database: Database, classes: Collection[type]) -> "Checkpointer":
    """A checkpointer that loads plain values, messages and these classes, and no other."""
    serde = JsonPlusSerializer(allowed_msgpack_modules=list(classes) or None)
    saver = database.read(_sqlite if database.is_sqlite else _postgres, serde)
    return Checkpointer(database, saver)


@dataclass
class LastSaved:
    """A thread's latest checkpoint, with its messages if they are still in memory."""

    id: str = ""
    messages: list[Any] | None = None


def latest_id(connection: Connection, thread_id: str) -> str | None:
    query = (
        "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = :id AND checkpoint_ns = ''"
    )
    found: str | None = connection.scalar(text(query), {"id": thread_id})
    return found


def _sqlite(connection: Connection, serde: JsonPlusSerializer) -> BaseCheckpointSaver[str]:
    from langgraph.checkpoint.sqlite import SqliteSaver

    saver = SqliteSaver(_driver(connection), serde=serde)
    saver.setup()
    return saver


def _postgres(connection: Connection, serde: JsonPlusSerializer) -> BaseCheckpointSaver[str]:
    from langgraph.checkpoint.postgres import PostgresSaver

    saver = PostgresSaver(_driver(connection), serde=serde)
    # In one transaction, since behind a pooler no lock can be held for longer.
    vars(saver)["MIGRATIONS"] = [step.replace(" CONCURRENTLY", "") for step in saver.MIGRATIONS]
    with connection.begin():
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})")
        saver.setup()
    return saver


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def with_async_methods(saver: BaseCheckpointSaver[Any]) -> BaseCheckpointSaver[Any]:
    """The same checkpointer for async code, which a sync one such as `SqliteSaver` refuses."""
    if isinstance(saver, InMemorySaver | _InThreads):
        return saver
    twin = object.__new__(_in_threads(cast(type, type(saver))))
    twin.__dict__ = saver.__dict__
    return twin


@cache
def _in_threads(kind: type) -> type["_InThreads"]:
    return type(kind.__name__, (_InThreads, kind), {})


class _InThreads(BaseCheckpointSaver[str]):
    """Serves each async method by the sync one."""

    async def aget_tuple(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.get_tuple, *args, **kwargs)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for item in await asyncio.to_thread(lambda: list(self.list(*args, **kwargs))):
            yield item

    async def aget_delta_channel_history(self, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.get_delta_channel_history, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.put, *args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        await asyncio.to_thread(self.put_writes, *args, **kwargs)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)


class Checkpointer(_InThreads):
    """Lends a sync saver one of the database's connections for each call.

    LangGraph's savers keep theirs, which ties them to one process and, if async, to one loop.
    """

    def __init__(self, database: Database, saver: BaseCheckpointSaver[str]) -> None:
        super().__init__(serde=saver.serde)
        self._database, self._saver = database, saver
        self._followed: dict[str, LastSaved] = {}

    @contextmanager
    def following(self, thread_id: str, last: LastSaved) -> Iterator[None]:
        """Keeps `last` up to date while a thread is held, and loads no messages that it has."""
        self._followed[thread_id] = last
        try:
            yield
        finally:
            self._followed.pop(thread_id, None)

    def _lent(self, name: str) -> Callable[..., Any]:
        def query(connection: Connection, /, *args: Any, **kwargs: Any) -> Any:
            saver = copy.copy(self._saver)
            vars(saver).update(conn=_driver(connection), lock=threading.Lock(), serde=self.serde)
            found = getattr(saver, name)(*args, **kwargs)
            return list(found) if isinstance(found, Iterator) else found

        return query

    def _save(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Flushed to disk with the journal: by the next claim, or as the lease is given up."""
        with self._database.transaction(flush=False) as connection:
            return self._lent(name)(connection, *args, **kwargs)

    def get_next_version(self, *args: Any) -> str:
        return self._saver.get_next_version(*args)

    def get_tuple(self, *args: Any, **kwargs: Any) -> Any:
        return self._database.read(self._lent("get_tuple"), *args, **kwargs)

    def list(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from self._database.read(self._lent("list"), *args, **kwargs)

    def get_delta_channel_history(self, *, config: Any, channels: Sequence[str]) -> Any:
        place = config["configurable"]
        last = self._followed.get(place["thread_id"], LastSaved())
        if (held := last.messages) and last.id == place.get("checkpoint_id"):
            return {"messages": {"seed": held, "writes": []}}
        query = self._lent("get_delta_channel_history")
        return self._database.read(query, config=config, channels=channels)

    def put(self, config: Any, checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
        if last := self._followed.get(config["configurable"]["thread_id"]):
            last.messages, last.id = None, checkpoint["id"]
        return self._save("put", config, checkpoint, *args, **kwargs)

    def put_writes(self, *args: Any, **kwargs: Any) -> None:
        self._save("put_writes", *args, **kwargs)

    def delete_thread(self, thread_id: str) -> None:
        self._database.write(self._lent("delete_thread"), thread_id)
