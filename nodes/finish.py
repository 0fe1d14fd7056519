"""Ends the run with a true status, and with what it has so far."""

from surestep.nodes.context import Context, always
from surestep.nodes.remembering import remember
from surestep.nodes.shortfall import not_done
from surestep.nodes.verdicts import FALSE_CLAIM
from surestep.state.base import digest
from surestep.state.events import Finished, Halted, Proposed
from surestep.state.graph import State, Update

_UNJUDGED = Halted(rule="unverified", reason="Not verified: the answer was not judged.")
_UNSIGNED = Halted(rule="unverified", reason="Not verified: nobody signed this answer off.")


@always
async def finish(state: State, ctx: Context) -> Update:
    if can_end(state, ctx):
        await remember(ctx)
        await end_run(state, ctx)
    return ctx.update()


def can_end(state: State, ctx: Context) -> bool:
    """False while there is no answer or something is still open, and once ended."""
    is_open = ctx.run.open_calls or ctx.run.open_children or ctx.record.waiting
    is_due = ctx.run.halted or not (is_open or state.draft_answer is None)
    return bool(is_due) and not ctx.run.finished


async def end_run(state: State, ctx: Context) -> None:
    draft = state.draft_answer or ""
    proposed = (e.reply.text for e in reversed(ctx.record.events) if isinstance(e, Proposed))
    if draft and draft != next(proposed, ""):
        ctx.thread.saw(digest(draft), draft, "an edited answer")
    if halted := ctx.run.halted or _unproven(ctx, draft):
        await ctx.thread.halt(halted, draft if _may_stand(state, halted) else "")
    else:
        reason = not_done(ctx.run, state.plan, ctx.setup.tools)
        ctx.add(Finished(status="done", answer=draft, reason=reason))


def _unproven(ctx: Context, draft: str) -> Halted | None:
    """Why the record does not show a goal's acceptance, whatever the state says."""
    run, goal = ctx.run, ctx.run.goal
    if (goal.must_run or goal.checks or goal.criteria or goal.output) and not ctx.progress.accepted:
        return _UNJUDGED
    asked = (r for r in run.requests if r.kind == "approval" and r.args == {"answer": draft})
    outcomes = (ctx.record.outcomes.get(request.id) for request in asked if not request.tool)
    is_signed = any(outcome and outcome.decision.type == "approve" for outcome in outcomes)
    return _UNSIGNED if goal.sign_off and not is_signed else None


def _may_stand(state: State, halted: Halted) -> bool:
    """Whether a run that is not done keeps its answer, which must claim nothing that is false."""
    verdict = state.last_verdict
    judged = verdict and halted.rule in ("unmet", "unverified", "rejected")
    stands = halted.rule == "node" or (verdict and judged and FALSE_CLAIM not in verdict.missing)
    return bool(stands and (state.draft_answer or "").strip())
