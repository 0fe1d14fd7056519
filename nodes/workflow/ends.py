"""How a workflow's run starts, carries on and ends."""

from langgraph.constants import END, START

from surestep.nodes.context import Context
from surestep.nodes.forks import join_journal
from surestep.nodes.inputs import new_input
from surestep.nodes.intake import opening, require_owner, resumption
from surestep.nodes.lanes import ledger_to_share
from surestep.nodes.workflow.chart import Chart
from surestep.nodes.workflow.turn import Missed, call_on
from surestep.nodes.workflow.wave import follow
from surestep.state.attachments import attachments_of
from surestep.state.base import to_json
from surestep.state.errors import UsageError
from surestep.state.events import Finished, InputTaken, Moved
from surestep.state.flow import Advanced, Flow
from surestep.state.goal import Goal
from surestep.state.run import run_of


async def intake(chart: Chart, ctx: Context) -> str:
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
    if ctx.record.runs and not ctx.run.flow:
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
        due, arrived = await follow(chart, values, [START], {})
    except Missed as error:
        raise UsageError(str(error).removeprefix("UsageError: ")) from None
    first = due[0] if due else "finish"
    goal = Goal(task=text, output=chart.schema.model)
    started = await opening(ctx, goal, True, heard)
    await ctx.thread.begin(started.model_copy(update={"root": root}))
    ctx.add(
        Advanced(changes=values, due=tuple(due), arrived=arrived),
        Moved(node="intake", next=first),
    )
    return first


async def finish(ctx: Context) -> str:
    run = ctx.run
    assert run.flow
    if run.finished or (run.flow.due and not run.halted):
        return END
    if not run.halted:
        answer = run.flow.values.get("answer")
        answer = answer if isinstance(answer, str) else to_json(run.flow.values)
        ctx.add(Finished(status="done", answer=answer, reason=_not_done(run.flow)))
    elif run.halted.rule in ("step", "rejected"):
        await ctx.thread.close_work(run.halted)
        reversals = await ctx.thread.undo(run.number, None) if _can_undo(ctx) else []
        reason = ". ".join([run.halted.reason.rstrip("."), *map(str, reversals)]) + "."
        report = run_of(ctx.record).model_copy(update={"reason": reason}).report
        ctx.add(Finished(status=run.halted.status, answer=report, reason=reason))
    else:
        await ctx.thread.halt(run.halted)
    return END


async def _carry_on(chart: Chart, ctx: Context) -> str:
    if not ctx.record.runs:
        raise UsageError("There is nothing to do: send the workflow's input as goal.")
    run = ctx.run
    assert run.flow
    resumed = resumption(ctx)
    # Later steps would build on writes that no longer stand.
    if run.finished and (not resumed or (run.finished.status == "failed" and _can_undo(ctx))):
        await ctx.thread.collect()
        return "finish"
    if gone := [name for name in run.flow.due if name not in chart.steps]:
        raise UsageError(f"The run is at the step {gone[0]}, which this workflow does not have.")
    if resumed:
        ctx.add(resumed)
    return "approve" if ctx.record.waiting else run.flow.due[0] if run.flow.due else "finish"


def _can_undo(ctx: Context) -> bool:
    made = {write.tool for write in run_of(ctx.record).writes}
    return any(tool.undo for name, tool in ctx.setup.tools.items() if name in made)


def _not_done(flow: Flow) -> str:
    missed = {end.step: f"{end.step} ({end.error.rstrip('.')})" for end in flow.missed}
    listed = "; ".join([*missed.values(), *flow.arrived])
    return f"Not done: {listed}." if listed else ""
