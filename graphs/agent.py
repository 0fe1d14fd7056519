"""The agent's graph."""

from surestep.graphs import routers
from surestep.graphs.wiring import Graph, Wiring, wire
from surestep.nodes import approve, decide, execute, finish, intake, judge, plan, reflect, route
from surestep.nodes.context import Setup

WIRING: Wiring = {
    intake.intake: routers.after_intake,
    plan.plan: routers.after_plan,
    route.route: routers.after_route,
    decide.decide: routers.after_decide,
    approve.approve: routers.after_approve,
    execute.execute: routers.after_execute,
    reflect.reflect: routers.after_reflect,
    judge.judge: routers.after_judge,
    finish.finish: routers.after_finish,
}


def agent_graph(setup: Setup) -> Graph:
    return wire(WIRING, setup)
