"""What the console's pages share: who is asking, the agents, and the way that work is started."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from surestep.explain.language import t
from surestep.explain.masking import thread_mask
from surestep.explain.reasons import retold
from surestep.memory.store import Memories
from surestep.nodes.hosting.surroundings import require_none_needed
from surestep.runtime import draining
from surestep.runtime.runner import Runner
from surestep.server.console.tallies import Tallies
from surestep.state.base import Frozen
from surestep.state.errors import StorageError, SurestepError, UsageError
from surestep.state.owners import Owner, valid_name
from surestep.storage import journal, threads
from surestep.storage.database import Database
from surestep.storage.threads import ThreadRow

log = logging.getLogger("surestep")
RUNS_AT_ONCE = 50
UNEXPECTED = "Something unexpected went wrong. The server's log says what."
_DRAIN_SECONDS = 35
_SETBACKS_KEPT = 1_000
_NOT_SERVED = (
    "Its agent, {name}, is not served here. Add it to this server, or call resume() in the "
    "application that began the thread."
)
_NOT_LOADED = (
    "Its agent cannot be loaded here ({why}). Mend that and resume the run, or call resume() in "
    "the application that began the thread."
)


class Identity(Frozen):
    """Who is asking, by their token."""

    user: str
    may_approve: bool = False
    """They see and decide all of their tenant's requests, and see the runs that these belong to."""
    roles: tuple[str, ...] = ()
    tenant: str | None = None
    operator: bool = False
    """They own the data folder, so they see all tenants and memories, and start runs for anyone."""

    @property
    def only(self) -> Owner | None:
        """The user or the tenant whose threads they see, unless they see all."""
        if self.may_approve and self.operator and self.tenant is None:
            return None
        return Owner(self.tenant, None if self.may_approve else self.user)


@dataclass(frozen=True)
class Job:
    """A message that starts a run on a new or a known thread or, with none, a thread to resume."""

    runner: Runner
    thread_id: str
    user: str | None
    roles: tuple[str, ...] = ()
    goal: str | None = None
    tenant: str | None = None


class Setback(NamedTuple):
    """Why a job broke off, which its thread's journal does not say."""

    owner: Owner
    why: str
    at: datetime


Launch = Callable[[Job], Awaitable[object]]
WhyFailed = Callable[[str], Awaitable[Setback | None]]


@dataclass
class Backend:
    database: Database
    agents: Mapping[str, Runner]
    load: Callable[[str], Runner] | None
    launch: Launch | None
    why_failed: WhyFailed | None = None
    _tasks: dict[asyncio.Task[None], str] = field(default_factory=dict)
    """The jobs at work in this process, each with its thread."""
    _setbacks: dict[str, Setback] = field(default_factory=dict)

    @cached_property
    def memory(self) -> Memories:
        own = (agent.setup.memory for agent in self.agents.values())
        return next(filter(None, own), None) or Memories(database=self.database)

    @cached_property
    def tallies(self) -> Tallies:
        return Tallies(self.database)

    def thread(self, who: Identity, thread_id: str) -> ThreadRow:
        """A thread that this person may see. Another's looks like none at all."""
        found = self.database.read(threads.get, valid_name(thread_id, "A thread's id"))
        if found is None or (who.only and not who.only.covers(Owner(found.tenant, found.owner))):
            raise HTTPException(404, "There is no such thread.")
        return found

    def runner(self, thread: ThreadRow) -> Runner:
        """Raises `UsageError`, which says what to do, if the thread's agent is not to be had."""
        for agent in self.agents.values():
            file = agent.setup.source.rpartition(".py")[0]
            if thread.agent in (agent.setup.source, f"{file}.py#{agent.name}"):
                return agent
        if not self.load:
            raise UsageError(t(_NOT_SERVED, name=thread.agent_name or "?"))
        try:
            return self.load(thread.agent)
        except UsageError as error:
            raise UsageError(t(_NOT_LOADED, why=str(error).rstrip("."))) from None

    def runner_if_any(self, thread: ThreadRow) -> Runner | None:
        with suppress(UsageError):
            return self.runner(thread)
        return None

    async def able_runner(self, thread: ThreadRow) -> Runner:
        """Raises `UsageError` if the thread's agent, context or checkpoints are not to be had."""
        runner = await asyncio.to_thread(self.runner, thread)
        if not runner.setup.context:
            started = await self.database.aread(journal.last_opening, thread.id)
            require_none_needed(runner.setup, started, thread.id)
        if not self.launch:
            await runner.require_resumable(thread.id)
        return runner

    async def hindrance(self, thread: ThreadRow) -> str:
        """Why a thread cannot go on here and what to do, or nothing if it can."""
        try:
            await self.able_runner(thread)
        except UsageError as error:
            return retold(str(error))
        return ""

    async def setback(self, who: Identity, thread_id: str, thread: ThreadRow | None = None) -> str:
        """Why the last job on a thread broke off, unless the thread has moved on since."""
        found = self._setbacks.get(thread_id)
        if not found and self.why_failed:
            found = await self.why_failed(thread_id)
        if not found or (who.only and not who.only.covers(found.owner)):
            return ""
        if thread and thread.updated > found.at:
            return ""
        mask = await asyncio.to_thread(thread_mask, self.database, thread_id)
        return retold(t(str(mask(found.why))))

    def is_at_work(self, thread: ThreadRow) -> bool:
        return thread.status == "running" or thread.id in self._tasks.values()

    async def carry_on(self, thread: ThreadRow) -> None:
        """Resume a thread. Raises `UsageError` if it cannot go on here."""
        runner = await self.able_runner(thread)
        await self.set_going(Job(runner, thread.id, thread.owner, tenant=thread.tenant))

    async def set_going(self, job: Job) -> None:
        """Hand a job to the server's queue, or else start it here."""
        self._setbacks.pop(job.thread_id, None)
        if self.launch and await self.launch(job) is not NotImplemented:
            return
        if job.goal is not None and len(self._tasks) >= RUNS_AT_ONCE:
            why = t("{n} runs are at work. Try again when one ends.", n=RUNS_AT_ONCE)
            raise HTTPException(429, why)
        self._tasks[task := asyncio.create_task(self._work(job))] = job.thread_id
        task.add_done_callback(self._tasks.pop)

    async def close(self) -> None:
        """Wait for each run to end its node and be saved, to be resumed."""
        if self._tasks:
            draining.drain()
            await asyncio.wait(self._tasks, timeout=_DRAIN_SECONDS)

    async def _work(self, job: Job) -> None:
        try:
            if job.goal is None:
                await job.runner.aresume(job.thread_id)
            else:
                who: dict[str, Any] = {"tenant": job.tenant, "user": job.user, "roles": job.roles}
                await job.runner.arun(job.goal, thread_id=job.thread_id, **who)
        except Exception as error:
            log.warning("Thread %s could not go on: %s", job.thread_id, error)
            owner, why = Owner(job.tenant, job.user), fit_to_show(error)
            self._setbacks[job.thread_id] = Setback(owner, why, datetime.now(UTC))
            for oldest in list(self._setbacks)[:-_SETBACKS_KEPT]:
                del self._setbacks[oldest]


def fit_to_show(error: Exception) -> str:
    """An error as any user may read it. A database's address and a stray error's text are not."""
    if isinstance(error, StorageError):
        return error.public
    return str(error) if isinstance(error, SurestepError) else UNEXPECTED
