"""Takes a reply from the model to the gate."""

from functools import partial

from surestep.nodes.deciding.intent import judge_intent
from surestep.nodes.deciding.references import handed_over, serve
from surestep.nodes.hosting.context import Context
from surestep.nodes.planning.turns import close_turn
from surestep.nodes.route import may_ask_for_more, offer_more
from surestep.state.calls import Reply
from surestep.tools.controls import find_tools, pin_fact, read_result


async def propose(ctx: Context, reply: Reply) -> None:
    """Puts a reply on the record, answers the graph's own controls, and screens the other calls."""
    tools = ctx.setup.tools
    calls = tuple(handed_over(call, tools.get(call.tool), ctx) for call in reply.calls)
    for state in (proposed := ctx.thread.propose(reply.model_copy(update={"calls": calls}))):
        if state.call.tool == find_tools.name and may_ask_for_more(ctx):
            await offer_more(ctx, state)
        elif state.call.tool in {read_result.name, pin_fact.name} - tools.keys():
            serve(ctx, state)
    await ctx.thread.screen(ctx.run.open_calls, partial(judge_intent, ctx))
    if proposed and not ctx.run.open_calls:
        close_turn(ctx)
