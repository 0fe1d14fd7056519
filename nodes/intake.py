"""Validates input, settles what the last turn left open, and starts the run."""

import uuid
from datetime import date
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from surestep.memory.history import History
from surestep.nodes.hosting.context import BaseContext, Context
from surestep.nodes.hosting.forks import join_journal, skip_to, unknown_tail
from surestep.nodes.hosting.inputs import (
    NewInput,
    new_input,
    output_schema,
    valid_goal,
    without_repeats,
)
from surestep.nodes.hosting.lanes import is_inside_a_graph, ledger_to_share
from surestep.nodes.hosting.reading import conversation
from surestep.nodes.hosting.surroundings import instructions_for, open_context
from surestep.nodes.planning.remembering import recall_for_goal
from surestep.state.attachments import attachments_of
from surestep.state.base import digest
from surestep.state.calls import ATTACHED
from surestep.state.errors import UsageError
from surestep.state.events import InputTaken, Moved, Resumed, Started, TriggerInput
from surestep.state.goal import SCOPE, Goal
from surestep.state.graph import State, Update
from surestep.state.requests import Decision, Request

_REPEATED = (
    "That repeats the last message, so it is taken for a retry and the question still waits. "
    "Answer in other words, or answer the request by its id."
)


async def intake(state: State, ctx: Context) -> Update:
    """Starts a run or, when there is no new goal, says where the last one left off."""
    if ctx.record.runs and ctx.run.by_code:
        raise UsageError(f"Thread {ctx.record.thread_id} is a workflow's, not an agent's.")
    if (new := new_input(ctx)) is None:
        return await _carry_on(ctx)
    goal = valid_goal(new.given, ctx.setup)
    require_owner(ctx)
    attachments = attachments_of(new.message) if new.message else ()
    if attachments and not ctx.setup.takes_attachments:
        raise UsageError("Only an Agent takes images and files. Send text.")
    root = await ledger_to_share(ctx)
    sent = await _join(ctx, new)
    may_answer = ctx.record.runs and isinstance(new.given, str) and not attachments
    if may_answer and (question := _only_question(ctx)):
        error = await _take_as_answer(ctx, question, goal.task, new.heard)
        ctx.updates.move_last(*sent)
        _see(ctx, new, sent)
        return ctx.update(error=error, resume_at="approve")
    started = await opening(ctx, goal, isinstance(new.given, Goal), new.heard)
    if new.message and (scope := new.message.response_metadata.get("surestep_scope")):
        started = _within(started, scope)
    await ctx.thread.begin(started.model_copy(update={"attachments": attachments, "root": root}))
    ctx.updates.catch_up(len(ctx.record.events) - 1)
    ctx.updates.move_last(*sent)
    _see(ctx, new, sent)
    await recall_for_goal(ctx)
    ctx.add(Moved(node="intake", next="plan", by=ctx.task_marks))
    return ctx.update(error="", resume_at="")


def _within(started: Started, scope: Any) -> Started:
    """The run, narrowed to the scope that another agent was given with the same message."""
    own, other = (
        started.goal,
        Goal.parse({"task": "any", **scope} if isinstance(scope, dict) else 0),
    )
    allowed = own.allowed_tools if other.allowed_tools is None else other.allowed_tools
    narrowed = {
        "scope": own.scope or other.scope,
        "allowed_tools": allowed and tuple(filter(own.allows, allowed)),
        "forbidden_tools": tuple(dict.fromkeys(own.forbidden_tools + other.forbidden_tools)),
    }
    return started.model_copy(update={"goal": own.model_copy(update=narrowed)})


async def _join(ctx: Context, new: NewInput | None) -> list[BaseMessage]:
    """Joins the state to the journal. Gives the messages that are to follow the thread's own."""
    record, history, sent = ctx.record, ctx.record.view(History), list(unknown_tail(ctx))
    last = ctx.updates.state.messages[-len(sent) - 1 :][:1]
    if last and not ctx.caller.session and (known := history.find(last[0])):
        skip_to(ctx, known[0])
    elif new and record.runs and is_inside_a_graph(ctx):  # The parent's messages are all there is.
        skip_to(ctx, len(record.events) - 1)
        ctx.updates.set(open_calls=[])
    status = record.status if record.runs else "running"
    # An unfinished run is never left behind for a state that is only stale.
    is_stale = status == "running" or (status == "paused" and is_inside_a_graph(ctx))
    await join_journal(ctx, may_fork=not is_stale, reopens=new is None)
    if ctx.caller.session:
        given = ctx.caller.goal
        return without_repeats(given, ctx.state.messages) if isinstance(given, tuple) else []
    is_edited = new and new.message and new.message not in sent and not history.find(new.message)
    return [*sent, new.message] if new and new.message and is_edited else sent


def _see(ctx: Context, new: NewInput, sent: list[BaseMessage]) -> None:
    """Of all that was sent, only the latest message's text is the user's words."""
    if sent or not ctx.caller.session:
        conversation(ctx, {m.id for m in takewhile(lambda m: m is not new.message, sent)})
    if new.message and (files := attachments_of(new.message)):
        text = "\n".join(str(block.get("text", "")) for block in files)
        ctx.thread.saw(new.heard[0], text, ATTACHED)


def require_owner(ctx: BaseContext) -> None:
    for who in ("tenant", "user") if ctx.record.runs else ():
        if getattr(ctx.caller, who) != getattr(ctx.record.runs[0].started, who):
            thread = ctx.record.thread_id
            raise UsageError(f"Thread {thread} belongs to another {who}. Pass its own as `{who}`.")


async def _carry_on(ctx: Context) -> Update:
    if not ctx.record.runs:
        raise UsageError("There is nothing to do: send a message or a goal.")
    await _join(ctx, None)
    if resumed := resumption(ctx):
        ctx.add(resumed)
    elif ctx.run.finished:
        await ctx.thread.collect()
    node, state = ctx.progress.next, ctx.state
    if node in ("", "intake"):
        node = "plan" if state.needs_plan else "route"
    due = {"needs_plan": state.needs_plan or node == "plan", "needs_review": node == "reflect"}
    return ctx.update(error="", resume_at=node, **due)


def resumption(ctx: BaseContext) -> Resumed | None:
    """The event that lets a failed run go on, or gives a run the caller's larger budget."""
    run, given = ctx.run, ctx.caller.budget
    failed = run.finished and run.finished.status == "failed"
    if given is None:
        return Resumed() if failed else None
    if run.finished and not failed and not (run.halted and run.halted.rule == "budget"):
        why = f"Thread {ctx.record.thread_id} is {ctx.record.status}, and not by its budget."
        raise UsageError(f"{why} Send a new message.")
    budget = run.started.budget.model_copy(update=given.model_dump(exclude_unset=True))
    spent = run.finished and (budget.exceeded(run.usage) or budget.out_of_steps(run.usage))
    if spent and not failed:
        raise UsageError(f"{spent} It counts from the run's start, so give a larger one.")
    return Resumed(budget=budget)


def _only_question(ctx: Context) -> Request | None:
    """The question that a message would answer, if the thread waits for that and nothing else."""
    if ctx.record.status != "paused" or ctx.session.stop_asked:
        return None
    if ctx.caller.occasion != TriggerInput():  # A schedule or an event answers nobody.
        return None
    waiting = [request for request in ctx.record.pending.values() if request.kind != "doubt"]
    is_alone = len(waiting) == 1 and waiting[0].is_for_the_user
    return waiting[0] if is_alone else None


async def _take_as_answer(
    ctx: Context, question: Request, text: str, heard: tuple[str, ...]
) -> str:
    """Unless it repeats the run's first or last message: a client that retries saw no question."""
    words, run = text.split(), ctx.run.started
    key = digest(run.trace_id, words)
    answers = (e for e in reversed(ctx.record.events) if isinstance(e, InputTaken) and e.answer)
    if words == run.goal.task.split() or next((e.answer for e in answers), "") == key:
        ctx.add(InputTaken(heard=heard))
        ctx.warn(_REPEATED)
        return _REPEATED
    await open_context(ctx.setup, ctx.session, ctx.caller, run)
    ctx.add(InputTaken(heard=heard, answer=key))
    decisions = {question.id: Decision(type="answer", message=text)}
    await ctx.thread.decide(decisions, ctx.caller.user)
    return ""


async def opening(ctx: Context, goal: Goal, explicit: bool, heard: tuple[str, ...]) -> Started:
    setup = ctx.setup
    if ctx.record.runs and not explicit:  # A follow-up cannot widen the goal's scope.
        goal = goal.model_copy(update=ctx.run.goal.model_dump(include={*SCOPE, "kind"}))
    about = await open_context(setup, ctx.session, ctx.caller, ctx.caller)
    # A plain dict that comes with a call of the graph may be meant for a parent graph alone.
    is_stray = about.context is ctx.runtime.context and isinstance(about.context, dict)
    own = {
        "explicit": explicit,
        "output_schema": output_schema(goal),
        "has_context": about.context is not None and not is_stray,
        "instructions": await instructions_for(setup, about),
        "strategy": "plan"
        if setup.strategy == "auto" and setup.models.is_small()
        else setup.strategy,
        "confirm_plan": setup.confirm_plan,
    }
    return started_by(ctx, goal.by_name(), heard).model_copy(update=own)


def started_by(ctx: BaseContext, goal: Goal, heard: tuple[str, ...]) -> Started:
    """The start of a run, with all that comes from its caller."""
    return Started(
        trace_id=uuid.uuid4().hex,
        heard=heard,
        goal=goal,
        tenant=ctx.caller.tenant,
        user=ctx.caller.user,
        roles=ctx.caller.roles,
        today=ctx.caller.occasion.today or f"{date.today():%A %Y-%m-%d}",
        occasion=ctx.caller.occasion,
        budget=ctx.setup.budget,
        trusted_hosts=tuple(h for p in ctx.setup.policies if not p.shadow for h in p.trusted_hosts),
    )
