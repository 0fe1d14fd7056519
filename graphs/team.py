"""A team's graph. Each worker is the agent's graph, run as a subgraph of execute."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from langgraph.constants import END, START
from langgraph.graph import StateGraph

from surestep.nodes.approve import approve
from surestep.nodes.context import Setup
from surestep.nodes.intake import intake
from surestep.nodes.team.crew import Crew
from surestep.nodes.team.decide import decide, finish, judge
from surestep.nodes.team.execute import execute
from surestep.nodes.team.plan import plan, route
from surestep.nodes.wrapper import wrap
from surestep.state.graph import Input, State

EDGES: dict[Callable[..., Any], dict[str, str]] = {
    intake: {"plan": ""},
    plan: {"route": ""},
    route: {"execute": "tasks", "plan": "a task came back", "decide": "merge"},
    execute: {"route": "tasks ended", "approve": "a worker asks"},
    approve: {"execute": "decided", "route": "answer rejected", "finish": "signed off"},
    decide: {"judge": ""},
    judge: {"route": "something missing", "approve": "sign-off", "finish": "met"},
    finish: {END: ""},
}


def team_graph(setup: Setup, crew: Crew) -> StateGraph[Any, Any, Any, Any]:
    graph = StateGraph(State, input_schema=Input)
    for node, edges in EDGES.items():
        bound = update_wrapper(partial(node, crew=crew), node) if node in (plan, execute) else node
        graph.add_node(node.__name__, wrap(bound, setup), destinations=edges, input_schema=State)
    return graph.add_edge(START, "intake")
