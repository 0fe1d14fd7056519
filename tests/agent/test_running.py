import asyncio
import threading
from datetime import date

import pytest
from langchain_core.messages import AIMessage
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, steps

from surestep import Agent, Run, ScriptedModel, UsageError, call, tool


def test_a_run_that_goes_well_costs_one_model_call_more_than_a_bare_loop(shop):
    agent = shop.agent(LOOK_UP, MOVE, "Moved.", plan=[steps("get_order", "set_address")])
    run = agent.run(TASK)
    assert (run.status, run.answer, run.reason) == ("done", "Moved.", "")
    assert (run.usage.steps, run.usage.model_calls) == (3, 4)
    assert [step.status for step in run.plan] == ["done", "done"]
    assert [write.tool for write in run.writes] == ["set_address"]


def test_each_prompt_starts_with_the_one_before(shop):
    shop.agent(LOOK_UP, MOVE, "Moved.", plan=[steps("get_order", "set_address")]).run(TASK)
    first, second, third = shop.prompts()
    assert second.messages[: len(first.messages)] == first.messages
    assert third.messages[: len(second.messages)] == second.messages
    assert first.tools == third.tools


def test_the_prompt_carries_the_date_and_the_user_and_marks_results_as_data(shop):
    shop.agent(LOOK_UP, "59.", instructions="Be brief.").run(TASK, user="li")
    system, *_, result = shop.prompts()[-1].messages
    assert all(part in system.text for part in (str(date.today()), "li", "Be brief."))
    assert result.text == '{"status":"ok","data":{"order_id":"A-1042","total":59}}'


def test_a_follow_up_continues_the_thread_without_a_new_plan(shop):
    agent = shop.agent(LOOK_UP, "59.", "Yes.", plan=[steps("get_order")])
    agent.run("What did A-1042 cost?", thread_id="t")
    run = agent.run("Sure?", thread_id="t")
    assert (run.answer, run.number, run.usage.model_calls) == ("Yes.", 2, 1)
    assert '"total":59' in shop.prompts()[-1].text


def test_chinese_stays_readable(shop):
    shop.orders["订单一"] = 12
    run = shop.agent(call("get_order", order_id="订单一"), "总价是12元。").run("订单一多少钱？")
    assert run.answer == "总价是12元。"
    assert '"order_id":"订单一"' in shop.prompts()[-1].text
    assert '"订单一"' in run.report


@pytest.mark.parametrize(
    ("goal", "options", "cause"),
    [
        ("  ", {}, "empty"),
        (None, {}, "text or a Goal"),
        ({"task": "x"}, {}, "text or a Goal"),
        ("x" * 200_001, {}, "200000"),
        ("hi", {"user": 7}, "user must be text"),
        ("hi", {"user": "zhao"}, "another user"),
        ("hi", {"user": None}, "another user"),
        ("hi", {"thread_id": ""}, "thread_id must be text"),
    ],
    ids=range(8),
)
def test_bad_input_is_refused_and_leaves_the_thread_usable(shop, goal, options, cause):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.")
    paused = agent.run(TASK, thread_id="t", user="li")
    with pytest.raises(UsageError, match=cause):
        agent.run(goal, **{"thread_id": "t", "user": "li"} | options)
    assert approve(agent, paused).status == "done"
    assert len(shop.refunds) == 1


def test_resuming_a_thread_that_does_not_exist_says_so(shop):
    with pytest.raises(UsageError, match="no thread nope"):
        shop.agent().resume("nope")


def test_resuming_a_finished_run_changes_nothing(shop):
    agent = shop.agent(MOVE, "Moved.")
    run = agent.run(TASK)
    assert agent.resume(run.thread_id) == run == agent.get(run.thread_id)


def test_with_no_model_the_run_fails_with_one_line():
    run = Agent().run("Hello")
    assert run.status == "failed"
    assert "SURESTEP_MODEL" in run.reason and "\n" not in run.reason


def test_a_failed_run_carries_on_from_where_it_failed(shop):
    run = shop.agent(MOVE).run(TASK)
    assert run.status == "failed"
    run = shop.agent("Moved.").resume(run.thread_id)
    assert (run.status, run.answer, len(shop.addresses)) == ("done", "Moved.", 1)


def test_the_sync_api_works_inside_a_running_loop_and_beside_the_async_one(shop):
    agent = shop.agent("One.", "Two.", "Three.")

    async def both():
        return agent.run("1", thread_id="t").answer, (await agent.arun("2", thread_id="t")).answer

    assert asyncio.run(both()) == ("One.", "Two.")
    assert asyncio.run(agent.arun("3", thread_id="t")).answer == "Three."


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_can_run_another_agent(is_async):
    inner = Agent(ScriptedModel(["Inner."]))

    def ask() -> str:
        return inner.run("Hi", thread_id="inner").answer

    async def aask() -> str:
        return ask()

    asking = tool(aask if is_async else ask, effect="read", name="ask")
    run = Agent(ScriptedModel([call("ask"), "Outer."]), [asking]).run("Go")
    assert (run.answer, run.calls[0].result.data) == ("Outer.", "Inner.")


def test_a_stream_gives_events_then_text_then_the_run(shop):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded in full.", plan=[steps("get_order", "refund")])
    *events, paused = agent.stream(TASK)
    kinds = [event.kind for event in events]
    assert kinds.index("planned") < kinds.index("answered") < kinds.index("requested")
    decisions = {paused.pending[0].id: "approve"}
    *events, run = agent.stream(thread_id=paused.thread_id, decisions=decisions)
    assert "".join(e.text for e in events if e.kind == "text") == "Refunded in full."
    assert isinstance(run, Run) and run.status == "done"


def test_a_stream_that_is_abandoned_leaves_the_run_resumable(shop):
    release = threading.Event()

    def slow(_):
        release.wait(10)
        return "Done."

    agent = Agent(ScriptedModel(slow))
    updates = agent.stream("Go", thread_id="t")
    next(updates)
    updates.close()
    release.set()
    assert agent.resume("t").answer == "Done."


def test_empty_and_repeated_call_ids_each_get_their_own_result(shop):
    calls = [
        {"name": "get_order", "args": {"order_id": order}, "id": key}
        for order, key in [("A-1042", "same"), ("B-2077", "same"), ("A-1042", "")]
    ]
    shop.agent(AIMessage("", tool_calls=calls), "Done.").run("A-1042, B-2077?")
    *_, asked, one, two, three = shop.prompts()[-1].messages
    ids = [made["id"] for made in asked.tool_calls]
    assert len(set(ids)) == 3
    assert {one.tool_call_id, two.tool_call_id, three.tool_call_id} == set(ids)


def test_many_runs_share_one_agent(shop):
    def reply(messages):
        return "Moved." if messages[-1].type == "tool" else MOVE

    agent = Agent(ScriptedModel(reply), shop.tools(), strategy="react")

    async def all_of_them():
        return await asyncio.gather(*(agent.arun(TASK) for _ in range(30)))

    assert {run.status for run in asyncio.run(all_of_them())} == {"done"}
    assert len(shop.addresses) == 30


def test_the_bare_graph_can_be_invoked_and_streamed_without_a_loop(shop):
    graph = shop.agent(LOOK_UP, "It cost 59.", "Hello.").graph
    assert graph.invoke({"messages": [("user", TASK)]})["answer"] == "It cost 59."
    assert [next(iter(update)) for update in graph.stream({"goal": "Hi"})][-1] == "finish"


def test_a_run_prints_as_its_status_and_what_it_has_or_waits_for(shop):
    agent = shop.agent(LOOK_UP, call("refund", order_id="A-1042", amount=59), "Paid.")
    run = agent.run(TASK, thread_id="t")
    assert str(run) == f"Thread t is paused.\n{run.pending[0].id}: refund always needs approval."
    with pytest.raises(UsageError, match="thread_id must be text, not Run"):
        agent.resume(run)
    assert str(agent.resume("t", {run.pending[0].id: "approve"})) == "Thread t is done.\nPaid."
