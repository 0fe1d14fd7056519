"""What can be done to threads with the database alone, with no agent at hand."""

import asyncio
import uuid
from collections.abc import Iterable
from contextlib import suppress

from sqlalchemy import Connection

from surestep.kernel import STOPPED, hold
from surestep.state.errors import ThreadBusy, UsageError
from surestep.state.owners import valid_name as valid_name
from surestep.state.record import Record
from surestep.storage import journal, threads
from surestep.storage.database import Database


def read_record(database: Database, thread_id: str) -> Record:
    record = database.read(journal.catch_up, Record(valid_name(thread_id, "thread_id")))
    if not record.runs:
        raise no_thread(thread_id)
    return record


async def require_thread(database: Database, thread_id: str) -> threads.ThreadRow:
    if not (thread := await database.aread(threads.get, valid_name(thread_id, "thread_id"))):
        raise no_thread(thread_id)
    return thread


def find(
    connection: Connection, thread_id: str, agent: str, tenant: str | None
) -> threads.ThreadRow:
    """A thread or, if it is another agent's, the latest of its lanes that is this one's."""
    if not (thread := threads.get(connection, valid_name(thread_id, "thread_id"))):
        raise no_thread(thread_id)
    thread.require_tenant(tenant)
    lanes = (
        []
        if thread.belongs_to(agent)
        else threads.matching(connection, threads.in_lanes(thread_id))
    )
    return next((lane for lane in lanes if lane.belongs_to(agent)), thread)


def new_or_valid(thread_id: str | None) -> str:
    return uuid.uuid4().hex[:12] if thread_id is None else valid_name(thread_id, "thread_id")


def valid_roles(roles: Iterable[str]) -> tuple[str, ...]:
    return tuple(
        valid_name(role, "A role") for role in ([roles] if isinstance(roles, str) else roles)
    )


def no_thread(thread_id: str) -> UsageError:
    return UsageError(f"There is no thread {thread_id}. `surestep runs` lists them.")


async def stop(database: Database, thread_id: str | None = None) -> list[str]:
    """Stop one thread's run, or every run. Returns the threads that had one to stop.

    A run at work elsewhere stops itself within seconds, once a write in flight has ended.
    """
    if thread_id is not None:
        await require_thread(database, thread_id)
    flagged = await database.awrite(threads.ask_to_stop, thread_id)

    async def end_if_idle(thread_id: str) -> None:
        with suppress(ThreadBusy):
            async with hold(database, thread_id, {}, wait=0.3) as thread:
                if thread.session.stop_asked and not thread.record.run.finished:
                    await thread.halt(STOPPED)

    for start in range(0, len(flagged), 16):
        await asyncio.gather(*map(end_if_idle, flagged[start : start + 16]))
    return flagged
