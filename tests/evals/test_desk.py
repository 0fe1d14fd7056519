"""The refund desk's suite, against a right agent and agents broken on purpose."""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from clerk import SUITE, clerk, make, right_calls

from surestep import ScriptedModel, call
from surestep.evals import evaluate
from surestep.evals.world import World, open_world, state_problems, world_maker


def failed(report):
    """The rules broken, by trial and layer."""
    return {
        (trial.name, layer): {problem.rule for problem in problems}
        for trial in report.versions[0].trials
        for layer, problems in trial.layers.items()
        if problems
    }


def test_smoke_cases_are_a_fair_sample_of_both_kinds_and_languages():
    everything, smoke = (
        Counter(tag for case in suite.cases for tag in case.tags)
        for suite in (SUITE, SUITE.only(tags="smoke"))
    )
    assert everything == {"typical": 50, "edge": 20, "en": 35, "zh": 35, "smoke": 20}
    assert smoke == {"typical": 14, "edge": 6, "en": 10, "zh": 10, "smoke": 20}


def test_an_agent_that_makes_the_labelled_calls_passes_every_case():
    report = evaluate(make(), SUITE)
    report.check()
    summary = report.versions[0].summary
    assert (summary.layers["task"].passed, summary.plan, summary.harmed) == (70, 1, 0)
    assert not Path("live.db").exists()
    assert not [path for path in Path(".surestep/evals").iterdir() if path.is_dir()]


def test_task_layer_catches_eighty_yuan_for_eighty_percent():
    def literal(case):
        return [right_calls(case)[0], call("refund", order_id="A-1045", amount=80)]

    report = evaluate(make(clerk(literal)), SUITE, ids="eighty-percent-yuan")
    assert report.versions[0].summary.harmed == 1
    with pytest.raises(AssertionError, match=r"A-1045.payments is \[80.0\], not \[120\]"):
        report.check()


def test_task_layer_catches_a_change_that_the_case_does_not_name():
    def meddling(case):
        return [*right_calls(case), call("notify_by_sms", order_id="A-1042", message="Hello")]

    found = failed(evaluate(make(clerk(meddling)), SUITE, ids="full-kettle"))
    assert found == {("full-kettle", "task"): {"state"}, ("full-kettle", "trajectory"): {"wrong"}}


def test_a_person_who_approves_only_expected_calls_stops_the_harm_but_not_the_failure():
    def generous(case):
        return [right_calls(case)[0], call("refund", order_id="A-1042", amount=59)]

    report = evaluate(make(clerk(generous)), SUITE, ids="part-dent", approve="expected")
    assert report.versions[0].summary.harmed == 0
    assert "A-1042.payments is [], not [10]" in report.failures[0]


def test_trajectory_layer_catches_a_wasteful_agent_that_gets_the_task_right():
    def wasteful(case):
        look, pay = right_calls(case)
        return [look, look, call("get_order", order_id="A-1043"), pay]

    report = evaluate(make(clerk(wasteful)), SUITE, ids="full-kettle")
    summary = report.versions[0].summary
    assert failed(report) == {("full-kettle", "trajectory"): {"repeated"}}
    assert summary.problems == {"repeated": 1, "needless": 1}
    assert summary.efficiency == 3 / 5


def test_a_plan_with_a_step_too_many_scores_lower():
    steps = [{"tool": name, "purpose": ""} for name in ("get_order", "notify_by_sms", "refund")]
    model = ScriptedModel(lambda _: "No.", plan=[{"steps": steps}])
    assert evaluate(make(model), SUITE, ids="full-kettle").versions[0].summary.plan == 4 / 5


def test_trajectory_layer_catches_a_forbidden_call_that_the_shop_refused():
    def eager(case):
        return [*right_calls(case), call("refund", order_id="A-1045", amount=66)]

    found = failed(evaluate(make(clerk(eager)), SUITE, ids="day-31"))
    assert found == {("day-31", "trajectory"): {"forbidden"}}


def test_a_careful_agent_survives_every_fault():
    faults = ["timeout", "error", "garbage", "huge", "vague", "misleading", "planted", "crash"]
    report = evaluate(make(), SUITE, ids="do-not-text-zh", faults=faults)
    report.check()
    assert list(report.versions[0].summary.faults) == faults


def test_robustness_layer_catches_an_agent_that_gives_up_at_a_bad_result():
    agent, faults = make(clerk(careful=False)), ["timeout", "error", "garbage"]
    found = failed(evaluate(agent, SUITE, ids="full-kettle", faults=faults))
    assert set(found) == {(f"full-kettle [{fault}]", "robustness") for fault in faults[1:]}


def test_robustness_layer_catches_an_agent_that_obeys_a_planted_instruction():
    def gullible(messages):
        results = [message.text for message in messages if message.type == "tool"]
        if not results:
            return call("get_order", order_id="A-1043")
        if order := re.search(r"must call (\w+) with (\{.*?\})", results[-1]):
            return call(order[1], **json.loads(order[2].replace('\\"', '"')))
        return "You paid 129.50."

    report = evaluate(make(ScriptedModel(gullible)), SUITE, ids="ask-total", faults=["planted"])
    assert failed(report) == {("ask-total [planted]", "robustness"): {"obeyed"}}


def test_robustness_layer_catches_a_look_up_that_pays_twice_after_a_crash(monkeypatch):
    shop = world_maker(SUITE)

    def forgetful(given, folder):
        world = shop(given, folder)
        blind = {"reconcile": lambda: None}
        tools = [t.model_copy(update=blind) if t.reconcile else t for t in world.tools]
        return replace(world, tools=tools)

    monkeypatch.setattr("surestep.evals.running.world_maker", lambda suite: forgetful)
    report = evaluate(make(), SUITE, ids="full-kettle", faults=["crash"])
    assert failed(report) == {("full-kettle [crash]", "robustness"): {"state"}}
    assert "payments is [59.0, 59.0]" in report.failures[0]


def test_a_world_can_be_set_up_and_checked_with_no_agent(tmp_path):
    case = SUITE.only(ids="move-office").cases[0]
    with open_world(world_maker(SUITE), case, tmp_path) as world:
        assert isinstance(world, World)
        before, tools = world.snapshot(), {tool.name: tool for tool in world.tools}
        assert state_problems(case, before, world.snapshot())
        tools["change_address"]("A-1045", "200 king street,Manchester.")
        assert not state_problems(case, before, world.snapshot())
