"""Plans that worked, kept for goals that differ only in their values.

Likeness of meaning is not enough: "cancel order 7" is very like "refund order 7". A recipe holds
a hash of its goal and the names of tools, and so nothing personal.
"""

import re
import unicodedata
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from surestep.state.base import digest, shorten
from surestep.state.events import Planned
from surestep.state.memories import Memory
from surestep.state.plan import Step
from surestep.state.progress import progress_of
from surestep.state.record import Record, RunState

TTL = timedelta(days=30)
_NAME = re.compile(
    r"(?<!want )(?<!need )(?<!like )\b(to|in|for|at|from|with|of)(?: [A-Z][a-z]+\b){1,3}"
)
_TOKEN = re.compile(r"[a-z0-9]+(?:[-_.@/:+]+[a-z0-9]+)*|[^\W_]|\?")
_COURTESY = re.compile(
    r"\b(?:please|kindly|thanks|thank you|hi|hello|the|an?(?![-_])|my)\b"
    r"|请|麻烦|帮我|一下|谢谢|你好"
)


def recipe_id(run: RunState) -> str:
    return _recipe(run, "any").id


def steps_of(recipe: Memory) -> list[dict[str, Any]]:
    """A recipe's steps, as a planning model would have given them."""
    return [
        step.model_dump(include={"tool", "purpose", "needs", "only_if"}) for step in recipe.steps
    ]


def as_instructions(recipe: Memory) -> str:
    """A recipe's steps in Markdown, for a skill."""
    lines = ["Take ids and amounts from the request and from results.", ""]
    for step in recipe.steps:
        needs = f", with the result of step {' and '.join(map(str, step.needs))}" * bool(step.needs)
        condition = f", only if {step.only_if}" * bool(step.only_if)
        lines.append(f"{step.number}. Call `{step.tool}`{needs}{condition}.")
    return "\n".join(lines)


def may_use(run: RunState) -> bool:
    """Whether the run's plan rests on nothing but its goal and on trusted memories."""
    return run.number == 1 and not any(memory.free_text for memory in run.recalled)


def learned(record: Record) -> Memory | None:
    """The run's first plan, if it was followed to the end and no other write was needed."""
    run, plan = record.run, progress_of(record).plan
    if not (may_use(run) and plan and all(step.status == "done" for step in plan)):
        return None
    first = next(event.steps for event in record.events if isinstance(event, Planned))
    tools = [step.tool for step in first]
    written = Counter(state.call.tool for state in run.calls if state.write and state.ok)
    if tools != [step.tool for step in plan] or not written <= Counter(tools):
        return None
    steps = tuple(_without_values(step, first) for step in first)
    text = shorten(" → ".join(step.tool for step in steps), 1_000)
    about = {"thread_id": record.thread_id, "run": run.number, "expires": datetime.now(UTC) + TTL}
    return _recipe(run, text, steps=steps, source="run", confidence=0.8, **about)


def _recipe(run: RunState, text: str, /, **fields: Any) -> Memory:
    rules = run.goal.model_dump(mode="json", exclude={"task", "checks"})
    recalled = sorted(memory.id for memory in run.recalled)
    cue = digest(_shape(run.goal.task), rules, run.started.instructions, recalled)
    fields |= {"tenant": run.started.tenant, "owner": run.started.user}
    return Memory(kind="recipe", text=text, cue=cue, **fields)


def _shape(task: str) -> list[str]:
    """A task's words, with a mark in place of each number, id, address and name."""
    text = _NAME.sub(r"\1 0", unicodedata.normalize("NFKC", task)).casefold()
    tokens = _TOKEN.findall(_COURTESY.sub(" ", text))
    return ["#" if re.search(r"[\d@]|://", token) else token for token in tokens]


def _without_values(step: Step, plan: tuple[Step, ...]) -> Step:
    twins = [other.number for other in plan if other.tool == step.tool]
    purpose = f"{twins.index(step.number) + 1} of {len(twins)}" if twins[1:] else ""
    only_if = "the request's condition is met" if step.only_if else ""
    return step.model_copy(update={"purpose": purpose, "only_if": only_if})
