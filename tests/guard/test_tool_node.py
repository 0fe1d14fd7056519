"""What is particular to a graph made by hand."""

import asyncio
import threading

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send
from library import EFFECTS, LETTER, LOOK_UP, NOTIFY, TASK, TO_THE_PLANTED, WAIVE
from talking import CONFIG, THREAD, asked, by_hand, decide, say

from surestep import RunStopped, ScriptedModel, SurestepToolNode, UsageError, call
from surestep.storage.session import hold


def graph_of(library, *replies, saver=InMemorySaver, **options):
    library.guard = SurestepToolNode(library.tools, effects=EFFECTS, **options)
    return by_hand(ScriptedModel(replies), library.guard, saver and saver())


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reply_pauses_once_and_its_writes_run_once(library, is_async):
    other = call("waive_fine", loan_id="L-4411", amount=14.5)
    graph = graph_of(library, LOOK_UP, [NOTIFY, WAIVE, other], "Done.")
    invoke = (lambda *given: asyncio.run(graph.ainvoke(*given))) if is_async else graph.invoke
    assert len(asked(invoke({"messages": [("user", f"{TASK} and L-4411")]}, CONFIG))) == 2
    output = invoke(Command(resume={"decisions": [{"type": "approve"}] * 2}), CONFIG)
    assert library.done == [NOTIFY.args["email"], 14.5, 14.5]
    assert [message.text for message in output["messages"][-4:]] == [
        "sent",
        "waived",
        "waived",
        "Done.",
    ]


def test_a_stale_decision_does_not_pass_to_the_request_that_took_its_place(library):
    other = call("waive_fine", loan_id="L-4411", amount=14.5)
    graph = graph_of(library, LOOK_UP, [WAIVE, other], "Done.")
    (pause,) = say(graph, f"{TASK} and L-4411")["__interrupt__"]
    library.guard.decide(THREAD, {pause.value["requests"][0]["id"]: "reject"})
    graph.invoke(None, CONFIG)
    output = graph.invoke(Command(resume={pause.id: {"decisions": [{"type": "approve"}]}}), CONFIG)
    assert (library.done, asked(output)[0]["args"]) == ([], other.args)


def test_each_message_that_opened_a_turn_is_the_users(library):
    graph = graph_of(library, "Noted.", call("send_notice", email="li@home.example"), "Sent.")
    say(graph, "My address is li@home.example")
    say(graph, "Send me a notice")
    assert (library.done, library.guard.get(THREAD).status) == (["li@home.example"], "done")


@pytest.mark.parametrize("after", [START, "tools"])
def test_a_human_message_that_a_node_adds_is_free_text(library, after):
    model = ScriptedModel([LOOK_UP, TO_THE_PLANTED])
    builder = StateGraph(MessagesState).add_edge(after, "retrieve").add_edge("retrieve", "model")
    builder.add_node("retrieve", lambda state: {"messages": [HumanMessage(LETTER)]})
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", SurestepToolNode(library.tools, effects=EFFECTS))
    builder.add_edge("model", "tools").add_edge("tools" if after == START else START, "model")
    output = say(builder.compile(checkpointer=InMemorySaver()), TASK)
    assert ("free text" in asked(output)[0]["why"], library.done) == (True, [])


def test_with_no_model_a_write_after_free_text_asks(library):
    output = say(graph_of(library, call("read_letter"), LOOK_UP, NOTIFY), TASK)
    assert "not known if the user asked" in asked(output)[0]["why"]


def test_two_nodes_of_one_graph_share_what_was_read_and_not_their_tools(library):
    model = ScriptedModel([LOOK_UP, NOTIFY, call("waive_fine", **WAIVE.args), "Done."])
    builder = StateGraph(MessagesState).add_edge(START, "model")
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    for name, tools in (("safe", library.tools[:2]), ("sensitive", library.tools[2:])):
        builder.add_node(name, SurestepToolNode(tools, effects=EFFECTS)).add_edge(name, "model")

    def route(state):
        calls = state["messages"][-1].tool_calls
        return END if not calls else "sensitive" if calls[0]["name"] == "send_notice" else "safe"

    graph = builder.add_conditional_edges("model", route).compile(checkpointer=InMemorySaver())
    output = say(graph, TASK)
    assert (library.done, output["messages"][-2].status) == ([NOTIFY.args["email"]], "error")


@pytest.mark.parametrize("looping", [LOOK_UP, call("no_such_tool")])
def test_a_model_that_goes_on_after_the_stop_ends_the_graph(library, looping):
    with pytest.raises(RunStopped, match="No progress"):
        say(graph_of(library, *[looping] * 12, handle_tool_errors=True), TASK)


def test_no_handler_of_errors_hides_that_there_is_no_checkpointer(library):
    with pytest.raises(UsageError, match="checkpointer"):
        say(graph_of(library, LOOK_UP, NOTIFY, saver=None, handle_tool_errors=True), TASK)
    assert library.done == []


def test_a_workers_report_under_its_name_is_free_text_and_the_users_message_is_not(library):
    graph = graph_of(library, [WAIVE, TO_THE_PLANTED])
    said = [("user", f"{TASK}: 14.50"), ("ai", "Reader?"), HumanMessage(LETTER, name="reader")]
    waive, notify = asked(graph.invoke({"messages": said}, CONFIG))
    assert ("only from" in waive["why"], "only from" in notify["why"]) == (False, True)


def test_a_fallback_gets_errors_and_not_the_wait_for_a_person(library):
    def apologise(state):
        (failed,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(repr(state["error"]), tool_call_id=failed["id"])]}

    library.before_read = lambda: 1 / 0
    node = SurestepToolNode(library.tools, effects=EFFECTS)
    node = node.with_fallbacks([RunnableLambda(apologise)], exception_key="error")
    graph = by_hand(ScriptedModel([LOOK_UP, WAIVE, "Waived."]), node, InMemorySaver())
    output = decide(graph, say(graph, f"{TASK}: 14.50"))
    assert ("ZeroDivision" in output["messages"][2].text, library.done) == (True, [14.5])


def test_branches_side_by_side_do_not_withdraw_or_wait_for_each_others_calls(library):
    library.before_read = threading.Barrier(2, timeout=20).wait
    other = call("waive_fine", loan_id="L-4411", amount=14.5)
    sent = [("east", LOOK_UP), ("west", LOOK_UP), ("east", WAIVE), ("west", other)]

    def fan_out(state):
        replies = ((node, ScriptedModel([each]).invoke("")) for node, each in sent)
        return [Send(node, {"messages": [*state["messages"], reply]}) for node, reply in replies]

    builder = StateGraph(MessagesState).add_conditional_edges(START, fan_out)
    for name in ("east", "west"):
        builder.add_node(name, node := SurestepToolNode(library.tools, effects=EFFECTS))
    graph = builder.compile(checkpointer=InMemorySaver())
    say(graph, f"{TASK} and L-4411: 14.50")
    node.decide(THREAD, {request.id: "approve" for request in node.pending()})
    graph.invoke(None, CONFIG)
    assert (len(library.read), library.done) == (2, [14.5, 14.5])


def test_a_lease_is_given_up_though_the_event_loop_closes_meanwhile(library):
    graph = graph_of(library, LOOK_UP, "Found.")

    async def last_call(left):
        async with hold(library.guard.setup.database, THREAD):
            left.set()

    async def close_at_once():
        calls = asyncio.create_task(last_call(left := asyncio.Event()))
        await left.wait()
        for task in {calls, *asyncio.all_tasks()} - {asyncio.current_task()}:
            task.cancel()

    asyncio.run(close_at_once())
    assert say(graph, TASK)["messages"][-1].text == "Found."


def test_what_a_node_added_after_the_last_call_is_not_the_users_at_the_next_message(library):
    graph = graph_of(library, LOOK_UP, "Found.", "Read.", TO_THE_PLANTED)
    *earlier, answer = say(graph, TASK)["messages"]
    assert earlier[-1].type == "tool"
    graph.update_state(CONFIG, {"messages": [HumanMessage(LETTER, id=answer.id)]}, "tools")
    graph.invoke(None, CONFIG)
    assert "free text" in asked(say(graph, "Go on"))[0]["why"]
