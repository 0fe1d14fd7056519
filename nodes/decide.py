"""The model's turn: the next calls, which go to the gate, or the answer."""

from surestep.nodes.deciding.caching import cached_reply
from surestep.nodes.deciding.prompting import next_reply
from surestep.nodes.deciding.proposals import propose
from surestep.nodes.hosting.context import Context
from surestep.state.graph import State, Update


async def decide(state: State, ctx: Context) -> Update:
    if not ctx.is_models_turn:
        return {}
    ctx.require_a_turn()
    ctx.session.turn = ctx.run.usage.steps + 1
    if (cached := await cached_reply(ctx)) and ctx.caller.on_text:
        ctx.caller.on_text(cached.text)
    await propose(ctx, cached or await next_reply(ctx))
    return ctx.update()
