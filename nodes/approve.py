"""The only node that interrupts. It runs no tool, and all that it writes can be written twice."""

from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from surestep.kernel import read_decision
from surestep.nodes import wire
from surestep.nodes.callers import RESUME_MAP, require_tenant
from surestep.nodes.context import Context
from surestep.nodes.surroundings import open_context
from surestep.nodes.turns import close_turn
from surestep.state.errors import DecisionError, UsageError
from surestep.state.events import Halted, Noted
from surestep.state.requests import Request


async def approve(ctx: Context) -> str:
    """Comes back to itself to ask again, since LangGraph replays a node's earlier answers."""
    record = ctx.record
    await ctx.thread.collect()
    if record.waiting and not (ctx.run.halted or ctx.session.parent):
        await ctx.session.commit()
        pending = list(record.pending.values())
        if [request.id for request in ctx.state.pending] != list(record.pending):
            return "approve"  # The state must show what is asked before a client can answer.
        given = interrupt(wire.ask(pending, ctx.state.error))
        try:
            require_access(ctx)
            await _take(ctx, pending, given)
            ctx.error = ""
        except UsageError as error:
            ctx.error = str(error)
        await ctx.thread.collect()
    if record.waiting:
        return "approve"
    return ctx.run.flow.due[0] if ctx.run.flow else _carry_on(ctx)


def require_access(ctx: Context) -> None:
    """On a server a thread is open to its owner, and to those of its tenant who may approve."""
    caller, runs = ctx.caller, ctx.record.runs
    if runs and not caller.session:
        require_tenant(ctx.record.thread_id, runs[0].started, caller.tenant)
    is_owner = not runs or runs[0].started.user == caller.user
    if not (caller.session or is_owner or (caller.user and caller.may_approve)):
        raise UsageError(f"Thread {ctx.record.thread_id} belongs to another user.")


def too_late(ctx: Context) -> str:
    """Why a client's decision was not even read, if there is one that the node left unread."""
    try:
        interrupt(None)
    except GraphInterrupt:
        return ""
    outcomes = ctx.record.outcomes
    ended = [
        f"Request {r.id} was already {outcomes[r.id]}."
        for r in ctx.state.pending
        if r.id in outcomes
    ]
    return " ".join([*ended, "This decision was not taken."])


async def _take(ctx: Context, pending: list[Request], given: Any) -> None:
    record, caller = ctx.record, ctx.caller
    if caller.sent is not None and given not in caller.sent:
        # LangGraph replays the value of a resume that was cut short, whoever sent that.
        raise DecisionError("Another decision was left over, so none was taken. Send yours again.")
    # A decision that names no request could be meant for an earlier one.
    is_for_these = not record.outcomes or _names_the_interrupt(given)
    decisions = {}
    for key, value in wire.answers(given, pending, is_for_these).items():
        if (request := record.requests.get(key)) is None:
            raise DecisionError(f"This thread has no request {key}.")
        own_question = request.is_for_the_user and caller.user == ctx.run.started.user
        if not (caller.may_approve or own_question):
            who = caller.user or "A caller with no identity"
            raise DecisionError(f"{who} may not decide request {key}.")
        decisions[key] = read_decision(request, value, ctx.setup.tools)
    await open_context(ctx.setup, ctx.session, caller, ctx.run.started)  # Or it could not go on.
    await ctx.thread.decide(decisions, caller.user)


def _names_the_interrupt(given: Any) -> bool:
    by_interrupt = get_config()["configurable"].get(RESUME_MAP)
    return isinstance(by_interrupt, dict) and given in by_interrupt.values()


def _carry_on(ctx: Context) -> str:
    run = ctx.run
    last = run.requests[-1] if run.requests else None
    if run.open_calls or run.open_children or run.halted:
        return "execute"
    if last is None or last.call or last.kind == "doubt":
        if any(state.ran for state in run.latest):
            return "execute"
        return "route" if close_turn(ctx) else "decide"
    outcome, budget = ctx.record.outcomes[last.id], run.started.budget
    is_plan, reason = last.kind == "plan", outcome.decision.message
    if outcome.decision.type == "approve":
        return "route" if is_plan else "finish"
    if reason and not outcome.lapsed:
        if is_plan and sum(asked.kind == "plan" for asked in run.requests) <= budget.replans:
            return "plan"
        if not is_plan and len(run.judgements) <= budget.judge_retries:
            ctx.add(Noted(text=f"A person did not accept your answer: {reason}"))
            return "route"
    what = "plan" if is_plan else "answer"
    ctx.add(Halted(rule="rejected", reason=f"The {what} was rejected. {reason}".strip()))
    return "finish"
