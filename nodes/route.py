"""Picks the tools that the model is shown next."""

import asyncio
from typing import Literal

from surestep.nodes.context import Context
from surestep.state.events import Routed
from surestep.state.plan import ready_steps
from surestep.state.record import RunState
from surestep.tools.contract import Tool

SHOWN_AT_ONCE = 15


async def route(ctx: Context) -> Literal["decide"]:
    run = ctx.run
    if narrow := _goes_step_by_step(run):
        names = [step.tool for step in ready_steps(run.plan)]
        if any(s.verdict and s.verdict.rule in ("invented", "order") for s in run.latest):
            offered = await candidates(ctx, run.goal.task, SHOWN_AT_ONCE)
            names += [tool.name for tool in offered if not tool.writes]
    else:
        names = [tool.name for tool in await candidates(ctx, run.goal.task, SHOWN_AT_ONCE)]
        names += [step.tool for step in ready_steps(run.plan)]
    routed = Routed(tools=tuple(dict.fromkeys(names)), narrow=narrow)
    if routed != run.routed:
        ctx.add(routed)
    return "decide"


async def candidates(ctx: Context, query: str, most: int) -> list[Tool]:
    """All the usable tools or, if there are too many, those that best fit the query."""
    tools = ctx.tools
    if len(tools) <= most:
        return tools
    from surestep.tools import search

    return await asyncio.to_thread(search, tools, query, most)


def _goes_step_by_step(run: RunState) -> bool:
    """With its plan done, `plan` leaves only the answer, unless the judge wants more."""
    if not ready_steps(run.plan):
        on_course = run.plan and all(step.status == "done" for step in run.plan)
        return run.started.strategy == "plan" and bool(on_course) and not run.judgements
    stumbled = run.judgements or any(state.result and not state.ok for state in run.calls)
    return run.started.strategy == "plan" or bool(stumbled)
