"""Caps on a sum or a count."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from airline import refund, rules_of
from command import surestep
from shop import approve

from surestep import Policy, ToolError


def capped(**terms):
    policy = Policy()
    policy.cap("refund", **{"total": "amount", "at_most": 100, "per": "customer_id"} | terms)
    return policy


def test_a_sum_holds_across_threads_for_each_value_however_it_is_spelt(airline, database):
    for number, call in enumerate(
        [refund(60), refund(40.01, " c 100"), refund(70, "C-200"), refund(40)]
    ):
        run = airline.run(call, policy=capped(), thread_id=f"t{number}")
        if number == 1:
            assert "cap of 100 in amount for refund per customer_id, of which 60" in run.reason
    assert airline.done == [60, 70, 40]


def test_a_number_with_a_leading_zero_is_one_value_however_it_is_grouped(airline):
    airline.run(refund(60, "0171234"), refund(70, "0171 234"), policy=capped())
    assert airline.done == [60]


def test_a_cap_in_shadow_mode_keeps_its_count_for_when_it_is_enforced(airline):
    watching = capped()
    watching.shadow = True
    airline.run(refund(90), policy=watching)
    assert surestep("purge", "t", "--yes").code == 0
    airline.run(refund(20), policy=capped(), thread_id="u")
    assert airline.done == [90]


@pytest.mark.parametrize(("per", "ran"), [("user", [1, 2, 3]), ("tenant", [1, 3]), ((), [1])])
def test_a_count_is_kept_by_user_by_tenant_or_for_all(airline, per, ran):
    policy = capped(total=None, at_most=1, per=per)
    for amount, (tenant, user) in enumerate(
        [("a", "li"), ("a", "wu"), ("b", "li"), ("a", "li")], 1
    ):
        airline.run(refund(amount), policy=policy, thread_id=f"t{amount}", tenant=tenant, user=user)
    assert airline.done == ran


def test_only_writes_within_the_window_count(airline, monkeypatch):
    policy, now = capped(within=timedelta(days=1)), time.time
    airline.run(refund(90), refund(80), policy=policy)
    monkeypatch.setattr(time, "time", lambda: now() + 86_500)
    airline.run(refund(70), policy=policy, thread_id="later")
    assert airline.done == [90, 70]


@pytest.mark.parametrize(
    ("error", "is_counted"), [(TimeoutError(), True), (ToolError("No."), False)]
)
def test_a_write_in_doubt_counts_and_one_that_failed_does_not(airline, error, is_counted):
    def fail():
        airline.after_refund = lambda: None
        raise error

    airline.after_refund = fail
    airline.run(refund(90), policy=capped())
    assert (
        "cap of" in rules_of(airline.run(refund(80), policy=capped(), thread_id="u"))[0]
    ) is is_counted


def test_earlier_writes_count_and_neither_a_purge_nor_a_negative_makes_room(airline):
    airline.run(refund(50), thread_id="before")
    airline.run(refund(-30), policy=capped())
    for thread in ("before", "t"):
        assert surestep("purge", thread, "--yes").code == 0
    assert (
        "of which 80 is used"
        in rules_of(airline.run(refund(21), policy=capped(), thread_id="u"))[0]
    )


def test_an_approval_does_not_pass_a_cap_that_filled_meanwhile(airline):
    run = airline.run(refund(90), policy=capped(), tools={"refund": {"effect": "danger"}})
    waiting = airline.last
    airline.run(refund(20), policy=capped(), thread_id="u")
    assert ("cap of" in rules_of(approve(waiting, run))[0], airline.done) == (True, [20])


def test_rivals_that_all_passed_the_gate_do_not_pass_the_cap(airline, database):
    line = Barrier(4, timeout=60)
    tools = {"refund": {"precondition": lambda: line.wait() >= 0}}
    agents = [airline.agent(refund(40), policy=capped(), tools=tools) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda agent: agent.run("Refund C-100 40"), agents))
    assert airline.done == [40, 40]
