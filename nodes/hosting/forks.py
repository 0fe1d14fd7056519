"""Joins a state to the journal when that has gone further: by catching up, or by a fork.

A state is behind after a crash, or when another host has carried the run on. It then takes in what
was recorded, and no model is asked twice. If instead a client has gone back to it, the run goes on
from there, and only the kernel's record of writes, requests and spend carries over.
"""

from collections.abc import Sequence
from itertools import takewhile

from langchain_core.messages import BaseMessage

from surestep.memory.history import History
from surestep.nodes.hosting.context import Context
from surestep.state import events as e
from surestep.state.base import digest, to_json
from surestep.state.graph import own_fields
from surestep.state.progress import progress_of

ENDED_BY_A_PERSON = ("stop", "undo", "gave_up")


async def join_journal(ctx: Context, may_fork: bool = True, reopens: bool = True) -> None:
    record, updates = ctx.record, ctx.updates
    state = updates.state
    is_own = state.thread == record.thread_id and 0 <= state.journal_position <= len(record.events)
    if not is_own or _has_lost_messages(ctx):
        updates.set(journal_position=0)
    is_lost = record.runs and not (state.thread or ctx.run.finished or ctx.session.parent)
    if is_lost and (names := ", ".join(own_fields(type(state)))):
        ctx.warn(f"This host has no checkpoint of the thread, so it lacks the state's {names}.")
    if may_fork and _went_back(ctx):
        await _fork(ctx, reopens)
    if state.journal_position:
        updates.catch_up()
    else:
        sent = unknown_tail(ctx)
        updates.catch_up(anew=True)
        updates.move_last(*sent)
    if record.runs and ctx.state.plan != progress_of(record).plan and not ctx.run.finished:
        _take_edited_plan(ctx)


def unknown_tail(ctx: Context) -> Sequence[BaseMessage]:
    """The state's messages after the last that the journal holds."""
    history, messages = ctx.record.view(History), reversed(ctx.updates.state.messages)
    return list(takewhile(lambda message: not history.find(message), messages))[::-1]


def skip_to(ctx: Context, position: int) -> None:
    """Start from a message that the state holds already, as it does inside another graph."""
    record, updates = ctx.record, ctx.updates
    state, is_own = updates.state, updates.state.thread == record.thread_id
    if is_own and not 0 < state.journal_position <= position:
        return  # It is later than that, or is to be rebuilt whole.
    if not isinstance(record.events[position], e.Started):
        position = _next_move(ctx, position) or position
    updates.set(thread=record.thread_id, journal_position=state.journal_position * is_own)
    updates.catch_up(position + 1, messages=False)


def _has_lost_messages(ctx: Context) -> bool:
    """Whether old checkpoints were deleted, which takes the oldest messages with them."""
    messages, history = ctx.updates.state.messages, ctx.record.view(History)
    if not (messages and ctx.caller.session and ctx.node == "intake") or ctx.setup.additions:
        return not messages
    first = next(filter(None, map(history.find, messages)), None)
    return not first or first[1] is not history.turns[0]


def _next_move(ctx: Context, start: int) -> int | None:
    events = ctx.record.events
    return next((n for n in range(start, len(events)) if isinstance(events[n], e.Moved)), None)


def _went_back(ctx: Context) -> bool:
    """Whether this graph has been further, on another task than the one that is at work now."""
    position = ctx.updates.state.journal_position
    if not (position and ctx.task_marks and ctx.is_owners) or ctx.run.by_code:
        return False
    is_same = all(isinstance(event, e.Moved) for event in ctx.record.events[position:])
    if is_same or (found := _next_move(ctx, position)) is None:
        return False
    moved, halted = ctx.record.events[found], ctx.run.halted
    assert isinstance(moved, e.Moved)
    is_final = halted and halted.rule in ENDED_BY_A_PERSON
    return bool(moved.by) and set(moved.by).isdisjoint(ctx.task_marks) and not is_final


async def _fork(ctx: Context, reopens: bool) -> None:
    """A call that was open here gets the result that it has had since. Later ones are closed."""
    record, updates = ctx.record, ctx.updates
    position = updates.state.journal_position
    own = {call.id for call in updates.state.open_calls}
    asked = {request.id for request in updates.state.pending}
    is_further = any(state.call.id not in own for state in ctx.run.open_calls)
    if is_further or any(r.id not in asked and r.kind != "doubt" for r in record.pending.values()):
        await ctx.thread.close_work(e.Halted(rule="fork", reason="The thread was forked."))
    for place in range(position, len(record.events)):
        if isinstance(event := record.events[place], e.Answered) and event.call in own:
            updates.post(*filter(None, [record.view(History).message_at(place)]))
            updates.from_tools += filter(None, [event.result.update])
    updates.set(journal_position=len(record.events))
    ctx.session.add(e.Forked(position=position, node=ctx.node, reopens=reopens))


def _take_edited_plan(ctx: Context) -> None:
    """Puts the state's plan on the journal. A step that no model planned is free text."""
    plan = ctx.state.plan
    planned = (event.steps for event in ctx.record.events if isinstance(event, e.Planned))
    known = {str(step) for steps in planned for step in steps}
    new = [str(step) for step in plan if str(step) not in known]
    ctx.add(e.Planned(steps=plan, edited=True))
    if new:
        ctx.thread.saw(digest(new), to_json(new), "an edited plan")
        if ctx.run.started.strategy != "plan" and ctx.state.draft_answer is None:
            ctx.add(e.Noted(text=f"The plan is now: {'; '.join(map(str, plan))}."))
