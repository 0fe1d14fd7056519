"""A tenant reaches nothing of another's threads, in Python or through the graph."""

import asyncio
import uuid

import pytest
from hotel import TASK, WAIVE, Application, Books, approval, front_desk, person
from langgraph.types import Command

from surestep import UsageError

LI = person("li", "ritz")


def desk(*replies, **options):
    books = Books("all")
    return front_desk(*replies, options=options, context=lambda ctx: books), books.entries


def test_a_tenant_can_do_nothing_with_anothers_thread_or_request():
    agent, entries = desk(WAIVE, WAIVE, "Waived.")
    run = agent.run(TASK, thread_id="t", tenant="ritz", user="li")
    own = agent.run(TASK, thread_id="u", tenant="savoy", user="li")
    for attempt in (
        lambda: agent.get("t", tenant="savoy"),
        lambda: agent.resume("t", approval(run), tenant="savoy"),
        lambda: agent.stop("t", tenant="savoy"),
        lambda: agent.undo("t", tenant="savoy"),
        lambda: agent.run("Hello", thread_id="t", tenant="savoy", user="li"),
        lambda: agent.run("Hello", thread_id="t", user="li"),
    ):
        with pytest.raises(UsageError, match="another tenant"):
            attempt()
    with pytest.raises(UsageError, match="has no request"):
        agent.resume("u", approval(run), tenant="savoy")
    assert agent.pending(tenant="savoy") == list(own.pending)
    assert agent.pending("t", tenant="savoy") == []
    assert (agent.pending(), entries) == ([*run.pending, *own.pending], [])
    assert agent.resume("t", approval(run), tenant="ritz").status == "done"


@pytest.mark.parametrize("tenant", ["savoy", "Ritz", None])
def test_an_approver_of_another_tenant_neither_sees_nor_decides_through_the_graph(tenant):
    agent, entries = desk(WAIVE, "Waived.")
    app, stranger = Application(agent), person("li", tenant, "approve")
    app.send({"goal": TASK}, LI)
    for state in (
        app.approve(stranger, tenant="ritz", context={"tenant": "ritz"}),
        app.send({"messages": [("user", "Intruding")], "tenant": "ritz"}, stranger),
        app.send(Command(goto="approve"), stranger),
        app.send(None, stranger),
    ):
        assert "another tenant" in state["error"] and "B-1042" not in str(state)
    state = app.approve(person("wang", "ritz", "approve"))
    assert entries == [("waive", "ritz", "li")] and "Intruding" not in str(state)


def test_the_graphs_state_is_neither_read_nor_written_for_another_tenants_user():
    app = Application(desk(WAIVE)[0])
    app.send({"goal": TASK}, LI)
    graph, settings = app.graph, {"thread_id": "t", "langgraph_auth_user": person("li", "savoy")}
    config = {"configurable": settings}
    for attempt in (
        lambda: graph.get_state(config),
        lambda: graph.get_state_history(config),
        lambda: graph.update_state(config, {"task": "Other"}),
        lambda: asyncio.run(graph.aget_state(config)),
        lambda: asyncio.run(asyncio.wait_for(anext(graph.aget_state_history(config)), 60)),
        lambda: asyncio.run(graph.aupdate_state(config, {"task": "Other"})),
    ):
        with pytest.raises(UsageError, match="another tenant"):
            attempt()
    for own in ({"langgraph_auth_user": LI}, {}):
        assert graph.get_state({"configurable": {"thread_id": "t", **own}}).values["task"] == TASK


def test_a_thread_that_claims_to_copy_another_tenants_shares_no_ledger():
    agent, entries = desk(WAIVE, "Waived.", WAIVE, "Waived.", effect="write")
    app = Application(agent)
    app.send({"goal": TASK}, LI)
    app.graph.update_state({"configurable": {"thread_id": "u"}}, {"thread": "t"}, "finish")
    assert app.send({"goal": TASK}, person("li", "savoy"), thread="u")["status"] == "done"
    assert [tenant for _, tenant, _ in entries] == ["ritz", "savoy"]


@pytest.mark.parametrize("tenant", [0, uuid.UUID(int=7)])
def test_a_users_tenant_may_be_a_number_or_a_uuid(tenant):
    agent, _ = desk(WAIVE)
    Application(agent).send({"goal": TASK}, person("li", tenant))
    assert len(agent.pending(tenant=str(tenant))) == 1


@pytest.mark.parametrize(
    "who", [person("li", ""), person("li", ["ritz"]), {"identity": "li", "tenant": "ritz"}]
)
def test_an_unusable_tenant_is_refused_and_not_taken_for_none(who):
    agent, _ = desk(WAIVE)
    assert "must be" in Application(agent).send({"goal": TASK}, who)["error"]
    assert agent.pending() == []
