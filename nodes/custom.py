"""A user's own LangGraph node, as one of an agent's."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.constants import END
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from surestep.kernel import Halt
from surestep.nodes.additions import Addition
from surestep.nodes.binding import Node
from surestep.nodes.context import Context, always
from surestep.nodes.decide import adopt_reply
from surestep.nodes.inputs import with_id
from surestep.nodes.own_fields import checked
from surestep.state.base import to_json
from surestep.state.errors import UsageError
from surestep.state.events import Halted, Judged, Moved
from surestep.state.graph import State, Update
from surestep.tools import invoke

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
        if any(request.subject == QUESTION + name for request in ctx.record.pending.values()):
            await ctx.thread.collect()
        try:
            work = _call(own.action, state, ctx)
            returned = await (work if ctx.thread.limit() else ctx.thread.bounded(work))
        except GraphInterrupt as interrupted:
            if ctx.caller.session:
                await _ask(ctx, interrupted.args[0][0].value)
            raise
        update, goto = _read(returned, type(state))
        if goto and goto not in ways:
            raise UsageError(f"It goes to {goto}. Declare that, as in -> Command[Literal[...]].")
        ends = goto in (END, "finish")
        said = update.pop("messages", None) or []
        ctx.updates.post(*map(with_id, said if isinstance(said, list) else [said]))
        ctx.updates.set(**{key: update.pop(key) for key in update.keys() & State.model_fields})
        if not (ctx.run.halted or ctx.run.finished):
            await _follow_up(ctx, ends, replaces)
        return update | ctx.update(resume_at=ways.get(goto, ""))

    node.__name__ = name
    return node


async def _call(action: Any, state: State, ctx: Context) -> Any:
    """Calls a node as LangGraph would, with the run's context in its `runtime`."""
    runtime, state = ctx.runtime.override(context=ctx.session.context), state.model_copy()
    if isinstance(action, Runnable):
        shared = getattr(action, "channels", None)
        given = {k: v for k, v in state if k in shared} if shared else state
        returned = await action.ainvoke(given, get_config())
        return {k: v for k, v in returned.items() if k in dict(state)} if shared else returned
    offered = {"runtime": runtime, "config": get_config(), "store": runtime.store}
    offered |= {"writer": runtime.stream_writer}
    wanted = {
        name: offered[name] for name in inspect.signature(action).parameters if name in offered
    }
    ended = await invoke.start(partial(action, state), wanted)
    if ended.error is not None:
        raise ended.error
    return ended.value


def _read(returned: Any, schema: type[State]) -> tuple[Update, str]:
    update, goto = returned, ""
    if isinstance(returned, Command):
        update, goto = returned.update, returned.goto or ""  # type: ignore[assignment]
        if not isinstance(goto, str) or returned.graph:
            raise UsageError("Its Command can go to one node of this agent only.")
    if isinstance(update, State):
        update = dict(update)
    if not isinstance(update, Mapping | None):
        raise UsageError(f"It must return a dict of changes, not {type(update).__name__}.")
    return checked(update or {}, schema), goto


async def _follow_up(ctx: Context, ends: bool, replaces: str | None) -> None:
    """Gives what a node has said or left undone its meaning for the run."""
    is_cut_short = ends and bool(ctx.run.open_calls)
    if is_cut_short:
        await ctx.thread.close_calls(f"The node {ctx.node} ended the run.")
    if replaces == "plan":
        ctx.updates.set(needs_plan=False)
    if ends or (replaces == "decide" and ctx.is_models_turn):
        await adopt_reply(ctx, required=not ends)
    if replaces == "judge" and ctx.state.draft_answer is not None:
        ctx.add(ctx.state.last_verdict or Judged())
    if is_cut_short or (ends and ctx.state.draft_answer is None):
        ctx.add(Halted(rule="node", reason=f"The node {ctx.node} ended the run."))


async def _ask(ctx: Context, value: Any) -> None:
    """Under the runner nobody sees an interrupt, so it becomes a question."""
    if not ctx.record.waiting:
        shown = invoke.as_result(invoke.Ended(value)).data
        why = shown if isinstance(shown, str) else to_json(shown)
        ctx.thread.ask("question", why, {}, subject=QUESTION + ctx.node, value=shown)
        ctx.add(Moved(node=ctx.node, next=ctx.node, waits=True))
        await ctx.session.commit()
