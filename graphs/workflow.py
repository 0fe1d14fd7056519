"""A workflow's graph: the user's steps between intake and finish, with approve beside them."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, cast

from langgraph.channels import LastValueAfterFinish
from langgraph.constants import END, START
from langgraph.graph import StateGraph
from pydantic import create_model

from surestep.nodes.hosting.setup import Setup
from surestep.nodes.workflow import channels, ends
from surestep.nodes.workflow.chart import Chart
from surestep.nodes.workflow.step import step_node
from surestep.nodes.workflow.values import Schema
from surestep.state.graph import Input, Output, State

RESERVED = ("intake", "approve", "finish", START, END)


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
            if isinstance(channel, LastValueAfterFinish):
                graph.channels[key] = _Deferred(Any)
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
    add("intake", ends.own_node(ends.intake, chart, setup), chart.after(START))
    for name, step in chart.steps.items():
        ways = chart.after(name) | ({"approve": ""} if step.asks else {})
        add(name, step_node(chart, step, setup), ways)
    add("approve", ends.own_node(ends.approve, chart, setup), asking, defer=True)
    add("finish", ends.own_node(ends.finish, chart, setup), {END: ""}, defer=True)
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
    following = chart.follow(source, source, given.values or {})
    with ThreadPoolExecutor(1) as thread:  # A router may be async, and update_state is not.
        tasks = thread.submit(asyncio.run, following).result()
    return channels.gotos(tasks, given.cursor, given.values) or ["finish"]


def _input(schema: Schema[Any]) -> Any:
    """So that Studio's form for `goal` shows the workflow's own input."""
    keys, make = channels.built_in_keys(schema), cast(Any, create_model)
    given = make(f"{schema.name}Input", **{n: (f.annotation, f) for n, f in schema.inputs.items()})
    messages, goal = Input.model_fields["messages"], Input.model_fields["goal"]
    fields = {keys["messages"]: (messages.annotation, messages)}
    return make("Input", **fields, **{keys["goal"]: (given | str | None, goal)})
