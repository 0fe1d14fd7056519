"""A workflow's compiled graph: it takes its fields as input, and is drawn as it was declared."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from langchain_core.runnables.graph import Graph as Drawing
from langgraph.constants import END, START
from pydantic import BaseModel

from surestep.nodes.workflow.channels import built_in_keys
from surestep.nodes.workflow.chart import Chart
from surestep.nodes.workflow.values import Schema
from surestep.runtime.compiled import Graph, as_subclass, is_inside_a_task


def as_a_workflow(graph: Graph, chart: Chart) -> Graph:
    class WorkflowGraph(type(graph)):  # type: ignore[misc]
        async def astream(self, input: Any, *given: Any, **options: Any) -> AsyncGenerator[Any]:
            stream = super().astream(_as_goal(chart.schema, input), *given, **options)
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk

        def get_graph(self, *given: Any, **options: Any) -> Drawing:
            return _as_declared(super().get_graph(*given, **options), graph, chart)

        async def aget_graph(self, *given: Any, **options: Any) -> Drawing:
            return _as_declared(await super().aget_graph(*given, **options), graph, chart)

    return as_subclass(graph, WorkflowGraph)


def _as_goal(schema: Schema[Any], given: Any) -> Any:
    """The fields go in as `goal`, so that none reaches the state before intake has checked it."""
    if not isinstance(given, dict | BaseModel):
        return given
    given, keys = dict(given), built_in_keys(schema)
    # A parent graph passes its whole state. Any other caller is told of a field that is no input.
    names = schema.inputs if is_inside_a_task() else schema.fields
    fields = {name: value for name, value in given.items() if name in names}
    is_chat = given.keys() == {"messages"} and "messages" not in schema.inputs
    if fields and given.keys() != {"goal"} and not is_chat:
        return {keys["goal"]: fields}
    return {keys[name]: given[name] for name in ("goal", "messages") if name in given}


def _as_declared(drawing: Drawing, graph: Graph, chart: Chart) -> Drawing:
    """LangGraph guesses at edges to a deferred node, and dashes all that a `Command` follows."""
    names, nodes = {START: "intake", END: "finish"}, graph.builder.nodes
    plain = {(names.get(source, source), names.get(to, to)) for source, to in chart.edges}
    drawing.edges = [
        edge._replace(
            data=edge.data or None, conditional=edge.conditional and edge[:2] not in plain
        )
        for edge in drawing.edges
        if not edge.conditional or edge.target in (nodes[edge.source].ends or ())
    ]
    return drawing
