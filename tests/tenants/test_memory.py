"""Each tenant has its own memory, and is purged alone."""

from datetime import timedelta

import pytest
from command import surestep
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding
from shop import LOOK_UP, MOVE, TASK, steps

from surestep import Agent, ScriptedModel, UsageError, call
from surestep.runtime.purging import purge
from surestep.state.owners import Owner

TENANTS = (None, "ritz", "Ritz", "ritz2")
NAMES = st.none() | st.text("\x1f:61a.", min_size=1, max_size=4)


@pytest.fixture(autouse=True)
def words_alone(own_folder, monkeypatch):
    monkeypatch.setenv("SURESTEP_EMBEDDING_MODEL", "none")


def furnished(**options):
    """An agent with one thread and three memories in each tenant, all under the same names."""
    said = [f"I prefer pillows of kind k{number}." for number in range(len(TENANTS))]
    script = [*(call("remember", quote=each, answer="Noted.") for each in said), *["Noted."] * 8]
    agent = Agent(model := ScriptedModel(script), strategy="react", **options)
    for number, tenant in enumerate(TENANTS):
        agent.memory.add(f"Pillows are on floor f{number}.", tenant=tenant, shared=True)
        agent.memory.add_document("rules", f"Pillows cost c{number}.", tenant=tenant)
        agent.run(said[number], thread_id=f"t{number}", tenant=tenant, user="li")
    return agent, model


@given(NAMES, NAMES)
def test_no_two_owners_share_a_key(tenant, user):
    assert Owner.of_key(Owner(tenant, user).key) == (tenant, user)


def test_a_run_recalls_its_own_tenants_memories_and_documents_alone():
    agent, model = furnished()
    for own, tenant in enumerate(TENANTS):
        agent.run("Which pillows?", tenant=tenant, user="li")
        marks = {f"{letter}{number}." for letter in "fck" for number in range(4)}
        shown = {mark for mark in marks if mark in model.prompts[-1].text}
        assert shown == {f"{letter}{own}." for letter in "fck"}


def test_a_tenant_manages_its_own_memories_alone():
    memory = furnished(embeddings=DeterministicFakeEmbedding(size=8))[0].memory
    assert [m.tenant for m in memory.search("pillows", tenant="ritz", user="li")] == ["ritz"] * 3
    (theirs,) = memory.list(tenant="Ritz", user="li")
    waiting = memory.store([theirs.model_copy(update={"id": "w", "status": "review"})])
    assert (memory.waiting(tenant="ritz"), memory.waiting()) == ([], waiting)
    with pytest.raises(UsageError, match="no memory"):
        memory.forget(theirs.id, tenant="ritz")
    with pytest.raises(UsageError, match="No memory"):
        memory.review("w", accept=True, tenant="ritz")
    assert (memory.forget_user("li"), memory.forget_document("rules", tenant="ritz2")) == (1, 1)
    assert memory.forget_tenant("ritz") == 3
    assert memory.search("pillows", tenant="ritz", user="li") == []
    assert [len(memory.list_all(tenant=tenant)) for tenant in TENANTS] == [7, 0, 3, 2]


def test_a_memory_that_is_copied_to_another_tenant_stays_with_the_first_too():
    memory = Agent(ScriptedModel()).memory
    first = memory.add("Pillows are free.", tenant="ritz", shared=True)
    memory.store([first.model_copy(update={"tenant": "savoy"})])
    assert sorted(each.tenant for each in memory.list_all()) == ["ritz", "savoy"]


def test_a_recipe_and_a_lesson_serve_their_own_tenant_alone(shop):
    wrong = call("get_order", order_id="1042")
    plan = [steps("get_order", "set_address")] * 3
    agent = shop.agent(wrong, *[LOOK_UP, MOVE, "Moved."] * 3, plan=plan)
    agent.run(TASK, tenant="ritz")
    assert {m.kind for m in agent.memory.list(tenant="ritz")} == {"lesson", "recipe"}
    for tenant in ("savoy", None):
        before = len(shop.model.prompts)
        agent.run(TASK, tenant=tenant)
        prompts = shop.model.prompts[before:]
        assert prompts[0].role == "plan" and "get_order failed" not in str(prompts)


@pytest.mark.usefixtures("database")
def test_a_purge_stays_within_its_tenant():
    agent, _ = furnished()
    database = agent.setup.database
    with pytest.raises(UsageError, match="has no thread t2"):
        purge(database, tenant="ritz", thread_id="t2")
    for what, gone in (
        ({"user": "li"}, (["t0"], 1)),
        ({"tenant": "ritz"}, (["t1"], 3)),
        ({"tenant": "Ritz", "older_than": timedelta(0)}, (["t2"], 0)),
        ({"tenant": "ritz2", "user": "li"}, (["t3"], 1)),
    ):
        done = purge(database, **what)
        assert (done.threads, done.memories) == gone
    assert [len(agent.memory.list_all(tenant=tenant)) for tenant in TENANTS] == [7, 0, 3, 2]


def test_the_command_takes_a_tenant():
    furnished()
    surestep("memory", "add", "Likes tea", "--user", "li", "--tenant", "ritz")
    found = surestep("memory", "list", "--user", "li", "--tenant", "ritz", "--json").json
    assert [each["text"] for each in found] == ["I prefer pillows of kind k1.", "Likes tea"]
    assert surestep("stats", "--tenant", "ritz", "--json").json["all"]["runs"] == 1
    assert "--tenant" in surestep("purge", "--user", "li", "--yes").out
    assert "1 thread and 4 memories" in surestep("purge", "--tenant", "ritz", "--yes").out
