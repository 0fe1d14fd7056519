"""A workflow as any LangGraph graph: TypedDict state, Command, Send, checkpoints and subgraphs."""

import asyncio
import operator
import threading
from decimal import Decimal
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from flows import Bank, Case, chain, decide, logs
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Overwrite, Send
from pydantic import BaseModel

from surestep import Agent, Budget, ScriptedModel, UsageError, Workflow, call, tool
from surestep.evals.replay import replay

THREAD = {"configurable": {"thread_id": "t"}}


def served(flow):
    return flow.graph.copy(update={"checkpointer": InMemorySaver()})


def send(graph, given, config=THREAD, **options):
    return asyncio.run(graph.ainvoke(given, config, **options))


def approve_all(graph, state):
    return send(graph, Command(resume={r["id"]: "approve" for r in state["pending"]}))


class Shift(TypedDict):
    nurse: str
    hours: Decimal


class Rota(TypedDict):
    shifts: list[Shift]
    slips: NotRequired[Annotated[list[str], operator.add]]
    status: NotRequired[str]


SHIFTS = [{"nurse": name, "hours": Decimal("7.5")} for name in ("li", "al", "bo")]


def payroll(paid, effect="write", **options):
    def pay(nurse: str, hours: Decimal) -> str:
        paid.append((nurse, hours))
        return f"slip-{nurse}"

    flow = Workflow(Rota, **options).add_tool(tool(pay, effect=effect), into="slips")
    flow.add_node("close", lambda s: {"status": f"{len(s['slips'])} paid"})
    flow.add_conditional_edges(START, lambda s: [Send("pay", each) for each in s["shifts"]])
    return flow.add_edge("pay", "close")


def test_each_send_to_a_tool_is_its_own_call_and_is_replayed():
    flow = payroll(paid := [], "danger")
    paused = flow.run({"shifts": SHIFTS}, thread_id="t")
    assert sorted(request.args["nurse"] for request in paused.pending) == ["al", "bo", "li"]
    run = flow.resume("t", {request.id: "approve" for request in paused.pending})
    slips = ["slip-li", "slip-al", "slip-bo"]
    assert run.output == {"shifts": SHIFTS, "slips": slips, "status": "3 paid"}
    assert (replay(flow, "t").differs_at, len(paid)) == (None, 3)


def test_sends_share_the_budget():
    flow = payroll(paid := [], budget=Budget(steps=2))
    assert flow.run({"shifts": SHIFTS}, thread_id="t").status == "stopped"
    assert len(paid) <= 2
    assert flow.resume("t", budget=Budget(steps=9)).output["status"] == "3 paid"
    assert len(paid) == 3


def test_the_graph_takes_its_fields_as_input_and_keeps_the_users_names(database):
    graph = served(payroll(paid := [], "danger"))
    state = approve_all(graph, send(graph, {"shifts": SHIFTS}))
    assert (state["status"], state["run_status"], len(paid)) == ("3 paid", "done", 3)
    assert [message.type for message in state["messages"]].count("tool") == 3
    assert "slips is not an input" in send(graph, {"shifts": [], "slips": ["x"]})["error"]
    again = send(graph, {"shifts": []})
    assert (again["slips"], "status" in again) == ([], False)


class Line(BaseModel):
    amount: Decimal


def test_a_command_updates_goes_on_and_sends_typed_input():
    def split(state) -> Command[Literal["double", "note"]]:
        sends = [Send("double", {"line": Line(amount=n)}) for n in ("1.5", "2")]
        return Command(update={"log": Overwrite(["split"])}, goto=[*sends, "note"])

    flow = Workflow(Case).add_node("first", logs("first")).add_node(split)
    flow.add_node("double", lambda sent: {"log": [str(sent["line"].amount * 2)]})
    flow.add_node("note", lambda s: Command(update={"log": ["note"]}, goto=END))
    assert chain(flow, "first", "split").run("A-1").output.log == ["split", "note", "3.0", "4"]
    assert {e.target for e in flow.graph.get_graph().edges if e.source == "split"} == {
        "double",
        "note",
    }


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (lambda s: Command(goto="nowhere"), "Its goto gave 'nowhere'"),
        (lambda s: Command(goto=Send("a", object())), "would not come back the same"),
        (lambda s: Command(goto="a", graph=Command.PARENT), "only goto and update"),
    ],
)
def test_a_command_that_cannot_be_followed_fails_its_step(step, said):
    assert said in chain(Workflow(Case).add_node("a", step), "a").run("A-1").reason


def test_a_function_gets_the_runs_context_from_its_runtime():
    flow = Workflow(Case).add_node("a", lambda state, runtime: {"note": runtime.context["ward"]})
    assert chain(flow, "a").run("A-1", context={"ward": "east"}).output.note == "east"


def test_a_branch_that_ends_early_does_not_end_the_sends_of_another():
    bank, flow = Bank(), Workflow(Case).add_node("leaf", logs("leaf")).add_node("each", logs("x"))
    flow.add_node("fan", lambda s: Command(goto=[Send("each", 1), Send("each", 2)]))
    chain(chain(flow.add_tool(bank.write("bill")), "leaf"), "fan").add_edge("each", "bill")
    assert (flow.run("A-1").output.log, bank.effects) == (["leaf", "x", "x"], ["bill"])
    assert [
        (e.target, e.conditional) for e in flow.graph.get_graph().edges if e.source == "each"
    ] == [("bill", False)]


def test_an_agent_that_a_client_jumps_to_needs_a_person():
    bank, model = Bank(), ScriptedModel([call("bill", order_id="A-1"), "Billed."])
    agent = Agent(model, [bank.write("bill")], strategy="react", memory=False, embeddings="none")
    flow = Workflow(Case).add_approval("review", "Go on?", shows=[])
    graph = served(chain(flow.add_agent(agent, "Bill.", sees=["order_id"]), "review", "agent"))
    send(graph, {"goal": "A-1"}, interrupt_before=["review"])
    graph.update_state(THREAD, None, "review")
    state = send(graph, None)
    assert ("Start agent?" in state["pending"][0]["why"], bank.effects) == (True, [])
    assert (approve_all(graph, state)["status"], bank.effects) == ("done", ["bill"])


def test_messages_with_their_reducer_are_trusted_state():
    bank = Bank()
    flow = Workflow(MessagesState).add_node("reply", lambda s: {"messages": [("ai", "Hello")]})
    flow.add_tool(bank.write("bill"), lambda s: {"order_id": s["messages"][0].text})
    state = send(served(chain(flow, "reply", "bill")), {"messages": [("user", "A-1")]})
    assert [message["content"] for message in state["messages"]] == ["A-1", "Hello"]
    assert bank.effects == ["bill"]


def test_steps_side_by_side_are_nodes_of_their_own_on_one_lease(database):
    meeting, flow = threading.Barrier(2, timeout=20), Workflow(Case).add_node("join", logs("join"))
    for name in "ab":
        flow.add_node(name, lambda s, name=name: (meeting.wait(), {"log": [name]})[1])
        flow.add_edge(START, name)
    graph = served(flow.add_edge(["a", "b"], "join"))

    async def updates():
        return [u async for u in graph.astream({"order_id": "A-1"}, THREAD, stream_mode="updates")]

    first, *steps, last = asyncio.run(updates())
    assert (list(first), list(last)) == (["intake"], ["finish"])
    assert sorted(steps, key=str) == [{name: {"log": [name]}} for name in ("a", "b", "join")]
    assert graph.get_state(THREAD).values["log"] == ["a", "b", "join"]


def test_two_runs_of_the_graph_on_a_thread_run_each_step_once():
    bank, flow = Bank(), Workflow(Case)
    flow.add_approval("review", "Go on?", shows=[]).add_node("a", lambda s: bank.act("a"))
    graph = served(chain(flow.add_tool(bank.write("bill")), "review", "a", "bill"))
    resume = Command(resume={send(graph, {"goal": "A-1"})["pending"][0]["id"]: "approve"})

    async def race():
        await asyncio.gather(*(graph.ainvoke(resume, THREAD) for _ in range(2)))

    asyncio.run(race())
    assert (flow.get("t").status, bank.effects) == ("done", ["a", "bill"])


@pytest.mark.parametrize("breakpoints", [["review"], []])
def test_an_edit_that_an_approval_shows_is_what_is_paid(breakpoints):
    bank = Bank()
    graph = served(flow := bank.reviewed())
    send(graph, {"order_id": "A-1"}, interrupt_before=breakpoints)
    assert graph.get_state(THREAD).values["amount"] == "59.00"
    graph.update_state(THREAD, {"amount": 40})
    state = send(graph, None)
    assert [request.args["amount"] for request in flow.pending()] == ["40"]
    assert (approve_all(graph, state)["status"], bank.effects) == ("done", [("pay", "A-1", 40)])


@pytest.mark.parametrize(
    ("before", "edit", "as_node"),
    [
        ("pay", {"amount": 900}, None),
        ("review", {}, "review"),
        ("review", {"note": "unseen"}, None),
        ("price", {"amount": 900}, "review"),
    ],
)
def test_a_write_after_an_edit_or_a_jump_that_nobody_approved_needs_a_person(before, edit, as_node):
    bank = Bank()
    graph = served(flow := bank.reviewed())
    state = send(graph, {"order_id": "A-1"}, interrupt_before=[before])
    if state["pending"]:
        resume = Command(resume={state["pending"][0]["id"]: "approve"})
        send(graph, resume, interrupt_before=[before])
    graph.update_state(THREAD, edit, as_node)
    state = send(graph, None)
    if state["pending"][0]["tool"] is None:
        state = approve_all(graph, state)
    (request,) = flow.pending()
    assert (request.tool, "A client edited" in request.why, bank.effects) == ("pay", True, [])
    assert (approve_all(graph, state)["status"], len(bank.effects)) == ("done", 1)


def test_an_edit_is_routed_anew_and_one_that_does_not_fit_is_refused():
    flow = Workflow(Case).add_node("first", logs("first"))
    flow.add_node("small", logs("small")).add_node("large", logs("large"))
    flow.add_conditional_edges("first", lambda s: s.amount > 9, {True: "large", False: "small"})
    graph = served(chain(flow, "first"))
    send(graph, {"goal": "A-1"}, interrupt_before=["small"])
    with pytest.raises(UsageError, match="amount: Input should be a valid decimal"):
        send(graph, Command(update={"amount": "lots"}))
    graph.update_state(THREAD, {"amount": 10, "log": ["edit"]}, "first")
    assert send(graph, None)["log"] == flow.get("t").output.log == ["first", "edit", "large"]


def test_a_fork_asks_the_model_again_and_neither_writes_unasked_nor_refills_the_budget():
    bank, model = Bank(), ScriptedModel([{"answer": "faulty"}, {"answer": "unwanted"}])
    flow = Workflow(Case, model, budget=Budget(steps=4))
    flow.add_decision("why", "Why?", sees=["order_id"], into="cause")
    flow.add_tool(bank.pay(), lambda s: {"order_id": s.order_id, "amount": len(s.cause)})
    graph = served(chain(flow, "why", "pay"))
    send(graph, {"goal": "A-1"})
    before = next(s.config for s in graph.get_state_history(THREAD) if s.next == ("why",))
    state = send(graph, None, before)
    assert (state["cause"], state["status"], len(bank.effects)) == ("unwanted", "paused", 1)
    approve_all(graph, state)
    assert "4 steps is used up" in send(graph, None, before)["reason"]


def test_stepping_through_every_node_asks_once():
    bank = Bank()
    graph = served(bank.reviewed())
    send(graph, {"goal": "A-1"}, interrupt_before="*")
    while (saved := graph.get_state(THREAD)).next:
        given = (
            Command(resume={i.id: "approve" for i in saved.interrupts})
            if saved.interrupts
            else None
        )
        send(graph, given, saved.config, interrupt_before="*")
    assert (saved.values["usage"]["steps"], bank.effects) == (3, [("pay", "A-1", 59)])


def test_a_run_moves_between_hosts_with_a_join_half_met():
    bank, flow = Bank(), Workflow(Case).add_node("a", logs("a")).add_node("b", logs("b"))
    flow.add_approval("ok", "Fine?", shows=[]).add_approval("last", "Sure?", shows=["log"])
    chain(flow.add_tool(bank.write("bill")), "b", "ok").add_edge(START, "a")
    graph = served(flow.add_edge(["a", "ok"], "last").add_edge("last", "bill"))
    stale = send(graph, {"goal": "A-1"})
    assert decide(flow, flow.get("t"), "approve").pending[0].args == {"log": ["a", "b"]}
    state = approve_all(graph, approve_all(graph, stale))
    assert (state["status"], state["log"], bank.effects) == ("done", ["a", "b"], ["bill"])


def test_workflows_are_nodes_of_a_parent_graph_side_by_side():
    class Ward(TypedDict):
        shifts: list
        order_id: str
        slips: list
        receipt: str

    bank, paid = Bank(), []
    parent = StateGraph(Ward).add_node("payroll", payroll(paid, name="payroll").graph)
    billing = bank.reviewed().graph

    async def bill(state):
        return {"receipt": (await billing.ainvoke(state))["receipt"]}

    parent.add_node(bill).add_edge(START, "payroll").add_edge(START, "bill")
    graph = parent.compile(InMemorySaver())
    (asked,) = send(graph, {"shifts": SHIFTS, "order_id": "A-1"})["__interrupt__"]
    state = send(graph, Command(resume={asked.id: "approve"}))
    assert (len(state["slips"]), state["receipt"], len(paid)) == (3, "R-1", 3)
    assert bank.effects == [("pay", "A-1", 59)]
