"""Where a run begins and ends in a graph of the user's, and which messages are the user's words."""

from collections.abc import Sequence
from itertools import takewhile

from langchain_core.messages import BaseMessage

from surestep.nodes.intake import require_owner, started_by
from surestep.nodes.judging.shortfall import not_done
from surestep.runtime.guard.context import GuardContext
from surestep.runtime.guard.prompts import heard_as
from surestep.runtime.guard.subagents import learn_from_the_parent
from surestep.state import events as e
from surestep.state import limits
from surestep.state.base import clean, shorten
from surestep.state.calls import Reply
from surestep.state.goal import Goal
from surestep.state.record import Record
from surestep.state.writes import Parent

_NO_WORDS = "(no message of the user's)"


def latest_words(
    messages: Sequence[BaseMessage], record: Record, may_be_added_to: bool
) -> BaseMessage | None:
    """The latest human message of an input, if it is new and surely the user's.

    Of two in a row, the second may have been added by a node that ran first.
    """
    new = _new_places(messages, record, may_be_added_to)
    return messages[new[-1]] if new and not (may_be_added_to and new[-1] - 1 in new) else None


def opening_words(messages: Sequence[BaseMessage], record: Record) -> list[BaseMessage]:
    """The new human messages that each open a turn alone, where no input is to be seen."""
    new = _new_places(messages, record, may_be_added_to=True)
    alone = (place for place in new if place - 1 not in new and place + 1 not in new)
    # One that follows a result was added in the middle of a turn, unless it is the last.
    return [messages[n] for n in alone if n in (0, new[-1]) or messages[n - 1].type != "tool"]


def has_news(messages: Sequence[BaseMessage], record: Record) -> bool:
    """Whether the latest human message is one that no run has met."""
    return bool(_new_places(messages, record, may_be_added_to=False))


async def begin(
    ctx: GuardContext, messages: Sequence[BaseMessage], words: BaseMessage | None
) -> None:
    """Start a run. A subagent's is on its task, and neither that nor any other text is trusted."""
    for policy in ctx.setup.policies:
        policy.check(ctx.setup.tools, is_all=False)
    humans = [message for message in messages if message.type == "human"]
    parent, shown = ctx.session.parent, words or next(reversed(humans), None)
    text = shorten(clean(str(shown.text)), limits.MESSAGE_CHARS).strip() if shown else ""
    new = [heard_as(message) for message in humans if heard_as(message) not in ctx.record.heard]
    started = started_by(ctx, Goal(task=text or _NO_WORDS), tuple(new))
    own = {
        "guarded": True,
        "strategy": "react",
        "instructions": ctx.setup.instructions,
        "has_context": bool(ctx.runtime.context),
    }
    if parent:
        above = Parent(thread=parent.thread_id, run=parent.record.run.number)
        own |= parent.record.run.started.model_dump(include={"tenant", "user", "roles"})
        own |= {"parent": above, "root": parent.record.root}
    else:
        require_owner(ctx)
        own["root"] = ctx.invocation.root
        if not (words and text):
            own["occasion"] = started.occasion.model_copy(update={"is_input": True})
    await ctx.thread.begin(started.model_copy(update=own))
    if parent:
        await learn_from_the_parent(ctx)
    if marks := ctx.new_marks:
        ctx.add(e.Marked(marks=marks))


async def begin_unseen(ctx: GuardContext, messages: Sequence[BaseMessage]) -> None:
    """Start the runs that a state shows to be due, for a host that was not given the input."""
    opening = opening_words(messages, ctx.record)
    for words in opening:
        until = None if words is opening[-1] else messages.index(words) + 1
        await begin(ctx, messages[:until], words)
    if not ctx.record.runs or has_news(messages, ctx.record):
        await begin(ctx, messages, None)


def carry_on(ctx: GuardContext) -> None:
    """Open a run again whose graph goes on, as after a fork or a retry. A stopped one stays so."""
    if ctx.run.finished and ctx.run.finished.status != "stopped":
        ctx.add(e.Resumed())


async def close_turn(ctx: GuardContext) -> None:
    """Count a reply whose calls never came to be run, and close those that were left open."""
    if ctx.run.open_calls:
        await ctx.thread.close_calls("The graph went on without it.")
    for event in reversed(ctx.record.events):
        if isinstance(event, e.Proposed | e.Started):
            return
        if isinstance(event, e.ModelCalled) and event.reply and event.role == "decide":
            ctx.thread.propose(Reply(text=event.reply.text, found=event.reply.found))
            return


async def end(ctx: GuardContext, answer: str) -> None:
    """End the run as done, unless it was halted, and give up the lease."""
    ctx.session.lingers = False
    if ctx.run.finished:
        return
    await close_turn(ctx)
    moved(ctx, "finish", "")
    if ctx.run.halted:
        await ctx.thread.halt(ctx.run.halted)
    else:
        reason = not_done(ctx.run, (), ctx.setup.tools)
        ctx.add(e.Finished(status="done", answer=clean(answer), reason=reason))


def moved(ctx: GuardContext, node: str, next: str, waits: bool = False) -> None:
    """Put the time since the last move on the record."""
    ctx.add(e.Moved(node=node, next=next, waits=waits, seconds=ctx.session.seconds_in_node))


def _new_places(
    messages: Sequence[BaseMessage], record: Record, may_be_added_to: bool
) -> list[int]:
    """Where the human messages are since the last that a run has met, but for LangChain's own.

    Where nodes may have added some, one under another name than the first is a worker's report.
    """
    humans = [
        (place, message)
        for place, message in enumerate(messages)
        if message.type == "human" and "lc_source" not in message.additional_kwargs
    ]
    new = takewhile(lambda each: heard_as(each[1]) not in record.heard, reversed(humans))
    names = {None, *(first.name for _, first in humans[:1])}
    return sorted(place for place, message in new if message.name in names or not may_be_added_to)
