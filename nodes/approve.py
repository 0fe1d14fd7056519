"""Waits for a person. It runs no tool, and all that it writes can be written twice."""

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from surestep.memory.conversation import WAITING_ID
from surestep.nodes.deciding.edits import follow_edits
from surestep.nodes.hosting import wire
from surestep.nodes.hosting.access import require_access, require_context
from surestep.nodes.hosting.asking import take_decisions
from surestep.nodes.hosting.context import Context, HandBack, always
from surestep.nodes.hosting.lanes import is_inside_a_graph
from surestep.nodes.hosting.performing import hold_to_the_state
from surestep.nodes.planning.turns import close_turn
from surestep.state.errors import UsageError
from surestep.state.events import Halted, Noted
from surestep.state.graph import State, Update
from surestep.state.requests import Request


@always
async def approve(state: State, ctx: Context) -> Update:
    if not ctx.run.halted:
        await follow_edits(ctx)
    hold_to_the_state(ctx)
    goes_on = await wait_for_decisions(state, ctx)
    hold_to_the_state(ctx)
    return ctx.update(**_what_follows(ctx) if goes_on else {})


async def wait_for_decisions(state: State, ctx: Context) -> bool:
    """Says whether the run can go on. If not, the node is to be entered again.

    It asks only once, since LangGraph replays a node's earlier answers.
    """
    record, shown = ctx.record, state.pending
    if not (ctx.run.halted or ctx.run.finished):
        # Nobody is asked about a call that cannot run.
        ctx.require_budget() if ctx.run.open_calls else ctx.require_no_stop()
        await ctx.thread.collect()
    waits = record.waiting and not (ctx.run.halted or ctx.run.finished)
    if waits and ctx.session.parent:
        raise HandBack
    # The state must show what is asked before a client can answer.
    if waits and [request.id for request in shown] == list(record.pending):
        await _ask(ctx, list(record.pending.values()))
    if not ctx.caller.session and _has_a_decision():
        ctx.updates.set(error=_too_late(ctx, shown))
    if not record.waiting and any(message.id == WAITING_ID for message in ctx.state.messages):
        ctx.updates.post(RemoveMessage(WAITING_ID))
    return not (record.waiting or ctx.run.halted or ctx.run.finished)


async def _ask(ctx: Context, pending: list[Request]) -> None:
    await ctx.session.commit()
    try:
        given = interrupt(wire.ask(pending, ctx.state.error))
    except GraphInterrupt:
        if _would_be_shown(ctx):
            raise
        ctx.updates.move_last(AIMessage("This waits for a decision.", id=WAITING_ID))
        return
    try:
        require_access(ctx)
        await require_context(ctx)
        await take_decisions(ctx.thread, ctx.caller, ctx.runtime, pending, given)
        ctx.updates.set(error="")
    except UsageError as error:
        ctx.updates.set(error=str(error))
    await ctx.thread.collect()


def _would_be_shown(ctx: Context) -> bool:
    """Agent Chat UI draws an interrupt under a last message that is the model's, or under none."""
    kinds = [message.type for message in ctx.state.messages]
    is_drawn = kinds[-1:] == ["ai"] or {"ai", "tool"}.isdisjoint(kinds)
    return is_drawn or bool(ctx.caller.session) or is_inside_a_graph(ctx)


def _has_a_decision() -> bool:
    try:
        interrupt(None)
    except GraphInterrupt:
        return False
    return True


def _too_late(ctx: Context, shown: list[Request]) -> str:
    outcomes = ctx.record.outcomes
    ended = [f"Request {r.id} was already {outcomes[r.id]}." for r in shown if r.id in outcomes]
    return " ".join([*ended, "This decision was not taken."])


def _what_follows(ctx: Context) -> Update:
    """Acts on how the run's last request ended."""
    run = ctx.run
    last = next((r for r in reversed(run.requests) if not r.is_about_an_undo), None)
    if run.open_calls or run.open_children or last is None:
        return {}
    if last.call or last.kind == "doubt":
        if not (ran := any(state.ran for state in run.latest)):
            close_turn(ctx)
        return {"needs_review": ran}
    outcome, budget = ctx.record.outcomes[last.id], run.started.budget
    is_plan, reason = last.kind == "plan", outcome.decision.message
    if outcome.decision.type != "reject":
        return {}
    if reason and not outcome.lapsed:
        if is_plan and sum(asked.kind == "plan" for asked in run.requests) <= budget.replans:
            return {"needs_plan": True}
        if last.kind == "approval" and len(ctx.progress.judgements) <= budget.judge_retries:
            ctx.add(Noted(text=f"A person did not accept your answer: {reason}"))
            return {}
    what = {"plan": "plan", "approval": "answer"}.get(last.kind, "question")
    ctx.add(Halted(rule="rejected", reason=f"The {what} was rejected. {reason}".strip()))
    return {}
