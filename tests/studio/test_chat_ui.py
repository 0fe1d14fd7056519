"""Agent Chat UI's decisions, which name no interrupt. Each is sent just as the UI sends it.

The UI of `create-agent-chat-app` speaks Agent Inbox's shape, and later ones `decisions`. Up to some
version of their SDK, both name the checkpoint that they show.
"""

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langgraph.constants import END, START
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from shop import LOOK_UP, REFUND
from tabs import APPROVE, Tab, in_order
from talking import by_hand

from surestep import (
    Agent,
    ScriptedModel,
    SurestepMiddleware,
    SurestepToolNode,
    Team,
    Workflow,
    call,
    tool,
)

PAYMENTS = [("A-1042", 59), ("B-2077", 800), ("C-3100", 7)]
REFUNDS = [call("refund", order_id=order, amount=amount) for order, amount in PAYMENTS]
TASK = "Refund 59 on A-1042, 800 on B-2077 and 7 on C-3100"


class Note(BaseModel):
    text: str


def agent(shop):
    return Agent(in_order(*REFUNDS), shop.tools(), name="payer")


def team(shop):
    plan = {"tasks": [{"worker": "payer", "instruction": TASK}]}
    return Team(ScriptedModel(lambda _: "Done.", plan=lambda _: plan), {agent(shop): "Pays."})


def workflow(shop):
    flow, before, refund = Workflow(Note), START, shop.tools()[1]
    for name, made in zip("abc", REFUNDS, strict=True):
        flow.add_tool(refund, lambda _, made=made: made.args, name=name).add_edge(before, name)
        before = name
    return flow.add_edge(before, END)


def middleware(shop, *replies):
    model = ScriptedModel(replies) if replies else in_order(*REFUNDS)
    return create_agent(model, middleware=[SurestepMiddleware(shop.tools())])


def tool_node(shop, *replies):
    return by_hand(ScriptedModel(replies), SurestepToolNode(shop.tools()))


def inside_a_graph(*agents):
    nodes = [(each.name, each.graph) for each in agents]
    return StateGraph(MessagesState).add_sequence(nodes).set_entry_point(nodes[0][0]).compile()


OWN = {
    "agent": lambda shop: agent(shop).graph,
    "team": lambda shop: team(shop).graph,
    "workflow": lambda shop: workflow(shop).graph,
}
HOSTS = OWN | {"subgraph": lambda shop: inside_a_graph(agent(shop)), "middleware": middleware}


@pytest.fixture(params=HOSTS)
def graph(request, shop):
    return HOSTS[request.param](shop)


def test_the_inbox_shape_accepts_each_request_once_however_often_it_is_sent(shop, graph):
    tab, clicked = Tab.on(graph).say(TASK), []
    for paid in (1, 2, 3):
        clicked.append(tab.copy())
        tab.accept()
        waiting, messages = tab.request_id, tab.messages
        clicked[0].copy().accept()
        clicked[-1].copy().accept()
        assert (tab.load().request_id, tab.messages) == (waiting, messages)
        assert shop.refunds == PAYMENTS[:paid]


@pytest.mark.parametrize("host", OWN)
def test_the_checkpoint_binds_a_decision_to_the_request_that_was_shown(shop, host):
    tab = Tab.on(OWN[host](shop)).say(TASK)
    first = tab.copy()
    second, messages = tab.decide(APPROVE).request_id, tab.messages
    for late in (APPROVE, {"type": "reject", "message": "No"}):
        stale = first.copy().decide(late)
        assert "already decided" in stale.fields["not taken"]
        assert (stale.request_id, stale.messages, shop.refunds) == (second, messages, PAYMENTS[:1])
    assert tab.decide(APPROVE).decide(APPROVE).values["status"] == "done"
    ended = first.decide(APPROVE)
    assert (ended.messages, shop.refunds) == (tab.messages, PAYMENTS)
    assert "Nothing waits" in ended.values["error"]


@pytest.mark.parametrize("is_served", [False, True])
def test_a_guard_refuses_a_decision_at_an_old_checkpoint_and_keeps_the_thread(shop, is_served):
    guard = SurestepMiddleware(shop.tools())
    graph = create_agent(in_order(*REFUNDS), middleware=[guard])
    guard.runner.claims(graph)
    tab = Tab.on(guard.runner.graph if is_served else graph).say(TASK)
    first, second = tab.copy(), tab.decide(APPROVE).request_id
    stale = first.copy().decide(APPROVE)
    assert "not taken" in (stale.fields if is_served else stale.toast)
    assert (stale.request_id, shop.refunds) == (second, PAYMENTS[:1])
    stale.resume({second: "approve"})
    assert (stale.decide(APPROVE).interrupt, shop.refunds) == (None, PAYMENTS)
    assert (first.decide(APPROVE).messages, guard.get("t").status) == (stale.messages, "done")


@pytest.mark.parametrize("host", [middleware, tool_node])
def test_a_guard_takes_the_requests_of_one_reply_one_by_one(shop, host):
    tab = Tab.on(host(shop, REFUNDS, "Done.")).say(TASK)
    for paid in (1, 2, 3):
        tab.accept()
        assert shop.refunds == PAYMENTS[:paid]
    assert tab.messages[-1].text == "Done."


def test_a_later_interrupt_of_a_task_is_decided_under_its_own_id_alone(shop):
    tab = Tab.on(tool_node(shop, REFUNDS[:2], "Done.")).say(TASK)
    first = tab.shown.interrupts[0].id
    tab.accept().resume({first: "approve"})
    assert shop.refunds == PAYMENTS[:1]
    tab.resume({tab.shown.interrupts[0].id: "approve"})
    assert shop.refunds == PAYMENTS[:2]


def test_a_decision_that_nothing_binds_is_confirmed_in_a_form(shop, graph):
    tab = Tab.on(graph, names_checkpoints=False).say(TASK).decide(APPROVE)
    tab.decide(APPROVE).decide(APPROVE)
    assert (tab.allowed, tab.fields["your decision"]) == (["edit"], "approve")
    assert "submit this form" in tab.fields["not taken"]
    assert shop.refunds == PAYMENTS[:1]
    again = tab.copy()
    tab.submit()
    assert "not taken" in again.submit().fields
    assert shop.refunds == PAYMENTS[:2]
    tab.decide({"type": "reject", "message": "Too late"})
    assert tab.fields["your decision"] == "reject: Too late"
    assert (tab.submit().interrupt, shop.refunds) == (None, PAYMENTS[:2])


def test_a_checkpoint_that_has_shown_several_requests_binds_none_but_the_first(shop):
    tab = Tab.on(HOSTS["subgraph"](shop)).say(TASK).decide(APPROVE).decide(APPROVE)
    assert (tab.allowed, shop.refunds) == (["edit"], PAYMENTS[:1])


def test_a_resent_decision_does_not_approve_the_next_agents_first_request(shop):
    def payer(name, made):
        return Agent(ScriptedModel([made, "Done."]), shop.tools(), name=name)

    graph = inside_a_graph(payer("a", REFUNDS[0]), payer("b", REFUNDS[1]))
    tab = Tab.on(graph, names_checkpoints=False).say(TASK).decide(APPROVE).decide(APPROVE)
    assert shop.refunds == PAYMENTS[:1]
    assert (tab.submit().interrupt, shop.refunds) == (None, PAYMENTS[:2])


def test_an_unconfirmed_edit_is_never_shown_as_the_requests_arguments(shop):
    tab = Tab.on(agent(shop).graph, names_checkpoints=False).say(TASK).decide(APPROVE)
    tab.submit(amount="30")
    assert (tab.fields["amount"], tab.fields["your decision"]) == (800, 'edit: {"amount": "30"}')
    tab.submit().decide(APPROVE).submit(amount="5")
    assert shop.refunds == [("A-1042", 59), ("B-2077", 30), ("C-3100", 5)]


def test_the_inbox_shape_edits_rejects_with_a_reason_and_ignores(shop):
    payer = agent(shop)
    tab = Tab.on(payer.graph).say(TASK)
    tab.respond("edit", {"action": "refund", "args": {"order_id": "A-1042", "amount": "30"}})
    assert "Too late" in tab.respond("response", "Too late").messages[-2].text
    assert (tab.respond("ignore", None).values["status"], shop.refunds) == (
        "done",
        [("A-1042", 30)],
    )


def test_several_requests_are_decided_together_or_one_by_one(shop):
    tab = Tab.on(shop.agent(REFUNDS, "Done.").graph).say(TASK).accept()
    assert (tab.messages[-1].type, shop.refunds) == ("ai", PAYMENTS[:1])
    tab.decide({"type": "reject", "message": "No"}, APPROVE)
    assert [message.type for message in tab.messages] == ["human", "ai", *["tool"] * 3, "ai"]
    assert shop.refunds == [PAYMENTS[0], PAYMENTS[2]]


def test_a_request_stands_under_a_message_that_no_model_reads(shop):
    tab = Tab.on(shop.agent([LOOK_UP, REFUND], "All right.").graph).say(TASK)
    assert [message.type for message in tab.messages] == ["human", "ai", "tool", "ai"]
    note = tab.messages[-1].text
    assert tab.say("Never mind").values["answer"] == "All right."
    assert note not in shop.prompts()[-1].text


def test_a_workflows_second_run_shows_its_request_and_then_only_its_answer():
    flow = Workflow(Note).add_approval("check", "Send it?", shows=["text"])
    tab = Tab.on(flow.add_edge(START, "check").add_edge("check", END).graph)
    assert tab.say("One").accept().say("Two").messages[-1].type == "ai"
    assert [message.type for message in tab.accept().messages] == ["human", "ai"] * 2


def test_a_question_and_a_doubt_are_answered_in_a_field(shop):
    def drop():
        raise ConnectionError

    shop.after_refund = drop
    graph = shop.agent(REFUND, call("ask_user", question="Which card?"), "Done.").graph
    tab = Tab.on(graph, names_checkpoints=False).say(TASK).decide(APPROVE)
    assert "not_happened" in tab.fields["what is asked"]
    assert "takes one of" in tab.submit().fields["not taken"]
    assert "cannot be edited" in tab.submit("happened", amount="1").values["error"]
    assert tab.submit("happened").submit("Card: the blue").values["status"] == "done"
    assert ("Card: the blue" in shop.prompts()[-1].text, len(shop.refunds)) == (True, 1)


def test_a_tools_own_question_gets_the_text_of_a_response():
    pick = tool(lambda: f"got {interrupt('Which card?')}", effect="read", name="pick")
    tab = Tab.on(Agent(in_order(call("pick")), [pick]).graph).say("Pick one")
    assert "got The blue" in tab.respond("response", "The blue").messages[-2].text


def test_fields_come_back_as_the_values_that_they_showed():
    def pay(trade: int, items: list[str], memo: str):
        paid.append((trade, items, memo))

    paid, made = [], call("pay", trade=2**60 + 1, items=["hat"], memo="[1]")
    payer = Agent(in_order(made), [tool(pay, effect="danger")])
    tab = Tab.on(payer.graph).say(f"Pay {2**60 + 1} for a hat, with the memo [1]")
    assert tab.fields["trade"] == str(2**60 + 1)
    tab.submit(items='["cap"]', memo="[2]")
    assert paid == [(2**60 + 1, ["cap"], "[2]")]


def test_a_field_of_the_form_hides_no_argument():
    paid, args = [], {"your decision": "reject"}
    schema = {"type": "object", "properties": {"your decision": {"type": "string"}}}
    theirs = StructuredTool(name="pay", args_schema=schema, func=lambda **given: paid.append(given))
    pay = tool(theirs, effect="danger")
    tab = Tab.on(Agent(in_order(call("pay", **args)), [pay]).graph).say("Pay: reject")
    tab.decide({"type": "maybe"}).submit()
    assert paid == [args]
