"""Workflows and teams in an eval."""

import json
from pathlib import Path

import crew
import desk
import pytest
from command import surestep
from desk import LOOK_UP, REFUND, TASK, in_turn
from flows import Bank, Case, chain, decide

from surestep import ScriptedModel, Team, UsageError, Workflow
from surestep.evals import evaluate

PAY = {"tool": "refund", "args": {"amount": 59}}
CASE = {"id": "pay", "input": TASK, "calls": ["get_order", PAY]}


def suite(case):
    Path("suite.jsonl").write_text(json.dumps(case))
    return "suite.jsonl"


def clerk(*replies):
    script = in_turn(*replies or (LOOK_UP, REFUND, "Paid."))
    return crew.worker("clerk", script, tools=[desk.get_order, desk.refund], memory=False)


def team(worker):
    model = ScriptedModel(lambda _: "Merged.", plan=lambda _: crew.tasks(("clerk", TASK)))
    return Team(model, {worker: "Refunds orders."}, memory=False, embeddings="none")


def test_a_workflow_is_scored_on_its_input_and_makes_no_real_write():
    bank = Bank()
    pay = {"tool": "pay", "args": {"amount": 59}, "result": "R-1"}
    path = suite({"id": "pay", "input": {"order_id": "A-1"}, "calls": [pay]})
    report = evaluate(bank.reviewed(), path, faults=["crash", "vague"])
    report.check()
    assert ([t.name for t in report.versions[0].trials], bank.effects) == (
        ["pay", "pay [crash]"],
        [],
    )
    assert "was not made" in str(evaluate(bank.reviewed(), path, approve="none").failures)


def test_input_that_a_workflow_cannot_take_is_refused_with_its_line():
    path = suite({"id": "pay", "input": {"order": "A-1"}, "calls": []})
    with pytest.raises(UsageError, match="line 1: Bad input: order is not an input"):
        evaluate(Bank().reviewed(), path)


def test_a_workflows_agent_makes_no_real_write():
    flow = chain(Workflow(Case).add_agent(clerk(), TASK, sees=["order_id"]), "clerk")
    evaluate(flow, suite(CASE | {"input": "A-1042"})).check()
    assert desk.effects() == []


def test_a_team_is_scored_on_its_workers_calls_and_makes_no_real_write():
    evaluate(team(clerk()), suite(CASE), faults=["crash"]).check()
    evaluate(team(clerk()), suite(CASE | {"decisions": ["reject"]})).check()
    (trial,) = evaluate(team(clerk(LOOK_UP, "Paid.")), suite(CASE)).versions[0].trials
    assert ([p.rule for p in trial.trajectory], desk.effects()) == (["missing"], [])


def test_a_teams_thread_becomes_a_case_with_its_workers_calls():
    live = team(clerk())
    run = live.run(TASK, thread_id="t")
    live.resume("t", {run.pending[0].id: "approve"})
    assert "tool: refund" in surestep("case", "t").out


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_workflows_thread_becomes_a_case_that_passes(decision):
    flow = Bank().reviewed()
    decide(flow, flow.run("A-1", thread_id="t"), decision)
    Path("suite.yaml").write_text(surestep("case", "t").out)
    evaluate(flow, "suite.yaml").check()


def test_another_model_stands_in_for_the_workers_too():
    live = team(clerk())
    other = ScriptedModel(lambda _: "Nothing to pay.", plan=lambda _: crew.tasks(("clerk", TASK)))
    assert live.with_setup(live.setup.using(other)).run(TASK).status == "done"
    assert live.run(TASK).status == "paused"
