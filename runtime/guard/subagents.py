"""A guarded agent inside a guarded tool is a worker: it shares the ledger, budget and evidence.

Agents side by side in one graph share the ledger, and what they have read when they hand off.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from surestep.runtime.guard.context import GuardContext, Refused
from surestep.runtime.guard.prompts import KnownText
from surestep.state.base import digest
from surestep.state.delegation import Child
from surestep.state.events import Delegated, Halted
from surestep.state.record import CallState, Record
from surestep.storage import journal, threads

_LEFT_BEHIND = Halted(rule="abandoned", reason="The tool that it worked for has returned.")
_UNFINISHED = (
    "The agent in {tool} had not ended, so what waited there was withdrawn. To wait for a person, "
    "it must be called with no thread id of its own."
)


@dataclass(frozen=True)
class Delegation:
    """A call that is running, for the agents that its tool may start."""

    parent: GuardContext
    call: CallState
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    @property
    def children(self) -> list[Child]:
        found = self.parent.run.children.copy().items()
        return [child for key, child in found if key.startswith(f"{self.call.call.id}:")]

    def require_running(self) -> None:
        if self.call.result is not None:
            raise Refused(
                f"An agent that {self.call.call.tool} started has outlived that call. Start one "
                "for the background in a new contextvars.Context(), with a thread of its own."
            )

    async def admit(self, name: str, namespace: str) -> str:
        """The thread of the agent that works under this namespace of the graph."""
        key, parent = f"{self.call.call.id}:{digest(namespace)[:8]}", self.parent.session
        thread = f"{parent.thread_id[:140]}/{name[:40]}-{digest(key)[:10]}"

        async def delegate() -> None:
            parent.add(Delegated(key=key, worker=name, thread=thread))

        await self.on_its_loop(delegate())
        await parent.commit()  # From here: sync tools that wait for this may fill that loop's pool.
        return thread

    async def on_its_loop(self, work: Coroutine[Any, Any, None]) -> None:
        """A sync tool's agent has another event loop, and the parent's record is not for two."""
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    async def report(self, is_paused: bool) -> None:
        """Put on the parent's record how far the call's agents have got, and what they read."""
        parent = self.parent
        for child in (child for child in self.children if child.open):
            if is_paused:
                async with parent.thread.child(child.thread) as session:
                    parent.setup.thread(session).report_to(parent.thread)
            else:
                await parent.thread.halt_child(child, _LEFT_BEHIND)
                if child.rule == _LEFT_BEHIND.rule and self.call.ok:
                    parent.warn(_UNFINISHED.format(tool=self.call.call.tool))


delegation: ContextVar[Delegation | None] = ContextVar("delegation", default=None)


async def learn_from_the_parent(ctx: GuardContext) -> None:
    async def learn(above: Delegation) -> None:
        ctx.thread.learn_from(above.parent.record, above.parent.setup.tools)

    if above := delegation.get():
        await above.on_its_loop(learn(above))


async def learn_from_other_lanes(ctx: GuardContext, messages: Sequence[BaseMessage]) -> None:
    """After a handoff: take in what the thread's other agents have read, as they trust it."""
    known, own = ctx.record.view(KnownText), ctx.record.runs[0].started
    if ctx.session.parent or "|" not in ctx.task:
        return
    if not any(known.news_in(str(each.text)) for each in messages if each.type != "ai"):
        return
    database = ctx.setup.database
    for lane in await database.aread(threads.matching, threads.in_lanes(ctx.record.root)):
        if lane.id != ctx.record.thread_id and lane.owner == own.user:
            other = await database.aread(journal.catch_up, Record(lane.id))
            if set(ctx.run.started.heard[-1:]).isdisjoint(other.run.started.heard):
                other.run.rejected.clear()  # They were for an earlier message.
            ctx.thread.learn_from(other, ctx.setup.tools)
