"""A team's graph. Each worker is the agent's graph, run as a subgraph of execute."""

from functools import partial, update_wrapper
from typing import Literal

from surestep.graphs import routers
from surestep.graphs.wiring import Graph, Labels, Wiring, wire
from surestep.nodes.approve import approve
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.intake import intake
from surestep.nodes.team.crew import Crew
from surestep.nodes.team.decide import decide, finish, judge
from surestep.nodes.team.execute import execute
from surestep.nodes.team.plan import plan, route
from surestep.state.graph import State
from surestep.state.plan import open_steps

LABELS: Labels = {
    "route": {"execute": "tasks", "plan": "a task came back", "decide": "merge"},
    "execute": {"route": "tasks ended", "approve": "a worker asks"},
    "approve": {"execute": "decided", "route": "answer rejected", "finish": "signed off"},
    "judge": {"route": "something missing", "approve": "sign-off", "finish": "met"},
}


def team_graph(setup: Setup, crew: Crew) -> Graph:
    wiring: Wiring = {
        intake: routers.after_intake,
        update_wrapper(partial(plan, crew=crew), plan): back_to_route,
        route: after_route,
        update_wrapper(partial(execute, crew=crew), execute): routers.after_plan,
        approve: after_approve,
        decide: after_decide,
        judge: routers.after_judge,
        finish: routers.after_finish,
    }
    return wire(wiring, setup, LABELS)


def back_to_route(state: State) -> Literal["route", "finish"]:
    return "finish" if state.halt_reason else "route"


def after_route(state: State) -> Literal["execute", "plan", "decide", "finish"]:
    if state.halt_reason:
        return "finish"
    if open_steps(state.plan):
        return "execute"
    return "plan" if state.needs_plan else "decide"


def after_approve(state: State) -> Literal["approve", "execute", "route", "finish"]:
    if state.halt_reason:
        return "finish"
    if state.status == "paused":
        return "approve"
    if open_steps(state.plan):
        return "execute"
    return "finish" if state.draft_answer is not None and state.last_verdict else "route"


def after_decide(state: State) -> Literal["judge", "finish"]:
    return "finish" if state.halt_reason else "judge"
