"""The model's turn: the next calls, which go to the gate, or the answer."""

from functools import partial
from typing import Literal

from surestep.nodes.context import Context
from surestep.nodes.intent import judge_intent
from surestep.nodes.prompting import next_reply
from surestep.nodes.references import handed_over, serve
from surestep.nodes.route import may_ask_for_more, offer_more
from surestep.nodes.turns import close_turn
from surestep.tools.controls import find_tools, pin_fact, read_result


async def decide(ctx: Context) -> Literal["execute", "approve", "judge", "decide", "route"]:
    run = ctx.run
    reply = await next_reply(ctx)
    calls = (handed_over(c, ctx.setup.tools.get(c.tool), ctx.record) for c in reply.calls)
    ctx.thread.propose(reply.model_copy(update={"calls": tuple(calls)}))
    if not run.latest:
        return "judge"
    await _put_to_the_gate(ctx)
    if run.open_calls:
        return "approve" if ctx.record.waiting else "execute"
    return "route" if close_turn(ctx) else "decide"


async def _put_to_the_gate(ctx: Context) -> None:
    for state in ctx.run.latest:
        if state.call.tool == find_tools.name and may_ask_for_more(ctx):
            await offer_more(ctx, state)
        elif state.call.tool in {read_result.name, pin_fact.name} - ctx.setup.tools.keys():
            serve(ctx, state)
    await ctx.thread.screen(ctx.run.open_calls, partial(judge_intent, ctx))
