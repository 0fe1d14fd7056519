"""Runs one write, or the reads before it side by side."""

from typing import Literal

from surestep.nodes.context import Context
from surestep.nodes.performing import performer
from surestep.nodes.turns import close_turn


async def execute(ctx: Context) -> Literal["decide", "reflect", "approve", "execute"]:
    setup, run = ctx.setup, ctx.run
    await ctx.thread.run_next(performer(ctx))
    if run.open_calls:
        return "approve" if ctx.record.waiting else "execute"
    by_steps, missed = close_turn(ctx), any(state.ran and not state.ok for state in run.latest)
    return "reflect" if by_steps or missed or setup.always_reflect else "decide"
