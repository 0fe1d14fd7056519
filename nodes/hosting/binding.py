"""Makes a LangGraph node of one of ours: it holds the thread, admits the caller and keeps account.

It never says which node is next. The graph's edges do, from the state.
"""

import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphDrained
from langgraph.runtime import Runtime
from langgraph.types import Command

from surestep.kernel import Halt, hold
from surestep.nodes.hosting.access import admit, refuse
from surestep.nodes.hosting.callers import caller_of
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.forks import join_journal
from surestep.nodes.hosting.lanes import thread_for
from surestep.nodes.hosting.own_fields import as_commands
from surestep.nodes.hosting.setup import Setup
from surestep.state.errors import ModelError, StorageError, ThreadBusy, UsageError
from surestep.state.events import Halted, Marked, Moved
from surestep.state.graph import State, Update
from surestep.tools.invoke import explain

log = logging.getLogger("surestep")
Node = Callable[[Any, Context], Awaitable[Update]]
Router = Callable[[Any], str]
GraphNode = Callable[..., Awaitable[Update | list[Command[Any]]]]


def bind(node: Node, setup: Setup, router: Router | None = None) -> GraphNode:
    """`router` is the edge that leaves the node, by which the journal notes where a run stands."""

    async def bound(state: Any, runtime: Runtime[Any]) -> Update | list[Command[Any]]:
        if not isinstance(state, State):  # A client's `Send` holds anything.
            state = setup.state_schema()
        async with held(setup, state, runtime, node.__name__) as ctx:
            try:
                await admit(ctx)
                update = await (
                    node(state, ctx) if ctx.node == "intake" else _work(node, ctx, router)
                )
            except UsageError as error:
                if ctx.caller.session:
                    raise
                return refuse(ctx, error)
            await ctx.session.commit()
            if ctx.session.parent and runtime.control and runtime.control.drain_requested:
                raise GraphDrained  # LangGraph lets a subgraph with no checkpoints run on.
            ctx.updates.catch_up()
            ctx.updates.mirror()
            update |= ctx.update(goal=None)
            return as_commands(update, ctx.updates.from_tools, state)

    bound.__name__ = node.__name__
    return bound


async def _work(node: Node, ctx: Context, router: Router | None) -> Update:
    """Runs a node on a state that has joined the journal, and records its move."""
    if not ctx.record.runs:
        raise UsageError("There is nothing to do: send a message or a goal.")
    await join_journal(ctx)
    ctx.updates.set(resume_at="")
    run, update, had_ended = ctx.run, Update(), ctx.run.finished
    if (run.halted or run.finished) and not getattr(node, "always", False):
        return update
    with halting(ctx):
        await ctx.thread.read_ahead()
        update = await node(ctx.state, ctx)
    if not had_ended:
        ctx.add(_move(ctx, router))
    return update


@contextmanager
def halting(ctx: Context) -> Iterator[None]:
    """Around a node's work: whatever goes wrong in it halts the run, which finish then ends."""
    if marks := ctx.new_marks:
        ctx.add(Marked(marks=marks))
    try:
        yield
    except Halt as halt:
        ctx.add(halt.event)
    except ModelError as error:
        ctx.add(Halted(status="failed", rule="model", reason=str(error)))
    except (GraphBubbleUp, StorageError, ThreadBusy):
        raise
    except Exception as error:
        if ctx.node == "finish" or ctx.run.finished:
            raise
        log.debug("The %s node raised.", ctx.node, exc_info=error)
        reason = f"{ctx.node} failed: {explain(error)}"
        ctx.add(Halted(status="failed", rule="error", reason=reason))


def _move(ctx: Context, router: Router | None) -> Moved:
    # A worker's time between nodes is its parent's or a peer's.
    state, own_seconds = ctx.state, time.monotonic() - ctx.thread.began
    ctx.updates.mirror()
    return Moved(
        node=ctx.node,
        next=router(state) if router else "",
        waits=state.status == "paused",
        seconds=own_seconds if ctx.session.parent else ctx.session.seconds_in_node,
        by=ctx.task_marks,
    )


@asynccontextmanager
async def held(
    setup: Setup, state: State, runtime: Runtime[Any], node: str
) -> AsyncIterator[Context]:
    """The runner holds a thread for a whole run. On a server, each node leaves it to the next."""
    caller = caller_of(setup, runtime)
    if caller.session:
        yield Context(setup, caller, caller.session, state, runtime, node)
        return
    thread_id = await thread_for(setup, state, runtime, node) or str(uuid.uuid4())
    # The tasks of one superstep share it. No other run of the graph has this stream writer.
    siblings = (
        runtime.stream_writer,
        runtime.execution_info and runtime.execution_info.checkpoint_id,
    )
    lease: dict[str, Any] = {"agent": setup.source, "shared_by": siblings, "lingers": True}
    async with hold(setup.database, thread_id, setup.tools, **lease) as thread:
        thread.session.on_progress = lambda said: runtime.stream_writer(said.model_dump())
        yield Context(setup, caller, thread.session, state, runtime, node)
        thread.session.lingers = bool(thread.record.runs) and not thread.record.run.finished
