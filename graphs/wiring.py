"""Builds a `StateGraph` of nodes and their routers, with a user's nodes set in between."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin, get_type_hints

from langgraph.constants import END, START
from langgraph.graph import StateGraph
from pydantic import BaseModel, create_model

from surestep.nodes.additions import Addition
from surestep.nodes.binding import Node, Router, bind
from surestep.nodes.context import Setup
from surestep.nodes.custom import custom_node
from surestep.state.graph import Input, Output, State, own_fields

Graph = StateGraph[Any, Any, Any, Any]
Wiring = Mapping[Node, Router]


def wire(wiring: Wiring, setup: Setup) -> Graph:
    """Each built-in node and those added around it form a row, whose last takes the router."""
    schema, additions = setup.state_schema, setup.additions
    graph = StateGraph(schema, **_schemas(schema))
    rows = {node.__name__: _row(node.__name__, additions) for node in wiring}
    names = [name for row in rows.values() for name in row]
    entries = {name: name for name in (*names, END)} | {at: row[0] for at, row in rows.items()}
    added = {each.name: each for each in additions}
    for node, router in wiring.items():
        row = rows[node.__name__]
        leaving = {to: entries[to] for to in _declared(router)}
        following: list[str | None] = [*row[1:], None]
        if row[0] == "intake":  # Only a new run passes the nodes that were added after it.
            first, *following = [*row[1:], entries["plan"]]
            leaving = {to: to for to in names[1:]} | {
                to: entries[to] for to in ("approve", "finish")
            }
            leaving["plan"], following = str(first), [None, *following]
        for name, next_in_row in zip(row, following, strict=True):
            work, jumps = node, dict[str, str]()
            if own := added.get(name):
                jumps = {to: entries[to] for to in ("finish", *_declared(own.action))}
                is_past = "finish" in row and row.index(name) > row.index("finish")
                jumps[END] = jumps["finish"] = (
                    END if is_past else "finish" if "finish" in row else entries["finish"]
                )
                replaces = own.anchor if own.place == "replaces" else None
                work = custom_node(own.action, name, jumps, replaces)
            edge, ways = _edge(router, leaving, next_in_row, jumps)
            graph.add_node(name, bind(work, setup, edge), input_schema=schema)
            if len(ways) == 1:
                graph.add_edge(name, ways[0])
            else:
                graph.add_conditional_edges(name, edge, ways)
    return graph.add_edge(START, "intake")


def _row(name: str, additions: Sequence[Addition]) -> list[str]:
    def placed(place: str) -> list[str]:
        found = (each.name for each in additions if (each.place, each.anchor) == (place, name))
        return [n for own in found for n in ([own] if own == name else _row(own, additions))]

    return [*placed("before"), *(placed("replaces") or [name]), *placed("after")]


def _edge(
    router: Router, leaving: dict[str, str], following: str | None, jumps: dict[str, str]
) -> tuple[Router, list[str]]:
    """The function that picks the next node, and all that it may pick."""

    def edge(state: State) -> str:
        if state.resume_at in jumps.values():
            return state.resume_at
        return following or leaving.get(router(state), "route")

    edge.__name__ = router.__name__
    usual = [following] if following else leaving.values()
    return edge, list(dict.fromkeys([*usual, *jumps.values()]))


def _declared(function: Any) -> tuple[str, ...]:
    """The nodes that a return annotation names, as `Literal[...]` or `Command[Literal[...]]`."""
    kinds = []
    with suppress(NameError, TypeError):
        kinds = [get_type_hints(function).get("return")]
    for kind in kinds:
        if get_origin(kind) is Literal:
            return get_args(kind)
        kinds += get_args(kind)
    return ()


def _schemas(schema: type[State]) -> dict[str, Any]:
    """Input and output are narrower than the state. Both have the user's own fields."""

    def with_own(base: type[BaseModel]) -> type[BaseModel]:
        fields = {name: (field.annotation, field) for name, field in own_fields(schema).items()}
        made: Any = create_model
        return made(base.__name__, __base__=base, __config__=schema.model_config, **fields)  # type: ignore[no-any-return]

    return {"input_schema": with_own(Input), "output_schema": with_own(Output)}
