"""Asks for a plan, and has code hold it to the real tools and their order."""

from typing import Any

from surestep.memory.digests import users_words
from surestep.memory.recall import shown
from surestep.memory.recipes import steps_of
from surestep.models.words import keywords
from surestep.nodes.deciding.caching import cached_reply
from surestep.nodes.deciding.difficulty import is_an_easy_message
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.reading import edited_task, task
from surestep.nodes.planning.next_change import ask_what_is_next, with_its_condition_read
from surestep.nodes.planning.planner import MENU_TOOLS, Steps, ask_for_steps, menu
from surestep.nodes.planning.remembering import find_recipe
from surestep.nodes.planning.replanning import is_out_of_date
from surestep.nodes.route import steady_candidates
from surestep.state.base import shorten
from surestep.state.events import IntentJudged, Noted, Planned
from surestep.state.graph import State, Update
from surestep.state.plan import Step, open_steps


async def plan(state: State, ctx: Context) -> Update:
    run, started = ctx.run, ctx.run.started
    opens = run.number == 1 or started.explicit or started.confirm_plan
    if started.strategy == "react" or (started.strategy == "auto" and not opens) or not ctx.tools:
        return ctx.update(needs_plan=False)
    if not (state.needs_plan and ctx.is_models_turn):
        return {}
    if not run.calls and (is_an_easy_message(ctx) or await cached_reply(ctx)):
        return ctx.update(needs_plan=False)
    ctx.require_a_turn()
    reviews = is_out_of_date(ctx)
    recipe = None if edited_task(ctx) else await find_recipe(ctx)
    proposed = steps_of(recipe) if recipe else await _from_the_model(ctx)
    done = tuple(step for step in state.plan if step.status == "done")
    if proposed is None:
        kept = state.plan if reviews else done
        ctx.add(Planned(steps=kept, corrections=("The model gave no usable plan.",)))
        return ctx.update()
    steps, corrections = _checked(ctx, proposed, done)
    from_users_words = not (
        run.calls or run.recalled or recipe or started.parent or edited_task(ctx)
    )
    if from_users_words and not ctx.thread.evidence.exposed:
        named = tuple(dict.fromkeys(step.tool for step in steps))
        ctx.add(IntentJudged(called_for=named, among=named))
    ctx.add(Planned(steps=steps, corrections=corrections, recipe=recipe.id if recipe else ""))
    todo = open_steps(steps)
    if todo and started.strategy == "auto":
        ctx.add(Noted(text=f"A plan, to change as results require: {'; '.join(map(str, todo))}."))
    if todo and started.confirm_plan and not reviews:
        shown = {"steps": [str(step) for step in todo]}
        ctx.thread.ask("plan", "Confirm the plan.", shown)
    return ctx.update()


async def _from_the_model(ctx: Context) -> Steps | None:
    tools, models = await steady_candidates(ctx, task(ctx), MENU_TOOLS), ctx.setup.models
    is_small = models.is_small() and models.is_small("plan")
    if ctx.run.calls and is_small and await models.constrains("plan"):
        return await ask_what_is_next(ctx, tools)
    steps = await ask_for_steps(ctx, tools)
    if steps and is_small and await models.constrains("plan"):
        return await with_its_condition_read(ctx, tools, steps)
    return steps


def _checked(
    ctx: Context, proposed: Steps, done: tuple[Step, ...]
) -> tuple[tuple[Step, ...], tuple[str, ...]]:
    """The model's steps after those done, with what code had to change."""
    usable = {tool.name: tool for tool in ctx.tools}
    ran = {state.call.tool for state in ctx.record.calls.values() if state.ok}
    first = max((step.number for step in ctx.state.plan), default=0) + 1
    steps: list[Step] = []
    corrections: list[str] = []

    def add(name: str, purpose: str, needs: set[int], only_if: str = "") -> int:
        tool = usable[name]
        for before in tool.after:
            planned = [step.number for step in steps if step.tool == before]
            if not planned and before in usable and before not in ran:
                corrections.append(f"Put {before} before {name}.")
                later = next((given for given in proposed if given["tool"] == before), {})
                planned = [add(before, _text(later, "purpose"), set())]
            needs.update(planned)
        if tool.writes:  # Writes keep the model's order.
            needs.update(step.number for step in steps[-1:])
        step = Step(
            number=first + len(steps),
            tool=name,
            purpose=purpose,
            needs=tuple(sorted(needs)),
            only_if=only_if,
            writes=tool.writes,
        )
        steps.append(step)
        return step.number

    numbers: dict[int, int] = {}
    for place, given in enumerate(proposed, 1):
        name, purpose = given["tool"], _text(given, "purpose")
        if same := [s.number for s in (*done, *steps) if (s.tool, s.purpose) == (name, purpose)]:
            corrections.append(f"Left out a repeated {name}.")
        needs = {numbers[need] for need in given.get("needs", ()) if need in numbers}
        numbers[place] = same[0] if same else add(name, purpose, needs, _text(given, "only_if"))
    for name in ctx.run.goal.must_run:
        if name in usable and not ctx.run.succeeded(name) and all(s.tool != name for s in steps):
            corrections.append(f"Added {name}, which the goal requires.")
            add(name, "", set())
    if ctx.setup.models.is_small():
        steps = _with_extras_marked(ctx, [*done, *steps])[len(done) :]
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


def _text(given: dict[str, Any], name: str) -> str:
    return shorten(" ".join(given.get(name, "").split()).rstrip(".。"), 160)
