"""A workflow's graph: the user's steps between intake and finish, with approve beside them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from langgraph.constants import END, START
from langgraph.graph import StateGraph
from pydantic import create_model

from surestep.nodes.approve import approve
from surestep.nodes.context import Context, Setup
from surestep.nodes.workflow.chart import Chart
from surestep.nodes.workflow.ends import finish, intake
from surestep.nodes.workflow.wave import run_wave
from surestep.nodes.wrapper import Node, wrap
from surestep.state.graph import Input, State

RESERVED = ("intake", "approve", "finish", START, END)


def workflow_graph(chart: Chart, setup: Setup) -> StateGraph[Any, Any, Any, Any]:
    chart.check()
    graph = StateGraph(State, input_schema=_input(chart))

    def add(node: Node, ways: dict[str, str]) -> None:
        graph.add_node(node.__name__, wrap(node, setup), destinations=ways, input_schema=State)

    def after(name: str) -> dict[str, str]:
        return {"finish" if to == END else to: label for to, label in chart.after(name).items()}

    asking = {name: "" for name, step in chart.steps.items() if step.asks}
    add(_named("intake", partial(intake, chart)), after(START))
    for name in chart.steps:
        ways = after(name) | ({"approve": ""} if name in asking else {})
        add(_named(name, partial(run_wave, chart)), ways)
    add(approve, asking)
    add(finish, {END: ""})
    return graph.add_edge(START, "intake")


def _named(name: str, work: Callable[[Context], Awaitable[str]]) -> Node:
    async def node(ctx: Context) -> str:
        return await work(ctx)

    node.__name__ = name
    return node


def _input(chart: Chart) -> type[Input]:
    """So that Studio's form for `goal` shows the workflow's own input."""
    fields: dict[str, Any] = {n: (f.annotation, f) for n, f in chart.schema.inputs.items()}
    given: Any = create_model(f"{chart.schema.model.__name__}Input", **fields)
    goal: Any = Annotated[given | str | None, *Input.model_fields["goal"].metadata]
    return create_model("Input", __base__=Input, goal=(goal, None))
