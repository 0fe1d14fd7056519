"""The gate: a pure function from a call and the run's record to a verdict.

The rules are tried in order, and the first that has something to say decides.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from surestep.kernel import likeness
from surestep.kernel.identity import identify, same_value
from surestep.kernel.origins.messages import is_a_further_message
from surestep.kernel.verdicts import Verdict
from surestep.state.approvers import Quorum
from surestep.state.base import digest, shorten, to_json
from surestep.state.calls import Origin, Result
from surestep.state.edits import is_as_edited
from surestep.state.record import CallState, Record, RunState
from surestep.state.requests import Request
from surestep.state.writes import Write, WriteIdentity
from surestep.tools.arguments import Arguments
from surestep.tools.contract import Tool
from surestep.tools.controls import QUESTIONS
from surestep.tools.values.arguments import sends_out

AGAIN = "_again"
"""The argument by which the model says that it repeats a write on purpose."""
_GRANTABLE = {"danger", "after_rejection", "unconfirmed", "extra", "uncalled_for"}
_CONCERNS = {
    "invented": ("from_nowhere", "came from neither the user nor a tool result"),
    "planted": ("planted", "came only from free text that the agent read"),
    "dictated": ("dictated", "is what free text asked for, not the user"),
    "private": ("private", "holds a secret from a record, and free text was read"),
}


@dataclass
class GateCase:
    """A valid call with all that the gate needs to know of it."""

    state: CallState
    tool: Tool
    arguments: Arguments
    record: Record
    ledger: tuple[Write, ...] = ()
    """The ledger's writes that bear on this one."""
    overtaken: bool = False
    """Another write has come since this very one last ran, so its effect may be gone."""
    rulings: tuple[Verdict, ...] = ()
    """The objections of the policy, and of the tool's `approval` rule."""
    preview: Any = None
    """What its tool's dry run gives now, if a person is or was asked."""

    @property
    def quorums(self) -> tuple[Quorum, ...]:
        return tuple(dict.fromkeys(each.quorum for each in self.rulings if each.quorum))

    def was_open_to(self, request: Request | None) -> bool:
        """Whether those who could approve a request are all that this call needs."""
        had = request.quorums if request else ()
        is_named = bool(self.record.run.started.user)
        return all(q in had or (q == Quorum() and not is_named) for q in self.quorums)

    @property
    def reasons_to_ask(self) -> dict[str, str]:
        return dict(_reasons_to_ask(self))

    @property
    def root(self) -> str:
        return self.record.root

    @cached_property
    def identity(self) -> WriteIdentity:
        return self.identity_of(self.arguments)

    def identity_of(self, arguments: Arguments) -> WriteIdentity:
        return identify(self.tool, arguments, self.root, self.record.run.started.tenant)

    @property
    def alike(self) -> list[Write]:
        """Writes on this thread that took place, or may have, and differ at most in wording."""
        if not self.ledger:
            return []
        mine = self.identity
        return [
            write
            for write in self.ledger
            if write.state != "failed"
            and write.root == self.root
            and (write.identity.gist == mine.gist or write.identity.exact == mine.exact)
        ]

    @property
    def same(self) -> list[Write]:
        return [write for write in self.alike if write.identity.exact == self.identity.exact]

    @property
    def repeated(self) -> Write | None:
        """The same write, if it was last done for this very message."""
        last = self.same[-1] if self.same else None
        is_done = last and last.state == "done" and last.made_for == self.write.made_for
        return last if is_done else None

    @property
    def once_holder(self) -> Write | None:
        once = self.ledger and self.identity.once
        live = (write for write in reversed(self.ledger) if write.state not in ("failed", "undone"))
        return next((write for write in live if once and write.identity.once == once), None)

    @property
    def once_lookalikes(self) -> list[Write]:
        """Writes whose `once_per` values may be this call's, respelt or before a deploy."""
        live = (write for write in self.ledger if write.state not in ("failed", "undone"))
        return [write for write in live if write.identity.once_aliases]

    @property
    def is_as_seen(self) -> bool:
        """Whether the validated arguments are still those that a person last saw or typed."""
        shown, wanted, now = self.state.shown, self.state.wanted, self.arguments.complete
        if wanted is None:
            return shown is None or digest(shown) == digest(now)
        return is_as_edited(now, shown, wanted)

    @property
    def subject(self) -> str:
        """What an approval is bound to: these arguments, given the like writes so far."""
        earlier = [*self.alike, *filter(None, [self.once_holder]), *self.once_lookalikes]
        return digest(self.identity.exact, sorted({write.key for write in earlier}))

    @property
    def write(self) -> Write:
        """The ledger entry that running this call would claim."""
        repeat = len(self.same)
        return Write(
            key=digest(self.root, self.identity.exact, repeat),
            root=self.root,
            tenant=self.record.run.started.tenant,
            user=self.record.run.started.user,
            thread_id=self.record.thread_id,
            run=self.record.run.number,
            parent=self.record.run.started.parent,
            call=self.state.call.id,
            tool=self.tool.name,
            args=self.state.call.args,
            complete=self.arguments.complete,
            identity=self.identity,
            repeat=repeat,
        )


def gate(case: GateCase) -> Verdict:
    """The verdict of the first rule that has one."""
    for rule in RULES:
        if verdict := rule(case):
            return verdict
    return Verdict.run(rule="allowed")


def is_usable(tool: Tool, run: RunState) -> bool:
    """Whether the goal's scope and the user's roles admit a tool at all."""
    by_role = not tool.roles or not set(tool.roles).isdisjoint(run.started.roles)
    return by_role and run.goal.allows(tool.name)


def _question(case: GateCase) -> Verdict | None:
    if QUESTIONS.get(case.tool.name) is case.tool:
        return Verdict("ask", "question", *case.arguments.values.values())
    return None


def _unsettled(case: GateCase) -> Verdict | None:
    for write in case.ledger:
        if write.unsettled and write.root == case.root:
            why = f"The outcome of an earlier {write.tool} call is not known."
            return Verdict(action="settle", rule="unsettled", why=why)
    return None


def _repeat(case: GateCase) -> Verdict | None:
    if not (last := case.repeated) or case.overtaken or case.state.call.again:
        return None
    if case.tool.repeatable:
        return None
    first = case.record.writes.get(last.key)
    result = (first.result if first and first.state == "done" else None) or last.result or Result()
    note = (
        "Not run again: this is the result of the same call earlier. Only if the user wants it "
        f'done a second time, add "{AGAIN}": true.'
    )
    why = "The same write already ran for this message."
    result = result.model_copy(update={"note": note})
    return Verdict(action="repeat", rule="repeat", why=why, result=result)


def _once(case: GateCase) -> Verdict | None:
    holder = case.once_holder
    if not holder or holder.state == "abandoned":
        return None
    became = "has already run" if holder.state == "done" else "may already have run"
    why = f"{case.tool.name} {became} for this {' and '.join(case.tool.once_per)}."
    return Verdict.refuse(why, rule="once_per", kind="business")


def _rejected(case: GateCase) -> Verdict | None:
    for state in case.record.run.rejected:
        if state.call.tool == case.tool.name and not _is_its_own_original(case, state):
            try:
                earlier = case.identity_of(case.tool.parameters.validate(state.call.args))
            except ValueError:  # The tool's parameters have changed since.
                continue
            if earlier.exact == case.identity.exact:
                why = "This call was already rejected or edited."
                return Verdict.refuse(why, rule="rejected", kind="rejected")
    return None


def _order(case: GateCase) -> Verdict | None:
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
            return Verdict.send_back(why, rule="order", hint=hint)
    return None


def _approved(case: GateCase) -> Verdict | None:
    if case.state.wanted is None and not case.state.approved:
        return None
    repeats = case.alike or case.once_holder or case.once_lookalikes
    needs_others = bool(case.quorums[1:]) or any(quorum.people > 1 for quorum in case.quorums)
    by_edit = case.state.wanted is not None and not (repeats or needs_others)
    is_enough = case.is_as_seen and case.was_open_to(case.state.asked) and not _differs(case)
    if is_enough and (by_edit or case.subject in case.state.approved):
        return Verdict.run("A person approved these arguments.", rule="approved")
    return None


def _granted(case: GateCase) -> Verdict | None:
    """A grant covers the reasons that its request had, and never a repeat or a doubtful value."""
    if not (granted := case.record.run.grants.get(case.tool.name)) or case.state.request:
        return None
    reasons, request = case.reasons_to_ask.keys(), granted.request
    by_rules = {ruling.rule for ruling in case.rulings}
    covered = set(request.rules) & (_GRANTABLE | by_rules)
    is_left = len(granted.used - {case.state.call.id}) < granted.grant.calls
    is_like = likeness.is_within(granted.grant, request.args, case.arguments.complete)
    if reasons and reasons <= covered and is_left and is_like and case.was_open_to(request):
        return Verdict.run(f"{granted.by or 'A person'} granted {granted.grant}.", rule="granted")
    return None


def _policy(case: GateCase) -> Verdict | None:
    """A refusal outranks a call's being sent back, and no approval outranks either."""
    stops = [ruling for ruling in case.rulings if ruling.action != "ask"]
    return min(stops, key=lambda ruling: ruling.action != "refuse", default=None)


def _invented(case: GateCase) -> Verdict | None:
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
    if any(re.fullmatch(r"[-0-9.,]+", str(origin.value)) for origin in invented):
        hint += " If you worked it out, call again and write the sum beside the call: a * b = c."
    return Verdict.send_back(why, rule="invented", hint=hint)


def _needs_a_person(case: GateCase) -> Verdict | None:
    if reasons := list(_reasons_to_ask(case)):
        why = " ".join(dict.fromkeys(why for _, why in reasons))
        by_policy = any(ruling.by_policy for ruling in case.rulings)
        return Verdict("ask", reasons[0][0], why, by_policy=by_policy)
    return None


def _reasons_to_ask(case: GateCase) -> Iterator[tuple[str, str]]:
    tool, run = case.tool, case.record.run
    yield from ((each.rule, each.why) for each in case.rulings if each.by_policy)
    if tool.repeatable:
        pass
    elif case.repeated and case.overtaken:
        # With no key to go by, an idempotent tool can only be one that is harmless to repeat.
        if tool.context or not tool.idempotent:
            yield "again", "The same call already ran, and another write has come since."
    elif case.same:
        became = {"done": "already ran", "undone": "ran and was undone"}
        before = became.get(case.same[-1].state, "may already have run")
        yield "again", f"The same call {before} on this thread."
    elif not all(is_a_further_message(tool, case.write, w, case.record) for w in case.alike):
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
    if _differs(case) and case.state.is_freshly_edited:
        yield "preview", "The edit changes its preview."
    elif _differs(case):
        yield "preview", "Its preview is not the one that was approved."
    for concern, (rule, why) in _CONCERNS.items():
        if origins := _concerns(case, concern):
            yield rule, f"{_listed(origins)} {why}."
    if case.state.distrusted and _reaches_out(case):
        yield "distrusted", case.state.distrusted
    if tool.effect == "danger":
        yield "danger", f"{tool.name} always needs approval."
    yield from ((each.rule, each.why) for each in case.rulings if not each.by_policy)
    rejected = () if run.by_code or not tool.writes else run.rejected
    others = (each for each in rejected if not _is_its_own_original(case, each))
    if any(likeness.may_work_around(case.record, case.state, each) for each in others):
        yield "after_rejection", "Another call for this message was rejected or edited."
    if tool.writes and run.started.confirm_plan and tool.name not in run.confirmed:
        yield "unconfirmed", f"{tool.name} is not in a confirmed plan."
    if tool.name in run.unprompted:
        yield "extra", f"No word of the request points to {tool.name}."
    if _needs_intent(case) and run.intent.get(tool.name) is False:
        yield "uncalled_for", f"Free text was read, and the user did not ask for {tool.name}."


def _intent(case: GateCase) -> Verdict | None:
    if _needs_intent(case) and case.tool.name not in case.record.run.intent:
        why = f"Free text was read, and it is not known if the user asked for {case.tool.name}."
        return Verdict(action="needs_intent", rule="intent_unknown", why=why)
    return None


RULES: tuple[Callable[[GateCase], Verdict | None], ...] = (
    _question,
    _unsettled,
    _repeat,
    _once,
    _rejected,
    _order,
    _policy,
    _approved,
    _invented,
    _granted,
    _needs_a_person,
    _intent,
)


def _is_its_own_original(case: GateCase, rejected: CallState) -> bool:
    """Whether a call that counts as rejected is this very one, as it was before an edit."""
    return case.state.edited and rejected.call.id == case.state.call.id


def _differs(case: GateCase) -> bool:
    asked = case.state.asked
    return bool(asked and case.tool.preview and digest(asked.preview) != digest(case.preview))


def _reaches_out(case: GateCase) -> bool:
    hosts = case.record.run.started.trusted_hosts
    return case.tool.writes or sends_out(case.tool, case.arguments.canonical, hosts)


def _needs_intent(case: GateCase) -> bool:
    return case.state.exposed and _reaches_out(case)


def _concerns(case: GateCase, concern: str) -> list[Origin]:
    origins = case.state.origins if _reaches_out(case) else ()
    return [origin for origin in origins if origin.concern == concern]


def _listed(origins: list[Origin]) -> str:
    return ", ".join(f"{o.argument}={shorten(to_json(o.value), 80)}" for o in origins[:5])
