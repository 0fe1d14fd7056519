"""A workflow's own nodes: how its run starts, waits and ends. Each says which is next."""

from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.constants import END, START
from langgraph.runtime import Runtime
from langgraph.types import Command

from surestep.kernel import Tools
from surestep.nodes.approve import wait_for_decisions
from surestep.nodes.hosting.binding import bind
from surestep.nodes.hosting.context import Context, always
from surestep.nodes.hosting.forks import join_journal
from surestep.nodes.hosting.inputs import new_input
from surestep.nodes.hosting.lanes import ledger_to_share
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.intake import opening, require_owner, resumption
from surestep.nodes.workflow import channels
from surestep.nodes.workflow.audit import enter
from surestep.nodes.workflow.channels import CURSOR, Arrival, Cursor, Phase
from surestep.nodes.workflow.chart import Chart
from surestep.nodes.workflow.tries import Missed, call_on
from surestep.state.attachments import attachments_of
from surestep.state.base import to_json
from surestep.state.errors import UsageError
from surestep.state.events import Finished, Halted, InputTaken, Moved
from surestep.state.flow import Advanced, Flow, Superstep, step_of
from surestep.state.goal import Goal
from surestep.state.graph import Output, State, Update
from surestep.state.record import Record
from surestep.state.run import run_of

Work = Callable[[Chart, Context, Arrival], Awaitable[str]]
_DEFAULTS = Output().model_dump(mode="json", exclude={"messages"})
STEPS = "<steps>"
"""The tasks of the journal's latest superstep."""
ROLLED_BACK = "This run was rolled back, so it cannot go on. Start a new run."


def own_node(work: Work, chart: Chart, setup: Setup) -> Callable[..., Awaitable[Command[Any]]]:
    """The node works on the built-in fields, and leaves the user's as the journal has them."""
    name, keys = work.__name__, channels.built_in_keys(chart.schema)

    async def node(values: Any, runtime: Runtime[Any]) -> Command[Any]:
        values = values if isinstance(values, dict) else {}
        given = channels.arrival(chart.schema, values)
        state = State.model_validate({n: values[key] for n, key in keys.items() if key in values})
        own: Update = {CURSOR: list(given.cursor.kept())}
        if name == "finish" and state.resume_at == "approve":
            return Command()  # Approve runs beside it, and leads back here.
        if name != "intake" and given.cursor.has_sends:
            return Command(update=own, goto=name)
        goto: list[Any] = []

        @always
        async def worked(state: State, ctx: Context) -> Update:
            async with ctx.session.entering:
                to = await work(chart, ctx, given)
            now, thread = ctx.record.view(Flow).now, ctx.record.thread_id
            due = now.due if to == STEPS else {}
            phase = Phase.DUE if due or to == END else Phase.HELD
            cursor = Cursor(
                channels.graph_step(), True, now.place, phase, thread, any(due.values())
            )
            own.update(channels.restoring(chart.schema, given.values or {}, now.values))
            own[CURSOR], goto[:] = list(cursor), channels.gotos(due, cursor) or [to]
            return ctx.update(resume_at=step_of(next(iter(due), to)))

        worked.__name__ = name
        changed = await bind(worked, setup, _next)(state, runtime)
        assert isinstance(changed, dict)
        if not goto:  # It was refused or halted.
            to = _next(state.model_copy(update=changed))
            goto.append(to if to == "approve" or name == "approve" else END)
        # With no write at all, LangGraph would give the caller no state.
        absent = {n: v for n, v in _DEFAULTS.items() if keys[n] not in values or n == "goal"}
        built_in = {keys[n]: value for n, value in (absent | changed).items()}
        return Command(update=built_in | own, goto=goto)

    return node


def _next(state: State) -> str:
    return "finish" if state.halt_reason and state.resume_at != END else state.resume_at or "finish"


async def intake(chart: Chart, ctx: Context, arrival: Arrival) -> str:
    """New input never cuts a process off halfway. The same input again carries it on."""
    state = ctx.updates.state
    if not ctx.caller.session and state.goal not in (None, ""):
        state.goal = chart.schema.as_text(state.goal)
    given, heard, message = new_input(ctx) or (None, (), None)
    if message and attachments_of(message):
        raise UsageError("Only an Agent takes images and files. Send text.")
    root = await ledger_to_share(ctx)
    await join_journal(ctx)
    ctx.updates.set(error="")
    if ctx.record.runs and not ctx.run.by_code:
        raise UsageError(f"Thread {ctx.record.thread_id} is an agent's, not a workflow's.")
    if given is None:
        return await _carry_on(chart, ctx)
    text = chart.schema.as_text(given)
    require_owner(ctx)
    if ctx.record.runs and not ctx.run.finished:
        if text != ctx.run.goal.task:
            thread = ctx.record.thread_id
            raise UsageError(f"Thread {thread} has an unfinished run. Resume it or stop it first.")
        ctx.add(InputTaken(heard=heard))
        return await _carry_on(chart, ctx)
    try:
        values = await call_on(chart.schema.start, text)
        due = await chart.follow(START, START, values)
    except Missed as error:
        raise UsageError(str(error).removeprefix("UsageError: ")) from None
    started = await opening(ctx, Goal(task=text, output=chart.schema.model), True, heard)
    await ctx.thread.begin(started.model_copy(update={"root": root}))
    first = step_of(next(iter(due), "finish"))
    ctx.add(Advanced(changes=values, due=due), Moved(node="intake", next=first))
    return STEPS if due else "finish"


async def approve(chart: Chart, ctx: Context, arrival: Arrival) -> str:
    """Waits for a person, and then starts the tasks that the journal has open.

    So it is also where a graph with no current checkpoint joins its run.
    """
    if ctx.record.view(Flow).now.failure:
        return "finish"
    # It asks only on the state that the steps saw, and takes no decision with a refused edit.
    is_ready = arrival.cursor.phase != Phase.ENDED and await _took(chart, ctx, arrival)
    if ctx.record.waiting and not (is_ready or ctx.run.halted or ctx.run.finished):
        return "approve"
    if await wait_for_decisions(ctx.state, ctx):
        return STEPS if ctx.record.view(Flow).now.due else "finish"
    return "finish" if ctx.run.halted or ctx.run.finished else "approve"


async def finish(chart: Chart, ctx: Context, arrival: Arrival) -> str:
    if arrival.cursor.phase != Phase.HELD:
        await _took(chart, ctx, arrival)
    run, now = ctx.run, ctx.record.view(Flow).now
    if (failure := now.failure) and not run.halted:
        failed = Halted(
            status="failed", rule="step", reason=f"{failure.step} failed: {failure.error}"
        )
        rejected = Halted(rule="rejected", reason=f"{failure.step}: {failure.error}")
        ctx.add(rejected if failure.rejected else failed)
    if run.finished or (now.due and not run.halted):
        return END if run.finished else "approve"
    if not run.halted:
        answer = now.values.get("answer")
        answer = answer if isinstance(answer, str) else to_json(now.values)
        ctx.add(Finished(status="done", answer=answer, reason=_not_done(now)))
    elif run.halted.rule in ("step", "rejected"):
        await ctx.thread.close_work(run.halted)
        can_undo = _can_undo(ctx.record, ctx.setup.tools)
        reversals = await ctx.thread.reverse_writes(run.number) if can_undo else []
        reason = ". ".join([run.halted.reason.rstrip("."), *map(str, reversals)]) + "."
        report = run_of(ctx.record).model_copy(update={"reason": reason}).report
        ctx.add(Finished(status=run.halted.status, answer=report, reason=reason))
    else:
        await ctx.thread.halt(run.halted)
    return END


async def _took(chart: Chart, ctx: Context, arrival: Arrival) -> bool:
    """Puts the state on the journal. An edit that cannot be taken is put back, and named."""
    try:
        await enter(chart, ctx, arrival)
    except UsageError as error:
        ctx.updates.set(error=f"{error} The edit was put back.")
        return False
    return True


async def _carry_on(chart: Chart, ctx: Context) -> str:
    if not ctx.record.runs:
        raise UsageError("There is nothing to do: send the workflow's input as goal.")
    run, resumed = ctx.run, resumption(ctx)
    rolled_back = is_rolled_back(ctx.record, ctx.setup.tools)
    if rolled_back and not ctx.record.pending:
        ctx.warn(ROLLED_BACK)
    if run.finished and (not resumed or rolled_back):
        await ctx.thread.collect()
        return "finish"
    if gone := set(map(step_of, ctx.record.view(Flow).now.due)) - chart.steps.keys():
        raise UsageError(f"The run is at the step {min(gone)}, which this workflow does not have.")
    if resumed:
        ctx.add(resumed)
    return "finish" if run.halted else "approve"


def is_rolled_back(record: Record, tools: Tools) -> bool:
    """Whether a workflow's run has failed for good: later steps would build on undone writes."""
    return record.run.by_code and record.status == "failed" and _can_undo(record, tools)


def _can_undo(record: Record, tools: Tools) -> bool:
    made = {write.tool for write in run_of(record).writes}
    return any(tool.undo for name, tool in tools.items() if name in made)


def _not_done(last: Superstep) -> str:
    missed = (f"{end.step} ({end.error.rstrip('.')})" for end in last.missed)
    listed = "; ".join([*dict.fromkeys(missed), *last.began.arrived])
    return f"Not done: {listed}." if listed else ""
