"""Asks for a plan, and has code hold it to the real tools, their order and the budget."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from surestep.memory.digests import earlier_messages, progress, users_words
from surestep.memory.recall import shown
from surestep.memory.recipes import steps_of
from surestep.memory.results import head
from surestep.models.words import keywords
from surestep.nodes.context import Context
from surestep.nodes.remembering import find_recipe
from surestep.nodes.route import candidates
from surestep.state.base import shorten
from surestep.state.events import IntentJudged, Noted, Planned
from surestep.state.plan import Step, open_steps, ready_steps
from surestep.tools.contract import Tool
from surestep.tools.origins import Evidence
from surestep.tools.screening import ask

# Small models plan every tool on the menu unless there is a step that ends the plan.
PROMPT = """\
Tools:
{menu}
{end}: Tell the user the outcome. It ends the plan.

List the fewest steps that do what the user asks, one tool call each. A step that uses the results \
of earlier ones lists them, counted from 1, under "needs". Write {{"steps": [{{"purpose": "<what \
the user asks for>", "tool": "<name>"}}, {{"purpose": "tell the user", "tool": "{end}"}}]}}"""
MOST_STEPS = 30
MENU_TOOLS = 40


async def plan(ctx: Context) -> Literal["route", "approve"]:
    run, started = ctx.run, ctx.run.started
    opens = run.number == 1 or started.explicit or started.confirm_plan
    if started.strategy == "react" or (started.strategy == "auto" and not opens) or not ctx.tools:
        return "route"
    turns = max(started.budget.steps - run.usage.steps - 1, 1)
    recipe = await find_recipe(ctx)
    proposed = steps_of(recipe) if recipe else await _from_the_model(ctx)
    done = tuple(step for step in run.plan if step.status == "done")
    if proposed is None:
        ctx.add(Planned(steps=done, corrections=("The model gave no usable plan.",)))
        return "route"
    steps, corrections = _checked(ctx, proposed, done, turns)
    from_users_words = not (run.calls or run.recalled or recipe or started.parent)
    if from_users_words and not ctx.record.view(Evidence, ctx.setup.tools).exposed:
        named = tuple(dict.fromkeys(step.tool for step in steps))
        ctx.add(IntentJudged(called_for=named, among=named))
    ctx.add(Planned(steps=steps, corrections=corrections, recipe=recipe.id if recipe else ""))
    todo = open_steps(steps)
    if todo and started.strategy == "auto":
        ctx.add(Noted(text=f"Plan: {'; '.join(map(str, todo))}."))
    if todo and started.confirm_plan:
        shown = {"steps": [str(step) for step in todo]}
        ask(ctx.session, "plan", "Confirm the plan.", ctx.setup.approvals_expire, args=shown)
        return "approve"
    return "route"


def menu(tools: Sequence[Tool]) -> str:
    return "\n".join(f"{t.name}({', '.join(t.parameters.names)}): {t.summary}" for t in tools)


async def _from_the_model(ctx: Context) -> list[dict[str, Any]] | None:
    tools = await candidates(ctx, ctx.run.goal.task, MENU_TOOLS)
    end = "end of plan" if "reply" in ctx.setup.tools else "reply"
    said = await ctx.consult("plan", "plan", _prompt(ctx, tools, end), _schema(tools, end))
    return said and list(takewhile(lambda step: step["tool"] != end, said["steps"]))


def _prompt(ctx: Context, tools: Sequence[Tool], end: str) -> list[BaseMessage]:
    run, goal = ctx.run, ctx.run.goal
    system = [run.started.instructions, PROMPT.format(menu=menu(tools), end=end)]
    outcomes = (ctx.record.outcomes.get(r.id) for r in run.requests if r.kind == "plan")
    request = [
        shown(run.recalled),
        earlier_messages(ctx.record),
        f"Request: {head(goal.task, ctx.setup.models.window('plan') // 2)}",
        f"Scope: {goal.scope}" if goal.scope else "",
        *(f"Criterion: {criterion}" for criterion in goal.criteria),
        *(
            f"A plan was rejected: {o.decision.message}"
            for o in outcomes
            if o and o.decision.message
        ),
        f"Calls so far:\n{progress(run)}\nPlan only what is left." if run.calls else "",
        "Plan only what this request asks for, then reply.",
    ]
    return [
        SystemMessage("\n\n".join(filter(None, system))),
        HumanMessage("\n".join(filter(None, request))),
    ]


def _schema(tools: Sequence[Tool], end: str) -> dict[str, Any]:
    fields = {
        "purpose": {"type": "string", "default": ""},
        "tool": {"type": "string", "enum": [*(tool.name for tool in tools), end]},
        "needs": {"type": "array", "items": {"type": "integer"}, "maxItems": MOST_STEPS // 2},
    }
    step = {"type": "object", "properties": fields, "required": ["purpose", "tool"]}
    steps = {"type": "array", "items": step, "maxItems": MOST_STEPS}
    return {"type": "object", "properties": {"steps": steps}, "required": ["steps"]}


def _checked(
    ctx: Context, proposed: list[dict[str, Any]], done: tuple[Step, ...], turns: int
) -> tuple[tuple[Step, ...], tuple[str, ...]]:
    """The model's steps after those done, with what code had to change."""
    usable = {tool.name: tool for tool in ctx.tools}
    ran = {state.call.tool for state in ctx.record.calls.values() if state.ok}
    first = max((step.number for step in ctx.run.plan), default=0) + 1
    steps: list[Step] = []
    corrections: list[str] = []

    def add(name: str, purpose: str, needs: set[int]) -> int:
        tool = usable[name]
        for before in tool.after:
            planned = [step.number for step in steps if step.tool == before]
            if not planned and before in usable and before not in ran:
                corrections.append(f"Put {before} before {name}.")
                later = next((given for given in proposed if given["tool"] == before), {})
                planned = [add(before, _purpose(later), set())]
            needs.update(planned)
        if tool.writes:  # Writes keep the model's order.
            needs.update(step.number for step in steps[-1:])
        fields = {"tool": name, "purpose": purpose, "needs": sorted(needs), "writes": tool.writes}
        steps.append(Step.model_validate({"number": first + len(steps), **fields}))
        return steps[-1].number

    numbers: dict[int, int] = {}
    for place, given in enumerate(proposed, 1):
        name, purpose = given["tool"], _purpose(given)
        if same := [s.number for s in steps if (s.tool, s.purpose) == (name, purpose)]:
            corrections.append(f"Left out a repeated {name}.")
        needs = {numbers[need] for need in given.get("needs", ()) if need in numbers}
        numbers[place] = same[0] if same else add(name, purpose, needs)
    for name in ctx.run.goal.must_run:
        if name in usable and not ctx.run.succeeded(name) and all(s.tool != name for s in steps):
            corrections.append(f"Added {name}, which the goal requires.")
            add(name, "", set())
    if ctx.setup.models.is_small():
        steps = _with_extras_marked(ctx, steps)
    if beyond := _beyond(tuple(steps), turns):
        corrections.append(f"Dropped {len(beyond)} steps that do not fit the budget.")
    dropped = {"status": "dropped", "reason": "it does not fit the budget"}
    steps = [step.model_copy(update=dropped) if step.number in beyond else step for step in steps]
    return (*done, *steps), tuple(corrections)


def _with_extras_marked(ctx: Context, steps: list[Step]) -> list[Step]:
    """A small model adds writes of its own at the end, such as a notice after a payment.

    The last step is extra if an earlier one writes too, and nothing said is about it alone.
    """
    run, tools, before = ctx.run, ctx.setup.tools, steps[:-1]
    if not any(step.writes for step in before) or not (last := steps[-1]).writes:
        return steps
    if last.tool in (*run.goal.must_run, *(step.tool for step in before)):
        return steps
    words = [*users_words(ctx.record), run.goal.task, *run.goal.criteria]
    said = keywords(" ".join([*words, run.started.instructions, shown(run.recalled)]))
    own = keywords(menu([tools[last.tool]])) - keywords(menu([tools[s.tool] for s in before]))
    own |= keywords(last.purpose) - keywords(" ".join(map(str, before)))
    if own & said:
        return steps
    return [*_with_extras_marked(ctx, before), last.model_copy(update={"extra": True})]


def _purpose(given: dict[str, Any]) -> str:
    return shorten(" ".join(given.get("purpose", "").split()).rstrip(".。"), 160)


def _beyond(steps: tuple[Step, ...], turns: int) -> set[int]:
    """The steps left over if every model turn took all that are ready."""
    for _ in range(turns):
        ready = ready_steps(steps)
        steps = tuple(step for step in steps if step not in ready)
    return {step.number for step in steps}
