"""Interrupts a tool's task for a person, and takes each of its resume values once.

LangGraph gives a task all its earlier values again, in order, each time that it is resumed. So the
record notes what was asked at each place in that order, and which value has been dealt with.
"""

from contextlib import suppress
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from surestep.nodes.hosting import wire
from surestep.nodes.hosting.asking import named_checkpoint, take_decisions
from surestep.runtime.guard.context import GuardContext, Refused
from surestep.runtime.guard.runs import moved
from surestep.state.base import digest, to_json
from surestep.state.errors import UsageError
from surestep.state.events import InputTaken
from surestep.state.record import CallState
from surestep.state.requests import Request

_CHANGED = "What waits has changed since this was shown, so this decision was not taken."


async def wait_for_decisions(ctx: GuardContext, call: CallState) -> None:
    """Returns once the call waits for nobody. Until then it raises LangGraph's interrupt."""
    while ctx.record.requests:
        async with ctx.session.entering:  # The calls of one task draw from one list of values.
            if not await _draw(ctx, call):
                return


async def _draw(ctx: GuardContext, call: CallState) -> bool:
    """Deal with the task's next resume value. Says whether there was one."""
    await ctx.thread.collect()
    waits = call.result is None and ctx.record.blocks(call.call) and not ctx.run.halted
    is_expected = _has(ctx, "asked") and not _has(ctx, "void")
    if not (waits or is_expected or _has(ctx, "taken")):
        return False
    if waits:
        require_saving(ctx, call.call.tool)
    pending = [r for r in ctx.record.pending.values() if not ctx.record.is_childs(r)]
    try:
        given = interrupt(wire.ask(pending, ctx.invocation.error))
    except GraphInterrupt:
        if not waits:  # It was decided elsewhere. A later value here is the tool's own.
            _note(ctx, ["void"])
            return False
        shown = [request.id for request in pending]
        _note(ctx, ["reused"] if _has(ctx, "asked") and not _has(ctx, shown) else ["asked"])
        _note(ctx, [shown])
        moved(ctx, "execute", "approve", waits=True)
        raise
    if not _has(ctx, "taken", to_json(given)):
        await _take(ctx, pending, given)
    ctx.invocation.answers[ctx.task] += 1
    return True


def refuse_a_late_decision(ctx: GuardContext, tries: list[CallState]) -> None:
    """Fail a resume at a checkpoint that the thread has left, or a double click would fork it."""
    is_past = tries and all(tries[-1] is not each for each in ctx.run.latest)
    if is_past and _has(ctx, "asked") and named_checkpoint():
        raise Refused("The thread has moved on, so this decision was not taken. Load it again.")


def use_up_decisions(ctx: GuardContext) -> None:
    """Void what a caller with no access has sent, or it would count under the next one's name."""
    with suppress(GraphInterrupt):
        while ctx.record.pending:
            given = interrupt(None)
            _note(ctx, ["taken"], ["taken", to_json(given)])
            ctx.invocation.answers[ctx.task] += 1


def require_saving(ctx: GuardContext, tool: str) -> None:
    if not ctx.invocation.is_saved:
        raise Refused(
            f"{tool} was not run: Surestep needs a checkpointer and a thread id, to wait for a "
            "person and to know a repeat. Give the graph checkpointer=..., and call it with "
            '{"configurable": {"thread_id": ...}}.'
        )


async def _take(ctx: GuardContext, pending: list[Request], given: Any) -> None:
    is_as_shown = _has(ctx, [request.id for request in pending]) and not _has(ctx, "reused")
    names_them = isinstance(given, dict) and given and given.keys() <= ctx.record.requests.keys()
    _note(ctx, ["taken"], ["taken", to_json(given)])
    ctx.invocation.error = "" if is_as_shown or names_them else _CHANGED
    try:
        if pending and not ctx.invocation.error:
            await take_decisions(ctx.thread, ctx.caller, ctx.runtime, pending, given)
    except UsageError as error:
        ctx.invocation.error = str(error)


def _mark(ctx: GuardContext, *about: Any) -> str:
    return digest(ctx.task, ctx.invocation.answers[ctx.task], *about)


def _has(ctx: GuardContext, *about: Any) -> bool:
    return _mark(ctx, *about) in ctx.record.heard


def _note(ctx: GuardContext, *facts: list[Any]) -> None:
    ctx.add(InputTaken(heard=tuple(_mark(ctx, *about) for about in facts)))
