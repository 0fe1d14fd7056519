"""Lanes: each agent inside another graph has a part of its thread, and all share the ledger.

The first to arrive works on the thread itself. Any other gets `THREAD/NODE`, with its own journal
and lease, so that agents can work side by side.
"""

from typing import Any

from langgraph.config import get_config
from langgraph.runtime import Runtime

from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.setup import Setup
from surestep.state.base import digest
from surestep.state.errors import UsageError
from surestep.state.graph import State
from surestep.storage import journal, threads


async def thread_for(setup: Setup, state: State, runtime: Runtime[Any], node: str) -> str:
    """The id of the thread or lane that a node works on. Empty if nothing names one."""
    info = runtime.execution_info
    assert info
    if not info.thread_id:
        return state.thread
    thread_id, above = str(info.thread_id), info.checkpoint_ns.rpartition("|")[0]
    if not above:
        return thread_id
    if node != "intake" and f"{state.thread}/".startswith(f"{thread_id}/"):
        return state.thread
    return await claim_lane(setup, thread_id, above)


async def claim_lane(setup: Setup, thread_id: str, above: str) -> str:
    """The lane of the subgraph whose checkpoints have the namespace `above`."""
    path = ".".join(part.partition(":")[0] for part in above.split("|"))
    parents = get_config()["configurable"].get("checkpoint_map", {})
    step = digest({name: id for name, id in parents.items() if name != above})
    lane = threads.Lane(path=path, step=step, task=digest(above))
    return await setup.database.awrite(threads.claim_lane, thread_id, setup.name, lane)


def is_inside_a_graph(ctx: Context) -> bool:
    info = ctx.runtime.execution_info
    return bool(info and "|" in info.checkpoint_ns and not ctx.caller.session)


async def ledger_to_share(ctx: Context) -> str | None:
    """The thread whose ledger a new one shares: a lane's own, or the one that a server copied."""
    info, own = ctx.runtime.execution_info, ctx.record.thread_id
    is_lane = is_inside_a_graph(ctx) and info and info.thread_id and str(info.thread_id) != own
    other = str(info.thread_id) if info and is_lane else ctx.updates.state.thread
    if ctx.record.runs or other in ("", own):
        return None
    if not (first := await ctx.setup.database.aread(journal.opening, other)):
        return other if is_lane else None
    if (first.tenant, first.user) == (ctx.caller.tenant, ctx.caller.user):
        return first.root or other
    if is_lane:
        raise UsageError(f"Thread {other} belongs to another user.")
    return None
