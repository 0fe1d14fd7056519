"""References to what the window does not show whole: read by the model, or handed to a tool."""

import re
from typing import Any

from surestep.memory.card import Card
from surestep.memory.results import page_of, part_of
from surestep.memory.turns import Sizes
from surestep.nodes.deciding.prompting import prompt_limit
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.reading import conversation
from surestep.state import limits
from surestep.state.base import to_json
from surestep.state.calls import Call, Result
from surestep.state.events import Pinned
from surestep.state.images import lifted
from surestep.state.record import CallState
from surestep.tools.contract import Tool
from surestep.tools.controls import pin_fact, read_result

_RESULT = re.compile(r"\$result-(\d{1,9})((?:\.[^.\s]+)*)")


def handed_over(call: Call, tool: Tool | None, ctx: Context) -> Call:
    """The call with the value of each argument that is a reference. The gate sees the values."""
    named = {k: v for k, v in call.args.items() if isinstance(v, str) and _RESULT.fullmatch(v)}
    if not (tool and named):
        return call
    args = dict(call.args)
    for name, reference in named.items():
        try:
            value = _look_up(reference, ctx)
        except LookupError:
            return call.model_copy(update={"broken": f"there is no {reference}"})
        wants_text = tool.parameters.schema["properties"].get(name, {}).get("type") == "string"
        args[name] = to_json(value) if wants_text and not isinstance(value, str) else value
    return call.model_copy(update={"args": args, "written": call.args})


def serve(ctx: Context, state: CallState) -> None:
    """Answers the model's call of `read_result` or `pin_fact`."""
    control = read_result if state.call.tool == read_result.name else pin_fact
    try:
        args = control.parameters.validate(state.call.args).values
        if control is pin_fact:
            ctx.add(Pinned(fact=args["fact"], by="the model"))
            result = Result(data="pinned")
        else:
            whole = _look_up(args["reference"], ctx)
            tokens = Sizes.within(prompt_limit(ctx)).result * 4 // 5
            labelled, images = lifted(whole)
            page = page_of(labelled, args["search"], args["page"], tokens)
            result = Result(data=whole if images and isinstance(whole, str) else page)
    except ValueError as error:
        result = Result.failed("arguments", f"Bad arguments: {error}")
    except LookupError:
        hint = "Give one that was shown to you, such as $result-1."
        result = Result.failed("arguments", "There is no such reference.", hint)
    ctx.thread.answer(state, result)


def _look_up(reference: str, ctx: Context) -> Any:
    reference, record = "$" + reference.strip().lstrip("$"), ctx.record
    if reference == "$card":
        return {
            name: "\n".join(lines) for name, lines in record.view(Card).sections(record).items()
        }
    if reference == "$history":
        return "\n".join(turn.told(limits.RESULT_CHARS) for turn in conversation(ctx).turns)
    found = _RESULT.fullmatch(reference)
    states = (s for s in record.calls.values() if found and s.number == int(found[1]))
    if not (found and (state := next(states, None)) and state.result):
        raise KeyError(reference)
    return part_of(state.result.data, found[2].split(".")[1:])
