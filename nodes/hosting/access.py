"""Who may work on a thread, and how anyone else is told."""

import uuid
from contextlib import suppress

from langchain_core.messages import AIMessage

from surestep.memory.conversation import REFUSAL_ID
from surestep.nodes.hosting.callers import require_tenant
from surestep.nodes.hosting.context import BaseContext, Context
from surestep.nodes.hosting.surroundings import open_context
from surestep.state.base import clean
from surestep.state.errors import UsageError
from surestep.state.graph import Update
from surestep.storage import threads


async def admit(ctx: Context) -> None:
    """Raises `UsageError` unless this agent and this caller may work on the thread.

    Anyone may make a paused thread ask again. Their decision is checked when it is read.
    """
    await require_own_thread(ctx)
    if not (ctx.node == "approve" and _can_ask(ctx)):
        require_access(ctx)
        if ctx.node != "intake":
            await require_context(ctx)
    elif any(request.kind == "doubt" for request in ctx.record.pending.values()):
        with suppress(UsageError):  # With it, a look-up may spare the question.
            await require_context(ctx)


def require_access(ctx: BaseContext) -> None:
    """On a server a thread is open to its owner, and to those of its tenant who may approve."""
    caller = ctx.caller
    if not (ctx.is_owners or (caller.user and caller.may_approve)):
        raise UsageError(f"Thread {ctx.record.thread_id} belongs to another user.")


async def require_context(ctx: Context) -> None:
    if ctx.record.runs and not ctx.run.finished:
        await open_context(ctx.setup, ctx.session, ctx.caller, ctx.run.started)


def refusal(error: UsageError) -> Update:
    """The update for input that was not taken. It is answered in the chat, and never read again."""
    text = clean(str(error)).replace("\0", "")
    reply = AIMessage(text, id=f"{REFUSAL_ID}{uuid.uuid4().hex}")
    return {"error": text, "goal": None, "halt_reason": text, "messages": [reply]}


def refuse(ctx: Context, error: UsageError) -> Update:
    """Refuses once in the chat, however many nodes follow. A paused thread then asks again."""
    update = refusal(error)
    if any(str(last.id).startswith(REFUSAL_ID) for last in ctx.updates.state.messages[-1:]):
        del update["messages"]
        update["error"] = ctx.updates.state.error if ctx.node == "finish" else update["error"]
    asking = {"status": "paused", "halt_reason": "", "resume_at": "approve"}
    return update | asking if _can_ask(ctx) else update


def _can_ask(ctx: Context) -> bool:
    is_own = ctx.session.agent_name == ctx.setup.name and ctx.record.runs
    return bool(is_own) and not ctx.run.started.parent and ctx.record.status == "paused"


async def require_own_thread(ctx: BaseContext) -> None:
    """A thread belongs to a tenant, and to an agent that is known by name across deploys."""
    session, name = ctx.session, ctx.setup.name
    if ctx.record.runs and not ctx.caller.session:  # Not even its requests are shown.
        require_tenant(session.thread_id, ctx.record.runs[0].started, ctx.caller.tenant)
    if session.agent_name != name:
        if ctx.record.runs and (
            found := await session.database.aread(threads.get, session.thread_id)
        ):
            found.require_agent(name)
        session.agent_name = name
    if ctx.record.runs and (parent := ctx.run.started.parent) and not session.parent:
        raise UsageError(f"That is a worker's thread. Use thread {parent.thread}.")
