"""The model's turn: the next calls, which go to the gate, or the answer."""

from functools import partial

from surestep.nodes.context import Context
from surestep.nodes.intent import judge_intent
from surestep.nodes.prompting import next_reply
from surestep.nodes.references import handed_over, serve
from surestep.nodes.route import may_ask_for_more, offer_more
from surestep.nodes.turns import close_turn
from surestep.state.calls import Reply
from surestep.state.graph import State, Update
from surestep.tools.controls import find_tools, pin_fact, read_result


async def decide(state: State, ctx: Context) -> Update:
    if not ctx.is_models_turn:
        return {}
    ctx.require_a_turn()
    ctx.session.turn = ctx.run.usage.steps + 1
    await propose(ctx, await next_reply(ctx))
    return ctx.update()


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
