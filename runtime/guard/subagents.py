"""A guarded agent inside a guarded tool is a worker: it shares the ledger, budget and evidence."""

import asyncio
from collections.abc import Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from surestep.runtime.guard.context import GuardContext
from surestep.state.base import digest
from surestep.state.delegation import Child
from surestep.state.events import Delegated, Halted
from surestep.state.record import CallState

_LEFT_BEHIND = Halted(rule="abandoned", reason="The tool that it worked for has returned.")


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

    async def admit(self, name: str, namespace: str) -> str:
        """The thread of the agent that works under this namespace of the graph."""
        key, parent = f"{self.call.call.id}:{digest(namespace)[:8]}", self.parent.session
        thread = f"{parent.thread_id[:140]}/{name[:40]}-{digest(key)[:10]}"

        async def delegate() -> None:
            parent.add(Delegated(key=key, worker=name, thread=thread))
            await parent.commit()

        await self.on_its_loop(delegate())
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


delegation: ContextVar[Delegation | None] = ContextVar("delegation", default=None)


async def learn_from_the_parent(ctx: GuardContext) -> None:
    async def learn(above: Delegation) -> None:
        ctx.thread.learn_from(above.parent.record, above.parent.setup.tools)

    if above := delegation.get():
        await above.on_its_loop(learn(above))
