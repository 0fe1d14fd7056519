"""The manual's diagram, the graph's own drawing and the ways that runs take all agree."""

import re
from itertools import pairwise
from pathlib import Path

from graphing import saved
from langgraph.types import Command
from shop import LOOK_UP, MOVE, REFUND, TASK, Shop, steps

from surestep import Goal, call

PAGE = (Path(__file__).parents[2] / "docs" / "concepts.md").read_text("utf-8")
MISS = call("get_order", order_id="Z-1")
NO = {"type": "reject", "message": "Not like that."}
PLANS = [steps("get_order", "refund")] * 4


def always(edge):
    """The edges that the diagram gives in words."""
    return edge[1] == "finish" or edge[0] == "intake"


def diagram():
    chart = re.search(r"```mermaid\n(.*?)```", PAGE, re.S)[1]
    lines = (re.sub(r"-- .*? -->", "-->", line) for line in chart.splitlines()[1:])
    return {edge for line in lines for edge in pairwise(re.findall(r"\w+", line))}


def taken(thread, agent, *decisions, goal=TASK):
    graph, config = saved(agent), {"configurable": {"thread_id": thread}}
    nodes, given = [], {"goal": goal}
    for decision in (*decisions, None):
        nodes += [name for step in graph.stream(given, config) for name in step]
        if decision:
            given = Command(resume={agent.pending(thread)[0].id: decision})
    return set(pairwise(name for name in nodes if name != "__interrupt__"))


def test_the_diagram_has_the_graphs_edges(shop):
    drawn = {(edge.source, edge.target) for edge in saved(shop.agent()).get_graph().edges}
    drawn -= {("__start__", "intake"), ("finish", "__end__")}
    labelled = {
        (e.source, e.data, e.target) for e in shop.agent().graph.get_graph().edges if e.data
    }
    assert labelled == set(re.findall(r"(\w+) -- (.+) --> (\w+)", PAGE))
    assert diagram() <= drawn
    assert all(map(always, drawn - diagram()))


def test_runs_take_the_diagrams_edges_and_no_others(shop):
    def time_out():
        raise TimeoutError

    doubtful = Shop()
    doubtful.after_refund = time_out
    signed = Goal(task=TASK, must_run="set_address", sign_off=True)
    by_steps = {"plan": PLANS, "strategy": "plan"}
    edges = taken("a", shop.agent([LOOK_UP, MOVE], call("nothing"), REFUND, "No."), "maybe", NO)
    edges |= taken("b", shop.agent("Moved.", MOVE, "Moved."), "approve", goal=signed)
    edges |= taken("c", shop.agent("Hello.", plan=PLANS, confirm_plan=True), NO, "approve")
    edges |= taken("d", shop.agent(call("nothing"), [MISS, MISS], LOOK_UP, "No.", **by_steps))
    edges |= taken("e", doubtful.agent(LOOK_UP, REFUND, "Refunded."), "approve", "happened")
    assert diagram() <= edges
    assert all(map(always, edges - diagram()))
