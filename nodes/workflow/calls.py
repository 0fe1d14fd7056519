"""A tool step: code proposes the call, and it passes the same gate and executor as a model's."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from surestep.kernel import Halt
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.performing import performer
from surestep.nodes.workflow.asking import FOREIGN
from surestep.nodes.workflow.tries import Missed, StepTry, Waiting
from surestep.state.calls import Call, Reply
from surestep.state.errors import UsageError
from surestep.state.flow import Flow
from surestep.state.record import CallState
from surestep.tools.arguments import canonical
from surestep.tools.contract import Hook, Tool


async def use_tool(
    tool: Tool, arguments: Callable[[Any], Any], into: str | None, turn: StepTry
) -> dict[str, Any]:
    ctx = turn.ctx
    if not (state := ctx.record.calls.get(turn.key)):
        args = _written_before(turn)
        state = _propose(turn, tool, await turn.call(arguments) if args is None else args)
    while state.result is None:
        async with ctx.session.writing if tool.writes else nullcontext():
            if halted := ctx.thread.limit():
                raise Halt(halted)
            if ctx.record.blocks(state.call) or turn.now.failure or ctx.run.halted:
                raise Waiting
            work = ctx.thread.run(state, partial(_perform, ctx))
            await (work if tool.writes else ctx.thread.bounded(work))
    is_first_try = not (turn.now.tries.get(turn.task) or turn.now.foreign)
    if is_first_try and state.verdict and state.verdict.rule == "repeat":
        ctx.warn(f"{tool.name} was not run again: the same call had just run, and gave its result.")
    if error := state.result.error:
        passing = error.kind in ("transient", "unexpected")
        raise Missed(error.message, rejected=error.kind == "rejected", final=not passing)
    if into and state.result.cut:
        raise Missed(state.result.note, final=True)
    vouched_for = tool.writes and state.result.is_only_a_note
    return turn.schema.into(into, state.result.data) if into and not vouched_for else {}


def _perform(ctx: Context, tool: Tool, call: CallState) -> Hook:
    """A step's state has no messages to take in, least of all those of many siblings."""
    ctx.updates.set(journal_position=len(ctx.record.events))
    return performer(ctx)(tool, call)


def _written_before(turn: StepTry) -> dict[str, Any] | None:
    """If an earlier try may have taken effect, new arguments would make a second write."""
    for number in range(turn.now.tries.get(turn.task, 0)):
        earlier = turn.ctx.record.calls.get(f"{turn.visit}-{number}")
        if earlier and earlier.state not in (None, "failed"):
            return earlier.call.args
    return None


def _propose(turn: StepTry, tool: Tool, args: Any) -> CallState:
    """Code's values are trusted. Once a model has improvised, each must have an origin."""
    if not isinstance(args, Mapping):
        raise UsageError(f"Its args must give a dict, not {type(args).__name__}.")
    call = Call(id=turn.key, tool=tool.name, args=canonical(dict(args)))
    (state,) = turn.ctx.thread.propose(Reply(calls=(call,)))
    if turn.ctx.record.view(Flow).improvised:
        turn.ctx.thread.trace(state)
    if turn.now.foreign:
        turn.ctx.thread.distrust(state, FOREIGN)
    elif edited := next((c for c in turn.ctx.run.calls if c.edited and c.wanted != c.shown), None):
        why = f"A person edited the call of {edited.call.tool}, and the state does not show that."
        turn.ctx.thread.distrust(state, why)
    return state
