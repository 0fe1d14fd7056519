"""A user's own LangGraph node, as one of an agent's."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.constants import END
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from surestep.kernel import Halt
from surestep.memory.langgraph_store import running
from surestep.nodes.deciding.edits import follow_edits, unknown_reply
from surestep.nodes.deciding.proposals import propose
from surestep.nodes.hosting.additions import Addition
from surestep.nodes.hosting.binding import Node
from surestep.nodes.hosting.context import Context, always
from surestep.nodes.hosting.inputs import BY_A_NODE, with_id
from surestep.nodes.hosting.own_fields import checked
from surestep.nodes.hosting.reading import conversation
from surestep.state.base import to_json
from surestep.state.errors import UsageError
from surestep.state.events import Halted, Judged, Moved
from surestep.state.graph import Output, State, Update
from surestep.tools import invoke

_FROM_THE_RECORD = (*sorted(Output.model_fields.keys() - {"messages", "plan"}), "open_calls")
MOST_IDLE = 1_000
QUESTION = "node:"
"""Starts the subject of a question that a node asked with `interrupt()`."""


def custom_node(own: Addition, ways: Mapping[str, str]) -> Node:
    """`ways` gives the node at which to enter, for each name that a `Command` may go to."""
    name, replaces = own.name, own.anchor if own.place == "replaces" else None

    @always
    async def node(state: State, ctx: Context) -> Update:
        if ctx.progress.idle > MOST_IDLE and not state.halt_reason:
            raise Halt(Halted(rule="loop", reason=f"No progress: {name} keeps coming back."))
        await _take_the_answer(ctx)
        try:
            work = _call(own.action, state, ctx)
            returned = await (work if ctx.thread.limit() else ctx.thread.bounded(work))
        except GraphInterrupt as interrupted:
            if ctx.caller.session:
                await _ask(ctx, interrupted.args[0][0].value)
            raise
        update, goto = _read(returned, state)
        if goto and goto not in ways:
            raise UsageError(f"It goes to {goto}. Declare that, as in -> Command[Literal[...]].")
        _post(ctx, update.pop("messages", None) or [])
        ctx.updates.set(**{key: update.pop(key) for key in update.keys() & State.model_fields})
        if ctx.run.halted or ctx.run.finished:
            goto = ""
        else:
            await _follow_up(ctx, goto, replaces)
        conversation(ctx)  # What it has added is free text, and never the next goal.
        return update | ctx.update(resume_at=ways.get(goto, ""))

    node.__name__ = name
    return node


async def _call(action: Any, state: State, ctx: Context) -> Any:
    """Calls a node as LangGraph would, with the run's context in its `runtime`."""
    running.set((ctx.setup.memory, ctx.run.started.tenant))
    state = state.model_copy()
    if isinstance(action, Runnable):
        shared = getattr(action, "channels", None)
        given = {k: v for k, v in state if k in shared} if shared else state
        returned = await action.ainvoke(given, get_config())
        return {k: v for k, v in returned.items() if k in dict(state)} if shared else returned
    ended = await invoke.start(partial(action, state), injected(action, ctx))
    if ended.error is not None:
        raise ended.error
    return ended.value


def injected(action: Any, ctx: Context) -> dict[str, Any]:
    """What LangGraph gives a node by the names of its parameters."""
    runtime = ctx.runtime.override(context=ctx.session.context)
    offered = {"runtime": runtime, "config": get_config(), "store": runtime.store}
    offered |= {"writer": runtime.stream_writer}
    with suppress(ValueError):  # A built-in function may have no signature.
        names = list(inspect.signature(action).parameters)[1:]
        return {name: offered[name] for name in names if name in offered}
    return {}


def _read(returned: Any, state: State) -> tuple[Update, str]:
    update, goto = returned, ""
    if isinstance(returned, Command):
        update, goto = returned.update, returned.goto or ""  # type: ignore[assignment]
        if not isinstance(goto, str) or returned.graph:
            raise UsageError("Its Command can go to one node of this agent only.")
    if isinstance(update, State):
        update = dict(update)
    if not isinstance(update, Mapping | None):
        raise UsageError(f"It must return a dict of changes, not {type(update).__name__}.")
    valid = checked(update or {}, state)
    if shown := [k for k in _FROM_THE_RECORD if k in valid and valid[k] != getattr(state, k)]:
        how = "To change the answer or a call, change draft_answer or the call's message."
        raise UsageError(f"{shown[0]} shows the kernel's record, so it cannot be set. {how}")
    return valid, goto


def _post(ctx: Context, said: Any) -> None:
    """Adds a node's messages. A new one is marked, so that no lane takes it for the user's."""
    held = {message.id for message in ctx.state.messages}
    for message in map(with_id, said if isinstance(said, list) else [said]):
        about = message.response_metadata | ({} if message.id in held else {BY_A_NODE: ctx.node})
        ctx.updates.post(message.model_copy(update={"response_metadata": about}))


async def _follow_up(ctx: Context, goto: str, replaces: str | None) -> None:
    """Gives what a node has said or left undone its meaning for the run."""
    given, reason = ctx.state.halt_reason, f"The node {ctx.node} ended the run."
    if given or goto in (END, "finish"):
        is_cut_short = given or ctx.run.open_calls
        await ctx.thread.close_calls(reason)
        if (reply := unknown_reply(ctx)) and not reply.calls:
            await propose(ctx, reply)
        if is_cut_short or ctx.state.draft_answer is None:
            ctx.add(Halted(rule="node", reason=given or reason))
        return
    await follow_edits(ctx, trusted=True)
    if goto in ("plan", "route", "decide"):  # The model is to have another turn.
        ctx.updates.set(draft_answer=None, last_verdict=None, needs_plan=goto == "plan")
    if replaces == "plan":
        ctx.updates.set(needs_plan=False)
    elif replaces == "judge" and ctx.state.draft_answer is not None:
        ctx.add(ctx.state.last_verdict or Judged())
    elif replaces == "decide" and ctx.is_models_turn:
        ctx.require_a_turn()
        if not (reply := unknown_reply(ctx)):
            raise UsageError("In place of decide, it must add an AIMessage to the messages.")
        await propose(ctx, reply)


async def _take_the_answer(ctx: Context) -> None:
    """Closes the question that the node asked, if it was decided. A rejection ends the run."""
    asked = [r for r in ctx.record.pending.values() if r.subject == QUESTION + ctx.node]
    if asked:
        await ctx.thread.collect()
    for outcome in filter(None, (ctx.record.outcomes.get(request.id) for request in asked)):
        if outcome.decision.type == "reject":
            reason = f"The question was rejected. {outcome.decision.message}".strip()
            raise Halt(Halted(rule="rejected", reason=reason))


async def _ask(ctx: Context, value: Any) -> None:
    """Under the runner nobody sees an interrupt, so it becomes a question."""
    if not ctx.record.waiting:
        shown = invoke.as_result(invoke.Ended(value)).data
        why = shown if isinstance(shown, str) else to_json(shown)
        ctx.thread.ask("question", why, {}, subject=QUESTION + ctx.node, value=shown)
        ctx.add(Moved(node=ctx.node, next=ctx.node, waits=True))
        await ctx.session.commit()
