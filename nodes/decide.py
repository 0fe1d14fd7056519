"""The model's turn: the next calls, which go to the gate, or the answer."""

from typing import Literal

from surestep.nodes.context import Context
from surestep.nodes.intent import judge_intent
from surestep.nodes.prompting import next_reply
from surestep.nodes.references import handed_over, serve
from surestep.nodes.route import may_ask_for_more, offer_more
from surestep.nodes.turns import close_turn
from surestep.state import limits
from surestep.state.base import digest
from surestep.state.calls import Call, Reply
from surestep.state.events import Proposed
from surestep.tools.case import Case
from surestep.tools.controls import find_tools, pin_fact, read_result
from surestep.tools.gate import AGAIN
from surestep.tools.screening import ask_about, open_case, screen, trace


async def decide(ctx: Context) -> Literal["execute", "approve", "judge", "decide", "route"]:
    run = ctx.run
    ctx.add(Proposed(reply=_with_usable_calls(await next_reply(ctx), ctx)))
    if not run.latest:
        return "judge"
    await _put_to_the_gate(ctx)
    if run.open_calls:
        return "approve" if ctx.record.waiting else "execute"
    return "route" if close_turn(ctx) else "decide"


async def _put_to_the_gate(ctx: Context) -> None:
    """The twin of an earlier call in the same reply waits to see what becomes of that one."""
    session, tools = ctx.session, ctx.setup.tools
    cases: dict[str, Case] = {}
    for state in ctx.run.latest:
        if state.call.tool == find_tools.name and may_ask_for_more(ctx):
            await offer_more(ctx, state)
        elif state.call.tool in {read_result.name, pin_fact.name} - tools.keys():
            serve(ctx, state)
        elif case := open_case(session, tools, state):
            trace(session, tools, case)
            cases.setdefault(case.identity.once or case.identity.gist, case)
    for case in cases.values():
        verdict = await screen(session, case)
        if verdict.action == "needs_intent":
            await judge_intent(ctx, case.tool)
            verdict = await screen(session, case)
        if verdict.action in ("ask", "needs_intent"):
            ask_about(session, case, verdict, ctx.setup.approvals_expire)


def _with_usable_calls(reply: Reply, ctx: Context) -> Reply:
    """Providers send call ids that are empty or repeated."""
    record, calls = ctx.record, dict[str, Call]()
    for place, call in enumerate(reply.calls):
        unique = call.id and call.id not in record.calls and call.id not in calls
        key = call.id if unique else digest(record.thread_id, len(record.events), place)[:9]
        changes = {
            "id": key,
            "args": {name: value for name, value in call.args.items() if name != AGAIN},
            "again": call.args.get(AGAIN) is True,
        }
        if place >= limits.CALLS_A_REPLY:
            changes["broken"] = f"one reply may hold {limits.CALLS_A_REPLY} calls at most"
        calls[key] = handed_over(
            call.model_copy(update=changes), ctx.setup.tools.get(call.tool), record
        )
    return reply.model_copy(update={"calls": tuple(calls.values())})
