"""One try at one step: what it works with, and the ways it can end short of an update."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from surestep.nodes.custom import injected
from surestep.nodes.hosting.context import Context
from surestep.nodes.workflow.values import Schema, unpacked
from surestep.state.errors import UsageError
from surestep.state.flow import Flow, Json, Superstep
from surestep.tools import invoke

CODE_SECONDS = 60.0


class Waiting(Exception):
    """The step cannot go on yet."""


class Missed(Exception):
    """The step failed, or a person said no."""

    def __init__(self, why: str, *, rejected: bool = False, final: bool = False) -> None:
        super().__init__(why)
        self.rejected, self.final = rejected, final or rejected


@dataclass
class StepTry:
    ctx: Context
    schema: Schema[Any]
    task: str
    approved: tuple[str, ...] | None = None
    """Set by an approval step: the fields that the person saw."""

    @property
    def now(self) -> Superstep:
        return self.ctx.record.view(Flow).now

    @property
    def visit(self) -> str:
        """The same for every try. A loop that comes back to the step makes another visit."""
        return f"{self.task}-{self.ctx.run.number}-{self.now.number}"

    @property
    def key(self) -> str:
        """Names this try's call or request, so that it is found again after a pause or a crash."""
        return f"{self.visit}-{self.now.tries.get(self.task, 0)}"

    def input(self) -> Any:
        """A new copy of the state, or of what a `Send` gave in its place."""
        sent = self.now.due[self.task]
        return unpacked(sent) if sent else self.schema.load(self.now.values)

    def pick(self, paths: Iterable[str]) -> Json:
        """Fields, or parts of them such as `ticket.text`. A `Send`'s own stand over the state's."""
        sent, picked = self.now.due[self.task], {}
        values = self.now.values | (sent.value if sent and isinstance(sent.value, dict) else {})
        for path in paths:
            name, *parts = path.split(".")
            value = values.get(name)
            for part in parts:
                if value is not None and not (isinstance(value, dict) and part in value):
                    raise UsageError(f"The state has no {path}.")
                value = value and value[part]
            picked[path] = value
        return picked

    async def run(self, function: Callable[[Any], Any], seconds: float) -> Any:
        """A step's own function. It may read real systems, so a replay serves what it gave."""
        if not self.ctx.setup.recording:
            return await self.call(partial(function, **injected(function, self.ctx)), seconds)
        return self.ctx.setup.recording.step(self.task)

    async def call(self, function: Callable[[Any], Any], seconds: float = CODE_SECONDS) -> Any:
        state = self.input()
        returned = await self.ctx.thread.bounded(call_on(function, state, seconds))
        update = getattr(returned, "update", None) if not isinstance(returned, dict) else returned
        if isinstance(update, dict | None) and not self.now.due[self.task]:
            before = dict(self.input())
            for name, value in dict(state).items():
                if (name not in before or value != before[name]) and name not in (update or {}):
                    raise UsageError(f'It changed {name} in place. Return {{"{name}": ...}}.')
        return returned


async def call_on(function: Callable[[Any], Any], state: Any, seconds: float = CODE_SECONDS) -> Any:
    """The user's code, sync or async, off the run's event loop."""
    ended = await invoke.within(seconds, invoke.start(partial(function, state), {}))
    if ended.error:
        invoke.log.debug("A workflow's code raised.", exc_info=ended.error)
        raise Missed(invoke.explain(ended.error))
    return ended.value
