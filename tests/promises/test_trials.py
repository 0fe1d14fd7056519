"""A quick part of the benchmarks of crashes, races and chaos."""

import anything
import crashes
import pytest
import races
from trials.command import warmed
from trials.scores import faulty
from trials.world import World


@pytest.mark.parametrize(("benchmark", "trials"), [(crashes, 5), (races, 6)])
def test_kills_and_races_break_no_promise(database, tmp_path, benchmark, trials):
    world = World(tmp_path)
    plain, *_ = warmed(world, "surestep", database)
    scores = benchmark.measure(world, [plain], trials, 0)
    assert scores and faulty(scores) == []


@pytest.mark.parametrize(("benchmark", "trials"), [(crashes, 5), (races, 6)])
def test_kills_and_races_break_no_promise_with_the_middleware(tmp_path, benchmark, trials):
    world = World(tmp_path)
    plain, *_ = warmed(world, "middleware", f"sqlite:///{tmp_path}/trials.db")
    scores = benchmark.measure(world, [plain], trials, 0)
    assert scores and faulty(scores) == []


@pytest.mark.parametrize(
    ("name", "with_plain_tools"), [("langchain", "repeated"), ("middleware", "asked more")]
)
def test_the_trials_tell_a_repeat_from_a_question_and_credit_a_look_up_or_a_key(
    tmp_path, name, with_plain_tools
):
    world = World(tmp_path)
    found = [
        crashes.trial(world, subject, lambda: world.die_at("after refund"), undoes=False)
        for subject in warmed(world, name, f"sqlite:///{tmp_path}/trials.db")
    ]
    assert found == [{with_plain_tools}, set(), set()]


def test_no_model_tool_kill_or_decision_breaks_a_promise(database, tmp_path):
    tally = anything.explore(tmp_path, database, examples=3)
    assert tally["effects"] > 0
