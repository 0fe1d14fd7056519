"""Takes a reply from the model to the gate."""

from functools import partial

from surestep.nodes.deciding.intent import judge_intent
from surestep.nodes.deciding.memorizing import answer_with, may_remember, memorize
from surestep.nodes.deciding.references import handed_over, serve
from surestep.nodes.hosting.context import Context
from surestep.nodes.planning.turns import close_turn
from surestep.nodes.route import may_ask_for_more, offer_more
from surestep.state.calls import Reply
from surestep.state.record import CallState
from surestep.tools.controls import find_tools, pin_fact, read_result, remember


async def propose(ctx: Context, reply: Reply) -> None:
    """Puts a reply on the record, answers the graph's own controls, and screens the other calls."""
    tools = ctx.setup.tools
    calls = tuple(handed_over(call, tools.get(call.tool), ctx) for call in reply.calls)
    for state in (proposed := ctx.thread.propose(reply.model_copy(update={"calls": calls}))):
        if state.call.tool == find_tools.name and may_ask_for_more(ctx):
            await offer_more(ctx, state)
        elif state.call.tool in {read_result.name, pin_fact.name} - tools.keys():
            serve(ctx, state)
    if await _remember(ctx, proposed):
        return
    await ctx.thread.screen(ctx.run.open_calls, partial(judge_intent, ctx))
    if proposed and not ctx.run.open_calls:
        close_turn(ctx)


async def _remember(ctx: Context, proposed: list[CallState]) -> bool:
    """Answers the calls of `remember`. True if there are no others, and they held the answer."""
    states = [state for state in proposed if state.call.tool == remember.name]
    if not (states and may_remember(ctx)):
        return False
    calls = [state.call for state in states]
    results = await memorize(ctx, calls)
    for state, result in zip(states, results, strict=True):
        ctx.thread.answer(state, result)
    if len(states) < len(proposed) or not (answer := answer_with(ctx, calls, results)):
        return False
    ctx.thread.propose(answer)
    return True
