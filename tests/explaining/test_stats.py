import pytest
from shop import LOOK_UP, REFUND, TASK, approve

from surestep import Budget, Goal, call
from surestep.explain.stats import stats
from surestep.state.owners import Owner
from surestep.storage import ratings

PLAIN = {"strategy": "react", "memory": False}


def test_each_metric_counts_what_it_says(shop, database):
    agent = shop.agent(LOOK_UP, LOOK_UP, call("refund"), REFUND, "Refunded.", **PLAIN)
    approve(agent, agent.run(Goal(task=TASK, kind="refund"), user="li", thread_id="t"))
    shop.agent(LOOK_UP, budget=Budget(steps=1), **PLAIN).run(TASK, user="wu")
    shop.agent(LOOK_UP, REFUND, **PLAIN).run(TASK, user="wu")
    agent.setup.database.write(ratings.rate, "t", None, "li", False)
    found = stats(agent.setup.database)
    refund = found.by_type["refund"]
    assert found.all.statuses == {"done": 1, "stopped": 1, "paused": 1}
    assert (found.all.completion, found.all.stepped_in) == (1 / 2, pytest.approx(2 / 3))
    assert (refund.step_efficiency, refund.call_accuracy, refund.steps) == (3 / 5, 2 / 4, 5)
    assert refund.tokens == agent.get("t").usage.tokens
    tool = found.by_tool["refund"]
    assert (tool.calls, tool.accuracy, tool.asked, tool.errors) == (3, 1 / 2, 2, 0)
    assert [turn.efficiency for turn in found.by_step.values()] == [1, 0, 0, 1, 1]
    own = stats(agent.setup.database, owner=Owner(user="wu"))
    assert (own.all.runs, own.to_review, found.to_review) == (2, 0, 1)


def test_the_suggested_budget_is_the_90th_percentile_plus_one(shop):
    others = [call("get_order", order_id=order) for order in shop.orders]
    for looks in [[]] * 8 + [others[:1], others]:
        agent = shop.agent(*looks, "Seen.", **PLAIN)
        agent.run("Look at A-1042 and B-2077")
    assert stats(agent.setup.database).all.suggested_budget == 3


def test_a_run_whose_write_was_not_made_is_not_complete(shop):
    agent = shop.agent(LOOK_UP, REFUND, "It was not refunded.", **PLAIN)
    approve(agent, agent.run(TASK), "reject")
    found = stats(agent.setup.database).all
    assert (found.statuses, found.completion, found.call_accuracy) == ({"partial": 1}, 0, 1 / 2)
