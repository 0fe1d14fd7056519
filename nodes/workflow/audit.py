"""Holds each task that LangGraph starts against the journal, since a client can write any state.

A superstep that the recorded updates and edges call for is trusted code's. One that a client has
edited, jumped to or forked runs too, but as `foreign`: each write from there on needs a person.
"""

from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.forks import ENDED_BY_A_PERSON
from surestep.nodes.workflow.channels import Arrival, Phase
from surestep.nodes.workflow.chart import Chart
from surestep.state.errors import UsageError
from surestep.state.events import Forked, Halted
from surestep.state.flow import FORK, JUMP, Advanced, Flow, Json, Superstep, Tasks, step_of


async def enter(chart: Chart, ctx: Context, arrival: Arrival) -> bool:
    """Puts a node's superstep on the journal, and says whether its task is to run.

    If not, the graph is behind the journal or ahead of a step that waits: approve sets it right.
    Raises `UsageError` for an edit that does not fit the state.
    """
    task, info = arrival.task, ctx.runtime.execution_info
    checkpoint = info.checkpoint_id if info and task else ""
    is_open = checkpoint and checkpoint == ctx.record.view(Flow).now.began.checkpoint
    if not (is_open or await _open(chart, ctx, arrival, checkpoint)):
        return False
    now = ctx.record.view(Flow).now
    if ctx.run.halted or ctx.run.finished or not task:
        return False
    if task not in now.due:
        is_expected = task in now.began.expected
        # LangGraph also counts a step that failed or waits towards a join.
        if not is_expected and any(task == target for _, target in chart.joins):
            return False
        foreign = () if is_expected else (JUMP,)
        ctx.add(Advanced(due={task: arrival.sent}, foreign=foreign, widens=True))
    return True


async def _open(chart: Chart, ctx: Context, arrival: Arrival, checkpoint: str) -> bool:
    flow, place, phase = ctx.record.view(Flow), arrival.cursor.superstep, arrival.cursor.phase
    if not 0 <= place < len(flow.supersteps):
        return False
    base, schema = flow.supersteps[place], chart.schema
    is_back = base is not flow.now or bool(ctx.run.halted or ctx.run.finished)
    if is_back and not (arrival.is_forked and _may_fork(ctx)):
        return False
    values, due, arrived, foreign = base.values, base.due, base.began.arrived, base.foreign
    if phase == Phase.ENDED:
        if base.due.keys() - base.led.keys():
            return False
        try:
            values = schema.dump(
                schema.merged(values, [base.ended[t].update for t in _sorted(due)])
            )
        except ValueError as error:
            steps = " and ".join(dict.fromkeys(map(step_of, due)))
            reason = f"After {steps}: {schema.said(error)}"
            ctx.add(Halted(status="failed", rule="step", reason=reason))
            return False
        (due, arrived), foreign = _called_for(chart, base), _still_foreign(base)
    elif phase == Phase.HELD and arrival.task:
        return False
    edits = {} if arrival.values is None else schema.edits(values, arrival.values)
    is_rerouted = arrival.is_forked and (edits or arrival.task not in (*due, ""))
    if not (edits or is_rerouted):
        if is_back and not arrival.task:
            return False
        if not is_back and phase != Phase.ENDED:
            return True
    elif phase == Phase.HELD and not arrival.is_forked:
        raise UsageError("While a request waits, the state changes only by update_state.")
    if is_back or phase != Phase.ENDED:
        await ctx.thread.close_work(Halted(rule="fork", reason="The state was edited or forked."))
        ctx.add(Forked(position=len(ctx.record.events), node=ctx.node))
        has_written = is_back and any(call.write for call in ctx.run.calls)
        foreign = foreign | {JUMP if has_written else FORK}
    # LangGraph has followed the edges anew, and each task that it starts adds itself.
    expected = tuple(due) if is_rerouted and ctx.node != "approve" else ()
    changes, added = schema.difference(base.values, values | edits)
    ctx.add(
        Advanced(
            after=place,
            changes=changes,
            added=added,
            due={} if expected else due,
            expected=expected,
            arrived=arrived,
            foreign=tuple(sorted({*foreign, *edits})),
            depth=base.began.depth + (phase == Phase.ENDED),
            checkpoint=checkpoint,
        )
    )
    return True


def _sorted(tasks: Tasks) -> list[str]:
    """In the order in which LangGraph applies their updates: by name, and then each `Send`."""
    return sorted(tasks, key=lambda task: (1, "") if tasks[task] else (0, task))


def _called_for(chart: Chart, ended: Superstep) -> tuple[Tasks, Json]:
    """The tasks that a superstep's recorded edges lead to, and how far each join has got."""
    due = {task: sent for each in _sorted(ended.due) for task, sent in ended.led[each].items()}
    done, waiting = {end.step for end in ended.ended.values() if not end.error}, {}
    for sources, target in chart.joins:
        join = f"{target} needs {' and '.join(sources)}"
        there = tuple(n for n in sources if n in done or n in ended.began.arrived.get(join, ()))
        if there == sources:
            due |= {target: None} if target in chart.steps else {}
        elif there:
            waiting[join] = there
    return due, waiting


def _still_foreign(ended: Superstep) -> set[str]:
    """An approval clears a fork, and an edit that it showed whole before any step had used it."""
    edited = ended.foreign - {FORK}
    shown = (end.approved for end in ended.ended.values() if end.approved is not None)
    if set(ended.began.expected) - ended.due.keys() or (edited and len(ended.due) > 1):
        return {JUMP}
    if any(edited <= set(fields) for fields in shown):
        return set()
    return {JUMP} if edited else ended.foreign


def _may_fork(ctx: Context) -> bool:
    """Not after a person has ended the run, nor on top of writes that no longer stand."""
    halted, is_undone = ctx.run.halted, any(call.state == "undone" for call in ctx.run.calls)
    return ctx.is_owners and not is_undone and not (halted and halted.rule in ENDED_BY_A_PERSON)
