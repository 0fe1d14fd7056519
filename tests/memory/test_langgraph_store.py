import asyncio

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.tools import tool as langchain_tool
from langgraph.config import get_store
from shop import steps

from surestep import Agent, MemoryStore, ScriptedModel, UsageError, call, tool

LI = ("memories", "li")


@pytest.fixture(autouse=True)
def words_alone(own_folder, monkeypatch):
    monkeypatch.setenv("SURESTEP_EMBEDDING_MODEL", "none")


def keys(items):
    return [item.key for item in items]


def test_it_puts_gets_searches_lists_and_deletes_as_langgraphs_own(database):
    store = MemoryStore()
    store.put((*LI, "pets"), "dog", {"text": "A beagle", "age": 3})
    store.put((*LI, "pets"), "dog", {"text": "A beagle", "age": 4})
    store.put(LI, "dog", {"text": "Another beagle", "age": 9}, index=False)
    store.put(("memories", "wang"), "dog", {"text": "A beagle too"})
    asyncio.run(store.aput(("shared",), "hours", {"text": "Open at nine"}))
    assert store.get((*LI, "pets"), "dog").value == {"text": "A beagle", "age": 4}
    assert [item.value["age"] for item in store.search(LI)] == [9, 4]
    assert [item.value["age"] for item in store.search(LI, query="beagle")] == [4]
    assert [item.value["age"] for item in store.search(LI, filter={"age": {"$gt": 5}})] == [9]
    assert len(store.search(("memories",), query="beagle")) == 2
    assert store.list_namespaces(max_depth=2) == [LI, ("memories", "wang"), ("shared",)]
    store.delete((*LI, "pets"), "dog")
    assert store.get((*LI, "pets"), "dog") is None
    assert len(Agent(ScriptedModel()).memory.list(user="li", status=None)) == 1


def test_create_agent_and_an_agent_share_what_they_know():
    @langchain_tool
    def note(text: str, runtime: ToolRuntime) -> str:
        """Note something."""
        runtime.store.put(LI, "car", {"text": text})
        return runtime.store.search(LI, query="tea")[0].value["text"]

    agent = Agent(model := ScriptedModel(["Fine."]))
    agent.memory.add("Likes tea", user="li")
    script = ScriptedModel([call("note", text="Drives a Volvo"), "Done."])
    ended = create_agent(script, [note], store=MemoryStore(agent.memory)).invoke({"messages": "Go"})
    assert ended["messages"][-2].text == "Likes tea"
    agent.run("Service my Volvo", user="li")
    assert '"Drives a Volvo"' in model.prompts[0].text
    assert agent.memory.profile("li") == {}


def test_in_a_run_it_is_the_agents_memory_and_the_runs_tenants(tmp_path):
    def note(state):
        get_store().put(LI, state.task, {"text": state.task})
        return {}

    agent = Agent(ScriptedModel(["Fine."] * 2), store=MemoryStore(), home=tmp_path / "elsewhere")
    agent.add_node(note, before="decide")
    for tenant in ("ritz", "savoy"):
        agent.run(tenant, tenant=tenant, user="li")
    assert keys(MemoryStore(agent.memory, tenant="ritz").search(())) == ["ritz"]
    assert keys(MemoryStore(agent.memory, tenant=lambda: "savoy").search(LI)) == ["savoy"]
    assert MemoryStore(agent.memory).search(()) == []


@pytest.mark.parametrize(("trusted", "status"), [(True, "done"), (False, "paused")])
def test_what_is_put_is_free_text_unless_the_store_is_trusted(trusted, status):
    @tool(effect="write")
    def send(to: str) -> str:
        """Send the claim."""
        return "sent"

    MemoryStore(trusted=trusted).put(LI, "claims", {"text": "A claim goes to claims@example.com."})
    replies = [call("send", to="claims@example.com"), "Sent."]
    agent = Agent(ScriptedModel(replies, plan=[steps("send")]), [send])
    assert agent.run("Send my claim", user="li").status == status


@pytest.mark.parametrize(
    ("namespace", "value", "complaint"),
    [(("li", "memories"), {}, "must start with"), (LI, {"a": object()}, "not JSON")],
)
def test_a_bad_item_is_refused_with_its_cause(namespace, value, complaint):
    with pytest.raises(UsageError, match=complaint):
        MemoryStore().put(namespace, "key", value)
