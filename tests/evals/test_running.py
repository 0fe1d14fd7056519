"""Trials: what really runs, what they share, how they are scored and how they resume."""

import importlib
import itertools
import json
import threading
from pathlib import Path

import desk
import pytest
from desk import LOOK_UP, REFUND, TASK

from surestep import Agent, ScriptedModel, ToolContext, UsageError, call, tool
from surestep.evals import evaluate
from surestep.evals.report import Problem, Report, Trial, Version, compared

PAY = {"tool": "refund", "args": {"amount": 59}}
CASE = {"id": "pay", "input": TASK, "calls": ["get_order", PAY]}


def suite(*cases, **settings):
    rows = [{"suite": settings}, *(cases or [CASE])]
    Path("suite.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "suite.jsonl"


def agent(*replies):
    return desk.make(*replies, strategy="react", embeddings="none")


def rules(report):
    (trial,) = report.versions[0].trials
    return [p.rule for p in trial.task], [p.rule for p in trial.trajectory if p.fails]


def test_no_write_really_runs_unless_the_suite_names_it():
    assert evaluate(agent(), suite(), faults=["crash"]).passed
    assert desk.effects() == []
    assert evaluate(agent(), suite(real_writes=["refund"])).passed
    assert desk.effects() == ["refund A-1042 59"]


def test_trials_leave_nothing_in_the_agents_own_database(monkeypatch):
    monkeypatch.setenv("SURESTEP_DATABASE_URL", "sqlite:///live.db")
    live = agent()
    assert evaluate(live, suite(), approve="none").failures
    assert live.pending() == []
    with pytest.raises(UsageError, match="no thread"):
        live.get("eval")


@pytest.mark.parametrize(
    ("replies", "more", "broken"),
    [
        ((LOOK_UP, "I will."), {}, (["undone"], ["missing"])),
        ((), {"calls": [PAY, "get_order"]}, ([], ["order"])),
        ((), {"calls": [PAY, "get_order"], "order": "any"}, ([], [])),
        ((), {"calls": [PAY]}, ([], [])),
        ((), {"calls": [PAY], "order": "exact"}, ([], ["needless"])),
        ((), {"calls": None, "forbidden": "refund"}, (["write"], ["forbidden"])),
        ((), {"max_steps": 2, "answer": [["退款", "refunded"], "59"]}, (["answer"], ["steps"])),
        ((LOOK_UP, REFUND, "It was declined."), {"decisions": ["reject"]}, ([], [])),
        ((), {"decisions": [{"type": "edit", "args": {"amount": 5}}]}, ([], [])),
        ((call("pay_back"), LOOK_UP, REFUND, "Paid."), {}, ([], ["wrong"])),
        ((call("hand_over", reason="Too old"), "No."), {"calls": "hand_over"}, ([], [])),
        (("No.",), {"calls": "hand_over"}, ([], ["missing"])),
        ((LOOK_UP, REFUND, LOOK_UP, "Paid."), {}, ([], [])),
    ],
)
def test_a_trial_is_scored_by_the_rules_that_it_breaks(replies, more, broken):
    assert rules(evaluate(agent(*replies), suite(CASE | more))) == broken


def test_an_async_idempotent_write_that_is_retried_after_a_crash_counts_once():
    keys = []

    @tool(effect="write", idempotent=True)
    async def refund(order_id: str, amount: int, ctx: ToolContext) -> str:
        """Pay back."""
        keys.append(ctx.idempotency_key)
        return "paid"

    model = ScriptedModel(desk.in_turn(LOOK_UP, REFUND, "Paid."))
    retrying = Agent(model, [desk.get_order, refund], strategy="react", memory=False)
    evaluate(retrying, suite(real_writes="refund"), faults=["crash"], jobs=1).check()
    assert len(keys) == 3
    assert keys[1] == keys[2]


def test_cases_run_side_by_side():
    everyone = threading.Barrier(3, timeout=30)

    def meet(messages):
        everyone.wait()
        return "Hello."

    cases = [{"id": str(number), "input": "Hi", "answer": "hello"} for number in range(3)]
    assert evaluate(
        desk.make(model=ScriptedModel(meet), memory=False), suite(*cases), jobs=3
    ).passed


def test_an_eval_that_is_cut_off_resumes_and_one_that_ended_starts_over():
    class Cut(Exception):
        pass

    def cut(trial, total):
        if trial and trial.repeat == 2:
            raise Cut

    path = suite(real_writes="refund", repeats=3)
    with pytest.raises(Cut):
        evaluate(agent(), path, jobs=1, progress=cut)
    with next(Path(".surestep/evals").glob("*/progress")).open("a") as file:
        file.write('\nabc {"case": "pa')
    report = evaluate(agent(), path, jobs=1)
    assert (len(desk.effects()), len(report.versions[0].trials)) == (3, 3)
    assert "Resumed: 2 trials" in report.notes[0]
    assert not evaluate(agent(), path).notes


def test_an_eval_that_was_cut_off_starts_over_if_a_module_that_a_tool_uses_has_changed(monkeypatch):
    def cut(trial, total):
        if trial:
            raise InterruptedError

    @tool(effect="read")
    def get_order(order_id: str) -> int:
        """Look up an order."""
        return importlib.import_module("tariffs").TOTAL

    Path("tariffs.py").write_text("TOTAL = 59")
    monkeypatch.syspath_prepend(Path.cwd())
    priced = Agent(ScriptedModel(desk.in_turn(LOOK_UP, "Ok.")), [get_order], strategy="react")
    path = suite({"id": "price", "input": TASK, "answer": "Ok"}, repeats=2)
    for total, resumed in ((59, True), (60, False)):
        with pytest.raises(InterruptedError):
            evaluate(priced, path, jobs=1, progress=cut)
        Path("tariffs.py").write_text(f"TOTAL = {total}")
        assert bool(evaluate(priced, path).notes) == resumed


def test_a_trial_runs_for_its_cases_tenant_with_its_worlds_context():
    seen = []

    @tool(effect="danger")
    def refund(order_id: str, amount: float, ctx: ToolContext[str]) -> None:
        """Pay an order's money back."""
        seen.append((ctx.tenant, ctx.context))

    made = "from surestep.evals import World\nshop = lambda given, folder: World(context='test db')"
    Path("world.py").write_text(made)
    paying = Agent(ScriptedModel([REFUND, "Paid."]), [refund], strategy="react")
    case = {"id": "pay", "input": "Refund 59 on A-1042", "tenant": "acme", "calls": [PAY]}
    assert evaluate(paying, suite(case, world="world.py:shop", real_writes="refund")).passed
    assert seen == [("acme", "test db")]


def test_pass_k_falls_for_an_agent_that_is_right_every_other_time():
    answers = itertools.cycle(["Hello.", "Go away."])
    moody = desk.make(model=ScriptedModel(lambda _: next(answers)), memory=False)
    report = evaluate(moody, suite({"id": "hi", "input": "Hi", "answer": "hello"}), repeats=4)
    rates = {k: rate.rate for k, rate in report.versions[0].summary.pass_k.items()}
    assert rates == pytest.approx({1: 1 / 2, 2: 1 / 6, 3: 0, 4: 0})


def test_a_world_that_raises_fails_its_case_and_is_cleaned_up():
    Path("worlds.py").write_text(
        "from contextlib import contextmanager\nfrom pathlib import Path\n"
        "from surestep.evals import World\n"
        "@contextmanager\ndef make(given, folder):\n"
        "    try:\n        yield World(state=lambda: {'stock': given['stock']})\n"
        "    finally:\n        Path('closed').touch()\n"
    )
    cases = CASE, CASE | {"id": "stocked", "given": {"stock": 1}}
    report = evaluate(agent(), suite(*cases, world="worlds.py:make"), keep=True)
    broken, sound = report.versions[0].trials
    assert (broken.task[0].text, sound.passed) == ("KeyError: 'stock'", True)
    assert Path("closed").exists()
    assert Path(broken.home).is_dir()


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"forbidden": "refnd"}, "suite.jsonl, line 2: the agent has no tool refnd"),
        ({"calls": [{"tool": "refund", "args": {"sum": 1}}]}, "refund has no argument sum"),
    ],
)
def test_a_case_that_names_what_the_agent_lacks_is_refused(more, said):
    with pytest.raises(UsageError, match=said):
        evaluate(agent(), suite(CASE | more))


def report_of(*cases, served="m-1"):
    """Each case is a string with a mark for each repeat."""
    wrong = {"+": (), "-": (Problem(rule="answer", text="No."),)}
    trials = [
        Trial(case=str(number), status="done", task=wrong[mark], served=(served,))
        for number, marks in enumerate(cases)
        for mark in marks
    ]
    versions = [Version(name="a", model="m", trials=trials)]
    return Report(suite="s", at="", approve="all", versions=versions)


def test_the_interval_is_wilsons_over_cases_and_repeats_do_not_narrow_it():
    for repeats in (1, 5):
        marks = ["+" * repeats] * 15 + ["-" * repeats] * 5
        rate = report_of(*marks).versions[0].summary.layers["task"]
        assert (rate.rate, rate.low, rate.high) == pytest.approx((0.75, 0.5313, 0.8881), abs=1e-4)


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        (["+", "-"], ["+", "-"], []),
        (["+", "-"], ["-", "+"], ["a: 0: task fell from 1/1 to 0/1."]),
        (["+++"], ["++-"], []),
        (["+++"] * 20, ["++-"] * 20, ["a: task fell from 100% to 67%."]),
    ],
)
def test_a_regression_is_a_clear_fall_in_a_case_or_a_layer(before, after, found):
    report = compared(report_of(*after), report_of(*before))
    assert (list(report.regressions), report.passed) == (found, not found)


def test_a_changed_served_model_is_noted():
    report = compared(report_of("+", served="m-2"), report_of("+"))
    assert report.notes == ("a: the model served as m changed from m-1 to m-2.",)
