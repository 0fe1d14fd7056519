"""The model's turn: the next calls, which go to the gate, or the answer."""

from functools import partial

from langchain_core.messages import AIMessage

from surestep.memory.history import History
from surestep.nodes.context import Context
from surestep.nodes.intent import judge_intent
from surestep.nodes.prompting import next_reply
from surestep.nodes.references import handed_over, serve
from surestep.nodes.route import may_ask_for_more, offer_more
from surestep.nodes.turns import close_turn
from surestep.state.base import digest, to_json
from surestep.state.calls import Call, Reply
from surestep.state.errors import UsageError
from surestep.state.graph import State, Update
from surestep.tools.controls import find_tools, pin_fact, read_result


async def decide(state: State, ctx: Context) -> Update:
    if not ctx.is_models_turn:
        return {}
    ctx.require_a_turn()
    ctx.session.turn = ctx.run.usage.steps + 1
    await _propose(ctx, await next_reply(ctx))
    return ctx.update()


async def adopt_reply(ctx: Context, required: bool) -> None:
    """Takes the state's last message as the model's turn, if a user's node has put it there."""
    if reply := _unknown_reply(ctx):
        if required:
            ctx.require_a_turn()
        await _propose(ctx, reply)
    elif required:
        raise UsageError("In place of decide, it must add an AIMessage to the messages.")


async def adopt_edited_calls(ctx: Context) -> bool:
    """Proposes the calls that a client has written into the state, in place of the model's."""
    if not (ctx.is_owners and (reply := _unknown_reply(ctx)) and reply.calls):
        return False
    ctx.require_a_turn()
    text = to_json([reply.text, *(call.args for call in reply.calls)])
    ctx.thread.saw(digest(text), text, "an edited call")
    ctx.updates.set(open_calls=[])
    await ctx.thread.close_calls("The call was edited.")
    await _propose(ctx, reply)
    return True


def _unknown_reply(ctx: Context) -> Reply | None:
    history = ctx.record.view(History)
    for message in ctx.state.messages[-1:]:
        if isinstance(message, AIMessage) and (key := history.fingerprint(message)):
            calls = [
                Call(id=c["id"] or "", tool=c["name"], args=c["args"]) for c in message.tool_calls
            ]
            reply = Reply(text=message.text, calls=tuple(calls), stream_id=message.id)
            return None if key in history.seen else reply
    return None


async def _propose(ctx: Context, reply: Reply) -> None:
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
