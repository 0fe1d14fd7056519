"""What a tool's code is given, and the hooks that run before and after its function."""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from surestep.kernel.gate import GateCase
from surestep.kernel.readings import EarlierResults, Readings, Unseen
from surestep.state.base import clean
from surestep.state.calls import Failure, Result, ToolProgress
from surestep.state.errors import ToolError
from surestep.state.record import CallState
from surestep.state.writes import Write
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Hook, Tool, ToolContext, hook_arguments

_MOST_FACTS = 20


class PreconditionFailed(ToolError):
    """A write's precondition objects to its arguments."""

    def __init__(self, tool: Tool, problem: str) -> None:
        super().__init__(f"{tool.name} was not run: {problem}")
        self.problem = problem


class Inputs(NamedTuple):
    """A call's validated arguments and its context."""

    values: dict[str, Any]
    ctx: ToolContext

    def for_function(self, tool: Tool) -> dict[str, Any]:
        return self.values | ({tool.context: self.ctx} if tool.context else {})


def inputs_of_call(session: Session, case: GateCase) -> Inputs:
    call = case.state.call
    values = case.tool.parameters.validate(call.args, case.arguments.complete).values
    return Inputs(values, context_for(session, call.id))


def inputs_of_write(session: Session, tool: Tool, write: Write) -> Inputs:
    """Raises `ValueError` if the tool's parameters have changed since the write was claimed."""
    values = tool.parameters.validate(write.args, write.complete).values
    return Inputs(values, context_for(session, write.call, write.key))


def context_for(session: Session, call_id: str = "", key: str = "") -> ToolContext:
    started, readings = session.record.run.started, session.record.view(Readings).all
    return ToolContext(
        results=EarlierResults(session, readings, len(readings)),
        thread_id=session.thread_id,
        tenant=started.tenant,
        user=started.user,
        roles=started.roles,
        context=session.context,
        call_id=call_id,
        idempotency_key=key,
        on_progress=_reporter(session, call_id) if call_id and session.on_progress else None,
    )


def _reporter(session: Session, call_id: str) -> Callable[[str], None]:
    """A function that takes a call's progress from any thread, for as long as the call is open."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()

    def deliver(text: str) -> None:
        state = session.record.calls.get(call_id)
        if state and state.result is None and session.on_progress:
            session.on_progress(ToolProgress(call=call_id, tool=state.call.tool, text=text))

    def report(text: str) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, text, context=context)

    return report


async def run(session: Session, tool: Tool, hook: Hook, inputs: Inputs) -> invoke.Ended:
    """Run a hook until its tool's timeout, a stop or the end of the time budget."""
    started = invoke.start(hook, hook_arguments(hook, {"ctx": inputs.ctx} | inputs.values))
    return await invoke.within(tool.timeout, started, session.must_end)


async def preview(session: Session, case: GateCase, hook: Hook) -> Any:
    """What a dry run gives, as JSON, or its error."""
    result = invoke.as_result(await run(session, case.tool, hook, inputs_of_call(session, case)))
    return {"error": result.error.message} if result.error else result.data


async def precheck(session: Session, case: GateCase, hook: Hook) -> str | None:
    """Why a call that a person would be asked about is bound to fail, if it is."""
    ended = await run(session, case.tool, hook, inputs_of_call(session, case))
    return invoke.objection(ended, "It would fail.")


async def precondition_holds(session: Session, tool: Tool, write: Write) -> bool:
    """Check a write's precondition, raising `ToolError` if it fails. False if the run must end."""
    if tool.precondition:
        ended = await run(session, tool, tool.precondition, inputs_of_write(session, tool, write))
        if session.must_end():
            return False
        if problem := invoke.objection(ended, "its precondition does not hold"):
            if isinstance(ended.error, Unseen):  # It has not judged them yet.
                raise ToolError(f"{tool.name} was not run: {problem}")
            raise PreconditionFailed(tool, problem)
    return True


async def on_result(
    session: Session, tool: Tool | None, state: CallState, result: Result, key: str
) -> Result:
    """Shorten, pin and check a result by its tool's hooks. A vouched-for write has none."""
    if (
        not (tool and (tool.check or tool.show or tool.pin))
        or result.error
        or result.is_only_a_note
    ):
        return result
    try:
        values = tool.parameters.validate(state.call.args, state.shown).values
    except ValueError:  # The tool's parameters have changed since.
        return result
    values["result"] = tool.restore(result.data)
    inputs = Inputs(values, context_for(session, state.call.id, key))
    if tool.show:
        shown = invoke.as_result(await run(session, tool, tool.show, inputs))
        result = result.model_copy(update={"shown": shown.data})
    if tool.pin:
        said = invoke.as_result(await run(session, tool, tool.pin, inputs)).data
        facts = [clean(str(fact)) for fact in (said if isinstance(said, list) else [said]) if fact]
        result = result.model_copy(update={"facts": tuple(facts[:_MOST_FACTS])})
    if not tool.check:
        return result
    ended = await run(session, tool, tool.check, inputs)
    if not (problem := invoke.objection(ended, "it is not as expected")):
        return result
    hint = "The write did take place. Do not repeat it." if tool.writes else ""
    failure = Failure(kind="check", message=f"The result failed its check: {problem}", hint=hint)
    return result.model_copy(update={"status": "error", "error": failure})
