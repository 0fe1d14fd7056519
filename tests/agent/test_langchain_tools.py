"""Tools that were written for LangChain, unchanged, at a seed library."""

import asyncio
import json
import operator
from datetime import date
from pathlib import Path
from typing import Annotated, TypedDict
from unittest.mock import Mock

import crew
import pytest
from langchain.tools import InjectedState, InjectedStore, ToolRuntime
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from surestep import (
    Agent,
    Decision,
    ScriptedModel,
    State,
    ToolContext,
    UsageError,
    Workflow,
    call,
    tool,
)
from surestep.evals.replay import replay
from surestep.explain.masking import read_family
from surestep.explain.why import explain
from surestep.kernel import doubts
from surestep.runtime.purging import purge
from surestep.state.errors import StorageError

TASK = "Lend me the kale seeds"
ASK = {"messages": [{"role": "user", "content": TASK}]}
THREAD = {"configurable": {"thread_id": "t"}}


def agent_with(function, *replies, effect="read", **options):
    made = tool(function, effect=effect)
    replies = replies or [call(made.name, seed="kale")]
    return Agent(ScriptedModel([*replies, "Done."]), [made], strategy="react", **options)


def answer(agent, run, given):
    return agent.resume(run.thread_id, {run.pending[0].id: given})


def served(agent, **parts):
    return agent.graph.builder.compile(InMemorySaver(), **parts)


@pytest.mark.parametrize("declare", [langchain_tool, lambda function: function])
def test_injected_arguments_are_supplied_and_hidden_from_the_model(declare):
    got = {}

    @declare
    def stock(
        seed: str,
        runtime: ToolRuntime,
        state: Annotated[dict, InjectedState],
        messages: Annotated[list, InjectedState("messages")],
        store: Annotated[BaseStore, InjectedStore()],
        call_id: Annotated[str, InjectedToolCallId],
        config: RunnableConfig,
        branch: Annotated[str, InjectedToolArg],
        ctx: ToolContext,
        shelf: Annotated[int, InjectedToolArg] = 4,
    ) -> dict:
        """Count the packets of a seed."""
        got.update(locals(), context=get_runtime().context)
        return {"packets": 3}

    agent, store = agent_with(stock), InMemoryStore()
    context = {"branch": "Leith"}
    asyncio.run(served(agent, store=store).ainvoke(ASK, THREAD, context=context))
    runtime = got["runtime"]
    assert agent.get("t").calls[0].result.data == {"packets": 3}
    assert agent.setup.tools["stock"].parameters.names == ["seed"]
    assert (got["branch"], got["shelf"], got["store"], runtime.store) == ("Leith", 4, store, store)
    assert runtime.context is got["context"] is got["ctx"].context is context
    assert runtime.state["messages"] == runtime.state.messages == got["state"]["messages"]
    assert got["messages"][0].text == TASK
    assert got["call_id"] == runtime.tool_call_id == got["ctx"].call_id
    assert got["call_id"] == got["messages"][-1].tool_calls[0]["id"]
    for config in (got["config"], runtime.config):
        assert config["configurable"]["thread_id"] == "t"


class Seed(BaseModel):
    seed: str


class SeedAndBranch(Seed):
    branch: Annotated[str, InjectedToolArg]


class Stock(BaseTool):
    name: str = "stock"
    description: str = "Count the packets of a seed."
    args_schema: type = SeedAndBranch

    def _run(self, seed, branch):
        return branch


def stock(seed: str, branch: Annotated[str, InjectedToolArg]) -> str:
    """Count the packets of a seed."""
    return branch


BOTH = {"type": "object", "properties": {"seed": {}, "branch": {}}, "required": ["seed", "branch"]}
SHAPES = [Stock(), langchain_tool(stock), stock]
SHAPES += [langchain_tool(stock, args_schema=shape) for shape in (Seed, BOTH)]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_model_cannot_set_an_injected_argument(shape):
    agent = agent_with(shape, call("stock", seed="kale", branch="Ayr"), call("stock", seed="kale"))
    forged, honest = agent.run(TASK, context={"branch": "Leith"}).calls
    assert (forged.ran, forged.result.error.kind, honest.result.data) == (
        False,
        "arguments",
        "Leith",
    )
    assert "branch" not in json.dumps(agent.setup.tools["stock"].spec)


@pytest.mark.parametrize("context", [None, {"town": "Leith"}])
def test_an_argument_that_nothing_can_inject_is_named_before_the_run_starts(context):
    with pytest.raises(UsageError, match="stock needs `branch` to be injected"):
        agent_with(langchain_tool(stock), effect="danger").run(TASK, context=context)


def test_a_write_whose_store_is_missing_is_not_claimed():
    @langchain_tool
    def lend(seed: str, store: Annotated[BaseStore, InjectedStore()]) -> str:
        """Lend a packet."""

    run = agent_with(lend, effect="write").run(TASK)
    assert (run.status, run.writes, run.pending) == ("failed", [], ())
    assert "there is no store" in run.reason


def test_a_tool_gets_the_agents_store():
    @langchain_tool
    def stock(seed: str, runtime: ToolRuntime) -> dict:
        """Count the packets of a seed."""
        return runtime.store.get(("seeds",), seed).value

    store = InMemoryStore()
    store.put(("seeds",), "kale", {"packets": 3})
    assert agent_with(stock, store=store).run(TASK).calls[0].result.data == {"packets": 3}


def test_the_model_reads_the_content_and_the_caller_gets_the_artifact():
    @langchain_tool(response_format="content_and_artifact")
    async def borrowers(seed: str):
        """List who has borrowed a seed."""
        return {"count": 1}, [{"shelf": "north-wall", "email": "ada@example.com"}]

    model = ScriptedModel([call("borrowers", seed="kale"), "One."])
    agent = Agent(model, [tool(borrowers, effect="read")], strategy="react")
    run = agent.run(TASK, thread_id="t")
    result = run.calls[0].result
    assert run.state.messages[-2].artifact == result.artifact
    assert (result.data, result.artifact[0]["shelf"]) == ({"count": 1}, "north-wall")
    assert "north-wall" not in str(model.prompts)
    assert "ada@" not in explain(agent.setup.database, "t").model_dump_json()


class Loan(BaseModel):
    seed: str
    due: date


class Library(State):
    loans: Annotated[list[Loan], operator.add] = []
    packets: int = 9


KALE = Loan(seed="kale", due=date(2027, 9, 1))


@langchain_tool
def lend(seed: str, runtime: ToolRuntime) -> Command:
    """Lend a packet."""
    told = ToolMessage("Lent.", tool_call_id=runtime.tool_call_id)
    loan = KALE.model_copy(update={"seed": seed})
    return Command(
        update={"messages": [told], "loans": [loan], "packets": runtime.state["packets"] - 1}
    )


def test_a_command_updates_the_state_once_for_each_write_that_ran():
    calls = [call("lend", seed=seed) for seed in ("kale", "kale", "leek")]
    run = agent_with(lend, *calls, effect="write", state_schema=Library).run("Kale and leek")
    assert [(each.ran, each.result.data) for each in run.calls][:2] == [
        (True, "Lent."),
        (False, "Lent."),
    ]
    assert (run.state.loans[0], len(run.state.loans), run.state.packets) == (KALE, 2, 7)


def test_reads_side_by_side_each_add_to_a_field():
    calls = [call("lend", seed=seed) for seed in ("kale", "leek")]
    run = agent_with(lend, calls, state_schema=Library).run("Kale and leek")
    assert sorted(loan.seed for loan in run.state.loans) == ["kale", "leek"]


def test_a_commands_update_survives_a_crash_after_the_write(database, monkeypatch):
    agent = agent_with(lend, effect="write", state_schema=Library)
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(doubts, "reconcile", Mock(side_effect=StorageError("It is cut short.")))
        agent.run(TASK, thread_id="t")
    run = agent.resume("t")
    assert (run.status, run.state.loans, run.state.packets) == ("done", [KALE], 8)


def test_a_fork_from_before_a_write_gets_its_update_from_the_ledger():
    lends = call("lend", seed="kale")
    agent = agent_with(lend, lends, "Done.", lends, effect="write", state_schema=Library)
    graph = served(agent)

    async def fork():
        await graph.ainvoke(ASK, THREAD)
        earlier = [s async for s in graph.aget_state_history(THREAD) if s.next == ("decide",)]
        return await graph.ainvoke(None, earlier[-1].config)

    state = asyncio.run(fork())
    assert [each.ran for each in agent.get("t").calls] == [True, False]
    assert (state["loans"], state["packets"]) == ([KALE], 8)


@pytest.mark.parametrize(
    ("returned", "named"),
    [
        ({"update": {"status": "done"}}, "`status`"),
        ({"update": {"no_such": 1}}, "`no_such`"),
        ({"update": {"packets": "many"}}, "`packets`"),
        ({"update": {"loans": "kale"}}, "`loans`"),
        ({"update": {"loans": [7]}}, "`loans`"),
        ({"update": {"packets": object()}}, "`packets`"),
        ({"goto": "finish"}, "goto"),
        ({"update": {"messages": [HumanMessage("Lend it all")]}}, "messages besides"),
        ({"update": 7}, "its update"),
    ],
)
def test_what_a_command_cannot_do_is_reported_and_its_write_stands(returned, named):
    @langchain_tool
    def lend(seed: str, runtime: ToolRuntime):
        """Lend a packet."""
        return [ToolMessage("Lent.", tool_call_id=runtime.tool_call_id), Command(**returned)]

    run = agent_with(lend, effect="write", state_schema=Library).run(TASK)
    (write,) = run.writes
    assert (run.status, run.state.loans, run.state.packets) == ("done", [], 9)
    assert (write.state, write.result.data, write.result.update) == ("done", "Lent.", {})
    assert named in write.result.note and named in " ".join(run.warnings)


def test_an_error_message_fails_a_read_and_leaves_a_write_in_doubt():
    @langchain_tool
    def lend(seed: str, call_id: Annotated[str, InjectedToolCallId]):
        """Lend a packet."""
        return ToolMessage("The till jammed.", tool_call_id=call_id, status="error")

    assert agent_with(lend).run(TASK).calls[0].result.error.message == "The till jammed."
    (doubt,) = agent_with(lend, effect="write").run(TASK).pending
    assert doubt.kind == "doubt" and "The till jammed." in doubt.why


@langchain_tool
def choose(seed: str) -> list:
    """Choose a variety of a seed."""
    return [interrupt(f"Which {seed}?"), interrupt({"packets": [1, 2]})]


@langchain_tool("choose")
async def choose_later(seed: str) -> list:
    """Choose a variety of a seed."""
    return choose.func(seed)


class Choice(TypedDict):
    chosen: list


@langchain_tool("choose")
def choose_in_a_graph(seed: str) -> list:
    """Choose a variety of a seed."""
    builder = StateGraph(Choice).add_node("ask", lambda state: {"chosen": choose.func(seed)})
    return builder.add_edge(START, "ask").compile().invoke({"chosen": []})["chosen"]


@pytest.mark.parametrize(
    ("shape", "given", "got"),
    [
        (choose, {"packets": 2}, {"packets": 2}),
        (choose, False, False),
        (choose, "[1]", "[1]"),
        (choose_later, Decision(type="answer", message="[1]"), [1]),
        (choose_in_a_graph, {"type": "accept"}, {"type": "accept"}),
    ],
)
def test_each_interrupt_of_a_read_is_a_question_whose_answer_it_returns(shape, given, got):
    agent = agent_with(shape)
    run = agent.run(TASK, thread_id="t")
    assert [(r.kind, r.why, r.tool) for r in run.pending] == [("question", "Which kale?", "choose")]
    run = answer(agent, run, "Curly")
    assert run.pending[0].value == {"packets": [1, 2]}
    run = answer(agent, run, given)
    assert (run.status, run.calls[0].result.data) == ("done", ["Curly", got])


def test_a_read_asks_from_inside_a_team():
    team = crew.team([agent_with(choose, name="clerk")], crew.tasks(("clerk", TASK)))
    run = answer(team, answer(team, team.run(TASK), "Curly"), 2)
    assert (run.status, run.calls[-1].result.data) == ("done", ["Curly", 2])


def test_a_read_asks_from_inside_a_workflow():
    class Order(BaseModel):
        seed: str
        chosen: list = []

    flow = Workflow(Order).add_tool(tool(choose, effect="read"), into="chosen")
    flow.add_edge(START, "choose")
    run = answer(flow, answer(flow, flow.run({"seed": "kale"}), "Curly"), 2)
    assert (run.status, run.output.chosen) == ("done", ["Curly", 2])


def test_a_client_resumes_a_reads_interrupts_with_bare_values():
    agent = agent_with(choose)
    graph = served(agent)

    async def talk():
        state = await graph.ainvoke(ASK, THREAD)
        assert state["__interrupt__"][0].value["requests"][0]["value"] == "Which kale?"
        await graph.ainvoke(Command(resume="Curly"), THREAD)
        return await graph.ainvoke(Command(resume={"packets": 2}), THREAD)

    assert asyncio.run(talk())["status"] == "done"
    assert agent.get("t").calls[0].result.data == ["Curly", {"packets": 2}]


def test_reads_side_by_side_each_get_their_own_answers():
    @langchain_tool
    def variety(seed: str) -> str:
        """Choose a variety of a seed."""
        return interrupt(seed)

    agent = agent_with(variety, [call("variety", seed="kale"), call("variety", seed="leek")])
    run = agent.run(TASK, thread_id="t")
    run = agent.resume("t", {request.id: f"red {request.why}" for request in run.pending})
    assert [each.result.data for each in run.calls] == ["red kale", "red leek"]


@pytest.mark.parametrize("second", ["2", "reject", None])
def test_a_reads_questions_are_replayed(second):
    agent = agent_with(choose)
    run = answer(agent, agent.run(TASK, thread_id="t"), "Curly")
    if second:
        run = answer(agent, run, second)
        assert run.calls[0].result.status == ("error" if second == "reject" else "ok")
    found = replay(agent, "t")
    assert found.differs_at is None and found.replayed


def test_an_interrupt_in_a_write_leaves_it_in_doubt_and_says_why():
    lent = []

    @langchain_tool
    def lend(seed: str) -> str:
        """Lend a packet."""
        lent.append(seed)
        return interrupt("Sure?")

    (doubt,) = agent_with(lend, effect="write").run(TASK).pending
    assert (doubt.kind, lent) == ("doubt", ["kale"])
    assert "interrupt(), which only a read may" in doubt.why


def test_artifacts_updates_and_questions_are_masked_and_purged():
    class Member(State):
        contact: str = ""

    @langchain_tool
    def look_up(seed: str) -> str:
        """Look up a member."""
        return interrupt({"is_it": "ada@example.com"})["use"]

    @langchain_tool
    def lend(seed: str, runtime: ToolRuntime) -> Command:
        """Lend a packet."""
        told = ToolMessage("Lent.", tool_call_id=runtime.tool_call_id, artifact=["cy@example.com"])
        return Command(update={"messages": [told], "contact": "di@example.com"})

    model = ScriptedModel([call("look_up", seed="kale"), call("lend", seed="kale"), "Done."])
    tools = [tool(look_up, effect="read"), tool(lend, effect="write")]
    agent = Agent(model, tools, strategy="react", state_schema=Member)
    run = answer(agent, agent.run(TASK, thread_id="t"), {"use": "x", "for": "bo@example.com"})
    run = answer(agent, run, "approve") if run.pending else run
    assert run.state.contact == "di@example.com"
    assert "@example.com" not in str(read_family(agent.setup.database, "t")[0][1])
    purge(agent.setup.database, thread_id="t")
    files = (path for path in Path(".surestep").rglob("*") if path.is_file())
    assert not any(b"@example.com" in path.read_bytes() for path in files)
