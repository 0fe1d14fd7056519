"""The served agents, and the runs that the server starts by itself. Aegra queues and runs them."""

import logging
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aegra_api.core import orm
from aegra_api.core.redis_manager import redis_manager
from aegra_api.models import RunCreate, User
from aegra_api.services.run_preparation import _prepare_run
from redis.exceptions import RedisError
from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from surestep.runtime.runner import Runner
from surestep.server.events import DATA_CHARS, KEPT, STREAM, Event
from surestep.server.settings import Person, ServerSettings
from surestep.server.triggers import Triggers
from surestep.state.base import digest, shorten, to_json
from surestep.state.errors import UsageError
from surestep.state.events import TriggerInput
from surestep.state.record import Record
from surestep.state.run import run_of
from surestep.storage import journal
from surestep.storage.database import Database
from surestep.storage.seals import Seal
from surestep.storage.tables import occasions

log = logging.getLogger("surestep")
HOPS = 10
"""The longest chain of runs in which each one's event starts the next."""


@dataclass(frozen=True)
class Service:
    settings: ServerSettings
    database: Database
    runners: dict[str, Runner]
    """By their names in `langgraph.json`."""
    triggers: Triggers

    def agent_at(self, source: str) -> str | None:
        """The name of the agent that a thread remembers, unless it came from another path."""
        return next((name for name, r in self.runners.items() if r.setup.source == source), None)

    async def start(
        self,
        agent: str,
        person: Person,
        given: dict[str, Any],
        *,
        once: str,
        thread: str | None = None,
        occasion: TriggerInput | None = None,
        hops: int = 0,
        if_idle: bool = False,
    ) -> str:
        """Start a run unless one was started with the same `once`.

        Gives the thread of either, or nothing if that has been purged. A run that only carries a
        thread on is started `if_idle`: beside another it would fork the thread from an older
        checkpoint. The reconciler takes up whatever decision that other run leaves.
        """
        thread = thread or str(uuid.uuid4())
        extra = {"surestep_occasion": occasion.model_dump()} if occasion else {}
        user = User(**person.as_user, **extra)
        request = RunCreate(assistant_id=agent, input=given)
        claim = insert(occasions).values(key=once, thread=thread, hops=hops)
        async with orm.get_session_maker()() as session:
            if if_idle and await _is_busy(session, thread):
                return thread
            if not await session.scalar(claim.on_conflict_do_nothing().returning(occasions.c.key)):
                return str(await session.scalar(select(occasions.c.thread).filter_by(key=once)))
            sealed = (await self.database.aread(Seal))(once)
            if await session.scalar(select(occasions.c.key).filter_by(key=sealed)):
                return ""
            # It commits the claim with the run. Aegra finds a run that never reached its queue.
            with suppress(RedisError):
                await _prepare_run(session, thread, request, user, initial_status="pending")
        return thread

    async def deliver(self, event: Event) -> list[str]:
        """The threads of an event's runs. If one trigger cannot take it, the others still do."""
        threads, refusals = [], []
        hops = await _hops(event.thread) + 1
        for trigger in self.triggers.triggers:
            if (trigger.event, trigger.tenant) != (event.type, event.tenant):
                continue
            person = self.settings.named(trigger.owner)
            assert person
            try:
                if hops > HOPS:
                    raise UsageError(f"It comes after a chain of {HOPS} runs.")
                given, occasion = trigger.start(event, self.runners[trigger.agent])
            except UsageError as error:
                refusals.append(f"{trigger.agent} did not take the event {event.id}. {error}")
                continue
            once = digest(event.id, event.type, trigger.agent, trigger.owner.key)
            threads.append(
                await self.start(
                    trigger.agent, person, given, once=once, occasion=occasion, hops=hops
                )
            )
        if refusals:
            raise UsageError(" ".join(refusals))
        return list(filter(None, threads))

    async def announce(self, agent: str, thread: str) -> None:
        """Publish a thread's run, if it is done and `triggers.yaml` asks for that."""
        if not (kind := self.triggers.publish.get(agent)):
            return
        record = await self.database.aread(journal.catch_up, Record(thread))
        if not (record.runs and record.status == "done"):
            return
        started, data = record.run.started, _told(record)
        event = Event(
            id=started.trace_id, type=kind, data=data, thread=thread, tenant=started.tenant
        )
        try:  # Delivered from here too, so that what follows does not depend on Redis.
            await self.deliver(event)
        except UsageError as error:
            log.warning("%s", error)
        await redis_manager.get_client().xadd(STREAM, event.fields, maxlen=KEPT)


async def owner_of(thread: str) -> str | None:
    async with orm.get_session_maker()() as session:
        query = select(orm.Thread.user_id).filter_by(thread_id=thread)
        owner: str | None = await session.scalar(query)
        return owner


async def _is_busy(session: AsyncSession, thread: str) -> bool:
    """Whether a thread has a run. Others who ask wait until this transaction has ended."""
    await session.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(thread, 0))))
    status = await session.scalar(select(orm.Thread.status).filter_by(thread_id=thread))
    return bool(status == "busy")


async def _hops(thread: str) -> int:
    root = thread.replace("\0", "").partition("/")[0]  # A worker's thread is named for its team's.
    query = select(occasions.c.hops).filter_by(thread=root).order_by(occasions.c.hops.desc())
    async with orm.get_session_maker()() as session:
        return int(await session.scalar(query.limit(1)) or 0)


def _told(record: Record) -> dict[str, Any]:
    """A run's answer and its output's fields. Output too large for an event stays behind."""
    run = run_of(record)
    output = run.model_dump(mode="json", include={"output"})["output"]
    brief = {"thread_id": run.thread_id, "answer": shorten(run.answer, DATA_CHARS // 10)}
    whole = brief | (output if isinstance(output, dict) else {})
    return whole if len(to_json(whole)) <= DATA_CHARS else brief
