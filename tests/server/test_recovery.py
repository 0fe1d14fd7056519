"""A few of each trial in `benchmarks/deployment.py`, and runs that go on with no client."""

import pytest
from deployed import trials
from sqlalchemy import text
from waiting import until

from surestep import Decision
from surestep.storage import requests

pytestmark = pytest.mark.xdist_group("server")


def shown(cluster, thread):
    client = cluster.client("li", 1)
    until(lambda: trials.status(cluster, thread) == "done", 60)
    trials.settle(cluster)
    return client.threads.get(thread)["status"], client.threads.get_state(thread)["values"][
        "status"
    ]


def test_a_decision_made_outside_the_server_carries_the_run_on(cluster):
    order, thread, request = trials.paused(cluster)
    cluster.database.write(requests.decide, {request: Decision(type="approve")}, "wang")
    assert shown(cluster, thread) == ("idle", "done")
    assert cluster.effects(order) == [f"refund {order} li"]


def test_an_approval_that_expires_ends_its_run_without_the_effect(cluster):
    order, thread, _ = trials.paused(cluster, "hasty")
    assert (shown(cluster, thread), cluster.effects(order)) == (("idle", "done"), [])


def test_a_paused_run_with_no_thread_goes_on_once_it_is_decided(cluster):
    order, li = trials.new_order(), cluster.client("li")
    list(li.runs.stream(None, "desk", input=trials.message(f"Refund order {order}")))
    (request,) = [r for r in li.http.get("/requests") if r["args"] == {"order_id": order}]
    cluster.database.write(requests.decide, {request["id"]: Decision(type="approve")}, "wang")
    assert shown(cluster, request["thread_id"]) == ("idle", "done")


def test_a_message_sent_again_under_its_id_starts_nothing(cluster):
    order, li = trials.new_order(), cluster.client("li")
    given = {"messages": [{"role": "user", "content": f"Ship order {order}", "id": "first"}]}
    first, second = (trials.run(li, order, input=given) for _ in range(2))
    assert (first["status"], first["messages"]) == ("done", second["messages"])


def test_runs_that_learn_the_same_plan_at_once_all_finish(cluster):
    forget = text("DELETE FROM surestep_memories WHERE kind = 'recipe'")
    cluster.database.write(lambda connection: connection.execute(forget))
    assert trials.at_once(cluster, 8) > 0


def test_two_resumes_at_once_give_one_decision_and_at_most_one_effect(cluster):
    assert trials.double_resumes(cluster, 4).total() == 4


@pytest.mark.parametrize("service", ["postgres", "redis"])
def test_a_restart_loses_no_accepted_run_and_no_waiting_approval(cluster, service):
    assert trials.restart_under_load(cluster, service, 4).total() >= 1


def test_a_kill_in_a_write_becomes_a_doubt_on_the_other_instance(cluster):
    assert trials.kill_in_a_write(cluster) > 0
