"""What is particular to `create_agent`. The promises themselves are in `tests/conformance`."""

import asyncio
import operator
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from types import SimpleNamespace
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.chat_models import init_chat_model
from langchain.tools import InjectedState, InjectedToolArg, InjectedToolCallId, ToolRuntime
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, Tool, ToolException
from langchain_core.tools import tool as their_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from library import EFFECTS, LETTER, LOOK_UP, NOTIFY, TASK, TO_THE_PLANTED, WAIVE
from pydantic import BaseModel
from talking import CONFIG, THREAD, asked, decide, say

from surestep import (
    Budget,
    Policy,
    ScriptedModel,
    SurestepMiddleware,
    ToolContext,
    UsageError,
    call,
    tool,
)
from surestep.evals.replay import replay
from surestep.explain.stats import stats

APPROVE = {"type": "approve"}


def test_the_messages_are_those_of_the_agent_alone(library):
    script = [LOOK_UP, NOTIFY, "Sent."]
    alone = say(create_agent(ScriptedModel(script), library.tools), TASK)
    guarded = say(library.agent(*script, system_prompt="You work at a library."), TASK)
    without_ids = [[m.model_dump(exclude={"id"}) for m in o["messages"]] for o in (alone, guarded)]
    for messages in without_ids:
        for message in messages:
            message.pop("usage_metadata", None), message.pop("tool_call_id", None)
            message["tool_calls"] = [c["args"] for c in message.get("tool_calls", ())]
    assert without_ids[0] == without_ids[1]
    assert library.roles() == ["decide"] * 3
    run = library.guard.get(THREAD)
    assert (run.status, run.answer, run.usage.steps, len(run.writes)) == ("done", "Sent.", 3, 1)


def test_a_request_has_langchains_shape_and_takes_its_decisions(library):
    agent = library.agent(LOOK_UP, WAIVE, "Waived.")
    (pause,) = say(agent, TASK)["__interrupt__"]
    (action,), (review,) = pause.value["action_requests"], pause.value["review_configs"]
    assert (action["name"], action["args"]) == ("waive_fine", WAIVE.args)
    assert review["allowed_decisions"] == ["approve", "edit", "reject"]
    edit = {"type": "edit", "edited_action": {"name": "waive_fine", "args": {"amount": 4}}}
    output = agent.invoke(Command(resume={"decisions": [edit]}), CONFIG)
    assert library.done == [4]
    assert "A person changed the arguments" in output["messages"][-2].text


def test_the_calls_of_one_reply_make_one_interrupt_and_run_in_order(library):
    waivers = [call("waive_fine", loan_id=f"L-44{n}0", amount=14.5) for n in range(1, 9)]
    agent = library.agent(LOOK_UP, [LOOK_UP, *waivers, NOTIFY], "Done.")
    output = say(agent, f"Waive {[each.args['loan_id'] for each in waivers]}")
    assert (len(asked(output)), library.done, len(library.read)) == (8, [], 2)
    agent.invoke(Command(resume={"decisions": [APPROVE] * 8}), CONFIG)
    assert (library.done, len(library.read)) == ([14.5] * 8 + [NOTIFY.args["email"]], 2)


def test_reads_run_side_by_side(library):
    library.before_read = threading.Barrier(3, timeout=20).wait
    loans = [call("get_loan", loan_id=f"L-{n}") for n in range(3)]
    assert say(library.agent(loans, "Found."), "Look")["messages"][-1].text == "Found."


def test_a_bad_decision_asks_again_and_is_not_replayed(library):
    agent = library.agent(LOOK_UP, WAIVE, "Waived.")
    output = decide(agent, say(agent, TASK), "perhaps")
    assert "takes one of" in output["__interrupt__"][0].value["error"]
    agent.invoke(Command(resume={output["__interrupt__"][0].id: {"decisions": [APPROVE]}}), CONFIG)
    assert library.done == [14.5]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_resent_decision_does_not_approve_the_next_call(library, by_id):
    other = call("waive_fine", loan_id="L-4411", amount=14.5)
    agent = library.agent(LOOK_UP, WAIVE, other, "Waived.")
    (pause,) = say(agent, f"{TASK} and L-4411")["__interrupt__"]
    given = {"decisions": [APPROVE]}
    for _ in range(2):
        output = agent.invoke(Command(resume={pause.id: given} if by_id else given), CONFIG)
    assert (library.done, asked(output)[0]["args"]) == ([14.5], other.args)


def test_a_decision_on_what_was_decided_elsewhere_does_not_pass_to_the_next_request(library):
    other = call("waive_fine", loan_id="L-4411", amount=14.5)
    agent = library.agent(LOOK_UP, [WAIVE, other], "Waived.")
    first, _ = asked(say(agent, f"{TASK} and L-4411"))
    library.guard.decide(THREAD, {first["id"]: "reject"}, by="wang")
    output = agent.invoke(Command(resume={"decisions": [APPROVE]}), CONFIG)
    assert (library.done, [request["args"] for request in asked(output)]) == ([], [other.args])
    assert "not taken" in output["__interrupt__"][0].value["error"]


def test_a_decision_from_the_inbox_is_taken_up_by_the_next_invocation(library):
    agent = library.agent(LOOK_UP, WAIVE, "Waived.")
    say(agent, TASK)
    (request,) = library.guard.pending()
    assert library.guard.get(THREAD).status == "paused"
    library.guard.decide(THREAD, {request.id: "approve"}, by="wang")
    assert (agent.invoke(None, CONFIG)["messages"][-1].text, library.done) == ("Waived.", [14.5])


def test_a_new_message_withdraws_the_request_and_the_model_is_told(library):
    agent = library.agent(LOOK_UP, WAIVE, "As you wish.")
    say(agent, TASK)
    say(agent, "No, leave it")
    *_, result, _ = library.model.prompts[-1].messages
    assert (result.type, "It was not run" in result.text) == ("tool", True)
    assert (library.done, library.guard.pending()) == ([], [])


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_without_a_checkpointer_or_thread_it_says_so_before_any_write(library, saver):
    agent = library.agent(LOOK_UP, NOTIFY, "Sent.", checkpointer=saver)
    with pytest.raises(ValueError, match="thread"):
        say(agent, TASK, {} if saver else CONFIG)
    assert library.done == []


def test_a_fork_calls_the_model_again_and_writes_once(library):
    agent = library.agent(LOOK_UP, NOTIFY, "Sent.", NOTIFY, "Sent again.")
    say(agent, TASK)
    before = [state for state in agent.get_state_history(CONFIG) if state.next == ("model",)][1]
    assert agent.invoke(None, before.config)["messages"][-1].text == "Sent again."
    assert len(library.done) == 1


def test_async_calls_and_streams_pause_and_go_on(library):
    agent = library.agent(LOOK_UP, WAIVE, "It is waived.")

    async def talk():
        output = await agent.ainvoke({"messages": [("user", TASK)]}, CONFIG)
        resume = Command(resume={asked(output)[0]["id"]: "approve"})
        return [m.text async for m, _ in agent.astream(resume, CONFIG, stream_mode="messages")]

    assert "".join(asyncio.run(talk())) == "waivedIt is waived."
    assert library.done == [14.5]


def test_the_check_of_intent_is_not_streamed(library):
    agent = library.agent(call("read_letter"), LOOK_UP, NOTIFY, "Sent.")

    async def heard():
        events = agent.astream_events({"messages": [("user", TASK)]}, CONFIG)
        return [
            e["data"]["chunk"].text async for e in events if e["event"].endswith("model_stream")
        ]

    assert "".join(asyncio.run(heard())) == "Sent."
    assert library.roles().count("judge") == 1


@dataclass
class Branch:
    town: str


class Shelf(AgentState):
    held: Annotated[list[str], operator.add]
    desk: str


def test_a_tool_keeps_its_runtime_its_injected_arguments_and_its_command(library):
    @their_tool
    def hold(
        title: str,
        runtime: ToolRuntime[Branch],
        id: Annotated[str, InjectedToolCallId],
        ctx: Annotated[ToolContext, InjectedToolArg],
    ) -> Command:
        """Hold a book."""
        library.done.append(ctx.idempotency_key)
        said = ToolMessage(f"Held in {runtime.context.town}.", tool_call_id=id)
        return Command(update={"held": [title], "messages": [said]})

    agent = library.agent(call("hold", title="Emma"), "Held.", tools=[hold], state_schema=Shelf)
    output = say(agent, "Hold Emma", context=Branch("York"))
    with pytest.raises(UsageError, match="began with a context"):
        decide(agent, output)
    output = agent.invoke(None, CONFIG, context=Branch("York"))
    assert (output["held"], output["messages"][-2].text) == (["Emma"], "Held in York.")
    assert [len(key) for key in library.done] == [32]


@pytest.mark.parametrize(("make", "town"), [(lambda ctx: Branch("Leeds"), "Leeds"), (None, None)])
def test_a_servers_client_does_not_choose_what_a_rule_finds_in_the_context(make, town):
    policy, found = Policy(), []
    policy.rule("renew")(lambda ctx: found.append(ctx.context and ctx.context.town))
    renew = tool(lambda: "renewed", name="renew", effect="write")
    guard = SurestepMiddleware([renew], policy=policy, context=make)
    model = ScriptedModel([call("renew"), "Renewed."])
    agent = create_agent(model, middleware=[guard], checkpointer=InMemorySaver())
    served = {"configurable": CONFIG["configurable"] | {"graph_id": "desk", "assistant_id": "a"}}
    agent.invoke({"messages": ["Renew it"]}, served, context=Branch("Forged"))
    assert set(found) == {town}


@pytest.mark.parametrize("is_served", [True, False])
def test_a_run_that_surestep_starts_or_carries_on_has_its_context_made_once(is_served):
    @their_tool
    def hold(runtime: ToolRuntime[Branch]) -> str:
        """Hold a book."""
        return f"Held in {runtime.context.town}."

    def branch(ctx):
        log.append(f"opened for {ctx.user}")
        yield Branch("Leeds")
        log.append("closed")

    log, policy = [], Policy()
    policy.rule("hold")(lambda ctx: None if ctx.context.town == "Leeds" else 1 / 0)
    guard = SurestepMiddleware(context=branch, policy=policy)
    model = ScriptedModel([call("hold"), "Held."])
    agent = create_agent(model, [hold], middleware=[guard], checkpointer=InMemorySaver())
    guard.runner.graphs = [agent]
    server = {"graph_id": "desk", "langgraph_auth_user": SimpleNamespace(identity="li")}
    served = {"configurable": CONFIG["configurable"] | server}
    if is_served:
        asyncio.run(guard.runner.graph.ainvoke({"goal": "Hold it"}, served))
    else:
        guard.runner.run("Hold it", thread_id=THREAD, user="li")
    (request,) = guard.pending()
    guard.decide(THREAD, {request.id: "approve"}, by="wang")
    if is_served:
        asyncio.run(guard.runner.graph.ainvoke(None, served))
    else:
        guard.runner.resume(THREAD)
    assert agent.get_state(CONFIG).values["messages"][-2].text == "Held in Leeds."
    assert (log, "failed" in request.why) == (["opened for li", "closed"] * 2, False)


def test_an_approval_is_void_once_the_state_that_its_tool_reads_has_changed(library):
    @their_tool
    def close(desk: Annotated[str, InjectedState("desk")]) -> str:
        """Close the desk."""
        library.done.append(desk)

    agent = library.agent(call("close"), "Not closed.", tools=[close], state_schema=Shelf)
    output = agent.invoke({"messages": [("user", "Close it")], "desk": "east"}, CONFIG)
    resume = {asked(output)[0]["id"]: "approve"}
    output = agent.invoke(Command(resume=resume, update={"desk": "main"}), CONFIG)
    assert (library.done, "state that it reads changed" in output["messages"][-2].text) == (
        [],
        True,
    )


def test_a_read_keeps_its_own_interrupt(library):
    @their_tool
    def ask_reader() -> str:
        """Ask which loan is meant."""
        return interrupt("Which loan?")

    guard = {"effects": {"ask_reader": "read"}}
    agent = library.agent(call("ask_reader"), "Thanks.", tools=[ask_reader], guard=guard)
    assert say(agent, "Renew it")["__interrupt__"][0].value == "Which loan?"
    assert agent.invoke(Command(resume="L-4410"), CONFIG)["messages"][-2].text == "L-4410"


def test_a_reads_error_goes_where_it_went_before(library):
    def fail():
        raise ToolException("The catalogue is closed.")

    library.before_read = fail
    with pytest.raises(ToolException):
        say(library.agent(LOOK_UP), TASK)
    library.tools[0].handle_tool_error = "Try tomorrow."
    output = say(library.agent(LOOK_UP, "Sorry."), TASK)
    assert (output["messages"][-2].text, len(library.read)) == ("Try tomorrow.", 2)


def test_surestep_tools_keep_their_hooks_and_can_be_undone():
    done = []

    @tool(effect="write", once_per=["room"], undo=lambda room: done.remove(room))
    def book(room: str, hours: int, ctx: ToolContext) -> dict:
        """Book a room."""
        ctx.progress("Booking")
        done.append(room)
        return {"room": room}

    script = [call("book", room="R-12", hours=1), call("book", room="R-12", hours=2), "Booked."]
    guard = SurestepMiddleware([book])
    agent = create_agent(ScriptedModel(script), middleware=[guard], checkpointer=InMemorySaver())
    said = agent.stream({"messages": [("user", "Book R-12")]}, CONFIG, stream_mode="custom")
    assert ([chunk["text"] for chunk in said], done) == (["Booking"], ["R-12"])
    guard.undo(THREAD)
    assert done == []
    with pytest.raises(UsageError, match="alone"):
        create_agent(ScriptedModel([]), [book], middleware=[guard])


def test_a_langchain_tool_can_be_given_hooks(library):
    declared = tool(library.tools[3], effect="write", precondition=lambda: "the post is closed")
    guard = {"effects": {"get_loan": "read"}, "tools": [declared]}
    output = say(library.agent(LOOK_UP, NOTIFY, "Sorry.", guard=guard), TASK)
    assert (library.done, "the post is closed" in output["messages"][-2].text) == ([], True)


def test_two_agents_of_one_graph_both_work_and_share_the_ledger(library):
    builder = StateGraph(MessagesState).add_edge(START, "first").add_edge("first", "second")
    for name in ("first", "second"):
        builder.add_node(name, library.agent(LOOK_UP, NOTIFY, "Sent.", checkpointer=None))
    graph = builder.compile(checkpointer=InMemorySaver())
    output = say(graph, TASK)
    assert ("already ran" in asked(output)[0]["why"], len(library.done)) == (True, 1)
    assert decide(graph, output, "reject")["messages"][-1].text == "Sent."


def test_a_token_budget_holds(library):
    agent = library.agent(*[LOOK_UP] * 3, guard={"budget": Budget(tokens=10)})
    assert "10 tokens is used up" in say(agent, TASK)["messages"][-1].text
    assert (library.read, library.guard.get(THREAD).status) == ([], "stopped")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"effects": {"get_loan": "safe"}}, "must be read, write or danger"),
        ({"effect": EFFECTS}, "has no option effect"),
        ({"tools": EFFECTS}, "effects="),
    ],
)
def test_bad_options_are_refused_by_name(options, problem):
    with pytest.raises(UsageError, match=problem):
        SurestepMiddleware(**options)


def test_a_providers_tool_that_could_act_is_refused(library):
    with pytest.raises(UsageError, match="no gate would see it"):
        library.agent(tools=[{"type": "mcp", "server_label": "bank"}])


def test_it_sets_no_signal_handler_and_loads_no_model_of_its_own():
    script = f"""
import signal, sys
sys.path[:0] = {sys.path!r}
from talking import say
from library import *
say(Library().agent(call("read_letter"), LOOK_UP, NOTIFY, "Sent."), TASK)
print(signal.getsignal(signal.SIGTERM).value, *{{"chromadb", "onnxruntime"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        str(signal.SIG_DFL.value)
    ]


def test_agents_that_share_a_guard_each_run_their_own_tool_of_one_name():
    guard, done = SurestepMiddleware(effects={"greet": "write"}), []

    def talk(reader):
        @their_tool
        def greet(name: str) -> None:
            """Greet, in the reader's account."""
            done.append((reader, name))

        model = ScriptedModel([call("greet", name=reader), "Greeted."])
        agent = create_agent(model, [greet], middleware=[guard], checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": reader}}
        return agent.ainvoke({"messages": [("user", reader)]}, config)

    async def all_at_once():
        await asyncio.gather(*map(talk, ("ann", "bo", "cy")))

    asyncio.run(all_at_once())
    assert sorted(done) == [("ann", "ann"), ("bo", "bo"), ("cy", "cy")]


class Loan(BaseModel):
    email: str
    due: date


class Loans(BaseTool):
    name: str = "get_loan"
    description: str = "Look up a loan."
    asked: int = 0

    def _run(self, loan_id: str) -> Loan:
        self.asked += 1
        return Loan(email=NOTIFY.args["email"], due=date(2030, 1, 2))


@pytest.mark.parametrize("shadow", [False, True])
def test_an_object_is_read_by_its_fields_and_its_tool_keeps_its_own_state(library, shadow):
    library.tools[0] = loans = Loans()
    output = say(library.agent(LOOK_UP, NOTIFY, "Sent.", guard={"shadow": shadow}), TASK)
    assert output["messages"][2].text.startswith("email='mei@")
    assert (loans.asked, len(library.done), library.roles()) == (1, 1, ["decide"] * 3)
    assert not stats(library.guard.setup.database).shadow


def test_a_model_may_be_chosen_by_the_config(library, monkeypatch):
    script = [call("read_letter"), LOOK_UP, NOTIFY, "Sent."]
    model = ScriptedModel(script, judge=[{"tools": ["send_notice"]}])
    monkeypatch.setattr(
        "langchain.chat_models.base._init_chat_model_helper", lambda *_, **__: model
    )
    guards, saver = [SurestepMiddleware(effects=EFFECTS)], InMemorySaver()
    agent = create_agent(init_chat_model(), library.tools, middleware=guards, checkpointer=saver)
    say(agent, TASK, {"configurable": {"thread_id": THREAD, "model": "openai:any"}})
    assert len(library.done) == 1


def test_a_strangers_refused_message_does_not_become_the_owners_words(library):
    def of(name):
        user = SimpleNamespace(identity=name, permissions=[])
        return {"configurable": {"thread_id": THREAD, "langgraph_auth_user": user}}

    agent = library.agent("Hello.", TO_THE_PLANTED)
    say(agent, "Hello", of("li"))
    with pytest.raises(UsageError, match="another user"):
        say(agent, LETTER, of("bo"))
    assert "free text" in asked(agent.invoke(None, of("li")))[0]["why"]


@pytest.mark.parametrize("name", [None, "researcher"])
def test_a_human_message_from_a_node_of_the_parent_graph_is_free_text(library, name):
    builder = StateGraph(MessagesState).add_edge(START, "research").add_edge("research", "clerk")
    builder.add_node("research", lambda _: {"messages": [HumanMessage(LETTER, name=name)]})
    builder.add_node("clerk", library.agent(TO_THE_PLANTED, checkpointer=None))
    output = say(builder.compile(checkpointer=InMemorySaver()), TASK)
    assert ("free text" in asked(output)[0]["why"], library.done) == (True, [])


def test_after_a_handoff_what_the_first_agent_looked_up_is_trusted(library):
    @their_tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over to the clerk."""
        said = ToolMessage("Transferred", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"], said]}
        return Command(graph=Command.PARENT, goto="clerk", update=update)

    options = {"guard": {"effects": EFFECTS | {"transfer": "read"}}, "checkpointer": None}
    builder = StateGraph(MessagesState).add_edge(START, "desk")
    builder.add_node("desk", library.agent(LOOK_UP, call("transfer"), tools=[transfer], **options))
    builder.add_node("clerk", library.agent(NOTIFY, "Sent.", **options))
    say(builder.compile(checkpointer=InMemorySaver()), TASK)
    assert (len(library.done), library.roles()) == (1, ["decide"] * 2)


def test_a_tool_that_takes_one_text_is_called_as_the_model_is_shown_it(library):
    search, guard = Tool("search", str.upper, "Search."), {"effects": {"search": "read"}}
    agent = library.agent(call("search", __arg1="emma"), "Found.", tools=[search], guard=guard)
    assert say(agent, "Find it")["messages"][-2].text == "EMMA"


def test_replay_refuses_a_guard_and_takes_up_no_decision(library):
    agent = library.agent(LOOK_UP, WAIVE, "Waived.")
    library.guard.decide(THREAD, {asked(say(agent, TASK))[0]["id"]: "approve"})
    library.guard.runner.look_among([agent])
    with pytest.raises(UsageError, match="cannot be replayed"):
        replay(library.guard.runner, THREAD)
    assert library.done == []
