"""One try at one step: what it works with, and the ways it can end short of an update."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from surestep.nodes.context import Context
from surestep.nodes.workflow.values import Schema
from surestep.state.errors import UsageError
from surestep.state.flow import Flow
from surestep.tools import invoke

CODE_SECONDS = 60.0


class Waiting(Exception):
    """The step cannot go on yet."""


class Missed(Exception):
    """The step failed, or a person said no."""

    def __init__(self, why: str, *, rejected: bool = False, final: bool = False) -> None:
        super().__init__(why)
        self.rejected, self.final = rejected, final or rejected


@dataclass(frozen=True)
class StepTry:
    ctx: Context
    schema: Schema[Any]
    flow: Flow
    name: str
    writing: asyncio.Lock
    """Shared by the wave, whose writes run one at a time."""

    @property
    def visit(self) -> str:
        """The same for every try. A loop that comes back to the step makes another visit."""
        return f"{self.name}-{self.ctx.run.number}-{self.flow.wave}"

    @property
    def key(self) -> str:
        """Names this try's call or request, so that it is found again after a pause or a crash."""
        return f"{self.visit}-{self.flow.tries.get(self.name, 0)}"

    async def run(self, function: Callable[[Any], Any], seconds: float) -> Any:
        """A step's own function. It may read real systems, so a replay serves what it gave."""
        if not self.ctx.setup.recording:
            return await self.call(function, seconds)
        ended = self.ctx.setup.recording.step(self.name)
        if ended.error and ended.then == "halt":
            raise UsageError(ended.error)
        if ended.error:
            raise Missed(ended.error, final=ended.then != "retry")
        return ended.update

    async def call(self, function: Callable[[Any], Any], seconds: float = CODE_SECONDS) -> Any:
        state = self.schema.load(self.flow.values)
        returned = await self.ctx.thread.bounded(call_on(function, state, seconds))
        if isinstance(returned, dict | None):
            for name, before in self.schema.load(self.flow.values):
                if getattr(state, name) != before and name not in (returned or {}):
                    raise UsageError(f'It changed {name} in place. Return {{"{name}": ...}}.')
        return returned


async def call_on(function: Callable[[Any], Any], state: Any, seconds: float = CODE_SECONDS) -> Any:
    """The user's code, sync or async, off the run's event loop."""
    ended = await invoke.within(seconds, invoke.start(partial(function, state), {}))
    if ended.error:
        invoke.log.debug("A workflow's code raised.", exc_info=ended.error)
        raise Missed(invoke.explain(ended.error))
    return ended.value
