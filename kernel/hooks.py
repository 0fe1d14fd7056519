"""Runs the hooks by which a tool asks for a person, and checks, shortens and pins its results."""

from surestep.kernel import attempts
from surestep.kernel.case import GateCase, context_for
from surestep.state.base import clean
from surestep.state.calls import Failure, Result
from surestep.state.record import CallState
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Tool

_MOST_FACTS = 20


async def approval(session: Session, case: GateCase) -> str | None:
    """Why a tool's `approval` rule wants a person. One that raises or hangs is taken to say yes."""
    if not (rule := (tool := case.tool).approval):
        return None
    values = {"ctx": context_for(session), **case.arguments.values}
    ended = await invoke.call_hook(session, tool, rule, values)
    try:
        if ended.error is None and not ended.value:
            return None
    except Exception as error:  # An array has no truth value.
        ended = invoke.Ended(error=error)
    if ended.error is not None:
        return f"The approval rule of {tool.name} failed ({invoke.explain(ended.error)})."
    usual = f"These arguments of {tool.name} need approval."
    return ended.value if isinstance(ended.value, str) else usual


async def on_result(
    session: Session, tool: Tool | None, state: CallState, result: Result, key: str
) -> Result:
    """A write that a person vouched for has no result to look at."""
    if (
        not (tool and (tool.check or tool.show or tool.pin))
        or result.error
        or result.is_only_a_note
    ):
        return result
    try:
        values = attempts.hook_values(session, tool, state.call.args, key, state.shown)
    except ValueError:  # The tool's parameters have changed since.
        return result
    values["result"] = tool.restore(result.data)
    if tool.show:
        shown = invoke.as_result(await invoke.call_hook(session, tool, tool.show, values))
        result = result.model_copy(update={"shown": shown.data})
    if tool.pin:
        said = invoke.as_result(await invoke.call_hook(session, tool, tool.pin, values)).data
        facts = [clean(str(fact)) for fact in (said if isinstance(said, list) else [said]) if fact]
        result = result.model_copy(update={"facts": tuple(facts[:_MOST_FACTS])})
    if not tool.check:
        return result
    ended = await invoke.call_hook(session, tool, tool.check, values)
    if not (problem := invoke.objection(ended, "it is not as expected")):
        return result
    hint = "The write did take place. Do not repeat it." if tool.writes else ""
    failure = Failure(kind="check", message=f"The result failed its check: {problem}", hint=hint)
    return result.model_copy(update={"status": "error", "error": failure})
