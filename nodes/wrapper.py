"""The one wrapper around every node: the lease, the caller, the limits, and whose turn it is."""

import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from langgraph.config import get_config
from langgraph.constants import END
from langgraph.errors import GraphBubbleUp, GraphDrained
from langgraph.runtime import Runtime
from langgraph.types import Command

from surestep.kernel import STOPPED, Halt
from surestep.nodes.approve import approve, require_access, too_late
from surestep.nodes.callers import caller_of, require_tenant
from surestep.nodes.context import Caller, Context, Setup
from surestep.nodes.projection import project, refusal
from surestep.nodes.surroundings import open_context
from surestep.state.errors import ModelError, StorageError, ThreadBusy, UsageError
from surestep.state.events import Halted, Marked, Moved
from surestep.state.graph import State
from surestep.storage import threads
from surestep.storage.session import hold
from surestep.tools.invoke import explain

log = logging.getLogger("surestep")
Node = Callable[[Context], Awaitable[str]]
_LEAD_TO_A_MODEL_TURN = ("plan", "route", "decide", "reflect")


def wrap(node: Node, setup: Setup) -> Callable[..., Awaitable[Command[Any]]]:
    async def wrapped(state: State, runtime: Runtime[Any]) -> Command[Any]:
        caller = caller_of(setup, runtime)
        state = state if isinstance(state, State) else State()  # A client's `Send` holds anything.
        async with _held(setup, caller, state, runtime) as ctx:
            try:
                await _require_own_thread(ctx)
            except UsageError as error:
                if caller.session:
                    raise
                return Command(goto=END, update=refusal(error))
            try:
                goto = await _take_turn(node, ctx)
            except UsageError as error:
                if caller.session:
                    raise
                # Any input takes the interrupt away, so a paused thread must ask again.
                asks = _is_paused(ctx) and not ctx.run.started.parent
                return Command(goto="approve" if asks else END, update=refusal(error))
            await ctx.session.commit()
            if ctx.session.parent:  # Its parent asks, answers and shows state in its place.
                if runtime.control and runtime.control.drain_requested:
                    raise GraphDrained  # LangGraph lets a subgraph with no checkpoints run on.
                waits = (node is approve and _is_paused(ctx)) or ctx.calls_for_the_parent
                return Command(goto=END if waits else goto)
            if node is approve and not caller.session:
                ctx.error = too_late(ctx) or ctx.error
            if caller.session and not _shows_state(node, goto):
                return Command(goto=goto)
            return Command(goto=goto, update=project(ctx, node.__name__))

    return wrapped


async def _require_own_thread(ctx: Context) -> None:
    """A thread belongs to a tenant, and to an agent that is known by name across deploys."""
    session, name = ctx.session, ctx.setup.name
    if ctx.record.runs and not ctx.caller.session:  # Not even its requests are shown.
        require_tenant(session.thread_id, ctx.record.runs[0].started, ctx.caller.tenant)
    if not session.agent_name:
        if ctx.record.runs and (
            found := await session.database.aread(threads.get, session.thread_id)
        ):
            found.require_agent(name)
        session.agent_name = name


async def _take_turn(node: Node, ctx: Context) -> str:
    """The journal says which node is due. Any other was reached by a jump or an old checkpoint."""
    name = node.__name__
    if ctx.record.runs and (parent := ctx.run.started.parent) and not ctx.session.parent:
        raise UsageError(f"That is a worker's thread. Use thread {parent.thread}.")
    if not (only_asks := node is approve and _is_paused(ctx)):
        require_access(ctx)
    if name == "intake":
        return await node(ctx)
    ctx.error = ctx.state.error
    if not ctx.record.runs:
        return "intake"
    if ctx.run.finished:
        return END if name == "finish" else "finish"
    if name != ctx.run.next:
        return ctx.run.next
    if not only_asks:
        await open_context(ctx.setup, ctx.session, ctx.caller, ctx.run.started)
    if marks := ctx.new_marks:
        ctx.add(Marked(marks=marks))
    goto = "finish"
    try:
        if halted := _limit(name, ctx):
            raise Halt(halted)
        goto = await node(ctx)
    except Halt as halt:
        ctx.add(halt.event)
    except ModelError as error:
        ctx.add(Halted(status="failed", rule="model", reason=str(error)))
    except (GraphBubbleUp, StorageError, ThreadBusy):
        raise
    except Exception as error:
        if name == "finish":
            raise
        log.debug("The %s node raised.", name, exc_info=error)
        ctx.add(Halted(status="failed", rule="error", reason=f"{name} failed: {explain(error)}"))
    if ctx.run.halted and not ctx.run.finished:
        goto = "finish"
    ctx.add(Moved(node=name, next=goto, seconds=time.monotonic() - ctx.thread.began))
    return goto


def _shows_state(node: Node, goto: str) -> bool:
    """Under the runner, only a tracer sees the state between two checkpoints."""
    traced = getattr(get_config().get("callbacks"), "handlers", None)
    return bool(traced) or node.__name__ == "intake" or goto in ("approve", END)


def _is_paused(ctx: Context) -> bool:
    return bool(ctx.record.runs) and ctx.record.status == "paused"


def _limit(name: str, ctx: Context) -> Halted | None:
    """An answer that is paid for is still judged. Nobody is asked about a call that cannot run."""
    if name == "finish":
        return None
    if name == "judge" or (name == "approve" and not ctx.run.open_calls):
        return STOPPED if ctx.session.stop_asked else None
    if name in _LEAD_TO_A_MODEL_TURN:
        if halted := ctx.thread.out_of_steps():
            return halted
        ctx.session.turn = ctx.run.usage.steps + (name == "decide")
    return ctx.thread.limit()


@asynccontextmanager
async def _held(
    setup: Setup, caller: Caller, state: State, runtime: Runtime[Any]
) -> AsyncIterator[Context]:
    info = runtime.execution_info
    assert info
    delivery = str(info.run_id or info.checkpoint_id)
    if caller.session:
        yield Context(setup, caller, setup.thread(caller.session), state, delivery)
        return
    thread_id = str(info.thread_id or state.thread or uuid.uuid4())
    async with hold(setup.database, thread_id, agent=setup.source) as session:
        session.on_progress = lambda progress: runtime.stream_writer(progress.model_dump())
        yield Context(setup, caller, setup.thread(session), state, delivery)
