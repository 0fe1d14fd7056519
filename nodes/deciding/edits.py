"""Follows what a client or a user's node has made of the model's last reply in the state."""

from collections.abc import Iterable
from itertools import takewhile

from langchain_core.messages import AIMessage, BaseMessage

from surestep.memory.history import History
from surestep.nodes.deciding.proposals import propose
from surestep.nodes.hosting.context import Context
from surestep.state.base import digest, to_json
from surestep.state.calls import Call, Reply, Result

_ANSWERED = Result.failed("not_run", "It was not run: a result was given for it.")


async def follow_edits(ctx: Context, trusted: bool = False) -> bool:
    """Says whether calls were withdrawn. An open call runs only while the state still shows it.

    A reply that stands in its place is proposed, if the owner or the application is calling.
    """
    if not ctx.run.open_calls:
        return False
    messages, proposal = ctx.state.messages, ctx.record.view(History).proposal
    shown = next((m for m in reversed(messages) if m.id == proposal.id), None)
    reply = unknown_reply(ctx) if ctx.is_owners else None
    if isinstance(shown, AIMessage) and shown.tool_calls == proposal.tool_calls:
        if not (reply and reply.calls and reply.stream_id != shown.id):
            since = takewhile(lambda message: message is not shown, reversed(messages))
            return _skip_answered_calls(ctx, since)
    else:
        ctx.updates.set(open_calls=[])  # No message is left for their results to follow.
    await ctx.thread.close_calls("The call was changed or taken back.")
    if reply:
        ctx.require_a_turn()
        text = to_json([reply.text, *(call.args for call in reply.calls)])
        if not trusted:
            ctx.thread.saw(digest(text), text, "an edited reply")
        await propose(ctx, reply)
    return True


def unknown_reply(ctx: Context) -> Reply | None:
    """The state's last `AIMessage` as a reply, if it is new and none of its calls has a result."""
    history, answered = ctx.record.view(History), set[object]()
    for message in reversed(ctx.state.messages):
        if isinstance(message, AIMessage):
            listed = message.tool_calls
            calls = [Call(id=c["id"] or "", tool=c["name"], args=c["args"]) for c in listed]
            is_new = (key := history.fingerprint(message)) and key not in history.seen
            is_open = answered.isdisjoint(call.id for call in calls)
            reply = Reply(text=message.text, calls=tuple(calls), stream_id=message.id)
            return reply if is_new and is_open else None
        answered.add(vars(message).get("tool_call_id"))
    return None


def _skip_answered_calls(ctx: Context, since: Iterable[BaseMessage]) -> bool:
    """A call that the state has a result for is not run, unless a person was asked about it."""
    answered = {vars(message).get("tool_call_id") for message in since}
    calls = [c for c in ctx.run.open_calls if c.call.id in answered and not (c.request or c.claim)]
    for call in calls:
        ctx.updates.set(open_calls=[c for c in ctx.state.open_calls if c.id != call.call.id])
        ctx.thread.answer(call, _ANSWERED)
    return bool(calls)
