import time
from decimal import Decimal

import pytest
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, errors

from surestep import Agent, Decision, DecisionError, ScriptedModel, call, tool
from surestep.runtime.control import read_record

pytestmark = pytest.mark.usefixtures("database")


def test_a_danger_call_pauses_and_another_agent_object_resumes_it(shop):
    paused = shop.agent(LOOK_UP, REFUND).run(TASK, user="li", roles=["support"])
    (request,) = paused.pending
    assert (paused.status, request.kind, request.tool) == ("paused", "approval", "refund")
    assert request.args == {"order_id": "A-1042", "amount": 59}
    assert {o.argument: o.source for o in request.origins} == {
        "order_id": "user",
        "amount": "result",
    }
    assert shop.refunds == []

    run = approve(shop.agent("Refunded."), paused, by="wang")
    assert (run.status, shop.refunds) == ("done", [("A-1042", Decimal(59))])
    assert (shop.contexts[0].user, shop.contexts[0].roles) == ("li", ("support",))


def test_resuming_with_no_decision_stays_paused_on_the_same_request(shop):
    agent = shop.agent(LOOK_UP, REFUND)
    paused = agent.run(TASK)
    assert agent.resume(paused.thread_id).pending == paused.pending == tuple(agent.pending())
    assert shop.refunds == []


@pytest.mark.parametrize(("order", "status"), [("A-1042", "done"), ("B-2077", "paused")])
def test_a_write_asks_when_its_rule_says_so(shop, order, status):
    rule = {"effect": "write", "approval": lambda amount: amount > 500}
    calls = (
        call("get_order", order_id=order),
        call("refund", order_id=order, amount=shop.orders[order]),
    )
    assert shop.agent(*calls, "Done.", refund=rule).run(f"Refund {order}").status == status


def test_a_rule_that_raises_asks(shop):
    rule = {"effect": "write", "approval": lambda amount: 1 / 0}
    run = shop.agent(LOOK_UP, REFUND, refund=rule).run(TASK)
    assert "ZeroDivisionError" in run.pending[0].why


def test_a_rejected_call_is_not_asked_again_and_later_writes_ask_first(shop):
    agent = shop.agent(LOOK_UP, REFUND, REFUND, MOVE, "Not refunded.")
    run = approve(agent, agent.run(TASK), Decision(type="reject", message="Too late."))
    assert "Too late." in shop.prompts()[2].text
    assert [request.tool for request in run.pending] == ["set_address"]
    run = approve(agent, run)
    assert errors(run) == [None, "rejected", "rejected", None]
    assert (run.status, shop.refunds) == ("done", [])
    assert run.reason.startswith("Not done: refund")


def test_an_edit_runs_the_edited_call_and_the_model_is_told(shop):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded 30.")
    run = approve(agent, agent.run(TASK), Decision(type="edit", args={"amount": 30}))
    assert shop.refunds == [("A-1042", Decimal(30))]
    assert run.writes[0].args["amount"] == 30
    assert "A person changed the arguments" in shop.prompts()[-1].text


def test_an_edit_is_prechecked_and_its_refusal_stands_if_the_person_insists(shop):
    checks = {"precheck": lambda amount: amount <= 59 or "Only 59 was paid."}
    agent, edit = shop.agent(LOOK_UP, REFUND, "No.", refund=checks), {"amount": 90}
    again = approve(agent, agent.run(TASK), Decision(type="edit", args=edit))
    assert "Only 59 was paid." in again.pending[0].why
    run = approve(agent, again, Decision(type="edit", args=edit))
    assert (run.calls[-1].result.error.message, shop.refunds) == ("Only 59 was paid.", [])


def test_an_edit_is_gated_again(shop):
    agent = shop.agent(LOOK_UP, REFUND, "No.", refund={"after": ["get_order"]})
    run = approve(agent, agent.run(TASK), Decision(type="edit", args={"order_id": "B-2077"}))
    assert shop.refunds == []
    assert "must come after get_order" in run.calls[-1].result.error.message


@pytest.mark.parametrize(
    ("decision", "cause"),
    [
        ("yes please", "approve, edit, reject"),
        (True, "approve, edit, reject"),
        (None, "approve, edit, reject"),
        ("happened", "approve, edit, reject"),
        ({"type": "edit"}, "args are needed"),
        ({"type": "approve", "args": {"amount": 1}}, "only for an edit"),
        ({"type": "approve", "by": "boss"}, "by"),
        ({"type": "edit", "args": {"amount": "lots"}}, "amount"),
        ({"type": "edit", "args": {"amount": True}}, "amount"),
        ({"type": "edit", "args": {"colour": "red"}}, "colour"),
    ],
)
def test_a_malformed_decision_is_refused_and_leaves_the_request_open(shop, decision, cause):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.")
    paused = agent.run(TASK)
    with pytest.raises(DecisionError, match=cause):
        approve(agent, paused, decision)
    assert approve(agent, paused, " Approve ").status == "done"


def test_a_decision_must_name_a_request_of_its_thread(shop):
    agent = shop.agent(LOOK_UP, REFUND, LOOK_UP, REFUND)
    one, other = agent.run(TASK), agent.run(TASK)
    with pytest.raises(DecisionError, match="Name each request"):
        agent.resume(one.thread_id, "approve")
    with pytest.raises(DecisionError, match="has no request"):
        agent.resume(one.thread_id, {other.pending[0].id: "approve"})
    assert len(agent.pending()) == 2


def test_an_agent_without_the_tool_cannot_use_up_the_approval(shop):
    paused = shop.agent(LOOK_UP, REFUND).run(TASK)
    with pytest.raises(DecisionError, match="unknown to this agent"):
        approve(Agent(ScriptedModel()), paused)


def test_the_first_decision_wins_and_never_approves_a_later_request(shop):
    second = call("refund", order_id="B-2077", amount=800)
    agent = shop.agent(REFUND, second)
    first = agent.run("Refund 59 on A-1042 and 800 on B-2077")
    assert approve(agent, first, by="wang").status == "paused"
    with pytest.raises(DecisionError, match=r"already decided \(approve\) by wang at"):
        approve(agent, first, by="zhao")
    assert len(shop.refunds) == 1


def test_calls_of_one_reply_are_asked_together_and_decided_apart(shop):
    agent = shop.agent([REFUND, call("refund", order_id="B-2077", amount=800)], "One refunded.")
    paused = agent.run("Refund 59 on A-1042 and 800 on B-2077")
    first, second = paused.pending
    assert agent.resume(paused.thread_id, {second.id: "approve"}).pending == (first,)
    assert agent.resume(paused.thread_id, {first.id: "reject"}).status == "done"
    assert shop.refunds == [("B-2077", 800)]


def test_an_approval_that_expires_counts_as_rejected(shop):
    agent = shop.agent(LOOK_UP, REFUND, "Nobody approved.", approvals_expire=0.3)
    paused = agent.run(TASK)
    time.sleep(0.35)
    assert agent.pending() == []
    with pytest.raises(DecisionError, match="expired"):
        approve(agent, paused)
    run = agent.resume(paused.thread_id)
    assert (run.status, errors(run)[-1], shop.refunds) == ("done", "rejected", [])


def test_a_new_message_withdraws_the_approval_and_answers_its_call(shop):
    agent = shop.agent(LOOK_UP, REFUND, "All right.")
    paused = agent.run(TASK, thread_id="t")
    assert agent.run("Never mind", thread_id="t").status == "done"
    assert "It was not run" in shop.prompts()[-1].text
    with pytest.raises(DecisionError, match="withdrawn"):
        approve(agent, paused)
    assert shop.refunds == []


@pytest.mark.parametrize("as_a_message", [False, True])
def test_the_model_can_ask_the_user_whose_answer_counts_as_their_words(shop, as_a_message):
    agent = shop.agent(call("ask_user", question="Which order?"), MOVE, "Moved.")
    paused = agent.run("Send my order to 5 Elm Street", thread_id="t")
    assert (paused.pending[0].kind, paused.pending[0].why) == ("question", "Which order?")
    run = agent.run("A-1042", thread_id="t") if as_a_message else approve(agent, paused, "A-1042")
    assert (run.status, run.number, len(shop.addresses)) == ("done", 1, 1)


def test_the_model_can_hand_over_to_a_person(shop):
    agent = shop.agent(call("hand_over", reason="A legal threat."), "A colleague will call you.")
    paused = agent.run("I will sue")
    assert (paused.pending[0].tool, paused.reason) == ("hand_over", "A legal threat.")
    assert approve(agent, paused, "I will call them.").status == "done"


def test_a_precheck_waits_for_an_earlier_call_of_the_same_tool():
    names = {"a1"}

    @tool(effect="danger", precheck=lambda old: old in names)
    def rename(old: str, new: str) -> None:
        """Rename a thing."""
        names.symmetric_difference_update({old, new})

    chain = [call("rename", old="a1", new="b2"), call("rename", old="b2", new="c3")]
    agent = Agent(ScriptedModel([chain, "Renamed."]), [rename])
    run = approve(agent, approve(agent, agent.run("Rename a1 to b2, then to c3")))
    assert (run.status, names) == ("done", {"c3"})


def test_a_call_that_must_come_first_does_not_count_if_it_failed(shop):
    shop.orders.clear()
    agent = shop.agent(LOOK_UP, REFUND, "No.", refund={"after": ["get_order"]})
    assert errors(agent.run("Refund 59 on A-1042")) == ["business", "arguments"]


def test_an_edit_cannot_lean_on_a_result_that_the_model_has_not_read(shop):
    other = call("get_order", order_id="B-2077")
    agent = shop.agent(LOOK_UP, [other, REFUND], "No.", refund={"after": ["get_order"]})
    run = approve(agent, agent.run(TASK), Decision(type="edit", args={"order_id": "B-2077"}))
    assert (errors(run), shop.refunds) == ([None, None, "arguments"], [])


def test_an_edited_value_is_traced_to_the_person(shop):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded 31.")
    run = approve(agent, agent.run(TASK), Decision(type="edit", args={"amount": 31}))
    traced = read_record(agent.setup.database, run.thread_id).run.calls[1].origins
    assert [(o.value, o.source) for o in traced if o.argument == "amount"] == [(31, "user")]
