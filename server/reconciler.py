"""What each instance does in the background. Any number may do it at once."""

import asyncio
import json
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aegra_api.core import orm
from redis.asyncio import Redis
from redis.exceptions import ResponseError
from sqlalchemy import Connection, text

from surestep.server.events import STREAM, Event
from surestep.server.service import Service
from surestep.server.settings import Person
from surestep.state.base import digest
from surestep.state.errors import UsageError
from surestep.state.requests import Request
from surestep.storage import requests

log = logging.getLogger("surestep")
GROUP = "surestep"
_UNANSWERED_MS = 10_000
_EXPIRING = text(
    "SELECT request FROM surestep_requests "
    "WHERE outcome IS NULL AND expires <= extract(epoch FROM now())"
)
# `Owner.key`, by which Aegra knows the owner of the thread `s`.
_OWNER = "(coalesce(chr(31) || encode(convert_to(s.tenant, 'UTF8'), 'hex') || ':', '') || s.owner)"
# The decisions on the thread `s` that its run has asked for and has yet to act on. One about a dead
# claim may never be asked for, since a worker takes it up by itself.
_NOT_TAKEN_UP = """
    SELECT FROM surestep_requests r WHERE r.thread_id = s.id AND r.outcome IS NOT NULL AND (
        SELECT bool_or(kind != 'decided') AND NOT bool_or(kind = 'decided') FROM surestep_journal
        WHERE thread_id = s.id AND kind IN ('requested', 'returned', 'decided')
            AND strpos(event, r.id) > 0
    )
"""
# Paused threads with a decision that their run has not taken up, and threads that the server
# shows as waiting although they went on elsewhere. A worker's requests are its team's.
_BEHIND = text(f"""
    WITH counted AS (
        SELECT id, agent, tenant, owner, status, updated,
            (SELECT count(outcome) FROM surestep_requests WHERE thread_id = s.id) AS decided
        FROM surestep_threads s
        WHERE owner IS NOT NULL AND (status = 'paused' OR id IN (
            SELECT thread_id FROM thread WHERE status = 'interrupted'
        ))
    )
    SELECT s.*, t.metadata_json ->> 'graph_id' AS graph
    FROM counted s LEFT JOIN thread t ON t.thread_id = s.id
    WHERE coalesce(t.user_id = {_OWNER}, true) AND coalesce(t.status, '') != 'busy' AND (
        (s.status = 'paused' AND s.decided > 0 AND EXISTS ({_NOT_TAKEN_UP}))
        OR (s.status IN ('paused', 'done', 'stopped') AND t.status = 'interrupted'
            AND s.updated > extract(epoch FROM t.updated_at))
    )
""")
# Aegra gives up a run's lease even if it could not record the end, and reaps only leased runs.
_STRANDED = text(
    "UPDATE runs SET lease_expires_at = now() WHERE status = 'running' AND lease_expires_at IS NULL"
)
# After a run that failed or was cancelled, Aegra would refuse to resume a thread that still waits.
_STILL_WAITING = text(f"""
    UPDATE thread t SET status = 'interrupted' FROM surestep_threads s
    WHERE s.id = t.thread_id AND t.user_id = {_OWNER}
        AND s.status = 'paused' AND t.status IN ('idle', 'error')
""")


async def reconcile_forever(service: Service) -> None:
    async with (
        Redis.from_url(service.settings.redis, socket_timeout=10) as redis,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(_forever(lambda: _carry_on(service), pause=1))
        if service.triggers.triggers:
            tasks.create_task(_forever(lambda: _consume(service, redis), pause=0))


async def _forever(work: Callable[[], Awaitable[None]], pause: float) -> None:
    while True:
        try:
            await work()
        except Exception as error:
            log.warning("Background work failed, and will be tried again: %r", error)
            await asyncio.sleep(1)
        await asyncio.sleep(pause)


async def _carry_on(service: Service) -> None:
    """Wherever a request was decided, or if it expired, the server takes its run on."""
    await service.database.awrite(_expire)
    async with orm.get_session_maker().begin() as session:
        await session.execute(_STRANDED)
        await session.execute(_STILL_WAITING)
        behind = (await session.execute(_BEHIND)).all()
    for thread in behind:
        if (agent := service.agent_at(thread.agent) or thread.graph) in service.runners:
            once = digest(thread.id, thread.updated, thread.decided)
            owner = Person(name=thread.owner, tenant=thread.tenant)
            await service.start(agent, owner, {}, once=once, thread=thread.id, if_idle=True)


def _expire(connection: Connection) -> None:
    requests.expire(connection, map(Request.model_validate_json, connection.scalars(_EXPIRING)))


async def _consume(service: Service, redis: Redis) -> None:
    """Deliver the stream's events. Each is acknowledged once its runs are in the database."""
    with suppress(ResponseError):  # It exists, unless Redis has lost it.
        await redis.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    me = socket.gethostname()
    entries = (await redis.xautoclaim(STREAM, GROUP, me, _UNANSWERED_MS, count=100))[1]
    streams: Any = await redis.xreadgroup(GROUP, me, {STREAM: ">"}, count=100, block=2_000)
    for _, new in streams:
        entries += new
    for number, fields in entries:
        try:
            await service.deliver(_event(fields))
        except (UsageError, ValueError, RecursionError) as error:
            log.warning("Entry %s of %s was passed over: %s", number.decode(), STREAM, error)
        await redis.xack(STREAM, GROUP, number)


def _event(fields: dict[bytes, bytes]) -> Event:
    given = {name.decode(): value.decode() for name, value in fields.items()}
    return Event.parse(given | {"data": json.loads(given.get("data", "null"))})
