"""What a process holds and stores grows no faster than its work."""

import asyncio
import gc
import sqlite3
import threading

from langgraph.checkpoint.memory import InMemorySaver

from surestep import Agent, ScriptedModel, call, tool
from surestep.kernel.origins.sightings import Sightings
from surestep.state.record import Record
from surestep.storage import threads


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
    channel = agent.graph.channels["messages"]
    assert channel.from_checkpoint([None] * 30).snapshot_frequency == 100
    assert channel.from_checkpoint([None] * 3000).snapshot_frequency == 1000
    for number in range(102):
        run = agent.run(f"Question {number}", thread_id="t")
    saved = sqlite3.connect(".surestep/surestep.db").execute("SELECT checkpoint FROM checkpoints")
    assert 1 <= sum(blob.count(b"Question") > 50 for (blob,) in saved) <= 2
    assert len(run.state.messages) == 204


def served(agent):
    return agent.graph.copy({"checkpointer": InMemorySaver()})


def test_a_served_run_takes_its_lease_once_and_leaves_it_free(shop, monkeypatch):
    acquire, taken = threads.acquire, []
    monkeypatch.setattr("surestep.storage.session.LINGER_SECONDS", 60)
    monkeypatch.setattr(threads, "acquire", lambda *given: taken.append(1) or acquire(*given))
    agent = shop.agent(call("get_order", order_id="A-1042"), "It is 59.")
    state = served(agent).invoke({"goal": "Look up A-1042"}, {"configurable": {"thread_id": "t"}})
    assert (state["status"], len(taken)) == ("done", 1)
    assert not agent.setup.database.read(threads.is_held, "t")
