"""When a run that goes step by step needs a new plan."""

from surestep.nodes.hosting.context import Context
from surestep.nodes.judging.wording import demands
from surestep.nodes.planning.constraining import is_a_guess
from surestep.state.plan import ready_steps
from surestep.tools.contract import Tool


def is_out_of_date(ctx: Context) -> bool:
    """Whether a write or the answer is next, after results that the planner has not seen.

    Only news counts, so a planner that asks for the same call again is not asked once more.
    """
    if (run := ctx.run).started.strategy != "plan":
        return False
    if guessed_write(ctx):
        return True
    seen = [(state.call.tool, state.call.args) for state in run.calls[: ctx.progress.planned_after]]
    since = (state for state in run.calls[ctx.progress.planned_after :] if state.ran and state.ok)
    news = [state for state in since if (state.call.tool, state.call.args) not in seen]
    if ready := ready_steps(ctx.state.plan):
        return ready[0].writes and any(not state.write for state in news)
    followed = bool(ctx.state.plan) and all(step.status == "done" for step in ctx.state.plan)
    return followed and bool(news) and may_need_a_write(ctx)


def guessed_write(ctx: Context) -> Tool | None:
    """The write that was held back for a guessed value, if that happened since the last plan."""
    since = ctx.run.calls[ctx.progress.planned_after :]
    return next((ctx.setup.tools.get(s.call.tool) for s in since if is_a_guess(s.call)), None)


def may_need_a_write(ctx: Context) -> bool:
    """Whether to ask what is left. After a write or a question, a small model makes one up."""
    run = ctx.run
    if not (ctx.setup.models.is_small() and run.calls):
        return True
    if any(state.write and state.ok for state in run.calls):
        return False
    is_named = any(tool.writes and run.intent.get(tool.name) for tool in ctx.tools)
    return is_named or any(step.writes for step in ctx.state.plan) or bool(demands(run.goal.task))
