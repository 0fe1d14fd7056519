"""Replaces the few functions of Aegra whose behaviour would break a promise."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

import asyncpg
import psycopg
from aegra_api.api import crons
from aegra_api.core import orm
from aegra_api.models.crons import CronUpdate
from aegra_api.services import cron_service, run_executor
from aegra_api.services.cron_scheduler import CronScheduler
from aegra_api.services.cron_service import CronService
from redis.exceptions import RedisError
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from tenacity import (
    RetryCallState,
    retry,
    retry_if_exception,
    stop_after_delay,
    wait_random_exponential,
)

from surestep.server.schedules import first_showing, next_tick
from surestep.server.service import Service
from surestep.state.base import digest
from surestep.state.errors import StorageError, ThreadBusy, UsageError
from surestep.state.events import TriggerInput
from surestep.state.owners import Owner
from surestep.storage import threads

log = logging.getLogger("surestep")
OUTAGE_SECONDS = 600
_Errors = tuple[type[BaseException], ...]
_IN_A_GRAPH: _Errors = (psycopg.OperationalError, RedisError, StorageError, ThreadBusy)
"""How an outage shows in a graph. An `OSError` there comes from the application's own code."""
_LOST = (asyncpg.PostgresConnectionError, asyncpg.OperatorInterventionError, OSError, PoolTimeout)


def apply_patches(service: Service) -> None:
    stream_graph = _patient(run_executor._stream_graph, _IN_A_GRAPH)

    async def run(job: Any) -> Any:
        await _patient(_require_own_thread)(service, job)
        result = await stream_graph(_with_message_ids(job))
        await _patient(service.announce)(job.identity.graph_id, job.identity.thread_id)
        return result

    async def fire(session: Any, cron: Any) -> None:
        # Locked until the tick has its run, so that a purge either prevents that run or finds it.
        this = select(orm.Cron.cron_id).filter_by(cron_id=cron.cron_id).with_for_update()
        if await session.scalar(this):
            await _fire(service, cron)
        await CronService(session).advance_next_run(cron)

    run_executor._stream_graph = run
    run_executor.start_run = _patient(run_executor.start_run)
    run_executor.finalize_run = _patient(run_executor.finalize_run)
    CronScheduler._fire_cron = staticmethod(fire)
    crons._create_cron_atomic = _create_cron
    cron_service._compute_next_run = next_tick


def _patient(
    work: Callable[..., Awaitable[Any]], passing: _Errors = (*_LOST, *_IN_A_GRAPH)
) -> Callable[..., Awaitable[Any]]:
    """Retry work through an outage, which would fail the run. The journal makes that safe."""
    return retry(
        retry=retry_if_exception(lambda error: _is_passing(error, passing)),
        wait=wait_random_exponential(0.5, max=4),
        stop=stop_after_delay(OUTAGE_SECONDS),
        retry_error_callback=_give_up,
    )(work)


def _is_passing(error: BaseException | None, passing: _Errors) -> bool:
    """A `UsageError` is the application's to mend, as when its context cannot reach a service."""
    if error is None or isinstance(error, UsageError):
        return False
    if isinstance(error, DBAPIError) and error.connection_invalidated:
        return True
    return isinstance(error, passing) or _is_passing(error.__cause__, passing)


def _give_up(tries: RetryCallState) -> NoReturn:
    """Clients are shown an error's text, which would name the database's user, host and port."""
    error = tries.outcome.exception() if tries.outcome else None
    if isinstance(error, ThreadBusy):
        raise error
    raise StorageError("A service could not be reached. The log says which.") from error


async def _require_own_thread(service: Service, job: Any) -> None:
    """Refuse a run on another's thread. Aegra knows of no deleted thread, nor of a script's."""
    thread = await service.database.aread(threads.get, job.identity.thread_id)
    if thread and Owner(thread.tenant, thread.owner).key != job.user.identity:
        raise UsageError(f"Thread {thread.id} belongs to another user.")
    # An approval is for one agent's tool, and not for another's of the same name.
    own = thread and service.agent_at(thread.agent)
    if own and service.runners[own] is not service.runners[job.identity.graph_id]:
        raise UsageError(f"This thread belongs to the agent {own}. Name that one.")


def _with_message_ids(job: Any) -> Any:
    """Give each message an id, or it would start anew when a crashed run is sent again."""
    given = job.execution.input_data or {}
    if not (messages := given.get("messages")):
        return job
    named = [
        _named(message, f"{job.identity.run_id}-{place}")
        for place, message in enumerate(messages if isinstance(messages, list) else [messages])
    ]
    execution = job.execution.model_copy(update={"input_data": given | {"messages": named}})
    return job.model_copy(update={"execution": execution})


def _named(message: Any, id: str) -> Any:
    match message:
        case str():
            return {"role": "user", "content": message, "id": id}
        case [role, content]:
            return {"role": role, "content": content, "id": id}
        case dict():
            return message | {"id": message.get("id") or id}
    return message


async def _fire(service: Service, cron: Any) -> None:
    """Start a tick's run. Aegra's own can fire twice, drops roles and deletes a paused thread."""
    tick, payload = cron.next_run_date, cron.payload or {}
    if cron.end_time and tick > cron.end_time:
        return
    if not (person := service.settings.named(Owner.of_key(cron.user_id))):
        log.warning("Schedule %s did not run: its user has no token.", cron.cron_id)
        return
    day = tick.astimezone(zone := ZoneInfo(payload.get("timezone") or "UTC"))
    await service.start(
        cron.assistant_id,
        person,
        payload.get("input") or {},
        once=digest(cron.cron_id, first_showing(cron.schedule, tick, zone).timestamp()),
        thread=cron.thread_id,
        occasion=TriggerInput(today=f"{day:%A %Y-%m-%d}"),
    )


async def _create_cron(request: Any, user: Any, service: Any, _: Any, **where: Any) -> Any:
    """Create a schedule. Aegra's own runs the job at once, and skips its first tick."""
    idle = request.model_copy(update={"enabled": False})
    cron = await service.create_cron(idle, user.identity, **where)
    wanted = CronUpdate(enabled=request.enabled is not False)
    return await service.update_cron(cron.cron_id, wanted, user.identity)
