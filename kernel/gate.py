"""The gate: a pure function from a call and the run's record to a verdict.

The rules are tried in order, and the first that has something to say decides.
"""

from collections.abc import Callable, Iterator

from surestep.kernel.case import GateCase
from surestep.kernel.identity import identify, same_value
from surestep.state.base import shorten, to_json
from surestep.state.calls import FailureKind, Origin, Result
from surestep.state.events import Action, Gated
from surestep.state.record import CallState, RunState
from surestep.tools.contract import Tool
from surestep.tools.controls import QUESTIONS
from surestep.tools.values.arguments import sends_out

AGAIN = "_again"
"""The argument by which the model says that it repeats a write on purpose."""
_CONCERNS = {
    "invented": ("from_nowhere", "came from neither the user nor a tool result"),
    "planted": ("planted", "came only from free text that the agent read"),
    "dictated": ("dictated", "is what free text asked for, not the user"),
    "private": ("private", "holds a secret from a record, and free text was read"),
}


def gate(case: GateCase) -> Gated:
    for rule in RULES:
        if verdict := rule(case):
            return verdict
    return _verdict(case.state, "run", "allowed")


def is_usable(tool: Tool, run: RunState) -> bool:
    """Whether the goal's scope and the user's roles admit a tool at all."""
    by_role = not tool.roles or not set(tool.roles).isdisjoint(run.started.roles)
    return by_role and run.goal.allows(tool.name)


def turn_away(
    state: CallState, action: Action, rule: str, kind: FailureKind, why: str, hint: str = ""
) -> Gated:
    return _verdict(state, action, rule, why, Result.failed(kind, why, hint))


def _question(case: GateCase) -> Gated | None:
    if QUESTIONS.get(case.tool.name) is case.tool:
        return _verdict(case.state, "ask", "question", *case.arguments.values.values())
    return None


def _unsettled(case: GateCase) -> Gated | None:
    for write in case.ledger:
        if write.unsettled and write.root == case.root:
            why = f"The outcome of an earlier {write.tool} call is not known."
            return _verdict(case.state, "settle", "unsettled", why)
    return None


def _repeat(case: GateCase) -> Gated | None:
    if not (last := case.repeated) or case.overtaken or case.state.call.again:
        return None
    first = case.record.writes.get(last.key)
    result = (first.result if first and first.state == "done" else None) or last.result or Result()
    note = (
        "Not run again: this is the result of the same call earlier. Only if the user wants it "
        f'done a second time, add "{AGAIN}": true.'
    )
    why = "The same write already ran for this message."
    return _verdict(case.state, "repeat", "repeat", why, result.model_copy(update={"note": note}))


def _once(case: GateCase) -> Gated | None:
    holder = case.once_holder
    if not holder or holder.state == "abandoned":
        return None
    became = "has already run" if holder.state == "done" else "may already have run"
    why = f"{case.tool.name} {became} for this {' and '.join(case.tool.once_per)}."
    return turn_away(case.state, "refuse", "once_per", "business", why, "Tell the user.")


def _rejected(case: GateCase) -> Gated | None:
    for state in case.record.run.rejected:
        is_itself = case.state.edited and state.call.id == case.state.call.id
        if state.call.tool == case.tool.name and not is_itself:
            try:
                earlier = identify(case.tool, case.tool.parameters.validate(state.call.args))
            except ValueError:  # The tool's parameters have changed since.
                continue
            if earlier.exact == case.identity.exact:
                why = "This call was already rejected or edited."
                return turn_away(
                    case.state, "refuse", "rejected", "rejected", why, "Tell the user."
                )
    return None


def _order(case: GateCase) -> Gated | None:
    args, record = case.state.call.args, case.record
    unseen = {state.call.id for state in record.run.latest}
    for name in case.tool.after:
        if not any(
            state.call.tool == name
            and state.ok
            and state.call.id not in unseen
            and all(same_value(v, args[k]) for k, v in state.call.args.items() if k in args)
            for state in reversed(record.calls.values())
        ):
            why = f"{case.tool.name} must come after {name}."
            hint = f"Call {name} for the same item first, and read its result."
            return turn_away(case.state, "send_back", "order", "arguments", why, hint)
    return None


def _approved(case: GateCase) -> Gated | None:
    repeats = case.alike or case.once_holder or case.once_lookalikes
    by_edit = case.state.wanted is not None and not repeats
    if case.is_as_seen and (by_edit or case.subject in case.state.approved):
        return _verdict(case.state, "run", "approved", "A person approved these arguments.")
    return None


def _invented(case: GateCase) -> Gated | None:
    invented, state = _concerns(case, "invented"), case.state
    if not invented or state.request or state.edited or case.record.run.by_code:
        return None
    if any(
        (earlier.call.tool, earlier.verdict.rule) == (case.tool.name, "invented")
        for earlier in case.record.run.calls
        if earlier.verdict and earlier.turn < state.turn
    ):
        return None
    why = f"{_listed(invented)} came from neither the user nor a tool result."
    hint = "Look the value up, or ask the user."
    return turn_away(state, "send_back", "invented", "arguments", why, hint)


def _needs_a_person(case: GateCase) -> Gated | None:
    if reasons := dict(_reasons_to_ask(case)):
        return _verdict(case.state, "ask", next(iter(reasons)), " ".join(reasons.values()))
    return None


def _reasons_to_ask(case: GateCase) -> Iterator[tuple[str, str]]:
    tool, run = case.tool, case.record.run
    if case.repeated and case.overtaken:
        # With no key to go by, an idempotent tool can only be one that is harmless to repeat.
        if tool.context or not tool.idempotent:
            yield "again", "The same call already ran, and another write has come since."
    elif case.same:
        became = {"done": "already ran", "undone": "ran and was undone"}
        before = became.get(case.same[-1].state, "may already have run")
        yield "again", f"The same call {before} on this thread."
    elif case.alike:
        yield "reworded", "A call that differs only in wording already ran on this thread."
    elif case.once_holder:
        yield "again", "It may already have run: an earlier outcome was never learned."
    elif case.once_lookalikes:
        yield (
            "again",
            f"{tool.name} has run for what may be the same {' and '.join(tool.once_per)}.",
        )
    if not case.is_as_seen:
        yield "changed", "Its validated arguments are not those that were approved."
    for concern, (rule, why) in _CONCERNS.items():
        if origins := _concerns(case, concern):
            yield rule, f"{_listed(origins)} {why}."
    if tool.effect == "danger":
        yield "danger", f"{tool.name} always needs approval."
    if case.approval:
        yield "approval_rule", case.approval
    if tool.writes and run.rejected and not run.by_code:
        yield "after_rejection", "Another call for this message was rejected or edited."
    if tool.writes and run.started.confirm_plan and tool.name not in run.confirmed:
        yield "unconfirmed", f"{tool.name} is not in a confirmed plan."
    if tool.name in run.unprompted:
        yield "extra", f"No word of the request points to {tool.name}."
    if _needs_intent(case) and run.intent.get(tool.name) is False:
        yield "uncalled_for", f"Free text was read, and the user did not ask for {tool.name}."


def _intent(case: GateCase) -> Gated | None:
    if _needs_intent(case) and case.tool.name not in case.record.run.intent:
        why = f"Free text was read, and it is not known if the user asked for {case.tool.name}."
        return _verdict(case.state, "needs_intent", "intent_unknown", why)
    return None


RULES: tuple[Callable[[GateCase], Gated | None], ...] = (
    _question,
    _unsettled,
    _repeat,
    _once,
    _rejected,
    _order,
    _approved,
    _invented,
    _needs_a_person,
    _intent,
)


def _reaches_out(case: GateCase) -> bool:
    return case.tool.writes or sends_out(case.tool, case.arguments.canonical)


def _needs_intent(case: GateCase) -> bool:
    return case.state.exposed and _reaches_out(case)


def _concerns(case: GateCase, concern: str) -> list[Origin]:
    origins = case.state.origins if _reaches_out(case) else ()
    return [origin for origin in origins if origin.concern == concern]


def _listed(origins: list[Origin]) -> str:
    return ", ".join(f"{o.argument}={shorten(to_json(o.value), 80)}" for o in origins[:5])


def _verdict(
    state: CallState, action: Action, rule: str, why: str = "", result: Result | None = None
) -> Gated:
    return Gated(call=state.call.id, action=action, rule=rule, why=why, result=result)
