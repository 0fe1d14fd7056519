"""Rules over a call, its caller and earlier results."""

import pytest
from airline import CANCEL, READ, TASK, Airline, pay, refund, rules, rules_of
from shop import approve

from surestep import Agent, Decision, Policy, ScriptedModel, ToolContext, UsageError, Verdict, call
from surestep.evals.replay import replay
from surestep.explain.stats import stats
from surestep.explain.why import explain

READ_OTHER, CANCEL_OTHER = (
    each.model_copy(update={"args": {"booking_id": "B-702"}}) for each in (READ, CANCEL)
)
BASIC = "Basic fares cannot be cancelled."


def test_a_rule_refuses_by_an_earlier_result_and_why_names_it(airline):
    run = airline.run(READ, READ_OTHER, CANCEL_OTHER, CANCEL, policy=rules())
    assert (rules_of(run), airline.done) == (["ran", "ran", BASIC, "ran"], ["B-701"])
    told = explain(airline.last.setup.database, "t").model_dump_json()
    assert f"Refused it (rule: only_refundable). {BASIC}" in told
    airline.fares = None
    assert replay(airline.last, "t").differs_at is None


def test_the_model_is_sent_to_read_what_a_rule_needs(airline):
    run = airline.run(READ_OTHER, CANCEL, READ, CANCEL, policy=rules())
    assert rules_of(run)[1:] == [
        'get_booking(booking_id="B-701") has not been read yet.',
        "ran",
        "ran",
    ]


def test_step_by_step_the_read_that_a_rule_needs_is_made_for_the_model(airline):
    model = ScriptedModel(
        [CANCEL, CANCEL, "Cancelled."], plan=lambda _: {"steps": [{"tool": "cancel"}]}
    )
    agent = Agent(model, airline.tools(), policy=rules(), strategy="plan", memory=False)
    run = agent.run(TASK, thread_id="t")
    assert [made.tool for made in run.calls] == ["cancel", "get_booking", "cancel"]
    assert (airline.done, replay(agent, "t").differs_at) == (["B-701"], None)


def test_a_read_in_the_same_reply_serves(airline):
    assert rules_of(airline.run([READ, CANCEL], policy=rules())) == ["ran", "ran"]


@pytest.mark.parametrize(
    ("write", "is_outdated"),
    [
        (call("downgrade", booking_id="B-701"), True),
        (call("downgrade", booking_id="B-702"), False),
        (refund(20), True),
    ],
    ids=["the same item", "another item", "of unknown reach"],
)
def test_a_result_that_a_write_may_have_changed_is_read_again(airline, write, is_outdated):
    run = airline.run(READ, write, CANCEL, policy=rules())
    assert ("was read before" in rules_of(run)[-1], bool("B-701" in airline.done)) == (
        is_outdated,
        not is_outdated,
    )


def test_a_write_on_another_thread_outdates_it_while_an_approval_waits(airline, database):
    run = airline.run(READ, CANCEL, policy=rules(), tools={"cancel": {"effect": "danger"}})
    waiting = airline.last
    airline.run(call("downgrade", booking_id="B-701"), thread_id="other")
    assert ("was read before" in rules_of(approve(waiting, run))[1], airline.done) == (True, [])


def test_a_write_on_another_thread_outdates_a_read_that_was_under_way(airline, monkeypatch):
    other = Airline()

    def get_booking(booking_id: str) -> dict:
        """Look up a booking."""
        other.run(call("downgrade", booking_id=booking_id), thread_id="other")
        return {"fare": "flex"}

    monkeypatch.setattr(airline, "get_booking", get_booking)
    assert "was read before" in rules_of(airline.run(READ, CANCEL, policy=rules()))[1]


def test_a_result_for_an_id_in_other_letters_does_not_serve(airline):
    airline.fares["b-701"] = "basic"
    run = airline.run(READ, call("cancel", booking_id="b-701"), policy=rules())
    assert ("has not been read" in rules_of(run)[1], airline.done) == (True, [])


def test_only_a_writes_first_parameter_says_that_it_is_about_another_item(airline, monkeypatch):
    def get_booking(currency: str) -> list:
        """List the open invoices in a currency."""
        return ["N-700"]

    monkeypatch.setattr(airline, "get_booking", get_booking)
    policy = Policy()
    policy.rule("cancel")(lambda ctx: ctx.seen("get_booking", currency="USD") and None)
    run = airline.run(call("get_booking", currency="USD"), pay(0), CANCEL, policy=policy)
    assert "was read before a call of pay" in rules_of(run)[-1]


def test_a_write_that_returns_the_record_stands_in_for_the_read(airline):
    policy = Policy()

    @policy.rule("cancel")
    def tell(booking_id, ctx):
        return Verdict.refuse(ctx.seen("get_booking", "downgrade", booking_id=booking_id))

    run = airline.run(READ, call("downgrade", booking_id="B-701"), CANCEL, policy=policy)
    assert rules_of(run)[-1] == "changed"


def test_history_has_outdated_results_too_and_a_rule_has_the_caller(airline):
    policy, got = Policy(), []

    @policy.rule()
    async def note(ctx: ToolContext):
        got.append((ctx.user, ctx.tenant, [each["fare"] for each in ctx.history("get_booking")]))

    airline.run(
        READ,
        call("downgrade", booking_id="B-701"),
        READ,
        CANCEL,
        policy=policy,
        user="li",
        tenant="acme",
    )
    assert got[-1] == ("li", "acme", ["flex", "basic"])


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: False, "must return a Verdict or None"),
        (lambda ctx: ctx.seen("get_bokking"), "has no tool get_bokking"),
        (lambda ctx: ctx.history("refnd") or None, "has no tool refnd. It has refund"),
        (lambda ctx: ctx.seen("get_booking", id=1), "has no parameter id"),
        (lambda: Verdict.ask("Why", people=0), "people must be"),
    ],
)
def test_a_rule_that_fails_asks_a_person(airline, rule, problem):
    policy = Policy()
    policy.rule("cancel", name="checked")(rule)
    (request,) = airline.run(CANCEL, policy=policy).pending
    assert (request.why.startswith("The rule checked failed"), problem in request.why) == (
        True,
        True,
    )


def test_no_approval_or_edit_outranks_a_refusal(airline):
    run = airline.run(
        READ, READ_OTHER, CANCEL, policy=rules(), tools={"cancel": {"effect": "danger"}}
    )
    run = approve(airline.last, run, Decision(type="edit", args={"booking_id": "B-702"}))
    assert (run.pending[0].refused_edit.why, airline.done) == (BASIC, [])


def test_a_tools_own_hooks_see_earlier_results(airline):
    def is_flexible(booking_id, ctx):
        return ctx.seen("get_booking", booking_id=booking_id)["fare"] == "flex"

    run = airline.run(CANCEL, READ, CANCEL, tools={"cancel": {"precondition": is_flexible}})
    assert ("has not been read" in rules_of(run)[0], airline.done) == (True, ["B-701"])


def test_a_rule_can_be_tested_alone():
    ctx = ToolContext(thread_id="t", results={"get_booking": {"fare": "basic"}})
    assert rules().rules[0].function("B-1", ctx).why == BASIC


def test_a_policy_in_shadow_mode_only_records(airline):
    airline.run(READ_OTHER, CANCEL_OTHER, refund(2000), policy=rules(shadow=True))
    caught = {(c.rule, c.action): c.times for c in stats(airline.last.setup.database).shadow}
    assert airline.done == ["B-702", 2000]
    assert caught == {("only_refundable", "refuse"): 1, ("large", "ask"): 1}


def test_a_repeatable_write_runs_again_unasked(airline):
    airline.run(refund(20), refund(20), tools={"refund": {"repeatable": True}})
    assert airline.run(refund(20), tools={"refund": {"repeatable": True}}).status == "done"
    assert airline.done == [20] * 3


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda p: p.rule("cancell")(lambda: None), "does not have. It has cancel"),
        (lambda p: p.rule("launch")(lambda: None), "names the tool launch"),
        (lambda p: p.rule("cancel")(lambda amount: None), "takes amount, but cancel offers"),
        (lambda p: p.rule(lambda: None), "must be given by name"),
        (lambda p: p.cap("refund", total="sum", at_most=1), "names sum"),
        (lambda p: p.cap("refund", per="customer", at_most=1), "names customer"),
        (lambda p: p.cap("get_booking", at_most=1), "is a read"),
        (lambda p: p.cap("refund", at_most=float("nan")), "at_most must be"),
        (lambda p: p.cap("refund", at_most=1, within=60), "timedelta"),
        (lambda p: Policy(trusted_hosts=["https://wiki.example.com"]), "A trusted host is a name"),
    ],
)
def test_a_mistake_in_a_policy_is_refused_before_any_run(airline, declare, problem):
    agent = airline.agent(policy=(policy := Policy()))
    with pytest.raises(UsageError, match=problem):
        declare(policy)
        agent.run(TASK)
