"""Has a small model fill in a step's arguments, which its server holds to the tool's schema.

Left free, such a model often talks about a call and does not make it. No tool is listed in the
prompt, so that its start stays the same from step to step and is not read again.
"""

from typing import Any

from surestep.memory.window import Window
from surestep.models.structured import object_schema
from surestep.nodes.hosting.context import Context
from surestep.state.base import to_json
from surestep.state.calls import Call, Origin
from surestep.state.plan import Step, ready_steps
from surestep.tools.contract import Tool
from surestep.tools.values import names
from surestep.tools.values.arguments import Leaf, kind_of

READ = "Give its arguments as JSON."
WRITE = """\
Reply in JSON. "thought": work out its values from the request and the results, in a sentence or \
two. "arguments": those values, without the optional ones that need no change."""
_GUESS = "no message or result gives"


def steps_to_constrain(ctx: Context) -> list[tuple[Step, Tool]]:
    """The ready steps, unless the gate has just sent a call back: the model may need to ask."""
    run, tools = ctx.run, ctx.setup.tools
    if not (ctx.state.step_by_step and ctx.setup.models.is_small()):
        return []
    since = (state for state in run.latest if state in run.calls[ctx.progress.planned_after :])
    if any(state.verdict and state.verdict.action == "send_back" for state in since):
        return []
    return [(step, tools[step.tool]) for step in ready_steps(ctx.state.plan) if step.tool in tools]


def reads_for_rules(ctx: Context) -> tuple[Call, ...]:
    """The reads that rules have just asked for. Step by step, a model is not offered them."""
    reads = {tool.name for tool in ctx.tools if not tool.writes} if ctx.state.step_by_step else ()
    wanted = (state.verdict.wants for state in ctx.run.latest if state.verdict)
    return tuple({to_json(c): c for c in wanted if c and c.tool in reads}.values())


async def constrained_calls(ctx: Context, window: Window) -> tuple[Call, ...]:
    """The ready reads that need no arguments or, if there are none, the next step."""
    steps = steps_to_constrain(ctx)
    if not (steps and await ctx.setup.models.constrains("decide", _asked_of(steps[0][1]))):
        return ()
    if plain := [Call(tool=tool.name) for _, tool in steps if takes_no_arguments(tool)]:
        return tuple(plain)
    step, tool = steps[0]
    schema = _asked_of(tool)
    about = f"Next, call {step}.\n{to_json(tool.spec['function'] | {'parameters': schema})}"
    if not tool.writes:
        args = await ctx.consult("decide", "step", window.messages(f"{about}\n{READ}"), schema)
        return () if args is None else (Call(tool=tool.name, args=args),)
    prompt = window.messages(f"{about}\n{WRITE}")
    if (said := await ctx.consult("decide", "step", prompt, _after_a_thought(schema))) is None:
        return ()
    args = said["arguments"]
    return (Call(tool=tool.name, args=args, broken=_guess_in(ctx, tool, args)),)


def takes_no_arguments(tool: Tool) -> bool:
    return not _asked_of(tool)["properties"]


def is_a_guess(call: Call) -> bool:
    return call.broken.startswith(_GUESS)


def guesses(ctx: Context) -> int:
    """How many of the run's writes were held back for a guessed value."""
    return sum(is_a_guess(state.call) for state in ctx.run.calls)


def _guess_in(ctx: Context, tool: Tool, args: dict[str, Any]) -> str:
    """Why a write with an unfounded id, address or amount is held back.

    A model that must fill in every argument writes "12345", "the recipient" or "" for what it
    lacks. After a first guess and its lookups, an id may be new and an amount worked out: those
    are left to the gate.
    """
    kinds = ("address",) if guesses(ctx) else ("identifier", "address", "amount")
    guessed = [
        origin.argument
        for origin in ctx.thread.evidence.trace(tool, args)
        if origin.source == "nowhere" or _is_its_own_description(tool, origin)
        if kind_of(Leaf("", origin.argument.rpartition(".")[2], origin.value)) in kinds
    ]
    guessed += _left_blank(tool, args)
    return f"{_GUESS} {', '.join(guessed)}" if guessed else ""


def _left_blank(tool: Tool, args: dict[str, Any]) -> list[str]:
    """Required ids, addresses and amounts with no value, unless one of their kind has one.

    So `cc` may be blank beside `to`.
    """
    meanings = {name: names.meaning(name) for name in tool.parameters.schema.get("required", ())}
    given = {meaning for name, meaning in meanings.items() if str(args.get(name, "")).strip()}
    lacking = {"id", "address", "money"} - given
    return [name for name, meaning in meanings.items() if meaning in lacking]


def _is_its_own_description(tool: Tool, origin: Origin) -> bool:
    field = tool.parameters.schema.get("properties", {}).get(origin.argument, {})
    return str(origin.value).casefold() == str(field.get("description", "")).casefold()


def _asked_of(tool: Tool) -> dict[str, Any]:
    """The tool's parameters, less a read's numeric options: a small model sets a limit to 1."""
    schema = tool.parameters.schema
    fields = schema.get("properties", {}).items()
    kept = {k: v for k, v in fields if tool.writes or type(v.get("default")) is not int}
    return schema | {"properties": kept}


def _after_a_thought(schema: dict[str, Any]) -> dict[str, Any]:
    """References are resolved from the top, so their definitions move there."""
    shared: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    arguments = {key: part for key, part in schema.items() if key not in shared}
    fields = {"thought": {"type": "string"}, "arguments": arguments}
    return object_schema(fields) | shared
