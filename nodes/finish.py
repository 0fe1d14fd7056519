"""Ends the run with a true status, and with what it has so far."""

from surestep.memory.history import History
from surestep.nodes.deciding.caching import keep_answer
from surestep.nodes.deciding.remarks import keep_remark
from surestep.nodes.hosting.context import Context, always
from surestep.nodes.judging.shortfall import not_done
from surestep.nodes.judging.verdicts import FALSE_CLAIM
from surestep.nodes.planning.remembering import remember
from surestep.state.base import digest
from surestep.state.events import Finished, Halted, Judged, Proposed, Started
from surestep.state.graph import State, Update

_UNANSWERED = Halted(rule="unanswered", reason="It came to finish with no answer.")
_UNJUDGED = Halted(rule="unverified", reason="Not verified: the answer was not judged.")
_UNSIGNED = Halted(rule="unverified", reason="Not verified: nobody signed this answer off.")


@always
async def finish(state: State, ctx: Context) -> Update:
    if can_end(state, ctx):
        await keep_remark(ctx)
        await remember(ctx)
        await end_run(state, ctx)
        await keep_answer(ctx)
    return ctx.update()


def can_end(state: State, ctx: Context) -> bool:
    """False once it has ended, while it waits for a person, and after input that was refused."""
    is_due = ctx.run.halted or not (ctx.record.waiting or state.halt_reason)
    return bool(is_due) and not ctx.run.finished


async def end_run(state: State, ctx: Context) -> None:
    draft = state.draft_answer or ""
    replies = (e.reply.text for e in reversed(ctx.record.events) if isinstance(e, Proposed))
    if draft == (proposed := next(replies, "")).replace("\0", ""):  # No checkpoint holds a NUL.
        answer = proposed
    elif answer := draft:
        ctx.thread.saw(digest(draft), draft, "an edited answer")
    if halted := ctx.run.halted or _unproven(ctx, draft):
        await ctx.thread.halt(halted, answer if _may_stand(state, halted) else "")
    else:
        reason = not_done(ctx.run, state.plan, ctx.setup.tools)
        ctx.add(Finished(status="done", answer=answer, reason=reason))


def _unproven(ctx: Context, draft: str) -> Halted | None:
    """Why the record does not show a goal's acceptance, whatever the state says."""
    run, goal = ctx.run, ctx.run.goal
    if ctx.state.draft_answer is None or run.open_calls or run.open_children:
        return _UNANSWERED
    if (goal.must_run or goal.checks or goal.criteria or goal.output) and not _is_accepted(ctx):
        return _UNJUDGED
    asked = (r for r in run.requests if r.kind == "approval" and r.args == {"answer": draft})
    outcomes = (ctx.record.outcomes.get(request.id) for request in asked if not request.tool)
    is_signed = any(outcome and outcome.decision.type == "approve" for outcome in outcomes)
    return _UNSIGNED if goal.sign_off and not is_signed else None


def _is_accepted(ctx: Context) -> bool:
    """Whether the judge passed the model's last reply on this branch of the thread."""
    events, branch = ctx.record.events, ctx.record.view(History).branch()
    earlier = (events[place] for span in reversed(branch) for place in reversed(span))
    last = next(event for event in earlier if isinstance(event, Judged | Proposed | Started))
    return isinstance(last, Judged) and not last.missing


def _may_stand(state: State, halted: Halted) -> bool:
    """Whether a run that is not done keeps its answer, which must claim nothing that is false."""
    verdict = state.last_verdict
    judged = verdict and halted.rule in ("unmet", "unverified", "rejected")
    stands = halted.rule == "node" or (verdict and judged and FALSE_CLAIM not in verdict.missing)
    return bool(stands and (state.draft_answer or "").strip())
