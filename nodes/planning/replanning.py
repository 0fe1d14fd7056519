"""When a run that goes step by step needs a new plan, and what that plan may hold."""

from surestep.nodes.hosting.context import Context
from surestep.nodes.judging.claims import Claims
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
    return followed and bool(news) and writes_left(ctx) != set()


def guessed_write(ctx: Context) -> Tool | None:
    """The write that was held back for a guessed value, if that happened since the last plan."""
    since = ctx.run.calls[ctx.progress.planned_after :]
    return next((ctx.setup.tools.get(s.call.tool) for s in since if is_a_guess(s.call)), None)


def writes_left(ctx: Context) -> set[str] | None:
    """The only writes that may be planned, if not all may be.

    Asked what is left after a write, or after a plain question, a small model thinks of a write.
    """
    run = ctx.run
    if not (ctx.setup.models.is_small() and run.calls):
        return None
    named = {tool.name for tool in ctx.tools if tool.writes and run.intent.get(tool.name)}
    named |= {step.tool for step in ctx.state.plan if step.writes}
    if not any(state.write and state.ok for state in run.calls):
        return None if named or demands(run.goal.task) else set()
    unmade = {name for name in named if not run.succeeded(name)}
    return unmade | set(Claims(ctx.record, ctx.setup.tools).may_be_left)
