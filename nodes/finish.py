"""Ends the run with a true status, and with what it has so far."""

from typing import Literal

from surestep.nodes.context import Context
from surestep.nodes.remembering import remember
from surestep.nodes.shortfall import not_done
from surestep.nodes.verdicts import FALSE_CLAIM
from surestep.state.events import Finished, Halted
from surestep.state.record import RunState


async def finish(ctx: Context) -> Literal["__end__"]:
    await remember(ctx)
    await end_run(ctx)
    return "__end__"


async def end_run(ctx: Context) -> None:
    run = ctx.run
    if run.halted:
        await ctx.thread.halt(run.halted, run.draft if _may_stand(run, run.halted) else "")
    else:
        ctx.add(Finished(status="done", answer=run.draft, reason=not_done(run, ctx.setup.tools)))


def _may_stand(run: RunState, halted: Halted) -> bool:
    """Whether the model's last answer was judged, and claims nothing that is false."""
    judged = halted.rule in ("unmet", "unverified", "rejected") and run.judgements
    return bool(judged and run.draft.strip() and FALSE_CLAIM not in run.judgements[-1].missing)
