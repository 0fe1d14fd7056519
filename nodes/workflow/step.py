"""A workflow's step as a LangGraph node, with its retries and its `otherwise`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from langgraph.constants import END
from langgraph.runtime import Runtime
from langgraph.types import Command

from surestep.kernel import Halt
from surestep.nodes.hosting.access import admit
from surestep.nodes.hosting.binding import halting, held
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.workflow.audit import enter
from surestep.nodes.workflow.channels import (
    CURSOR,
    Cursor,
    Phase,
    arrival,
    built_in_keys,
    gotos,
    graph_step,
)
from surestep.nodes.workflow.chart import Chart, WorkflowStep
from surestep.nodes.workflow.tries import Missed, StepTry, Waiting
from surestep.state.errors import UsageError
from surestep.state.events import Halted, Moved
from surestep.state.flow import Branched, Flow, Stepped, step_of
from surestep.state.graph import State
from surestep.tools.invoke import back_off

_LONGEST_BACK_OFF = 5


def step_node(chart: Chart, step: WorkflowStep, setup: Setup) -> Callable[..., Awaitable[Any]]:
    async def node(state: Any, runtime: Runtime[Any]) -> Command[Any]:
        given = arrival(chart.schema, state, step.name)
        async with held(setup, State(thread=given.cursor.thread), runtime, step.name) as ctx:
            async with ctx.session.entering:
                if not (await _is_admitted(ctx) and await enter(chart, ctx, given)):
                    return Command(update={CURSOR: list(given.cursor.kept())}, goto="finish")
            turn = StepTry(ctx, chart.schema, given.task)
            with halting(ctx), suppress(Waiting):
                await ctx.thread.read_ahead()
                await _run(chart, step, turn)
            command = _leave(chart, turn)
            await ctx.session.commit()
            return command

    return node


async def _is_admitted(ctx: Context) -> bool:
    """If not, finish is refused too, and says why."""
    with suppress(*() if ctx.caller.session else (UsageError,)):
        await admit(ctx)
        return bool(ctx.record.runs and ctx.run.by_code)
    return False


async def _run(chart: Chart, step: WorkflowStep, turn: StepTry) -> None:
    """Takes a task as far as it goes. What the journal holds of it is not done again."""
    ctx, task, limit = turn.ctx, turn.task, turn.ctx.run.started.budget.steps
    while task not in turn.now.ended:
        ctx.require_budget()
        if turn.now.left.index(task) >= limit - ctx.run.usage.steps:
            raise Halt(Halted(rule="budget", reason=f"The budget of {limit} steps is used up."))
        if retried := turn.now.retried.get(task, 0):
            if ctx.run.halted or turn.now.failure:
                return
            await ctx.thread.bounded(back_off(min(retried - 1, _LONGEST_BACK_OFF)))
        ctx.add((step.once and _before_a_fork(turn)) or await _try(chart, step, turn))
        await ctx.session.commit()
    if (end := turn.now.ended[task]).then == "halt" or task in turn.now.led:
        return
    try:
        if end.error:
            to = chart.tasks([step.otherwise], task, "otherwise")
        else:
            values = chart.schema.dump(chart.schema.merged(turn.now.values, [end.update]))
            to = end.goto | await ctx.thread.bounded(chart.follow(step.name, task, values))
    except (Missed, ValueError) as error:
        reason = f"After {step.name}: {chart.schema.said(error)}"
        raise Halt(Halted(status="failed", rule="step", reason=reason)) from None
    ctx.add(Branched(task=task, to=to))


async def _try(chart: Chart, step: WorkflowStep, turn: StepTry) -> Stepped:
    about: dict[str, Any] = {"step": step.name, "task": turn.task}
    try:
        update, goto = await step.work(turn), list[Any]()
        if isinstance(update, Stepped):  # In a replay.
            return update
        if isinstance(update, Command):
            if update.graph or update.resume is not None:
                raise UsageError("Its Command can hold only goto and update.")
            goto = [*update.goto] if isinstance(update.goto, list | tuple) else [update.goto]
            update = update.update
        return Stepped(
            **about,
            update=chart.schema.checked(turn.now.values, update),
            goto=chart.tasks(goto, turn.task, "goto"),
            improvised=step.improvises,
            approved=turn.approved,
        )
    except (Missed, ValueError) as error:
        missed = (
            error if isinstance(error, Missed) else Missed(chart.schema.said(error), final=True)
        )
        about |= {"error": str(missed), "rejected": missed.rejected}
        if turn.now.retried.get(turn.task, 0) < step.retries and not missed.final:
            return Stepped(**about, then="retry")
        # A mistake in the code is not to be routed round.
        return Stepped(**about, then="otherwise" if step.otherwise and missed is error else "halt")


def _before_a_fork(turn: StepTry) -> Stepped | None:
    """How this run ended the same task on the same state, on a branch that was left."""
    now = turn.now
    for other in turn.ctx.record.view(Flow).supersteps[-now.number : -1] if now.foreign else ():
        end = other.ended.get(turn.task)
        is_same = (other.began.depth, other.values) == (now.began.depth, now.values)
        if end and is_same and (end.then != "halt" or end.rejected):
            return end.model_copy(update={"approved": None})
    return None


def _leave(chart: Chart, turn: StepTry) -> Command[Any]:
    """The task's update, and where it leads. Approve and finish wait until all else has run."""
    ctx, now, task = turn.ctx, turn.now, turn.task
    update = chart.schema.storable(now.ended[task].update) if task in now.led else {}
    to, thread = now.led.get(task) or {}, ctx.record.thread_id
    cursor = Cursor(graph_step(), True, now.place, Phase.ENDED, thread, any(to.values()))
    end = "finish" if task in now.led or ctx.run.halted or now.failure else "approve"
    if end == "approve":
        update[built_in_keys(chart.schema)["resume_at"]] = end
    joins = (to for sources, to in chart.joins if ctx.node in sources and to != END)
    following = step_of(next(iter(to), "")) or (task in now.led and next(joins, "")) or end
    ctx.add(Moved(node=ctx.node, next=following, seconds=ctx.session.seconds_in_node))
    return Command(update=update | {CURSOR: list(cursor)}, goto=gotos(to, cursor) or end)
