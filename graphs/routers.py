"""An agent's edges. Each says, from the state alone, which node follows one node."""

from typing import Literal

from surestep.state.graph import State


def after_intake(state: State) -> str:
    """A new run starts with plan. One that is carried on goes to where it left off."""
    return "finish" if state.halt_reason else state.resume_at or "plan"


def after_plan(state: State) -> Literal["route", "approve", "finish"]:
    if state.halt_reason:
        return "finish"
    return "approve" if state.status == "paused" else "route"


def after_route(state: State) -> Literal["decide", "plan", "finish"]:
    if state.halt_reason:
        return "finish"
    return "plan" if state.needs_plan else "decide"


def after_decide(
    state: State,
) -> Literal["execute", "approve", "judge", "decide", "route", "finish"]:
    if state.halt_reason:
        return "finish"
    if state.status == "paused":
        return "approve"
    if state.open_calls:
        return "execute"
    if state.draft_answer is not None:
        return "judge"
    return "route" if state.step_by_step else "decide"


def after_approve(
    state: State,
) -> Literal["approve", "execute", "decide", "route", "plan", "finish"]:
    if state.halt_reason:
        return "finish"
    if state.status == "paused":
        return "approve"
    if state.open_calls or state.needs_review:
        return "execute"
    if state.needs_plan:
        return "plan"
    if state.draft_answer is not None and state.last_verdict:
        return "finish"
    return "route" if state.step_by_step or not state.offered_tools else "decide"


def after_execute(state: State) -> Literal["execute", "approve", "reflect", "decide", "finish"]:
    if state.halt_reason:
        return "finish"
    if state.status == "paused":
        return "approve"
    if state.open_calls:
        return "execute"
    return "reflect" if state.needs_review else "decide"


def after_reflect(state: State) -> Literal["route", "plan", "finish"]:
    if state.halt_reason:
        return "finish"
    return "plan" if state.needs_plan else "route"


def after_judge(state: State) -> Literal["route", "approve", "finish"]:
    if state.halt_reason:
        return "finish"
    if state.status == "paused":
        return "approve"
    return "route" if state.draft_answer is None else "finish"


def after_finish(state: State) -> Literal["__end__"]:
    return "__end__"
