"""Validates input, settles what the last turn left open, and starts the run."""

import uuid
from collections.abc import Sequence
from datetime import date
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from surestep.nodes.context import Context, Setup
from surestep.nodes.projection import OWN_ID
from surestep.nodes.remembering import recall_for_goal
from surestep.nodes.surroundings import instructions_for, open_context
from surestep.state import limits, references
from surestep.state.base import clean, depth, digest, require_storable
from surestep.state.errors import UsageError
from surestep.state.events import InputTaken, Resumed, Started, TriggerInput
from surestep.state.goal import Goal
from surestep.state.graph import UNREADABLE
from surestep.state.requests import Decision, Request
from surestep.storage import journal

_REPEATED = (
    "That repeats the last message, so it is taken for a retry and the question still waits. "
    "Answer in other words, or answer the request by its id."
)


async def intake(ctx: Context) -> str:
    """Leads to plan or, when there is no new goal, to wherever the run left off."""
    if ctx.record.runs and ctx.run.flow:
        raise UsageError(f"Thread {ctx.record.thread_id} is a workflow's, not an agent's.")
    given, heard = new_input(ctx)
    if given is None:
        return await _carry_on(ctx)
    goal = valid_goal(given, ctx.setup)
    require_owner(ctx)
    if ctx.record.runs and isinstance(given, str) and (question := _only_question(ctx)):
        await _take_as_answer(ctx, question, goal.task, heard)
        return "approve"
    await ctx.thread.begin(await opening(ctx, goal, not isinstance(given, str), heard))
    await recall_for_goal(ctx)
    return "plan"


def require_owner(ctx: Context) -> None:
    for who in ("tenant", "user") if ctx.record.runs else ():
        if getattr(ctx.caller, who) != getattr(ctx.record.runs[0].started, who):
            thread = ctx.record.thread_id
            raise UsageError(f"Thread {thread} belongs to another {who}. Pass its own as `{who}`.")


def valid_goal(given: Goal | str, setup: Setup) -> Goal:
    """Raises `UsageError` for a goal that this agent could not work on."""
    goal = given if isinstance(given, Goal) else Goal.parse(clean(given), "Bad message")
    for name in (*(goal.allowed_tools or ()), *goal.forbidden_tools, *goal.must_run):
        if name not in setup.tools:
            raise UsageError(f"The goal names the tool {name}, which this agent does not have.")
    for check in goal.checks:
        if isinstance(check, str) and not callable(references.find(check)):
            raise UsageError(f"The goal's check {check} cannot be imported. Write module:function.")
    try:
        require_storable(goal.output)
    except ValueError as error:
        raise UsageError(f"The goal's output: {error}.") from None
    _output_schema(goal)
    return goal


def new_input(ctx: Context) -> tuple[Goal | str | None, tuple[str, ...]]:
    """The caller's goal or latest messages, with hashes by which to know them again."""
    state, heard = ctx.state, ctx.record.heard
    if ctx.caller.session:
        return ctx.caller.goal, ()
    new = _new_messages(ctx)
    if state.goal and new:
        raise UsageError("Send a message or a goal, not both.")
    if state.goal:
        goal = _clients_goal(state.goal)
        key = digest(ctx.delivery, goal if isinstance(goal, str) else goal.model_dump_json())
        return (None, ()) if key in heard else (goal, (key, OWN_ID))
    if len(new) > 1 and ctx.caller.user and ctx.record.runs:
        # State does not say who wrote a message, and only the last is surely this caller's.
        raise UsageError("Several messages were waiting, so none was taken. Send one at a time.")
    return "\n\n".join(m.text for m in new) if new else None, tuple(map(_key, new))


def _new_messages(ctx: Context) -> Sequence[BaseMessage]:
    state, heard = ctx.state, ctx.record.heard

    def is_new(message: BaseMessage) -> bool:
        if getattr(message, "role", None) == UNREADABLE:
            raise UsageError('Each message must look like {"role": "user", "content": "..."}.')
        return message.type == "human" and _key(message) not in heard

    messages = state.messages if isinstance(state.messages, list) else []
    new = list(takewhile(is_new, reversed(messages)))[::-1]
    for block in (b for m in new if isinstance(m.content, list) for b in m.content):
        if isinstance(block, dict) and block.get("type") != "text":
            raise UsageError(f"A message can hold text only, not {block.get('type')}.")
    return new


def _key(message: BaseMessage) -> str:
    """Its text counts too, since Studio keeps the id of a message that is edited."""
    return digest(message.id, message.text)


def valid_input(goal: Any, setup: Setup) -> Goal | str:
    """What a Python caller gave, or a `UsageError`."""
    if not isinstance(goal, Goal | str):
        raise UsageError(f"A goal is text or a Goal, not {type(goal).__name__}.")
    valid = valid_goal(goal, setup)
    return valid.task if isinstance(goal, str) else valid


def _clients_goal(value: Any) -> Goal | str:
    if depth(value, limits.NESTING) > limits.NESTING:
        raise UsageError(f"Bad goal: it nests deeper than {limits.NESTING} levels.")
    if isinstance(value, str | Goal):
        return value
    goal = Goal.parse(value)
    if goal.checks or isinstance(goal.output, str):
        raise UsageError("A client's goal cannot name Python code. Give output as a JSON schema.")
    return goal


async def _carry_on(ctx: Context) -> str:
    if not ctx.record.runs:
        raise UsageError("There is nothing to do: send a message or a goal.")
    if resumed := resumption(ctx):
        ctx.add(resumed)
    elif ctx.run.finished:
        await ctx.thread.collect()
        return "finish"
    return ctx.run.next


def resumption(ctx: Context) -> Resumed | None:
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
) -> None:
    """Unless it repeats the run's first or last message: a client that retries saw no question."""
    words, run = text.split(), ctx.run.started
    key = digest(run.trace_id, words)
    answers = (e for e in reversed(ctx.record.events) if isinstance(e, InputTaken) and e.answer)
    if words == run.goal.task.split() or next((e.answer for e in answers), "") == key:
        ctx.add(InputTaken(heard=heard))
        ctx.warn(_REPEATED)
        ctx.error = _REPEATED
        return
    await open_context(ctx.setup, ctx.session, ctx.caller, run)
    ctx.add(InputTaken(heard=heard, answer=key))
    decisions = {question.id: Decision(type="answer", message=text)}
    await ctx.thread.decide(decisions, ctx.caller.user)


async def opening(ctx: Context, goal: Goal, explicit: bool, heard: tuple[str, ...]) -> Started:
    setup, trace_id = ctx.setup, uuid.uuid4().hex
    if ctx.record.runs and not explicit:  # A follow-up cannot widen the goal's scope.
        scope = {"scope", "allowed_tools", "forbidden_tools", "kind"}
        goal = goal.model_copy(update=ctx.run.goal.model_dump(include=scope))
    if not heard or OWN_ID in heard:  # No message shows this goal, so the projection adds one.
        heard = (*heard, OWN_ID + trace_id, digest(OWN_ID + trace_id, goal.task))
    about = await open_context(setup, ctx.session, ctx.caller, ctx.caller)
    return Started(
        trace_id=trace_id,
        heard=heard,
        root=await _copied_from(ctx),
        goal=goal.by_name(),
        explicit=explicit,
        output_schema=_output_schema(goal),
        tenant=ctx.caller.tenant,
        user=ctx.caller.user,
        roles=ctx.caller.roles,
        has_context=about.context is not None,
        instructions=await instructions_for(setup, about),
        today=ctx.caller.occasion.today or f"{date.today():%A %Y-%m-%d}",
        occasion=ctx.caller.occasion,
        strategy="plan" if setup.strategy == "auto" and setup.models.is_small() else setup.strategy,
        budget=setup.budget,
        confirm_plan=setup.confirm_plan,
    )


async def _copied_from(ctx: Context) -> str | None:
    """A server's copy of a user's own thread shares its ledger, so that no write repeats."""
    original = ctx.state.thread
    if ctx.record.runs or original in ("", ctx.record.thread_id):
        return None
    first = await ctx.setup.database.aread(journal.opening, original)
    is_own = first and (first.tenant, first.user) == (ctx.caller.tenant, ctx.caller.user)
    return (first.root or original) if first and is_own else None


def _output_schema(goal: Goal) -> dict[str, Any] | None:
    if goal.output is None:
        return None
    if isinstance(goal.output, dict):
        import jsonschema

        try:
            jsonschema.Draft202012Validator.check_schema(goal.output)
        except jsonschema.SchemaError as error:
            raise UsageError(f"The goal's output is not a JSON schema: {error.message}") from None
        return goal.output
    model = references.find(goal.output) if isinstance(goal.output, str) else goal.output
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise UsageError(f"The goal's output {goal.output} is not an importable Pydantic model.")
    return model.model_json_schema()
