"""Takes one call of a user's graph through the kernel."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langgraph.errors import GraphInterrupt

from surestep.kernel import Halt
from surestep.nodes.deciding.intent import judge_intent
from surestep.nodes.hosting.performing import bind_to_state
from surestep.runtime.guard import proposals, runs
from surestep.runtime.guard.asking import require_saving, wait_for_decisions
from surestep.runtime.guard.context import GuardContext, Refused
from surestep.runtime.guard.performing import Performance
from surestep.runtime.guard.proposals import Proposal
from surestep.runtime.guard.subagents import Delegation
from surestep.state.events import Halted
from surestep.state.record import CallState
from surestep.tools.contract import Tool
from surestep.tools.invoke import ToolPaused


async def on_the_record(ctx: GuardContext, proposal: Proposal, halted: Halted | None) -> CallState:
    """The call's state. Its reply is screened whole, before any of its results is read."""
    tools = ctx.setup.tools
    if state := proposals.standing(ctx, proposal, tools.get(proposal.tool)):
        return state
    for tool in filter(None, (tools.get(each.tool) for each in proposal.reply_calls)):
        if tool.writes:
            require_saving(ctx, tool.name)
    proposed = await proposals.propose(ctx, proposal)
    try:
        if halted := ctx.run.halted or halted:
            raise Halt(halted)
        await ctx.thread.screen(proposed, partial(_judge_unheard, ctx))
    except Halt as halt:
        _halt(ctx, halt.event)
    return proposal.tries(ctx.record)[-1]


async def carry_out(
    ctx: GuardContext, proposal: Proposal, state: CallState, performance: Performance
) -> None:
    """Give the call its result, when its turn has come. Raises the interrupt if it must wait."""
    tool = ctx.setup.tools.get(proposal.tool)
    if state.result is None:
        # A server's chat clients look for an interrupt only in a step's last task.
        shows = bool(ctx.runtime.server_info) and proposal is proposal.reply_calls[-1]
        await ctx.invocation.order.wait_for(_comes_after(ctx, proposal), ctx.task, shows)
    while True:
        _hold_to_the_state(ctx, state, tool, performance.state)
        await wait_for_decisions(ctx, state)
        _hold_to_the_state(ctx, state, tool, performance.state)
        if state.result is not None:
            return
        try:
            if halted := ctx.run.halted or ctx.thread.limit():
                raise Halt(halted)
            await _run(ctx, state, tool, performance)
        except Halt as halt:
            _halt(ctx, halt.event)
            await ctx.thread.close_calls(halt.event.reason, state)


def has_no_answers(ctx: GuardContext, proposal: Proposal) -> bool:
    """Whether the call's task has drawn no resume value. A read may have drawn its own."""
    return _writes(ctx, proposal.tool) and not ctx.invocation.answers[ctx.task]


def warning(ctx: GuardContext) -> str:
    """Once a turn's last call has its result: what the model is told of a loop."""
    if ctx.run.open_calls or ctx.run.finished:
        return ""
    if not ctx.run.halted and (repetition := ctx.thread.on_repetition()):
        ctx.add(repetition)
        if not isinstance(repetition, Halted):
            return repetition.text
    return ""


async def _judge_unheard(ctx: GuardContext, tool: Tool) -> None:
    """Traced like any model call, but kept from the graph's streams, which a chat would show."""
    config = ensure_config()
    if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        config["callbacks"] = quiet = callbacks.copy()
        for handler in callbacks.handlers:
            if hasattr(handler, "tap_output_aiter"):
                quiet.remove_handler(handler)
    token = var_child_runnable_config.set(config)
    try:
        await judge_intent(ctx, tool)
    finally:
        var_child_runnable_config.reset(token)


async def _run(
    ctx: GuardContext, state: CallState, tool: Tool | None, performance: Performance
) -> None:
    given = ctx.session.context if tool and tool.needs_context else ctx.runtime.context
    if tool and tool.takes_context and ctx.run.started.has_context and not given:
        raise Refused(
            f"Thread {ctx.record.thread_id} began with a context, which is never stored, and "
            f"{tool.name} may read it. Pass its owner's as context=... when you resume. On a "
            "server, a ToolContext gets only what the guard's `context` function makes."
        )
    within = performance.within = Delegation(ctx, state)
    try:
        if tool and tool.writes:
            async with ctx.session.writing:
                await ctx.thread.run(state, performance.perform)
        else:
            await ctx.thread.bounded(ctx.thread.run(state, performance.perform))
    except ToolPaused:
        assert performance.error
        await within.report(is_paused=isinstance(performance.error, GraphInterrupt))
        runs.moved(ctx, "execute", "approve", waits=True)
        raise performance.error from None
    await within.report(is_paused=False)


def _comes_after(ctx: GuardContext, proposal: Proposal) -> list[str]:
    """The open calls before it in its reply: all of them for a write, and the writes for a read."""
    writes = {each.tool for each in proposal.reply_calls if _writes(ctx, each.tool)}
    return [
        each.slot
        for each in proposal.reply_calls
        if each.place < proposal.place
        and (state := each.in_last_turn(ctx.record))
        and state.result is None
        and (proposal.tool in writes or each.tool in writes or state.request)
    ]


def _writes(ctx: GuardContext, name: str) -> bool:
    return bool((tool := ctx.setup.tools.get(name)) and tool.writes)


def _hold_to_the_state(ctx: GuardContext, call: CallState, tool: Tool | None, state: Any) -> None:
    if tool and tool.writes and call.request and call.result is None:
        values = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
        named = (getattr(each.marker, "field", None) for each in tool.injected.values())
        bind_to_state(ctx, call, {name: values.get(name) for name in named if name})


def _halt(ctx: GuardContext, halted: Halted) -> None:
    if not ctx.run.halted:
        ctx.add(halted)
