"""A workflow's graph: the user's steps between intake and finish, with approve beside them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, cast

from langgraph.channels import LastValueAfterFinish
from langgraph.constants import END, START
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command
from pydantic import create_model

from surestep.nodes.binding import bind
from surestep.nodes.context import Context, Setup, always
from surestep.nodes.workflow import channels, ends
from surestep.nodes.workflow.channels import CURSOR, Arrival, Cursor, Phase
from surestep.nodes.workflow.chart import Chart
from surestep.nodes.workflow.step import step_node
from surestep.nodes.workflow.values import Schema
from surestep.state.flow import Flow, Superstep, step_of
from surestep.state.graph import Input, Output, State, Update

RESERVED = ("intake", "approve", "finish", START, END)
_DEFAULTS = Output().model_dump(mode="json", exclude={"messages"})
Work = Callable[[Chart, Context, Arrival], Awaitable[str]]


class _Deferred(LastValueAfterFinish[Any]):
    """Starts a deferred node, also from a checkpoint of format version 1, which deferred none."""

    def from_checkpoint(self, checkpoint: Any) -> Self:
        return super().from_checkpoint((None, True) if checkpoint in (None, START) else checkpoint)

    def update(self, values: Sequence[Any]) -> bool:
        """A client's jump to a node that is next already would put it off, and hide its request."""
        return not (self.is_available() and values == [START]) and super().update(values)


class _Builder(StateGraph[Any, Any, Any, Any]):
    def compile(self, *given: Any, **options: Any) -> Any:
        graph = super().compile(*given, **options)
        for key, channel in graph.channels.items():
            graph.channels[key] = (
                _Deferred(Any) if type(channel) is LastValueAfterFinish else channel
            )
        graph.stream_channels = graph.output_channels
        return graph


def workflow_graph(chart: Chart, setup: Setup) -> StateGraph[Any, Any, Any, Any]:
    chart.check()
    state = channels.state_schema(chart.schema, list(State.model_fields), cursor=True)
    output = channels.state_schema(chart.schema, list(Output.model_fields))
    graph = _Builder(state, input_schema=_input(chart.schema), output_schema=output)

    def add(name: str, node: Any, ways: dict[str, str], defer: bool = False) -> None:
        ways = {"finish" if to == END and name != "finish" else to: by for to, by in ways.items()}
        graph.add_node(name, node, destinations=ways, input_schema=state, defer=defer)
        if name != "finish":
            graph.add_conditional_edges(name, partial(_after_update_state, chart, name))

    asking = {name: "" for name, step in chart.steps.items() if step.asks}
    add("intake", _own_node(ends.intake, chart, setup), chart.after(START))
    for name, step in chart.steps.items():
        ways = chart.after(name) | ({"approve": ""} if step.asks else {})
        add(name, step_node(chart, step, setup), ways)
    add("approve", _own_node(ends.approve, chart, setup), asking, defer=True)
    add("finish", _own_node(ends.finish, chart, setup), {END: ""}, defer=True)
    for sources, target in chart.joins:
        graph.add_edge(list(sources), "finish" if target == END else target)
    return graph.add_edge(START, "intake")


def _after_update_state(chart: Chart, name: str, state: dict[str, Any]) -> list[Any]:
    """The edges of a node that a client has stood in for. One that ran has followed its own."""
    given = channels.arrival(chart.schema, state)
    if given.cursor.graph_step == channels.graph_step():
        return []
    if name == "approve":
        return [name]
    source = START if name == "intake" else name
    with ThreadPoolExecutor(1) as thread:
        tasks = thread.submit(
            asyncio.run, chart.follow(source, source, given.values or {})
        ).result()
    return channels.gotos(tasks, given.cursor, given.values) or ["finish"]


def _own_node(work: Work, chart: Chart, setup: Setup) -> Callable[..., Awaitable[Command[Any]]]:
    """Intake, approve or finish. Each leaves the user's fields as the journal has them."""
    keys = channels.built_in_keys(chart.schema)

    def router(state: State) -> str:
        if state.halt_reason:
            return "finish" if work is ends.approve else END
        return state.resume_at or "finish"

    async def node(values: Any, runtime: Runtime[Any]) -> Command[Any]:
        given, values = (
            channels.arrival(chart.schema, values),
            values if type(values) is dict else {},
        )
        state = State.model_validate({n: values[key] for n, key in keys.items() if key in values})
        if work is ends.finish and state.resume_at == "approve":
            return Command()  # Approve runs beside it, and leads back here.
        if work is not ends.intake and given.cursor.has_sends:
            return Command(update={CURSOR: list(given.cursor.kept())}, goto=work.__name__)
        reached: list[tuple[str, Superstep, str]] = []

        @always
        async def worked(state: State, ctx: Context) -> Update:
            async with ctx.session.entering:
                to = await work(chart, ctx, given)
            now = ctx.record.view(Flow).now
            to = "finish" if (ctx.run.halted or ctx.run.finished) and to != END else to
            reached.append((to, now, ctx.record.thread_id))
            return ctx.update(resume_at=step_of(next(iter(now.due))) if to == ends.STEPS else to)

        worked.__name__ = work.__name__
        changed = await bind(worked, setup, lambda state: state.resume_at or "finish")(
            state, runtime
        )
        assert isinstance(changed, dict)
        # With no write at all, LangGraph would give the caller no state.
        absent = {n: v for n, v in _DEFAULTS.items() if keys[n] not in values or n == "goal"}
        update = {keys[name]: value for name, value in (absent | changed).items()}
        if not reached:  # It was refused or halted.
            update[CURSOR] = list(given.cursor.kept())
            return Command(update=update, goto=router(state.model_copy(update=changed)))
        to, now, thread = reached[0]
        phase = Phase.DUE if to in (ends.STEPS, END) else Phase.HELD
        cursor = Cursor(
            channels.graph_step(),
            True,
            now.place,
            phase,
            thread,
            to == ends.STEPS and any(now.due.values()),
        )
        update |= channels.restoring(chart.schema, given.values or {}, now.values)
        goto = channels.gotos(now.due, cursor) if to == ends.STEPS else to
        return Command(update=update | {CURSOR: list(cursor)}, goto=goto)

    return node


def _input(schema: Schema[Any]) -> Any:
    """So that Studio's form for `goal` shows the workflow's own input."""
    keys, make = channels.built_in_keys(schema), cast(Any, create_model)
    given = make(f"{schema.name}Input", **{n: (f.annotation, f) for n, f in schema.inputs.items()})
    messages, goal = Input.model_fields["messages"], Input.model_fields["goal"]
    fields = {keys["messages"]: (messages.annotation, messages)}
    return make("Input", **fields, **{keys["goal"]: (given | str | None, goal)})
