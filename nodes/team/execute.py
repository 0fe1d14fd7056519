"""Runs the tasks that are ready, side by side, until each has ended or waits for a person."""

import asyncio

from sqlalchemy import Connection

from surestep.kernel import Halt
from surestep.nodes.delegation import delegate
from surestep.nodes.hosting.context import Context
from surestep.nodes.planning.turns import drop
from surestep.nodes.team.controls import PASSED, TeamControls
from surestep.nodes.team.crew import RESULTS, SUMMARY_CHARS, Crew, brief, reply_to, send, sent
from surestep.state import limits
from surestep.state.base import shorten
from surestep.state.delegation import Child
from surestep.state.events import Halted, StepEnded
from surestep.state.graph import State, Update
from surestep.state.messages import ORCHESTRATOR, Message, WorkspaceEntry
from surestep.state.plan import Step, open_steps, ready_steps
from surestep.storage import workspaces

_BY_A_PERSON = ("stop", "gave_up", "rejected")
"""What a person ended is not given to another worker."""


async def execute(state: State, ctx: Context, crew: Crew) -> Update:
    ctx.require_budget()
    await _side_by_side(ctx, crew.with_roles(state.plan))
    if not ctx.run.halted:
        ctx.require_budget()
    if ctx.run.halted or ctx.run.open_children:
        return ctx.update()
    for step in open_steps(ctx.state.plan):
        for task in sent(ctx, "task", task=step.number)[-1:]:
            reason = f"{task.receiver} failed: {ctx.run.children[task.id].reason}"
            raise Halt(Halted(status="failed", rule="worker", reason=reason))
    return ctx.update()


async def _side_by_side(ctx: Context, crew: Crew) -> None:
    running: set[asyncio.Task[None]] = set()
    taken: set[int] = set()
    try:
        while True:
            ready = [step for step in ready_steps(ctx.state.plan) if step.number not in taken]
            room = 0 if ctx.run.halted or ctx.thread.limit() else crew.at_once - len(running)
            for step in ready[:room]:
                taken.add(step.number)
                running.add(asyncio.create_task(_work_on(ctx, crew, step)))
            if not running:
                return
            ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for error in filter(None, [task.exception() for task in ended]):
                raise error
    except asyncio.CancelledError:
        for task in running:
            task.cancel()
        raise
    finally:  # No worker outlives the node, and none is cut short by another's fault.
        await asyncio.gather(*running, return_exceptions=True)


async def _work_on(ctx: Context, crew: Crew, step: Step) -> None:
    """Follows a task from worker to worker. A step that is left open is to be taken up again."""
    task = (sent(ctx, "task", task=step.number) or [_assign(ctx, crew, step, step.tool)])[-1]
    while task.receiver in crew.workers:
        worker, goal = crew.workers[task.receiver], await brief(ctx, crew, task)
        controls = TeamControls(ctx, crew, task).controls
        child = await delegate(ctx, worker, task.id, goal, seconds=task.deadline, controls=controls)
        if child.open or child.status == "failed":
            return None
        await _end_questions(ctx, task)
        if child.status == "done":
            return await _deliver(ctx, task, child)
        if child.rule in _BY_A_PERSON:
            return ctx.add(Halted(rule=child.rule, reason=child.reason))
        if not (successor := _successor(ctx, crew, task, child)):
            return _give_back(ctx, step, task, _why_not(task, child))
        task = _assign(ctx, crew, step, successor)
    return _give_back(ctx, step, task, f"The team no longer has {task.receiver}.")


def _assign(ctx: Context, crew: Crew, step: Step, worker: str) -> Message:
    goal, earlier = ctx.run.goal, sent(ctx, "task", task=step.number)
    results = [m for m in sent(ctx, "result") if m.task in step.needs]
    task = Message(
        id=f"{ctx.run.number}.{step.number}.{len(earlier) + 1}",
        sender=ORCHESTRATOR,
        receiver=worker,
        type="task",
        task=step.number,
        instruction=step.purpose,
        constraints=tuple(filter(None, [goal.scope, *goal.criteria])),
        references=tuple(dict.fromkeys(key for m in results for key in m.references)),
        deadline=crew.deadline,
    )
    return send(ctx, task)


def _successor(ctx: Context, crew: Crew, task: Message, child: Child) -> str | None:
    """The peer that a task was passed to, unless that one has had it before."""
    had_it = {m.receiver for m in sent(ctx, "task", task=task.task)}
    named = [m.receiver for m in sent(ctx, "handoff", task=task.task) if child.rule == PASSED]
    return next((name for name in named[-1:] if name in crew.workers.keys() - had_it), None)


async def _end_questions(ctx: Context, task: Message) -> None:
    for question in sent(ctx, "question", task=task.task):
        if (peer := ctx.run.children.get(question.id)) and peer.open:
            needless = Halted(rule="superseded", reason=f"{task.receiver} no longer needs it.")
            await ctx.thread.halt_child(peer, needless)


async def _deliver(ctx: Context, task: Message, child: Child) -> None:
    """The whole result goes to the workspace, before the message that points to it."""
    thread_id, key = ctx.record.thread_id, f"{RESULTS}{ctx.run.number}-{task.task}"
    text = "\n".join(filter(None, [shorten(child.answer, limits.MESSAGE_CHARS // 2), child.reason]))

    def keep(connection: Connection) -> list[str]:
        latest = workspaces.get(connection, thread_id, key)
        if not (latest and latest.child == child.thread):
            version = latest.version + 1 if latest else 1
            about = {"key": key, "author": child.worker, "child": child.thread}
            workspaces.put(
                connection, thread_id, WorkspaceEntry(value=text, version=version, **about)
            )
        return list(workspaces.versions(connection, thread_id, child.thread))

    keys = await ctx.session.commit_with(keep)
    send(ctx, reply_to(task, "result", shorten(text, SUMMARY_CHARS), references=keys))
    ctx.add(StepEnded(number=task.task, status="done"))
    await ctx.session.commit()


def _why_not(task: Message, child: Child) -> str:
    if child.rule == "budget" and task.deadline and child.usage.seconds >= task.deadline:
        return f"It missed its deadline of {task.deadline:g} seconds."
    return shorten(child.reason, SUMMARY_CHARS)


def _give_back(ctx: Context, step: Step, task: Message, why: str) -> None:
    send(ctx, reply_to(task, "status", why))
    drop(ctx, step, why)
