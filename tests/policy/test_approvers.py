"""Who may approve, and what they see."""

import pytest
from airline import refund, rules, rules_of
from shop import approve

from surestep import Decision, DecisionError, Policy, Verdict
from surestep.evals.replay import replay
from surestep.explain.why import explain

MANAGER = ["manager"]


@pytest.fixture
def waiting(airline):
    (request,) = airline.run(refund(2000), policy=rules(), user="li").pending
    return lambda by, roles=MANAGER, decision="approve": airline.last.resume(
        "t", {request.id: decision}, by=by, roles=roles
    )


def test_two_different_managers_approve_and_never_the_one_who_asked(airline, database, waiting):
    for by, roles in [
        ("li", MANAGER),
        (" LI", MANAGER),
        ("wu", []),
        (None, MANAGER),
        ("", MANAGER),
    ]:
        with pytest.raises(
            DecisionError, match="2 different people with the role manager, other than li"
        ):
            waiting(by, roles)
    (request,) = waiting("wang").pending
    assert (request.waits_for.endswith("So far: wang."), airline.last.pending()) == (
        True,
        [request],
    )
    with pytest.raises(DecisionError, match="wang may not"):
        waiting("wang")
    assert airline.done == []
    assert (waiting("zhao").status, airline.done) == ("done", [2000])
    assert (
        "Approved by wang and zhao" in explain(airline.last.setup.database, "t").model_dump_json()
    )
    assert replay(airline.last, "t").differs_at is None


def test_one_rejection_ends_it(airline, waiting):
    waiting("wang")
    assert (waiting("zhao", decision="reject").pending, airline.done) == ((), [])
    with pytest.raises(DecisionError, match="already"):
        waiting("chen")


def test_an_edit_by_one_of_two_approves_nothing(airline, waiting):
    (request,) = waiting("wang", decision=Decision(type="edit", args={"amount": 1500})).pending
    assert (request.args["amount"], request.approved_by, airline.done) == (1500, (), [])
    assert (request.proposed["amount"], request.edited_by) == (2000, ("wang",))


def test_an_edit_cannot_lift_a_call_past_its_approver(airline):
    run = airline.run(refund(500), policy=rules(), tools={"refund": {"effect": "danger"}})
    (request,) = approve(airline.last, run, Decision(type="edit", args={"amount": 5000})).pending
    assert ("manager" in request.waits_for, airline.done) == (True, [])


def test_a_rule_that_came_after_an_approval_asks_its_own_people(airline):
    run = airline.run(refund(2000), tools={"refund": {"effect": "danger"}})
    (request,) = approve(airline.agent(policy=rules()), run).pending
    assert ("manager" in request.waits_for, airline.done) == (True, [])


def test_each_rules_role_must_approve_and_the_asker_only_if_allowed(airline):
    policy = Policy()
    policy.rule("refund", name="money")(lambda: Verdict.ask("Money.", role="finance"))
    policy.rule("refund", name="own")(lambda: Verdict.ask("Sure?", role="member", asker=True))
    (request,) = airline.run(refund(20), policy=policy, user="li").pending
    decisions = {request.id: "approve"}
    assert airline.last.resume("t", decisions, by="li", roles=["member", "finance"]).pending
    assert airline.last.resume("t", decisions, by="wang", roles=["finance"]).status == "done"


def test_a_preview_is_shown_and_asks_again_once_it_differs(airline):
    fees = [5]
    tools = {
        "refund": {"effect": "danger", "preview": lambda amount: {"net": int(amount) - fees[0]}}
    }
    run = airline.run(refund(200), tools=tools)
    assert run.pending[0].preview == {"net": 195}
    fees[0] = 30
    run = approve(airline.last, run)
    assert (run.pending[0].preview, airline.done) == ({"net": 170}, [])
    assert rules_of(approve(airline.last, run)) == ["ran"]
    fees.clear()
    assert replay(airline.last, "t").differs_at is None


def test_a_write_that_asks_nobody_is_not_previewed(airline):
    airline.run(refund(200), tools={"refund": {"preview": lambda: airline.done.append("looked")}})
    assert airline.done == [200]
