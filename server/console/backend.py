"""What the console's pages share: who is asking, the agents, and the way that work is started."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from starlette.exceptions import HTTPException

from surestep.memory.store import Memories
from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.surroundings import require_none_needed
from surestep.runtime import draining
from surestep.runtime.runner import Runner
from surestep.state.base import Frozen
from surestep.state.errors import UsageError
from surestep.state.events import Started
from surestep.state.owners import Owner, valid_name
from surestep.storage import journal, threads
from surestep.storage.database import Database
from surestep.storage.threads import ThreadRow

log = logging.getLogger("surestep")
RUNS_AT_ONCE = 50
_DRAIN_SECONDS = 35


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
    """A run to start or, with no goal, a thread to carry on."""

    runner: Runner
    thread_id: str
    user: str | None
    roles: tuple[str, ...] = ()
    goal: str | None = None
    tenant: str | None = None


Launch = Callable[[Job], Awaitable[object]]


@dataclass
class Backend:
    database: Database
    agents: Mapping[str, Runner]
    load: Callable[[str], Runner] | None
    launch: Launch | None
    _tasks: set[asyncio.Task[None]] = field(default_factory=set)

    @cached_property
    def memory(self) -> Memories:
        own = (agent.setup.memory for agent in self.agents.values())
        return next(filter(None, own), None) or Memories(database=self.database)

    def thread(self, who: Identity, thread_id: str) -> ThreadRow:
        """A thread that this person may see. Another's looks like none at all."""
        found = self.database.read(threads.get, valid_name(thread_id, "A thread's id"))
        if found is None or (who.only and not who.only.covers(Owner(found.tenant, found.owner))):
            raise HTTPException(404, "There is no such thread.")
        return found

    def runner(self, thread: ThreadRow) -> Runner:
        """Raises `UsageError` if the agent that ran the thread is not to be had here."""
        for agent in self.agents.values():
            file = agent.setup.source.rpartition(".py")[0]
            if thread.agent in (agent.setup.source, f"{file}.py#{agent.name}"):
                return agent
        if not self.load:
            raise UsageError("The agent of that thread is not served here.")
        return self.load(thread.agent)

    async def carry_on(self, thread: ThreadRow) -> None:
        """Resume a thread. Raises `UsageError` if its agent or its context is not to be had."""
        runner = await asyncio.to_thread(self.runner, thread)
        await self.set_going(Job(runner, thread.id, thread.owner, tenant=thread.tenant))

    async def set_going(self, job: Job) -> None:
        """Start a job, unless it needs a context that only the application can give."""
        if not (setup := job.runner.setup).context:
            owner: Caller | Started = Caller()
            if job.goal is None:
                owner = await self.database.aread(journal.last_opening, job.thread_id)
            require_none_needed(setup, owner, job.thread_id)
        if self.launch:
            await self.launch(job)
            return
        if job.goal is None:
            await job.runner.require_resumable(job.thread_id)
        if job.goal is not None and len(self._tasks) >= RUNS_AT_ONCE:
            raise HTTPException(429, f"{RUNS_AT_ONCE} runs are at work. Try again when one ends.")
        self._tasks.add(task := asyncio.create_task(_work(job)))
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        """Wait for each run to end its node and be saved, to be resumed."""
        if self._tasks:
            draining.drain()
            await asyncio.wait(self._tasks, timeout=_DRAIN_SECONDS)


async def _work(job: Job) -> None:
    try:
        if job.goal is None:
            await job.runner.aresume(job.thread_id)
        else:
            await job.runner.arun(
                job.goal, thread_id=job.thread_id, tenant=job.tenant, user=job.user, roles=job.roles
            )
    except Exception as error:
        log.warning("Thread %s could not go on: %s", job.thread_id, error)
