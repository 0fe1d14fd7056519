"""Runs one write, or the reads before it side by side."""

from surestep.nodes.deciding.edits import follow_edits
from surestep.nodes.hosting.context import Context, HandBack
from surestep.nodes.hosting.performing import performer
from surestep.nodes.planning.turns import close_turn
from surestep.state.graph import State, Update


async def execute(state: State, ctx: Context) -> Update:
    ctx.require_budget()
    if await follow_edits(ctx) and not ctx.run.open_calls:
        return ctx.update()
    if controls := [call for call in ctx.run.open_calls if call.call.tool in ctx.caller.controls]:
        raise HandBack(controls)
    await ctx.thread.run_next(performer(ctx))
    if ctx.run.open_calls:
        return ctx.update(needs_review=False)
    close_turn(ctx)
    missed = any(call.ran and not call.ok for call in ctx.run.latest)
    return ctx.update(needs_review=state.step_by_step or missed or ctx.setup.always_reflect)
