"""A workflow's graph: the user's steps between intake and finish, with approve beside them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from langgraph.constants import END, START
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command
from pydantic import create_model

from surestep.nodes.approve import wait_for_decisions
from surestep.nodes.binding import bind
from surestep.nodes.context import Context, Setup, always
from surestep.nodes.workflow.chart import Chart
from surestep.nodes.workflow.ends import finish, intake
from surestep.nodes.workflow.wave import run_wave
from surestep.state.graph import Input, Output, State, Update

RESERVED = ("intake", "approve", "finish", START, END)


def workflow_graph(chart: Chart, setup: Setup) -> StateGraph[Any, Any, Any, Any]:
    chart.check()
    graph = StateGraph(State, input_schema=_input(chart), output_schema=Output)

    def add(name: str, work: Callable[[Context], Awaitable[str]], ways: dict[str, str]) -> None:
        async def node(state: State, ctx: Context) -> Update:
            flow = ctx.run.flow if name in chart.steps else None
            if flow and name not in flow.due[:1]:
                return ctx.update(resume_at=flow.due[0] if flow.due else "finish")
            return ctx.update(resume_at=await work(ctx))

        def router(state: State) -> str:
            if name == "finish":
                return END
            if state.halt_reason:
                return "finish"
            return state.resume_at if state.resume_at in graph.nodes else "approve"

        node.__name__ = name
        bound = bind(node if name in chart.steps else always(node), setup, router)

        async def moving(state: State, runtime: Runtime[Any]) -> Command[Any]:
            update = await bound(state, runtime)
            assert isinstance(update, dict)
            now = state if isinstance(state, State) else State()
            return Command(update=update, goto=router(now.model_copy(update=update)))

        graph.add_node(name, moving, destinations=ways, input_schema=State)

    def after(name: str) -> dict[str, str]:
        return {"finish" if to == END else to: label for to, label in chart.after(name).items()}

    asking = {name: "" for name, step in chart.steps.items() if step.asks}
    add("intake", partial(intake, chart), after(START))
    for name in chart.steps:
        ways = after(name) | ({"approve": ""} if name in asking else {})
        add(name, partial(run_wave, chart), ways)
    add("approve", _approve, asking)
    add("finish", finish, {END: ""})
    return graph.add_edge(START, "intake")


async def _approve(ctx: Context) -> str:
    goes_on = await wait_for_decisions(ctx.state, ctx)
    return (
        ctx.run.flow.due[0]
        if goes_on and ctx.run.flow and ctx.run.flow.due
        else "approve"
        if ctx.record.waiting
        else "finish"
    )


def _input(chart: Chart) -> type[Input]:
    """So that Studio's form for `goal` shows the workflow's own input."""
    fields: dict[str, Any] = {n: (f.annotation, f) for n, f in chart.schema.inputs.items()}
    given: Any = create_model(f"{chart.schema.model.__name__}Input", **fields)
    goal: Any = Annotated[given | str | None, *Input.model_fields["goal"].metadata]
    return create_model("Input", __base__=Input, goal=(goal, None))
