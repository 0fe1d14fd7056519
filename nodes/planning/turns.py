"""What code concludes once every call of a model turn has its result."""

from surestep.nodes.hosting.context import Context
from surestep.state.events import StepEnded
from surestep.state.plan import Step, open_steps
from surestep.state.record import CallState


def close_turn(ctx: Context) -> None:
    """Ends the steps that the turn's calls did or failed for good, and looks for a loop."""
    run = ctx.run
    for state in run.latest:
        if not state.result or any(step.call == state.call.id for step in ctx.state.plan):
            continue
        error, refused = state.result.error, state.verdict and state.verdict.action == "refuse"
        if not error or state.state == "done":
            dropped = (
                s for s in ctx.state.plan if (s.tool, s.status) == (state.call.tool, "dropped")
            )
            if step := step_of(ctx, state) or next(dropped, None):
                ctx.add(StepEnded(number=step.number, status="done", call=state.call.id))
        elif (refused or error.kind == "rejected") and (step := step_of(ctx, state)):
            drop(ctx, step, error.message)
    if repetition := ctx.thread.on_repetition():
        ctx.add(repetition)


def step_of(ctx: Context, state: CallState) -> Step | None:
    return next((step for step in open_steps(ctx.state.plan) if step.tool == state.call.tool), None)


def drop(ctx: Context, step: Step, reason: str) -> None:
    """Drop a step, and all that depend on it."""
    ctx.add(StepEnded(number=step.number, status="dropped", reason=reason.rstrip(".")))
    gone = {step.number}
    for later in open_steps(ctx.state.plan):
        if gone.intersection(later.needs):
            gone.add(later.number)
            ctx.add(
                StepEnded(number=later.number, status="dropped", reason=f"it needs {step.tool}")
            )
