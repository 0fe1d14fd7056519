"""What a process holds and stores grows no faster than its work."""

import asyncio
import gc
import sqlite3
import threading
from contextlib import AsyncExitStack

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from surestep import Agent, ScriptedModel, call, tool
from surestep.kernel.origins.sightings import Sightings
from surestep.memory.history import History
from surestep.state.record import Record
from surestep.storage import session, threads


def in_turn(*replies):
    return ScriptedModel(lambda messages: replies[sum(m.type == "ai" for m in messages)])


def test_runs_at_once_share_one_thread_for_their_leases():
    waiting, counts = asyncio.Barrier(12), []

    @tool(effect="read")
    async def meet() -> None:
        """Wait for the others."""
        await waiting.wait()
        counts.append(sum(each.name == "surestep-lease" for each in threading.enumerate()))

    agent = Agent(in_turn(call("meet"), "Met."), [meet], memory=False)

    async def all_at_once():
        return await asyncio.gather(*(agent.arun("Meet them") for _ in range(12)))

    before = sum(each.name == "surestep-lease" for each in threading.enumerate())
    assert {run.status for run in asyncio.run(all_at_once())} == {"done"}
    assert max(counts) <= before + 1


def test_a_large_result_is_indexed_off_the_event_loop_and_not_kept_after_later_runs(monkeypatch):
    read, places = Sightings.read, set()
    monkeypatch.setattr(
        Sightings, "read", lambda *given: places.add(threading.current_thread()) or read(*given)
    )
    pages = tool(lambda: ["many words " * 100] * 500, name="pages", effect="read")
    agent = Agent(in_turn(call("pages"), "Read."), [pages], memory=False)
    for number in range(3):
        asyncio.run(agent.arun("Read it", thread_id=f"large-{number}"))
    gc.collect()
    kept = [each.thread_id for each in gc.get_objects() if type(each) is Record]
    assert [name for name in kept if name.startswith("large-")] == ["large-2"]
    assert places and threading.current_thread() not in places


def test_a_long_thread_is_saved_whole_ever_less_often():
    agent = Agent(ScriptedModel(lambda _: "Yes."), memory=False)
    for number in range(60):
        run = agent.run(f"Question {number}", thread_id="t")
    saved = sqlite3.connect(".surestep/surestep.db").execute("SELECT checkpoint FROM checkpoints")
    assert 60 < sum(blob.count(b"Question") for (blob,) in saved) < 4 * 60
    assert len(run.state.messages) == 120


def test_the_next_message_neither_loads_nor_looks_up_the_earlier_ones(monkeypatch):
    agent = Agent(model := ScriptedModel(lambda _: "Yes."), memory=False)
    for number in range(10):
        agent.run(f"Question {number}", thread_id="t")
    find, found = History.find, []
    monkeypatch.setattr(History, "find", lambda *given: found.append(1) or find(*given))
    monkeypatch.delattr(SqliteSaver, "get_delta_channel_history")
    monkeypatch.delattr(BaseCheckpointSaver, "get_delta_channel_history")
    agent.run("Question 10", thread_id="t")
    assert len(found) < 10
    assert len(model.prompts[-1].messages) == 22


def test_a_change_to_a_runs_state_does_not_change_its_thread():
    agent = Agent(model := ScriptedModel(lambda _: "Yes."), memory=False)
    agent.run("Is it open?", thread_id="t").state.messages[1].content = "No."
    run = agent.run("Really?", thread_id="t")
    assert model.prompts[-1].messages[2].text == run.state.messages[1].text == "Yes."


def test_a_thread_that_two_agents_take_turns_at_keeps_every_message(database):
    agents = [Agent(ScriptedModel(lambda _: "Yes."), memory=False) for _ in range(2)]
    for number in range(6):
        run = agents[number % 3 == 2].run(f"Question {number}", thread_id="t")
    assert [m.text for m in run.state.messages[::2]] == [f"Question {n}" for n in range(6)]
    assert agents[0].get("t").state.messages == run.state.messages


def test_an_early_message_that_a_node_changes_in_place_is_shown_as_changed():
    def redact(state):
        if len(state.messages) < 9:
            return {}
        state.messages[1].content = "[removed]"
        return {"messages": [state.messages[1]]}

    agent = Agent(model := ScriptedModel(lambda _: "Yes."), memory=False)
    agent.add_node(redact, before="decide")
    for number in range(5):
        agent.run(f"Question {number}", thread_id="t")
    assert [prompt.messages[2].text for prompt in model.prompts[-2:]] == ["Yes.", "[removed]"]


def served(agent):
    return agent.graph.copy({"checkpointer": InMemorySaver()})


def test_a_served_run_takes_its_lease_once_and_leaves_it_free(shop, monkeypatch):
    acquire, taken = threads.acquire, []
    monkeypatch.setattr(session, "LINGER_SECONDS", 60)
    monkeypatch.setattr(session, "LONGEST_LINGER", 60)
    monkeypatch.setattr(threads, "acquire", lambda *given: taken.append(1) or acquire(*given))
    agent = shop.agent(call("get_order", order_id="A-1042"), "It is 59.")
    state = served(agent).invoke({"goal": "Look up A-1042"}, {"configurable": {"thread_id": "t"}})
    assert (state["status"], len(taken)) == ("done", 1)
    assert not agent.setup.database.read(threads.is_held, "t")


def test_a_busy_process_keeps_a_lease_for_a_step_that_waits_its_turn(shop, monkeypatch):
    acquire, taken = threads.acquire, []
    monkeypatch.setattr(session, "LONGEST_LINGER", 60)
    monkeypatch.setattr(
        threads, "acquire", lambda *given: taken.append(given[1]) or acquire(*given)
    )
    agent = shop.agent("Hello.")
    graph, config = served(agent), {"configurable": {"thread_id": "t"}}

    async def among_others():
        async with AsyncExitStack() as others:
            for number in range(40):
                await others.enter_async_context(session.hold(agent.setup.database, str(number)))
            await graph.ainvoke({"goal": "Hi"}, config, interrupt_before=["decide"])
            await asyncio.sleep(3 * session.LINGER_SECONDS)
            return await graph.ainvoke(None, config)

    assert (asyncio.run(among_others())["status"], taken.count("t")) == ("done", 1)
