"""Two tenants on `surestep serve`, each with a li and a wang."""

import pytest
from deployed.trials import message, new_order, run, settle, status
from langgraph_sdk.errors import NotFoundError, PermissionDeniedError
from sqlalchemy import text
from waiting import until

from surestep import Agent, ScriptedModel
from surestep.runtime.purging import purge
from surestep.storage import requests, threads

pytestmark = pytest.mark.xdist_group("server")


def test_a_request_is_seen_and_decided_within_its_tenant_alone(cluster):
    order, li, claim = new_order(), cluster.client("li@ritz.fr"), {"tenant": "savoy"}
    state = run(li, None, input=message(f"Refund order {order}"), context=claim)
    thread, request = state["thread"], state["pending"][0]["id"]
    approval = {"resume": {request: "approve"}}
    for client in map(cluster.client, ("li", "wang", "li@savoy", "wang@savoy")):
        assert thread not in str([client.http.get("/requests"), client.threads.search(limit=999)])
        assert thread not in str(client.http.get("/console/api/inbox"))
        with pytest.raises(NotFoundError):
            client.threads.get_state(thread)
        with pytest.raises(NotFoundError):
            client.runs.create(thread, "desk", command=approval, context={"tenant": "ritz.fr"})
    wang = cluster.client("wang@ritz.fr", 1)
    assert [each["id"] for each in wang.http.get("/requests")] == [request]
    assert [len(wang.http.get(f"/requests?words={request}&page={n}")) for n in (1, 2)] == [1, 0]
    assert run(wang, thread, command=approval)["status"] == "done"
    assert cluster.effects(order) == [f"refund {order} li"]
    assert cluster.database.read(requests.outcomes, [request])[request].by == "wang"
    with pytest.raises(PermissionDeniedError):
        wang.http.get("/metrics")


def test_the_server_carries_on_a_tenants_run_that_was_decided_elsewhere(cluster):
    li = cluster.client("li@ritz.fr")
    thread = run(li, None, input=message(f"Refund order {new_order()}"))["thread"]
    (request,) = cluster.database.read(requests.pending, thread)
    cluster.database.write(requests.decide, {request.id: request.read("approve")}, "wang")
    until(lambda: li.threads.get_state(thread)["values"]["status"] == "done", 60)


def test_the_id_of_a_scripts_thread_opens_nothing_to_another_tenant(cluster):
    script = Agent(ScriptedModel(["Hello."]), memory=False, database_url=cluster.postgres)
    script.run("My safe's code is 4711", thread_id="of-ritz", tenant="ritz.fr", user="li")
    li = cluster.client("li@savoy")
    li.threads.create(thread_id="of-ritz", graph_id="desk")
    for read in (li.threads.get_state, li.threads.get_history):
        with pytest.raises(NotFoundError):
            read("of-ritz")


def test_an_event_starts_the_triggers_of_its_own_tenant_alone(cluster):
    orders = {name: new_order() for name in ("li@ritz.fr", "li@savoy")}
    for name, order in orders.items():
        run(cluster.client(name), None, input=message(f"Flag order {order}"))
    own, other = orders.values()
    until(lambda: len(cluster.effects(own)), 60)
    settle(cluster)
    assert (cluster.effects(own), cluster.effects(other)) == ([f"ship {own} wang"], [])


def test_schedules_and_the_store_are_a_tenants_own_and_go_with_it(cluster):
    ritz, savoy = cluster.client("li@ritz.fr"), cluster.client("li@savoy")
    order = new_order()
    ritz.crons.create("desk", schedule="0 9 1 1 *", input={"goal": f"Ship order {order}"})
    for client, drink in ((ritz, "coffee"), (savoy, "tea")):
        client.store.put_item(["profile"], "me", {"likes": drink})
    assert savoy.crons.search() == []
    tick = text("UPDATE crons SET next_run_date = now() WHERE payload::text LIKE :order")
    cluster.database.write(lambda connection: connection.execute(tick, {"order": f"%{order}%"}))
    until(lambda: cluster.effects(order), 90)
    settle(cluster)
    (ticked,) = [t for t in cluster.database.read(threads.latest) if order in t.task]
    assert (ticked.tenant, ticked.owner) == ("ritz.fr", "li")
    done = purge(cluster.database, tenant="ritz.fr")
    assert (done.schedules, done.store_items, status(cluster, ticked.id)) == (1, 1, None)
    assert ritz.threads.search() == []
    assert savoy.store.get_item(["profile"], "me")["value"] == {"likes": "tea"}
