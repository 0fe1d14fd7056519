"""Runs an agent on a child thread for a parent run, as a subgraph.

The child shares the parent's ledger, budget and stop. It knows all that the parent has been told
and has read, each at its own level of trust, and its task is not the user's words. Its requests
are the parent's: they are pending on the parent's thread and are decided there.
"""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.graph.state import CompiledStateGraph

from surestep.kernel import Halt
from surestep.nodes.hosting.callers import Caller, calling
from surestep.nodes.hosting.context import Context, HandBack
from surestep.nodes.hosting.recording import OFF_THE_RECORD
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.intake import opening
from surestep.nodes.planning.remembering import recall_for_goal
from surestep.state.base import digest
from surestep.state.delegation import Child
from surestep.state.errors import UsageError
from surestep.state.events import Delegated, Resumed
from surestep.state.goal import Goal
from surestep.state.graph import State
from surestep.state.record import CallState
from surestep.state.writes import Parent
from surestep.storage.session import Session

Control = Callable[[Context, CallState], Awaitable[None]]
"""Answers a child's call in the parent's stead. Left open, the call holds the child back."""


@dataclass(frozen=True)
class Worker:
    """An agent that is set up to work for another runner. See `runtime/workers.py`."""

    name: str
    setup: Setup
    graph: CompiledStateGraph[Any, Any, Any, Any]
    controls: frozenset[str] = frozenset()
    withheld: frozenset[str] = frozenset()
    """Tools of its set-up that are out of its scope."""


async def delegate(
    above: Context,
    worker: Worker,
    key: str,
    goal: Goal,
    *,
    seconds: float | None = None,
    controls: Mapping[str, Control] | None = None,
) -> Child:
    """Take a task as far as it goes without a person. Several may be awaited side by side.

    Call it again with the same `key`, which names the task within the parent's run, after a pause,
    a crash or a failure: the child carries on, and one that has ended only gives its outcome.
    While `child.open`, go to `approve`; once `record.waiting` is false, call this again.
    """
    parent, run = above.session, above.run
    if run.started.parent:
        raise UsageError("A worker cannot have workers of its own.")
    starved = key in run.children and _was_starved(run.children[key], worker, seconds)
    if key not in run.children or run.children[key].status == "failed" or starved:
        name = f"{worker.name[:40]}-{digest(run.started.trace_id, key)[:10]}"
        parent.add(
            Delegated(key=key, worker=worker.name, thread=f"{parent.thread_id[:140]}/{name}")
        )
    child = run.children[key]
    if not child.open:
        return child
    await parent.commit()
    async with above.thread.child(child.thread) as session:
        owner = run.started.model_dump(include={"tenant", "user", "roles"})
        caller = Caller(**owner, session=session, controls=worker.controls)
        if starved and session.record.runs:
            session.add(Resumed())
        ctx = Context(worker.setup, caller, session, State(), above.runtime, "intake")
        if is_new := not session.record.runs:
            await _start(ctx, parent, goal, worker.withheld, seconds)
        ctx.thread.learn_from(parent.record, above.setup.tools)
        if is_new:
            await recall_for_goal(ctx)
        await _drive(ctx, worker, controls or {})
        await session.commit()
        ctx.thread.report_to(above.thread)
    await parent.commit()
    if child.rule == OFF_THE_RECORD.rule:
        raise Halt(OFF_THE_RECORD)
    return child


def _was_starved(child: Child, worker: Worker, seconds: float | None) -> bool:
    """Whether the budget that stopped a child was its parent's, which may have grown since."""
    own, late = worker.setup.budget, seconds and child.usage.seconds >= seconds
    spent = late or own.exceeded(child.usage) or own.out_of_steps(child.usage)
    return child.status == "stopped" and child.rule == "budget" and not spent


async def _start(
    ctx: Context, parent: Session, goal: Goal, withheld: frozenset[str], seconds: float | None
) -> None:
    above, budget = parent.record.run, ctx.setup.budget
    out_of_scope = (
        name for name in ctx.setup.tools.keys() - ctx.caller.controls if not above.goal.allows(name)
    )
    forbidden = tuple(sorted({*goal.forbidden_tools, *withheld, *out_of_scope}))
    started = await opening(ctx, goal.model_copy(update={"forbidden_tools": forbidden}), True, ())
    seconds = min(filter(None, [seconds, budget.seconds]), default=None)
    changes = {
        "root": parent.record.root,
        "today": above.started.today,
        "parent": Parent(thread=parent.thread_id, run=above.number),
        "budget": budget.model_copy(update={"seconds": seconds}),
    }
    await ctx.thread.begin(started.model_copy(update=changes))


async def _drive(ctx: Context, worker: Worker, controls: Mapping[str, Control]) -> None:
    """The child's graph ends where it would interrupt, and at each call to a control."""
    while True:
        calls: Sequence[CallState] = ()
        try:
            await worker.graph.ainvoke({}, {"configurable": calling(worker.setup, ctx.caller)})
        except HandBack as back:
            calls = back.calls
        ctx.thread.began = time.monotonic()
        for state in calls:
            if state.result is None:
                await controls[state.call.tool](ctx, state)
        if not calls or any(state.result is None for state in calls):
            return
