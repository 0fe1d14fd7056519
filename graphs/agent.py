"""The agent's graph."""

from surestep.graphs import routers
from surestep.graphs.wiring import Graph, Labels, Wiring, wire
from surestep.nodes import approve, decide, execute, finish, intake, judge, plan, reflect, route
from surestep.nodes.hosting.setup import Setup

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
LABELS: Labels = {
    "plan": {"approve": "confirm first"},
    "route": {"plan": "results call for a new plan"},
    "decide": {
        "execute": "gate says run",
        "approve": "gate says ask",
        "decide": "sent back or refused",
        "route": "off the plan",
        "judge": "answer",
    },
    "approve": {
        "execute": "approved",
        "approve": "no valid decision",
        "decide": "rejected or answered",
        "route": "plan confirmed",
        "plan": "plan rejected",
        "finish": "signed off",
    },
    "execute": {
        "execute": "more calls",
        "decide": "on course",
        "reflect": "a miss, or a step ended",
        "approve": "outcome unknown",
    },
    "reflect": {"route": "retry or next step", "plan": "off plan"},
    "judge": {"route": "something missing", "approve": "sign-off", "finish": "met"},
}


def agent_graph(setup: Setup) -> Graph:
    return wire(WIRING, setup, LABELS)
