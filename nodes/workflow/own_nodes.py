"""Makes LangGraph nodes of a workflow's intake, approve and finish."""

from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.constants import END
from langgraph.runtime import Runtime
from langgraph.types import Command

from surestep.nodes.hosting.binding import bind
from surestep.nodes.hosting.context import Context, always
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.workflow import channels, ends
from surestep.nodes.workflow.channels import CURSOR, Arrival, Cursor, Phase
from surestep.nodes.workflow.chart import Chart
from surestep.state.flow import Flow, step_of
from surestep.state.graph import Output, State, Update

Work = Callable[[Chart, Context, Arrival], Awaitable[str]]
_DEFAULTS = Output().model_dump(mode="json", exclude={"messages"})


def own_node(work: Work, chart: Chart, setup: Setup) -> Callable[..., Awaitable[Command[Any]]]:
    """The node works on the built-in fields, and leaves the user's as the journal has them."""
    name, keys = work.__name__, channels.built_in_keys(chart.schema)

    async def node(values: Any, runtime: Runtime[Any]) -> Command[Any]:
        values = values if isinstance(values, dict) else {}
        given = channels.arrival(chart.schema, values)
        state = State.model_validate({n: values[key] for n, key in keys.items() if key in values})
        own: Update = {CURSOR: list(given.cursor.kept())}
        if name == "finish" and state.resume_at == "approve":
            return Command()  # Approve runs beside it, and leads back here.
        if name != "intake" and given.cursor.has_sends:
            return Command(update=own, goto=name)
        goto: list[Any] = []

        @always
        async def worked(state: State, ctx: Context) -> Update:
            async with ctx.session.entering:
                to = await work(chart, ctx, given)
            now, thread = ctx.record.view(Flow).now, ctx.record.thread_id
            due = now.due if to == ends.STEPS else {}
            phase = Phase.DUE if due or to == END else Phase.HELD
            cursor = Cursor(
                channels.graph_step(), True, now.place, phase, thread, any(due.values())
            )
            own.update(channels.restoring(chart.schema, given.values or {}, now.values))
            own[CURSOR], goto[:] = list(cursor), channels.gotos(due, cursor) or [to]
            return ctx.update(resume_at=step_of(next(iter(due), to)))

        worked.__name__ = name
        changed = await bind(worked, setup, _next)(state, runtime)
        assert isinstance(changed, dict)
        if not goto:  # It was refused or halted.
            to = _next(state.model_copy(update=changed))
            goto.append(to if to == "approve" or name == "approve" else END)
        # With no write at all, LangGraph would give the caller no state.
        absent = {n: v for n, v in _DEFAULTS.items() if keys[n] not in values or n == "goal"}
        built_in = {keys[n]: value for n, value in (absent | changed).items()}
        return Command(update=built_in | own, goto=goto)

    return node


def _next(state: State) -> str:
    return "finish" if state.halt_reason and state.resume_at != END else state.resume_at or "finish"
