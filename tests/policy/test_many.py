"""Many like writes: one decision, a grant, and a rejection that means only its own item."""

import pytest
from airline import pay, refund, rules_of
from shop import approve

from surestep import Decision, DecisionError, Grant, Policy, Verdict, call

DANGER = {"pay": {"effect": "danger"}}


def test_fifty_like_writes_are_one_decision_with_a_summary_and_the_outliers(airline):
    odd = call("pay", invoice="N-799", amount=120, currency="USD")
    run = airline.run([*map(pay, range(48)), pay(48, 9000), odd], tools=DANGER)
    (batch,) = run.batches
    assert batch.summary == {
        "invoice": '50 different, such as "N-700"',
        "amount": "100 to 9,000; 15,048 in all",
        "currency": '"EUR" in 49, "USD" in 1',
    }
    large, foreign = batch.outliers
    assert [batch.outliers[id].split()[0] for id in (large, foreign)] == ["amount", "currency"]
    run = airline.last.resume("t", {batch.id: "approve", large: "reject"})
    assert (run.status, len(airline.done), "N-748" in airline.done) == ("done", 49, False)


def test_a_batchs_id_holds_only_for_the_requests_that_it_summed_up(airline):
    run = airline.run(list(map(pay, range(4))), tools=DANGER)
    with pytest.raises(DecisionError, match="only be approved or rejected"):
        airline.last.decide("t", {run.batches[0].id: Decision(type="edit", args={"amount": 1})})
    airline.last.decide("t", {run.pending[0].id: "reject"})
    with pytest.raises(DecisionError, match="No batch"):
        airline.last.decide("t", {run.batches[0].id: "approve"})


def granting(**terms):
    grant = Grant(**{"calls": 2, "vary": ["invoice"], "at_most": {"amount": 200}} | terms)
    return Decision(type="approve", grant=grant)


@pytest.mark.parametrize(
    "beyond",
    [pay(3, 201), pay(3, -5), call("pay", invoice="N-703", amount=103, currency="USD"), pay(1)],
    ids=["too much", "negative", "another currency", "a repeat"],
)
def test_a_grant_covers_like_calls_within_its_bounds(airline, beyond):
    run = airline.run(pay(0), pay(1), pay(2), beyond, tools=DANGER)
    run = approve(airline.last, run, granting(calls=9))
    assert (rules_of(run), len(airline.done)) == (["ran"] * 3 + ["waits"], 3)


def test_a_grant_ends_with_its_count_and_with_its_run(airline):
    run = airline.run(*map(pay, range(4)), tools=DANGER)
    run = approve(airline.last, run, granting())
    assert rules_of(run) == ["ran"] * 3 + ["waits"]
    approve(airline.last, run, granting())
    assert rules_of(airline.run(pay(5), tools=DANGER)) == ["waits"]


def test_a_grant_does_not_cover_a_value_from_nowhere(airline):
    invented = call("pay", invoice="ZX-99817", amount=100, currency="EUR")
    agent = airline.agent(pay(0), invented, invented, tools=DANGER)
    run = approve(agent, agent.run("Pay 100 EUR on N-700"), granting())
    assert (run.status, airline.done) == ("paused", ["N-700"])


def test_a_grant_does_not_cover_another_rule_of_the_same_name(airline):
    policy = Policy()
    policy.rule("pay")(lambda: Verdict.ask("Every payment is checked."))
    policy.rule("pay")(lambda invoice: Verdict.ask("Disputed.") if invoice == "N-702" else None)
    run = airline.run(*map(pay, range(3)), policy=policy)
    assert rules_of(approve(airline.last, run, granting(calls=9))) == ["ran", "ran", "waits"]


def test_a_grant_names_arguments_of_its_call(airline):
    run = airline.run(pay(0), tools=DANGER)
    with pytest.raises(DecisionError, match="sum is not one of its arguments"):
        approve(airline.last, run, granting(at_most={"sum": 1}))


OVER_500 = {"pay": {"approval": lambda amount: amount > 500}}


def test_rejecting_one_of_six_does_not_make_forty_others_ask(airline):
    large = [pay(number, 600 + number) for number in range(6)]
    again = call("refund", customer_id="N-700", amount=20)
    run = airline.run(
        [*large, *map(pay, range(6, 26))], list(map(pay, range(26, 46))), again, tools=OVER_500
    )
    first, *others = run.pending
    run = airline.last.resume("t", {first.id: "reject"} | {each.id: "approve" for each in others})
    assert (len(others), len(airline.done)) == (5, 45)
    assert [request.args for request in run.pending] == [{"customer_id": "N-700", "amount": 20}]


def test_after_the_only_call_was_rejected_any_write_asks(airline):
    run = airline.run(pay(0, 600), refund(20), tools=OVER_500)
    run = approve(airline.last, run, "reject")
    assert "Another call" in run.pending[0].why
