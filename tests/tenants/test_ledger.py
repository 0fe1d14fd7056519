"""What one tenant wrote or read neither blocks nor serves another."""

import pytest
from hotel import TASK, WAIVE, Books, front_desk

from surestep import Agent, ScriptedModel, ToolContext, call, tool
from surestep.evals.replay import replay
from surestep.runtime.purging import purge

RESPELT = call("waive", booking="#B 1042")


def desk(*replies, **options):
    books = Books("all")
    options = {"effect": "write", "once_per": ["booking"]} | options
    agent = front_desk(*replies, options=options, context=lambda ctx: books, memory=False)
    return agent, lambda: [tenant for _, tenant, _ in books.entries]


@pytest.mark.usefixtures("database")
def test_once_per_holds_within_each_tenant_and_not_across_them():
    agent, waived = desk(*[WAIVE, "Done."] * 3, RESPELT, "Done.", WAIVE, "No.", RESPELT)
    for tenant in (None, "ritz", "Ritz", "savoy"):
        assert agent.run(TASK, tenant=tenant).status == "done"
    refused = agent.run(TASK, tenant="ritz")
    assert "already run" in refused.calls[0].result.error.message
    assert agent.run(TASK, tenant="ritz").status == "paused"
    assert waived() == [None, "ritz", "Ritz", "savoy"]
    assert replay(agent, refused.thread_id).differs_at is None


def test_a_once_per_that_a_deploy_adds_counts_earlier_writes_for_their_own_tenant():
    desk(WAIVE, "Done.", once_per=[])[0].run(TASK, tenant="ritz")
    agent, waived = desk(WAIVE, "Done.", WAIVE, "Done.", WAIVE)
    statuses = [agent.run(TASK, tenant=tenant).status for tenant in (None, "savoy", "ritz")]
    assert (statuses, waived()) == (["done", "done", "paused"], [None, "savoy"])


def test_a_purged_write_still_holds_for_its_tenant_and_tells_another_nothing():
    agent, waived = desk(*[WAIVE, "Done."] * 3)
    agent.run(TASK, thread_id="t", tenant="ritz")
    purge(agent.setup.database, tenant="ritz")
    assert agent.run(TASK, thread_id="t", tenant="savoy").status == "done"
    agent.run(TASK, tenant="ritz")
    assert waived() == ["ritz", "savoy"]


def test_a_tenants_rejected_call_is_not_asked_about_again():
    agent, waived = desk(WAIVE, WAIVE, "I may not.", effect="danger")
    run = agent.run(TASK, tenant="ritz")
    run = agent.resume(run.thread_id, {run.pending[0].id: "reject"})
    assert not run.pending and waived() == []


def test_a_cached_read_serves_its_own_tenant_alone():
    reads = []

    @tool(effect="read", cache=600)
    def rate(ctx: ToolContext) -> str:
        """Tonight's rate."""
        reads.append(ctx.tenant)
        return f"{ctx.tenant}'s rate"

    agent = Agent(ScriptedModel([call("rate"), "Here."] * 4), [rate], strategy="react")
    for tenant in ("ritz", "savoy", None, "ritz"):
        run = agent.run("What is the rate?", tenant=tenant, user="li")
        assert run.calls[0].result.data == f"{tenant}'s rate"
    assert reads == ["ritz", "savoy", None]
