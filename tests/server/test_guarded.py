"""`create_agent` with the middleware and a policy, under `surestep serve`."""

import httpx2
import pytest
from browsing import press
from deployed import trials
from playwright.sync_api import expect
from waiting import until

pytestmark = pytest.mark.xdist_group("server")


def paused(cluster):
    order, li = trials.new_order(), cluster.client("li")
    thread = li.threads.create()["thread_id"]
    trials.run(li, thread, "guarded", input=trials.message(f"Refund order {order}"))
    (request,) = [r for r in li.http.get("/requests") if r["args"] == {"order_id": order}]
    return order, thread, request["id"]


def test_a_resume_counts_only_from_a_token_with_the_rules_role(cluster):
    order, thread, request = paused(cluster)
    for name, effects in (("li", []), ("wang", []), ("osei", [f"refund {order} li"])):
        trials.run(
            cluster.client(name), thread, "guarded", command={"resume": {request: "approve"}}
        )
        assert cluster.effects(order) == effects
    assert trials.status(cluster, thread) == "done"


def test_the_last_call_of_a_reply_shows_the_interrupt(cluster):
    orders, li = [trials.new_order(), trials.new_order()], cluster.client("li")
    thread = li.threads.create()["thread_id"]
    trials.run(li, thread, "guarded", input=trials.message(f"Refund orders {orders}"))
    (shown,) = li.threads.get_state(thread)["tasks"][-1]["interrupts"]
    resume = {shown["id"]: {"decisions": [{"type": "approve"}] * 2}}
    trials.run(cluster.client("osei"), thread, "guarded", command={"resume": resume})
    assert [len(cluster.effects(order)) for order in orders] == [1, 1]


def test_a_decision_in_the_console_carries_the_graph_on(cluster):
    order, thread, request = paused(cluster)
    answer = httpx2.post(
        f"{cluster.urls[1]}/console/api/decide",
        json={"id": request, "choice": "approve"},
        headers={"Authorization": f"Bearer {cluster.tokens['osei']}"},
        timeout=60,
    )
    assert answer.json() == {"note": ""}
    until(lambda: trials.status(cluster, thread) == "done", 60)
    trials.settle(cluster)
    messages = cluster.client("li").threads.get_state(thread)["values"]["messages"]
    assert (cluster.effects(order), messages[-1]["content"]) == (
        [f"refund {order} li"],
        "That is all.",
    )


def test_a_context_that_cannot_connect_is_not_waited_out_as_the_servers_outage(cluster, tab):
    order, thread, _ = paused(cluster)
    (closed := cluster.folder / f"closed-{thread}").touch()
    page = tab(f"{cluster.urls[1]}/console/#token={cluster.tokens['osei']}#/run/{thread}")
    press(page, "Approve")
    expect(page.locator(".callout")).to_contain_text("The shop is closed.")
    trials.settle(cluster)
    closed.unlink()
    press(page, "Resume")
    expect(page.locator(".about .pill")).to_have_text("done")
    assert cluster.effects(order) == [f"refund {order} li"]
