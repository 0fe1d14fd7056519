"""Who may see and do what, on two instances of `surestep serve`."""

import re

import httpx
import psutil
import pytest
from deployed.trials import each, message, new_order, paused, run, settle, status
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph_sdk.errors import NotFoundError, PermissionDeniedError
from sqlalchemy import text
from waiting import until

from surestep.memory.store import Memories
from surestep.storage import journal, purge, requests

pytestmark = pytest.mark.xdist_group("server")


def approval(request):
    return {"resume": {request: "approve"}}


def raw(cluster, name=None):
    headers = {"Authorization": f"Bearer {cluster.tokens.get(name, name)}"} if name else {}
    return httpx.Client(base_url=cluster.urls[0], headers=headers, trust_env=False, timeout=60)


def test_a_run_started_on_one_instance_is_approved_on_the_other_by_name(cluster):
    order, thread, request = paused(cluster)
    approver = cluster.client("陈", 1)
    assert {each["id"]: each["agent"] for each in approver.http.get("/requests")}[request] == "desk"
    assert run(approver, thread, command=approval(request))["status"] == "done"
    assert cluster.effects(order) == [f"refund {order} li"]
    assert cluster.database.read(requests.outcomes, [request])[request].by == "陈"


def test_a_chat_client_decides_in_langchains_shape(cluster):
    order, thread, _ = paused(cluster)
    wang = cluster.client("wang")
    (asked,) = wang.threads.get_state(thread)["interrupts"]
    assert asked["value"]["action_requests"][0]["args"] == {"order_id": order}
    resume = {asked["id"]: {"decisions": [{"type": "approve"}]}}
    assert run(wang, thread, command={"resume": resume})["status"] == "done"
    assert cluster.effects(order) == [f"refund {order} li"]


def test_the_console_starts_a_run_and_decisions_in_a_row_carry_it_on_one_at_a_time(cluster):
    orders = [new_order(), new_order()]
    with raw(cluster) as nobody, raw(cluster, "li") as li, raw(cluster, "wang") as wang:
        assert "<html" in nobody.get("/console", follow_redirects=True).text
        assert nobody.get("/console/api/inbox").status_code == 401
        goal = {"agent": "desk", "goal": f"Refund orders {' and '.join(orders)}"}
        thread = li.post("/console/api/start", json=goal).raise_for_status().json()["thread"]
        settle(cluster)
        for request in cluster.database.read(requests.pending, thread):
            decision = {"id": request.id, "choice": "approve"}
            assert li.post("/console/api/decide", json=decision).status_code == 403
            wang.post("/console/api/decide", json=decision).raise_for_status()
    until(lambda: status(cluster, thread) == "done", 60)
    settle(cluster)
    assert cluster.client("li", 1).threads.get_state(thread)["values"]["status"] == "done"
    assert [cluster.effects(order) for order in orders] == [[f"refund {o} li"] for o in orders]
    assert not cluster.database.read(journal.events_of, thread, ("forked",))


def test_the_inbox_says_why_an_approved_call_has_not_run(cluster):
    order, thread, request = paused(cluster)
    (cluster.folder / f"closed-{thread}").touch()
    with raw(cluster, "wang") as wang:
        wang.post("/console/api/decide", json={"id": request, "choice": "approve"})
        until(lambda: "The shop is closed." in wang.get(f"/console/api/inbox?keep={request}").text)
    assert cluster.effects(order) == []


def test_every_route_but_health_needs_a_token_and_only_loopback_is_served(cluster):
    with raw(cluster, "li") as li, raw(cluster) as nobody, raw(cluster, "x" * 32) as stranger:
        paths = li.get("/openapi.json").json()["paths"]
        assert li.get("/hours").json() == "9 to 5" and len(paths) > 30
        for path, methods in (paths | {"/docs": ["get"], "/openapi.json": ["get"]}).items():
            wanted = 200 if path in ("/health", "/live", "/ready") else 401
            for method in methods:
                for client in (nobody, stranger):
                    assert client.request(method, re.sub("[{}]", "", path)).status_code == wanted
    sockets = psutil.Process(cluster.instances[0].pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


def test_only_a_listed_page_may_call_from_a_browser(cluster):
    with raw(cluster, "li") as li:
        for page, allowed in (("https://chat.example.com", True), ("https://example.com", False)):
            reply = li.get("/info", headers={"Origin": page})
            assert ("access-control-allow-origin" in reply.headers) == allowed


def test_a_user_finds_nothing_of_anothers_thread(cluster):
    order, thread, request = paused(cluster)
    zhao = cluster.client("zhao", 1)
    assert thread not in [each["thread_id"] for each in zhao.threads.search()]
    assert zhao.http.get("/requests") == []
    assert request in [each["id"] for each in cluster.client("li").http.get("/requests")]
    for attempt in (
        lambda: zhao.threads.get_state(thread),
        lambda: zhao.threads.update_state(thread, message("Ship it")),
        lambda: zhao.runs.create(thread, "desk", command=approval(request)),
    ):
        with pytest.raises(NotFoundError):
            attempt()
    cluster.client("li").threads.delete(thread)
    zhao.threads.create(thread_id=thread)
    streamed = list(zhao.runs.stream(thread, "desk", input={}))
    assert "error" in [part.event for part in streamed] and order not in str(streamed)


def test_memory_is_recalled_on_any_instance_and_for_its_own_user_alone(cluster):
    def prompts(name, instance, words):
        before = len(cluster.endpoint.requests)
        run(cluster.client(name, instance), None, input=message(words))
        return str(cluster.endpoint.requests[before:])

    prompts("zhao", 0, "I prefer parcels wrapped in green paper.")
    Memories(database=cluster.database).add("Parcels go by rail.", user="zhao")
    assert "by rail" in prompts("zhao", 0, "How do parcels go?")
    assert "green paper" in prompts("zhao", 1, "How should parcels be wrapped?")
    assert "green paper" not in prompts("li", 1, "How should parcels be wrapped?")
    chroma = f"{cluster.env['SURESTEP_CHROMA_URL']}/api/v2/tenants/default_tenant/databases"
    assert httpx.get(f"{chroma}/default_database/collections", trust_env=False).json()


def test_an_approver_cannot_write_to_anothers_thread(cluster):
    _, thread, request = paused(cluster)
    wang, forged = cluster.client("wang"), message(f"Ship order {new_order()}")
    for attempt in (
        lambda: wang.threads.update_state(thread, forged),
        lambda: wang.runs.create(thread, "desk", input=forged),
        lambda: wang.runs.create(thread, "desk", command=approval(request) | {"update": forged}),
        lambda: wang.runs.create(thread, "desk", command=approval(request), config={"tags": ["a"]}),
        lambda: wang.threads.delete(thread),
    ):
        with pytest.raises(PermissionDeniedError):
            attempt()
    assert len(wang.threads.get_history(thread, limit=2)) == 2


def test_an_approvers_chat_client_decides_at_the_latest_checkpoint_and_no_other(cluster):
    order, thread, _ = paused(cluster)
    wang, approve = cluster.client("wang"), {"resume": {"decisions": [{"type": "approve"}]}}
    latest, older = (
        {"checkpoint_id": state["checkpoint_id"], "checkpoint_ns": ""}
        for state in wang.threads.get_history(thread, limit=2)
    )
    for other in (older, latest | {"langgraph_auth_user": "li"}):
        with pytest.raises(PermissionDeniedError):
            wang.runs.create(thread, "desk", input={}, command=approve, checkpoint=other)
    assert run(wang, thread, input={}, command=approve, checkpoint=latest)["status"] == "done"
    assert len(cluster.effects(order)) == 1


def test_an_owner_cannot_approve_by_resuming_by_state_or_by_settings(cluster):
    order, thread, request = paused(cluster)
    li = cluster.client("li")
    user = {"identity": "wang", "permissions": ["approve"], "surestep_user": "wang"}
    claim = {"langgraph_auth_user": user, "user_id": "wang", **user}
    for forged in ({"config": {"configurable": claim}}, {"context": claim}, {"checkpoint": claim}):
        assert "li may not" in run(li, thread, command=approval(request), **forged)["error"]
    li.threads.update_state(thread, {"pending": [], "status": "running"}, as_node="approve")
    assert run(li, thread, command={"goto": "execute"})["status"] == "paused"
    assert cluster.effects(order) == []


def test_a_request_is_not_decided_through_another_agent_and_still_waits(cluster):
    order, thread, request = paused(cluster)
    wang = cluster.client("wang")
    made = wang.runs.create(thread, "hasty", command=approval(request))
    until(lambda: wang.threads.get(thread)["status"] == "interrupted")
    assert "agent desk" in wang.runs.get(thread, made["run_id"])["error_message"]
    assert cluster.effects(order) == []
    assert run(wang, thread, command=approval(request))["status"] == "done"


def test_a_resume_that_was_cut_short_does_not_ride_on_an_approvers(cluster):
    order, thread, request = paused(cluster)
    wang, rejection = cluster.client("wang"), {"resume": {request: "reject"}}
    state = wang.threads.get_state(thread)
    with PostgresSaver.from_conn_string(cluster.postgres) as saver:  # As a cancelled run leaves it.
        left = [("__resume__", [{request: "approve"}])]
        saver.put_writes({"configurable": state["checkpoint"]}, left, state["tasks"][0]["id"])
    assert "not taken" in run(wang, thread, command=rejection)["error"]
    assert (run(wang, thread, command=rejection)["status"], cluster.effects(order)) == ("done", [])


def test_input_past_a_limit_is_refused_and_others_are_still_served(cluster):
    with raw(cluster, "flood") as client:
        assert client.post("/threads", content=b" " * 2_000_001).status_code == 413
        assert client.post("/threads", content=iter([b" " * 10**6] * 3)).status_code == 413
        for levels in (65, 100_000):
            assert client.post("/threads", content="[" * levels + "]" * levels).status_code == 422
        until(lambda: 429 in each(lambda _: client.get("/live").status_code, range(200), 8), 120)
    assert cluster.client("zhao").http.get("/hours") == "9 to 5"


def test_prometheus_counts_what_waits(cluster):
    paused(cluster)
    with raw(cluster, "li") as li:
        page = li.get("/metrics").text
    assert f"surestep_requests_waiting {len(cluster.database.read(requests.pending))}.0" in page
    assert 'http_requests_total{handler="/threads"' in page


def test_a_purge_takes_the_servers_copy_of_a_thread_too(cluster):
    _, thread, _ = paused(cluster)
    settle(cluster)
    cluster.database.write(purge.erase, [thread], cluster.folder, None)
    left = text("SELECT count(*) FROM runs WHERE thread_id = :id").bindparams(id=thread)
    assert (status(cluster, thread), cluster.database.read(lambda c: c.scalar(left))) == (None, 0)
