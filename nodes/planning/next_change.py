"""Asks a small model one narrow question about what is left: what to change, or where to look.

Asked for steps after it has read, such a model lists sums and thoughts, and gives each some tool.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from surestep.memory.results import head
from surestep.models.structured import object_schema
from surestep.models.words import keywords, spaced
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.reading import task
from surestep.nodes.planning.constraining import guesses, takes_no_arguments
from surestep.nodes.planning.planner import Steps, menu_by_effect, planning_prompt
from surestep.nodes.planning.replanning import guessed_write, may_need_a_write
from surestep.state.plan import Step, open_steps
from surestep.tools.contract import Tool

AFTER_READS = """\
Plan what is left of the user's request, in JSON. "left": what it still asks for, in one \
sentence. "change": the tool that makes the change that it asks for, or "none"."""
CONDITION = """\
Does the user's request set a condition, with a word such as "if" or "unless"? Reply in JSON. \
"condition": the clause that sets it, copied from the request, or "none"."""
BEFORE_A_WRITE = """\
The user's request sets a condition for a change. Reply in JSON. "found": what the results show \
about that condition, in one sentence. "needed": whether the request therefore calls for the \
change."""
FOR_A_CONDITION = """\
The user's request sets a condition for a change. Reply in JSON. "unknown": what must be found \
out, in one sentence. "look_up": all the tools that may hold it."""
AFTER_A_GUESS = """\
The last call used a guess, and failed. Reply in JSON. "unknown": what must be found out, in one \
sentence. "look_up": all the tools that may hold it."""
MOST_LOOKUPS = 3
_SENTENCE = {"type": "string"}
"""It comes first in each reply, since a model chooses better after saying what for."""


async def ask_what_is_next(ctx: Context, tools: Sequence[Tool]) -> Steps | None:
    """The steps that are left; `None` if the model gave no reply that fits."""
    unread = [tool for tool in tools if not (tool.writes or ctx.run.succeeded(tool.name))]
    if write := guessed_write(ctx):
        if guesses(ctx) > 1:  # Only the user has the value.
            return []
        if unread:
            return await _lookups(ctx, tools, unread, write, AFTER_A_GUESS)
    elif kept := list(open_steps(ctx.state.plan)):
        if await _has_a_condition(ctx):
            kept = [step for step in kept if not step.writes or await _is_needed(ctx, step)]
        return [{"tool": s.tool, "purpose": s.purpose, "needs": [n]} for n, s in enumerate(kept)]
    if not may_need_a_write(ctx):
        return []
    names = [tool.name for tool in tools if tool.writes]
    fields = {"left": _SENTENCE, "change": {"type": "string", "enum": [*names, "none"]}}
    said = await _ask(ctx, _with_menu(ctx, tools, AFTER_READS), fields)
    return said and [{"tool": name} for name in names if name == said["change"]]


async def with_its_condition_read(ctx: Context, tools: Sequence[Tool], steps: Steps) -> Steps:
    """A first plan, behind a lookup if it starts with a write that has a condition."""
    first, reads = ctx.setup.tools[steps[0]["tool"]], [tool for tool in tools if not tool.writes]
    if not (first.writes and reads and await _has_a_condition(ctx)):
        return steps
    lookups = await _lookups(ctx, tools, reads, first, FOR_A_CONDITION) or []
    rest = [step for step in steps if all(step["tool"] != each["tool"] for each in lookups)]
    return [*lookups, *({**step, "needs": [n]} for n, step in enumerate(rest, len(lookups)))]


async def _has_a_condition(ctx: Context) -> bool:
    """Whether the request depends on a result. With results in sight, any request seems to."""
    request = HumanMessage(f"Request: {head(task(ctx), ctx.setup.models.window('plan') // 3)}")
    said = await _ask(ctx, [SystemMessage(CONDITION), request], {"condition": _SENTENCE})
    return bool(said) and said["condition"].strip().lower() not in ("", "none")


async def _is_needed(ctx: Context, step: Step) -> bool:
    """Whether results leave a planned write standing. Asked openly, it forgets or swaps one."""
    about = f"The planned change is {step.tool}: {ctx.setup.tools[step.tool].summary}"
    fields = {"found": _SENTENCE, "needed": {"type": "boolean"}}
    said = await _ask(ctx, planning_prompt(ctx, BEFORE_A_WRITE, about), fields)
    return said is None or bool(said["needed"])


async def _lookups(
    ctx: Context, tools: Sequence[Tool], unread: list[Tool], write: Tool, question: str
) -> Steps | None:
    """The reads that the model names, and those that are free to make and akin to the write."""
    name = {"type": "string", "enum": [tool.name for tool in unread]}
    names = {"type": "array", "items": name, "maxItems": MOST_LOOKUPS}
    prompt = _with_menu(ctx, tools, question)
    said = await _ask(ctx, prompt, {"unknown": _SENTENCE, "look_up": names})
    about = keywords(f"{spaced(write.name)} {write.summary}")
    akin = [t.name for t in unread if takes_no_arguments(t) and keywords(spaced(t.name)) & about]
    chosen = dict.fromkeys([*(said["look_up"] if said else ()), *akin[:MOST_LOOKUPS]])
    return [{"tool": name} for name in chosen] or None


def _with_menu(ctx: Context, tools: Sequence[Tool], question: str) -> list[BaseMessage]:
    return planning_prompt(ctx, f"{menu_by_effect(tools)}\n\n{question}")


async def _ask(ctx: Context, prompt: list[BaseMessage], fields: dict[str, Any]) -> Any:
    schema = object_schema(fields)
    return await ctx.consult("plan", "plan", prompt, schema)
