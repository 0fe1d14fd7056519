"""Runs the steps that are due side by side, then merges their updates and follows their edges.

The node of the first step runs the whole wave: on a server, sibling nodes would each need the
thread's one lease.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from langgraph.constants import END
from pydantic import ValidationError

from surestep.kernel import Halt
from surestep.nodes.context import Context
from surestep.nodes.workflow.chart import Chart, WorkflowStep
from surestep.nodes.workflow.turn import Missed, StepTry, Waiting, call_on
from surestep.state.base import problems, shorten
from surestep.state.errors import UsageError
from surestep.state.events import Halted
from surestep.state.flow import Advanced, Flow, Stepped
from surestep.tools.invoke import back_off

Arrived = dict[str, tuple[str, ...]]
_LONGEST_BACK_OFF = 5


async def run_wave(chart: Chart, ctx: Context) -> str:
    flow, writing = ctx.run.flow, asyncio.Lock()
    assert flow
    ctx.require_budget()
    steps, limit = [chart.steps[name] for name in flow.left], ctx.run.started.budget.steps
    room = max(limit - ctx.run.usage.steps, 0)
    turns = [(step, StepTry(ctx, chart.schema, flow, step.name, writing)) for step in steps[:room]]
    # Every step ends before an error goes on, so that no write is left running unwatched.
    tried = await asyncio.gather(*(_try(*turn) for turn in turns), return_exceptions=True)
    if errors := [e for e in tried if isinstance(e, BaseException) and not isinstance(e, Waiting)]:
        raise errors[0]
    if failure := flow.failure:
        raise Halt(_halted(failure))
    if len(steps) > room:
        raise Halt(Halted(rule="budget", reason=f"The budget of {limit} steps is used up."))
    if flow.left:
        return flow.due[0] if "retry" in tried else "approve"
    try:
        ctx.add(await ctx.thread.bounded(_advance(chart, flow)))
    except (Missed, ValueError) as error:
        reason = f"After {' and '.join(flow.due)}: {_said(error)}"
        raise Halt(Halted(status="failed", rule="step", reason=reason)) from None
    return flow.due[0] if flow.due else "finish"


async def follow(
    chart: Chart, state: dict[str, Any], ended: Iterable[str], arrived: Arrived
) -> tuple[list[str], Arrived]:
    """Where the edges of some steps lead, and which sources of each join have ended so far."""
    ended, due, waiting = list(ended), [], {}
    for sources, target in chart.edges:
        join = f"{target} needs {' and '.join(sources)}"
        there = tuple(name for name in sources if name in ended or name in arrived.get(join, ()))
        if there == sources:
            due.append(target)
        elif there:
            waiting[join] = there
    for branch in chart.branches:
        if branch.source in ended:
            targets = chart.targets(branch)
            chosen = await call_on(branch.router, chart.schema.load(state))
            for way in chosen if isinstance(chosen, list | tuple) else [chosen]:
                if way not in list(targets):
                    known = ", ".join(map(repr, targets))
                    raise UsageError(f"Its router gave {shorten(repr(way), 80)}, not: {known}.")
                due.append(targets[way])
    return _in_order(chart, due), waiting


def _in_order(chart: Chart, names: list[str]) -> list[str]:
    return [name for name in chart.steps if name in names]


async def _try(step: WorkflowStep, turn: StepTry) -> str:
    """What a step returned is saved at once, so that a sibling's crash does not repeat it."""
    flow, retried = turn.flow, turn.flow.retried.get(step.name, 0)
    if retried:
        await turn.ctx.thread.bounded(back_off(min(retried - 1, _LONGEST_BACK_OFF)))
    try:
        update = turn.schema.checked(flow.values, await step.work(turn))
        ended = Stepped(step=step.name, update=update, improvised=step.improvises)
    except (Missed, ValueError) as error:
        missed = error if isinstance(error, Missed) else Missed(_said(error), final=True)
        ended = Stepped(step=step.name, error=str(missed), rejected=missed.rejected, then="halt")
        if retried < step.retries and not missed.final:
            ended = ended.model_copy(update={"then": "retry"})
        elif step.otherwise and missed is error:  # A mistake in the code is not to be routed round.
            ended = ended.model_copy(update={"then": "otherwise"})
    turn.ctx.add(ended)
    await turn.ctx.session.commit()
    return ended.then


async def _advance(chart: Chart, flow: Flow) -> Advanced:
    ends, schema = [flow.ended[name] for name in flow.due], chart.schema
    values = schema.dump(schema.merged(flow.values, [end.update for end in ends]))
    due, arrived = await follow(chart, values, (e.step for e in ends if not e.error), flow.arrived)
    due += [chart.steps[end.step].otherwise or END for end in ends if end.error]
    changes, added = schema.difference(flow.values, values)
    return Advanced(changes=changes, added=added, due=tuple(_in_order(chart, due)), arrived=arrived)


def _halted(failure: Stepped) -> Halted:
    if failure.rejected:
        return Halted(rule="rejected", reason=f"{failure.step}: {failure.error}")
    return Halted(status="failed", rule="step", reason=f"{failure.step} failed: {failure.error}")


def _said(error: Exception) -> str:
    return problems(error) if isinstance(error, ValidationError) else str(error)
