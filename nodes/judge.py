"""Holds the answer against the goal and the ledger. A model judges only what code cannot."""

from typing import Any

from pydantic import ValidationError

from surestep.models.text import read_json
from surestep.nodes.hosting.context import Context
from surestep.nodes.judging import verdicts
from surestep.nodes.judging.shortfall import failed_writes, is_an_outage, not_done
from surestep.nodes.judging.wording import asks_the_user
from surestep.nodes.planning.turns import drop
from surestep.state import references
from surestep.state.base import problems, shorten, to_json
from surestep.state.events import Halted, Judged, Noted
from surestep.state.graph import State, Update
from surestep.state.plan import open_steps
from surestep.state.run import output_model, run_of, typed_output
from surestep.state.schemas import schema_problem
from surestep.tools import invoke

CHECK_SECONDS = 30


async def judge(state: State, ctx: Context) -> Update:
    run, draft = ctx.run, state.draft_answer
    if draft is None or state.last_verdict:
        return {}
    ctx.require_no_stop()  # An answer that is paid for is judged, whatever the budget.
    output, missing = _read_answer(ctx, draft)
    missing |= {
        f"must_run:{tool}": f"{tool} must run successfully, and has not."
        for tool in run.goal.must_run
        if not run.succeeded(tool)
    }
    unverified: list[str] = []
    if not missing:
        missing = await _failed_checks(ctx, draft, output, unverified)
    may_retry = len(ctx.progress.judgements) < run.started.budget.judge_retries
    if may_retry and run.usage.steps < run.started.budget.steps:
        missing |= _first_warnings(ctx, draft)
    if not missing:
        missing = await verdicts.on_the_answer(ctx, draft, unverified)
    ctx.add(Judged(missing=missing, unverified=tuple(unverified), output=output))
    if missing and may_retry and not _is_hopeless(ctx, missing):
        ctx.add(Noted(text="Your answer was not accepted. " + " ".join(missing.values())))
        return ctx.update()
    if missing:
        rule = verdicts.FALSE_CLAIM if verdicts.FALSE_CLAIM in missing else "unmet"
        ctx.add(Halted(rule=rule, reason="The goal is not met: " + " ".join(missing.values())))
    elif unverified:
        ctx.add(Halted(rule="unverified", reason=f"Not verified: {'; '.join(unverified)}."))
    else:
        if unfounded := _unfounded(ctx, draft):
            ctx.warn(f"The answer has {unfounded}, which no result or message holds.")
        for step in open_steps(ctx.state.plan):
            if step in ctx.state.plan:
                drop(ctx, step, f"the model answered without it: {shorten(draft, 200)}")
        if any(is_an_outage(error) for _, error in failed_writes(run, ctx.setup.tools)):
            ctx.add(Halted(rule="unmet", reason=not_done(run, ctx.state.plan, ctx.setup.tools)))
    if run.goal.sign_off and not run.halted:
        why, shown = "The goal needs a person to accept this answer.", {"answer": draft}
        ctx.thread.ask("approval", why, shown)
    return ctx.update()


def _read_answer(ctx: Context, draft: str) -> tuple[Any, dict[str, str]]:
    """The answer as data, if the goal has an output format, and what is wrong with its form."""
    if not draft.strip():
        return None, {"empty": "The answer is empty."}
    if ctx.progress.cut_off:
        return None, {"cut_off": "The answer was cut off. Give a shorter one."}
    if draft.lstrip().startswith("<tool_response>"):
        return None, {"echo": "The answer only repeats a result. Say it in plain words."}
    if not (schema := ctx.run.started.output_schema):
        return None, {}
    text = draft
    try:
        data = read_json(
            text[text.find("{") : text.rfind("}") + 1] if "properties" in schema else text
        )
        if model := output_model(ctx.run):
            model.model_validate_json(to_json(data))
        elif problem := schema_problem(data, schema):
            raise ValueError(problem)
    except ValueError as error:
        problem = problems(error) if isinstance(error, ValidationError) else str(error)
        return None, {"output": f"The answer must be only JSON that fits the schema: {problem}."}
    return data, {}


async def _failed_checks(
    ctx: Context, draft: str, output: Any, unverified: list[str]
) -> dict[str, str]:
    if ctx.setup.recording:  # A check may look at real systems.
        return ctx.setup.recording.failed_checks(ctx.record.thread_id, len(ctx.progress.judgements))
    failed: dict[str, str] = {}
    for name in map(str, ctx.run.goal.checks):
        label = name.partition("#")[0]
        if (check := references.find(name)) is None:
            unverified.append(f"the check {label} cannot be imported in this process")
            continue
        given = {"answer": draft, "output": typed_output(ctx.run, output)}
        so_far = run_of(ctx.record).model_copy(update=given)
        started = invoke.start(lambda check, run: check(run), {"check": check, "run": so_far})
        ended = await ctx.thread.bounded(invoke.within(CHECK_SECONDS, started))
        if problem := invoke.objection(ended, f"The check {label} does not hold."):
            failed[f"check:{name}"] = problem
    return failed


def _first_warnings(ctx: Context, draft: str) -> dict[str, str]:
    """Signs of a careless answer. Each sends it back once, since each may have a good reason."""
    run, found = ctx.run, {}
    if run.started.strategy == "plan" and not asks_the_user(draft):
        called = {state.call.tool for state in run.calls}
        if step := next((s for s in open_steps(ctx.state.plan) if s.tool not in called), None):
            advice = "Call it now or, if it should not run, tell the user why."
            found["skipped"] = f"{step.tool} has not run, so do not say that it has. {advice}"
    if listed := _unfounded(ctx, draft):
        found["unfounded"] = f"No result or message holds {listed}. Look it up, or leave it out."
    warned = {rule for judgement in ctx.progress.judgements for rule in judgement.missing}
    return {rule: text for rule, text in found.items() if rule not in warned}


def _unfounded(ctx: Context, draft: str) -> str:
    """The answer's ids and links that were found nowhere. A model may know some by heart."""
    return ", ".join(ctx.thread.evidence.unfounded(draft)) if ctx.setup.tools else ""


def _is_hopeless(ctx: Context, missing: dict[str, str]) -> bool:
    """Whether to send it back would press for a write that a person, or the model, declined."""
    run = ctx.run
    last_call = run.calls[-1].turn if run.calls else 0
    was_told = any(verdicts.UNDONE in judged.missing for judged in ctx.progress.judgements[-2:-1])
    if verdicts.UNDONE in missing and was_told and last_call < run.usage.steps - 1:
        return True
    return any(f"must_run:{state.call.tool}" in missing for state in run.rejected)
