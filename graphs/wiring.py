"""Builds a `StateGraph` of nodes and their routers, with a user's nodes set in between."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import isroutine
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin, get_type_hints

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.constants import END, START
from langgraph.graph import StateGraph
from pydantic import BaseModel, create_model

from surestep.nodes.custom import custom_node
from surestep.nodes.hosting.additions import Addition
from surestep.nodes.hosting.binding import Node, Router, bind
from surestep.nodes.hosting.setup import Setup
from surestep.state.graph import Input, Output, State, own_fields
from surestep.tools.signatures import unwrapped

Graph = StateGraph[Any, Any, Any, Any]
Wiring = Mapping[Node, Router]
Labels = Mapping[str, Mapping[str, str]]
"""What a drawing says on each edge, by the nodes that it leads from and to."""


def wire(wiring: Wiring, setup: Setup, labels: Labels) -> Graph:
    """Each built-in node and those added around it form a row, whose last takes the router."""
    graph = StateGraph(setup.state_schema, **_schemas(setup.state_schema))
    rows = {node.__name__: _row(node.__name__, setup.additions) for node in wiring}
    names = {name: name for row in rows.values() for name in row}
    entries = names | {name: row[0] for name, row in rows.items()} | {END: END}
    added = {each.name: each for each in setup.additions}

    def add(name: str, node: Node, router: Router, ways: dict[str, str]) -> None:
        jumps = _jumps(added[name], rows["finish"], entries) if name in added else {}
        said = {ways[to]: text for to, text in labels.get(node.__name__, {}).items() if to in ways}
        edge = _Edge(router, ways, jumps, said, router.__name__)
        node = custom_node(added[name], jumps) if name in added else node
        graph.add_node(name, bind(node, setup, edge.choose), input_schema=setup.state_schema)
        if len(targets := list(dict.fromkeys([*ways.values(), *jumps.values()]))) == 1:
            graph.add_edge(name, targets[0])
        else:
            graph.add_conditional_edges(name, edge, {said.get(to, to): to for to in targets})

    for node, router in wiring.items():
        row, ways = rows[node.__name__], {to: entries[to] for to in declared_ways(router)}
        if row[0] == "intake":
            # A new run passes the nodes added after intake. Any other goes to where it left off.
            row = [*row[1:], entries["plan"]]
            ways = names | {"plan": row[0]} | {to: entries[to] for to in ("approve", "finish")}
            add(ways.pop("intake"), node, router, ways)
        else:
            add(row[-1], node, router, ways)
        for name, following in pairwise(row):
            add(name, node, router, {"": following})
    return graph.add_edge(START, "intake")


def _row(name: str, additions: Sequence[Addition]) -> list[str]:
    def placed(place: str) -> list[str]:
        found = (each.name for each in additions if (each.place, each.anchor) == (place, name))
        return [n for own in found for n in ([own] if own == name else _row(own, additions))]

    return [*placed("before"), *(placed("replaces") or [name]), *placed("after")]


def _jumps(own: Addition, last_row: list[str], entries: dict[str, str]) -> dict[str, str]:
    """Where a user's node may send the run, by the name that its `Command` gives."""
    end = entries["finish"]
    if own.name in last_row:
        end = END if last_row.index(own.name) > last_row.index("finish") else "finish"
    declared = {to: entries[to] for to in declared_ways(own.action) if to in entries}
    return declared | {END: end, "finish": end}


@dataclass(eq=False)
class _Edge(Runnable[State, str]):
    """A router, with its choice turned into the first node of that row.

    Given a plain function, LangGraph would start a thread and a trace for each choice.
    """

    router: Router
    ways: dict[str, str]
    jumps: dict[str, str]
    labels: dict[str, str]
    name: str | None

    def choose(self, state: State) -> str:
        if state.resume_at in self.jumps.values():
            return state.resume_at
        # A deploy may have removed the node at which a run left off.
        return self.ways.get("") or self.ways.get(self.router(state), "route")

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> str:
        return self.labels.get(chosen := self.choose(input), chosen)

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> str:
        return self.invoke(input)


def declared_ways(function: Any) -> tuple[str, ...]:
    """The nodes that a return annotation names, as `Literal[...]` or `Command[Literal[...]]`."""
    kinds = []
    with suppress(NameError, TypeError):
        plain = unwrapped(function)
        kinds = [get_type_hints(plain if isroutine(plain) else type(plain).__call__).get("return")]
    for kind in kinds:
        if get_origin(kind) is Literal:
            return get_args(kind)
        kinds += get_args(kind)
    return ()


def _schemas(schema: type[State]) -> dict[str, Any]:
    """Input and output are narrower than the state. Both have the user's own fields."""

    fields: dict[str, Any] = {name: (f.annotation, f) for name, f in own_fields(schema).items()}
    config = schema.model_config | {"use_attribute_docstrings": False}

    def with_own(base: type[BaseModel]) -> type[BaseModel]:
        if not fields:
            return base
        return create_model(base.__name__, __base__=base, __config__=config, **fields)

    return {"input_schema": with_own(Input), "output_schema": with_own(Output)}
