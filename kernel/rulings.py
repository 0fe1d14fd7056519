"""Puts a call to the rules and caps that cover it. A tool's `approval` is one more rule."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal

from surestep.kernel import hooks
from surestep.kernel.gate import GateCase
from surestep.kernel.policy import Policy, Rule
from surestep.kernel.readings import Unseen
from surestep.kernel.verdicts import Verdict
from surestep.state import limits
from surestep.state.base import clean, shorten
from surestep.state.events import Shadowed
from surestep.state.writes import Write
from surestep.storage import caps
from surestep.storage.caps import Cap
from surestep.storage.session import Session
from surestep.tools import invoke
from surestep.tools.contract import Tool

Policies = Sequence[Policy]


async def rulings(session: Session, case: GateCase, policies: Policies) -> tuple[Verdict, ...]:
    """Every objection that is to be enforced. Those of a policy in shadow mode are recorded."""
    found = await _approval(session, case)
    for policy in policies:
        verdicts = await by_rules(session, case, policy)
        for cap in caps_of([policy], case.tool):
            used = await session.database.aread(caps.used, cap, case.write)
            verdicts += filter(None, [by_cap(cap, case.write, used)])
        if not policy.shadow:
            found += verdicts
        for verdict in verdicts if policy.shadow else ():
            if verdict.rule not in case.state.shadowed:
                call = case.state.call.id
                session.add(
                    Shadowed(call=call, action=verdict.action, rule=verdict.rule, why=verdict.why)
                )
    return tuple(found)


async def by_rules(session: Session, case: GateCase, policy: Policy) -> list[Verdict]:
    if rules := [rule for rule in policy.rules if rule.covers(case.tool)]:
        await session.commit()  # A result's time is that of its row in the journal.
    named = [(rule, await _ruling(session, case, rule, _as_given)) for rule in rules]
    return [replace(v, rule=v.rule or rule.name, by_policy=True) for rule, v in named if v]


def by_cap(cap: Cap, write: Write, used: Decimal) -> Verdict | None:
    if (amount := cap.amount(write)) is None:
        hint = f"Give {cap.total} as a number."
        verdict = Verdict.send_back(f"There is a cap of {cap}.", hint=hint, rule="cap")
    elif used + amount > cap.at_most:
        why = f"It would pass the cap of {cap}, of which {used:f} is used."
        hint = "Tell the user. Do not split it up or try another way."
        verdict = Verdict.refuse(why, hint=hint, rule="cap")
    else:
        return None
    return replace(verdict, by_policy=True)


def caps_of(policies: Policies, tool: Tool) -> list[Cap]:
    return [cap for policy in policies for cap in policy.caps if tool.name in cap.tools]


async def _approval(session: Session, case: GateCase) -> list[Verdict]:
    if not (tool := case.tool).approval:
        return []

    def read(said: object) -> Verdict | None:
        why = said if isinstance(said, str) else f"These arguments of {tool.name} need approval."
        return said if isinstance(said, Verdict) else Verdict("ask", why=why) if said else None

    verdict = await _ruling(session, case, Rule("", (tool.name,), tool.approval), read)
    return [replace(verdict, rule="approval_rule")] if verdict else []


async def _ruling(
    session: Session, case: GateCase, rule: Rule, read: Callable[[object], Verdict | None]
) -> Verdict | None:
    """A rule's verdict. One that raises or hangs asks a person."""
    tool = case.tool
    if not (problem := rule.mistake(tool)):
        ended = await hooks.run(session, tool, rule.function, hooks.inputs_of_call(session, case))
        try:
            if ended.error is not None:
                raise ended.error
            verdict = read(ended.value)
            return verdict and replace(
                verdict, why=clean(shorten(verdict.why, limits.MESSAGE_CHARS))
            )
        except Unseen as unseen:
            return replace(Verdict.send_back(str(unseen), hint=unseen.hint), wants=unseen.wanted)
        except BaseException as error:  # An array has no truth value, and a rule may exit.
            problem = invoke.explain(error)
    if not rule.name:
        return Verdict("ask", why=f"The approval rule of {tool.name} failed ({problem}).")
    return Verdict.ask(f"The rule {rule.name} failed ({problem}).", rule=f"{rule.name} failed")


def _as_given(said: object) -> Verdict | None:
    if said is None or (isinstance(said, Verdict) and said.action == "run"):
        return None
    if not (isinstance(said, Verdict) and said.action in ("ask", "refuse", "send_back")):
        raise TypeError(f"it must return a Verdict or None, not {shorten(repr(said), 80)}")
    return said
