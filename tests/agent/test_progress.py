"""`ctx.progress`, in each stream."""

import asyncio
import threading

import crew
import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel

from surestep import Agent, ScriptedModel, ToolContext, Workflow, call, tool
from surestep.storage import journal


@tool(effect="read")
def scan(ctx: ToolContext) -> int:
    """Scan the archive's boxes."""
    helper = threading.Thread(target=ctx.progress, args=["3 of 8"])
    helper.start()
    helper.join()
    return 8


@tool(effect="write", name="scan")
async def scan_later(ctx: ToolContext) -> int:
    """Scan the archive's boxes."""
    ctx.progress("3 of 8")
    return 8


def agent_with(each):
    model = ScriptedModel([call("scan"), "Scanned."])
    return Agent(model, [each], name="scanner", strategy="react")


def team():
    return crew.team([agent_with(scan)], crew.tasks(("scanner", "Scan the boxes")))


class Boxes(BaseModel):
    count: int = 0


def workflow():
    flow = Workflow(Boxes, name="archive")
    flow.add_tool(scan, lambda state: {}, into="count")
    flow.add_edge("__start__", "scan")
    return flow


HOSTS = [lambda: agent_with(scan), lambda: agent_with(scan_later), team, workflow]


def told(updates):
    return [(u.tool, u.text) for u in updates if getattr(u, "kind", "") == "progress"]


@pytest.mark.parametrize("make", HOSTS)
def test_progress_reaches_the_runners_stream_and_is_not_stored(make):
    host = make()
    updates = list(host.stream({} if make is workflow else "Scan the boxes", thread_id="t"))
    assert (told(updates), updates[-1].status) == ([("scan", "3 of 8")], "done")
    assert "3 of 8" not in str(host.setup.database.read(journal.entries, "t"))


@pytest.mark.parametrize("make", HOSTS)
def test_progress_reaches_the_graphs_custom_stream(make):
    async def chunks():
        given = {"goal": "{}" if make is workflow else "Scan the boxes"}
        return [chunk async for chunk in make().graph.astream(given, stream_mode="custom")]

    (chunk,) = asyncio.run(chunks())
    assert (chunk["kind"], chunk["tool"], chunk["text"]) == ("progress", "scan", "3 of 8")


def test_what_a_langchain_tool_streams_is_progress_under_the_runner():
    @langchain_tool
    def scan(runtime: ToolRuntime) -> int:
        """Scan the archive's boxes."""
        runtime.stream_writer({"box": 3})
        return 8

    assert told(agent_with(tool(scan, effect="read")).stream("Scan")) == [("scan", '{"box": 3}')]


def test_progress_is_harmless_after_the_run_and_in_a_unit_test():
    kept, said = [], []

    @tool(effect="read", name="scan")
    def keep(ctx: ToolContext) -> None:
        """Scan the archive's boxes."""
        kept.append(ctx)

    async def follow():
        return [update async for update in agent_with(keep).astream("Scan")]

    updates = asyncio.run(follow())
    kept[0].progress("late")
    assert (told(updates), scan(ToolContext(thread_id="t"))) == ([], 8)
    ToolContext(thread_id="t", on_progress=said.append).progress("box " * 10_000)
    assert 900 < len(said[0]) <= 1_000
