"""Policy from the command: deciding, and backtests."""

import re
from pathlib import Path

import pytest
from airline import CANCEL, READ, pay, refund, rules
from command import Terminal, surestep

from surestep import call
from surestep.evals import backtest

APP = """
import sys
sys.path.append({tests!r})
from airline import *
agent = Airline().agent(policy=rules(), tools={{"pay": {{"effect": "danger"}}}})
strict = Policy()
strict.cap("refund", at_most=1)
"""
AGENT = ("--agent", "agent.py")


@pytest.fixture(autouse=True)
def app(own_folder):
    Path("agent.py").write_text(APP.format(tests=str(Path(__file__).parents[1])))


def test_two_managers_approve(airline):
    (request,) = airline.run(refund(2000), policy=rules(), user="li").pending
    assert f"approve {request.id} --role manager" in surestep("pending").out
    approving = ("approve", request.id, *AGENT, "--role", "manager", "--by")
    assert surestep(*approving, "li").code == 2
    assert "So far: wang." in surestep(*approving, "wang", "--no-resume").out
    assert surestep(*approving, "zhao").code == 0
    assert len(airline.last.get("t").writes) == 1


def test_a_batch_is_shown_once_and_decided_at_once(airline):
    airline.run([*map(pay, range(5)), pay(5, 9000)], tools={"pay": {"effect": "danger"}})
    shown = surestep("pending").out
    assert (shown.count("Approval needed"), "stands out: amount" in shown) == (1, True)
    assert surestep("approve", re.search(r"b-\w+", shown)[0], *AGENT).code == 0
    assert len(airline.last.get("t").writes) == 6


def test_a_batch_is_one_question_at_a_terminal(airline):
    airline.run(list(map(pay, range(5))), tools={"pay": {"effect": "danger"}})
    with Terminal("resume", "t", *AGENT) as terminal:
        assert terminal.sees("approve all").types("y\n").ends() == 0
    assert len(airline.last.get("t").writes) == 5


def test_more_like_it_is_granted(airline):
    (request,) = airline.run(pay(0), pay(1), tools={"pay": {"effect": "danger"}}).pending
    terms = ("--more", "3", "--vary", "invoice", "--at-most", "amount=150")
    assert surestep("approve", request.id, "--no-resume", *terms).code == 0
    assert (airline.last.resume("t").status, len(airline.done)) == ("done", 2)


def test_a_backtest_lists_what_would_have_been_stopped_and_changes_nothing(airline):
    downgrade = call("downgrade", booking_id="B-701")
    airline.run(READ, CANCEL, refund(20), thread_id="fine")
    airline.run(downgrade, READ, CANCEL, refund(2000), thread_id="wrong")
    before = list(airline.done), len(airline.model.prompts)
    found = backtest(airline.last, rules())
    assert [(f.thread_id, f.rule, f.action) for f in found.findings] == [
        ("wrong", "only_refundable", "refuse"),
        ("wrong", "large", "ask"),
    ]
    assert (found.calls, (airline.done, len(airline.model.prompts))) == (7, before)
    assert (
        "only_refundable would refuse 1, large would ask 1." in surestep("backtest", "agent.py").out
    )
    (finding,) = surestep("backtest", "agent.py", "--policy", "agent.py:strict", "--json").json[
        "findings"
    ]
    assert (finding["thread_id"], finding["rule"]) == ("wrong", "cap")


def test_a_backtest_says_how_many_calls_todays_tools_would_not_take(airline, monkeypatch):
    def cancel(booking_id: str, reason: str) -> str:
        """Cancel a booking."""

    airline.run(READ, CANCEL)
    monkeypatch.setattr(airline, "cancel", cancel)
    found = backtest(airline.agent(), rules())
    assert (found.calls, found.skipped) == (2, 1)
