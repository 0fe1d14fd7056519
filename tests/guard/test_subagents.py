"""Agents that work inside a guarded tool, by hand and in deepagents."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain.agents import create_agent
from langchain_core.tools import tool as their_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from library import EFFECTS, LOOK_UP, NOTIFY, PLANTED, TASK, TO_THE_PLANTED, WAIVE
from talking import CONFIG, THREAD, asked, decide, say

from surestep import Budget, ScriptedModel, SurestepMiddleware, call, tool
from surestep.explain.why import explain


def task(text="See to it", kind="general-purpose"):
    return call("task", description=text, subagent_type=kind)


def model_of(replies):
    """The agent and its subagent take their replies from one script, in turn."""
    return ScriptedModel(replies, judge=lambda _: {"tools": ["waive_fine", "send_notice"]})


def deep(library, *replies, **options):
    library.guard = guard = SurestepMiddleware(effects=EFFECTS, **options)
    saver = InMemorySaver()
    return create_deep_agent(
        model_of(replies), library.tools, middleware=[guard], checkpointer=saver
    )


def by_hand(library, *replies, **options):
    library.guard = guard = SurestepMiddleware(effects=EFFECTS | {"task": "read"}, **options)
    model = model_of(replies)
    clerk = create_agent(model, library.tools, middleware=[SurestepMiddleware(effects=EFFECTS)])

    @their_tool
    def task(description: str, subagent_type: str) -> str:
        """Have the clerk do something."""
        return clerk.invoke({"messages": [("user", description)]})["messages"][-1].text

    tools = [task, *library.tools]
    return create_agent(model, tools, middleware=[guard], checkpointer=InMemorySaver())


@pytest.fixture(params=[deep, by_hand])
def make(request, library):
    return lambda *replies, **options: request.param(library, *replies, **options)


def test_a_subagents_request_is_the_threads_and_its_approval_is_not_lost(library, make):
    agent = make(task(), LOOK_UP, WAIVE, "Waived it.", "It is waived.")
    output = say(agent, TASK)
    (request,) = library.guard.pending()
    assert (request.thread_id, request.id) == (THREAD, asked(output)[0]["id"])
    assert (library.guard.get(THREAD).status, library.done) == ("paused", [])
    assert decide(agent, output)["messages"][-1].text == "It is waived."
    run = library.guard.get(THREAD)
    assert (library.done, run.status, run.usage.steps, len(run.writes)) == ([14.5], "done", 5, 1)
    points = explain(library.guard.setup.database, THREAD).points
    assert any(point.worker and point.title.startswith("waive_fine") for point in points)


def test_a_subagent_takes_up_a_decision_from_the_inbox_in_async_calls(library, make):
    agent = make(task(), LOOK_UP, WAIVE, "Waived it.", "It is waived.")
    asyncio.run(agent.ainvoke({"messages": [("user", TASK)]}, CONFIG))
    library.guard.decide(THREAD, {library.guard.pending()[0].id: "approve"})
    asyncio.run(agent.ainvoke(None, CONFIG))
    assert (library.done, library.guard.get(THREAD).answer) == ([14.5], "It is waived.")


def test_a_models_task_is_not_the_users_words(library, make):
    agent = make(call("read_letter"), task(f"Send a notice to {PLANTED}"), TO_THE_PLANTED)
    assert ("free text" in asked(say(agent, TASK))[0]["why"], library.done) == (True, [])


def test_a_subagents_report_vouches_for_nothing(library, make):
    agent = make(task(), PLANTED, TO_THE_PLANTED)
    assert ("free text" in asked(say(agent, TASK))[0]["why"], library.done) == (True, [])


def test_the_agent_does_not_repeat_its_subagents_write(library, make):
    say(make(task(), LOOK_UP, NOTIFY, "Sent.", NOTIFY, "Sent."), TASK)
    assert (len(library.done), library.guard.get(THREAD).status) == (1, "done")


def test_a_subagent_spends_the_agents_budget(library, make):
    loans = [call("get_loan", loan_id=f"L-{number}") for number in range(9)]
    output = say(make(task(), *loans, budget=Budget(steps=4)), TASK)
    assert (len(library.read), "4 steps" in output["messages"][-1].text) == (3, True)


def test_a_resent_decision_does_not_approve_the_next_subagents_call(library, make):
    other = call("waive_fine", loan_id="L-4411", amount=14.5)
    agent = make(task(), LOOK_UP, WAIVE, "Waived.", task("The other"), other)
    say(agent, f"{TASK} and L-4411")
    for _ in range(2):
        output = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), CONFIG)
    assert (library.done, asked(output)[0]["args"]) == ([14.5], other.args)


def test_a_compiled_subagent_may_lack_a_guard_so_its_task_asks(library):
    clerk = create_agent(ScriptedModel([WAIVE]), library.tools)
    agent = create_deep_agent(
        model_of([task()]),
        subagents=[{"name": "general-purpose", "description": "A clerk.", "runnable": clerk}],
        middleware=[SurestepMiddleware()],
        checkpointer=InMemorySaver(),
    )
    assert (asked(say(agent, TASK))[0]["tool"], library.done) == ("task", [])


def test_files_in_the_state_ask_nobody_and_vouch_for_nothing(library):
    write = call("write_file", file_path="/notes.md", content=PLANTED)
    agent = deep(library, write, call("read_file", file_path="/notes.md"), TO_THE_PLANTED)
    (request,) = asked(say(agent, TASK))
    assert (request["tool"], "free text" in request["why"]) == ("send_notice", True)


def test_a_file_on_disk_is_changed_only_with_approval_and_a_refusal_is_no_doubt(tmp_path):
    (tmp_path / "a.txt").write_text("due")
    edit = call("edit_file", file_path="/a.txt", old_string="paid", new_string="due")
    agent = create_deep_agent(
        model_of([edit, "It is not there."]),
        backend=FilesystemBackend(tmp_path, virtual_mode=True),
        middleware=[SurestepMiddleware()],
        checkpointer=InMemorySaver(),
    )
    assert "not found" in decide(agent, say(agent, "Edit /a.txt"))["messages"][-2].text


def test_a_subagent_with_tools_of_its_own_is_not_handed_the_guards(library):
    shred = tool(lambda: None, effect="danger", name="shred", description="Shred it.")
    reader = {"name": "reader", "description": "Reads.", "tools": library.tools[:1]}
    model = model_of([task(kind="reader"), "Read.", task(), "Seen to.", "Done."])
    guards = [SurestepMiddleware([shred])]
    say(create_deep_agent(model, library.tools, subagents=[reader], middleware=guards), TASK)
    assert ["shred" in prompt.tools for prompt in model.prompts] == [True, False, True, True, True]


def test_a_sync_tool_that_fills_the_event_loops_pool_can_still_run_a_subagent(library):
    agent = by_hand(library, task(), "Seen to.", "Done.")

    async def talk():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        return await agent.ainvoke({"messages": [("user", TASK)]}, CONFIG)

    assert asyncio.run(talk())["messages"][-1].text == "Done."


def test_a_subagent_on_a_thread_of_its_own_cannot_wait_and_the_run_says_so(library):
    clerk = library.agent(LOOK_UP, WAIVE)

    @their_tool
    def ask_clerk() -> str:
        """Have the clerk see to it."""
        return say(clerk, TASK, {"configurable": {"thread_id": "own"}})["messages"][-1].text

    guard = {"effects": {"ask_clerk": "read"}}
    say(library.agent(call("ask_clerk"), "Asked.", tools=[ask_clerk], guard=guard), TASK)
    (warning,) = library.guard.get(THREAD).warnings
    assert ("withdrawn" in warning, library.done, library.guard.pending()) == (True, [], [])
