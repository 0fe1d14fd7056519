"""Starting, continuing, resuming and stopping runs, and their metrics."""

import asyncio
import uuid
from datetime import timedelta, timezone
from typing import Annotated, Any

from pydantic import Field
from starlette.exceptions import HTTPException

from surestep.explain.search import PATIENCE
from surestep.explain.stats import Stats, stats
from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.surroundings import require_none_needed
from surestep.nodes.workflow.ends import ROLLED_BACK, is_rolled_back
from surestep.runtime import control
from surestep.runtime.workflow import Workflow
from surestep.server.console.backend import Backend, Identity, Job
from surestep.state.errors import UsageError
from surestep.storage import journal
from surestep.storage.threads import UNFINISHED, ThreadRow


def me(backend: Backend, who: Identity, /) -> dict[str, Any]:
    return who.model_dump() | {"agents": list(backend.agents)}


def metrics(
    backend: Backend,
    who: Identity,
    /,
    days: Annotated[int, Field(ge=1, le=366)] = 7,
    minutes_east: Annotated[int, Field(gt=-1440, lt=1440)] = 0,
) -> Stats:
    zone = timezone(timedelta(minutes=minutes_east))
    return stats(backend.database, days, who.only, zone, PATIENCE)


async def start(
    backend: Backend, who: Identity, /, agent: str, goal: str, user: str = ""
) -> dict[str, str]:
    if (runner := backend.agents.get(agent)) is None:
        raise UsageError(f"The agents here are: {', '.join(backend.agents) or 'none'}.")
    if user and not who.operator:
        raise HTTPException(403, "A run is for the user whose token starts it.")
    owner = (user.strip() or None) if who.operator else who.user
    runner.check(goal, user=owner)
    job = Job(runner, str(uuid.uuid4()), owner, who.roles, goal, who.tenant)
    if not runner.setup.context:
        require_none_needed(runner.setup, Caller(), job.thread_id)
    await backend.set_going(job)
    return {"thread": job.thread_id}


def may_speak_in(who: Identity, thread: ThreadRow) -> bool:
    """A message counts as the user's words, which can vouch for a write. An approver's do not."""
    return who.operator or who.user == thread.owner


async def reply(backend: Backend, who: Identity, /, thread: str, text: str, after: int) -> None:
    """Continue a conversation, if run number `after` is still its last and has ended."""
    about = await asyncio.to_thread(backend.thread, who, thread)
    if not may_speak_in(who, about):
        raise HTTPException(403, "Only the thread's own user may write in it.")
    runner = await backend.able_runner(about)
    started = await backend.database.aread(journal.last_opening, thread)
    if isinstance(runner, Workflow) or started.parent:
        raise UsageError("A workflow's or a worker's thread takes no message.")
    last = await backend.database.aread(journal.count_runs, thread)
    if last != after or about.status in (*UNFINISHED, "interrupted") or backend.is_at_work(about):
        raise HTTPException(409, "The conversation has moved on. Read it, and then send again.")
    runner.check(text, user=about.owner)
    roles = started.roles if who.operator else who.roles
    await backend.set_going(Job(runner, thread, about.owner, roles, text, about.tenant))


async def resume(backend: Backend, who: Identity, /, thread: str) -> None:
    about = await asyncio.to_thread(backend.thread, who, thread)
    if backend.is_at_work(about):
        raise HTTPException(409, "It is at work already.")
    record = await asyncio.to_thread(control.read_record, backend.database, thread)
    if is_rolled_back(record, (await backend.able_runner(about)).setup.tools):
        raise HTTPException(409, ROLLED_BACK)
    await backend.carry_on(about)


async def stop(backend: Backend, who: Identity, /, thread: str) -> None:
    await asyncio.to_thread(backend.thread, who, thread)
    if not await control.stop(backend.database, thread):
        raise HTTPException(409, "It had already ended.")
