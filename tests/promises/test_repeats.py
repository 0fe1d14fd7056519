import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, errors
from waiting import raising, until

from surestep import Agent, Budget, Decision, ScriptedModel, ToolError, call, tool
from surestep.kernel import identity

pytestmark = pytest.mark.usefixtures("database")
WRITE = {"effect": "write"}
ONCE = WRITE | {"once_per": ["order_id"]}


def test_a_repeat_in_the_same_turn_gets_the_first_result_however_it_is_spelled(shop):
    respelled = call("refund", amount="59.00", order_id="A-1042")
    agent = shop.agent(LOOK_UP, [REFUND, REFUND], respelled, "Refunded.")
    run = approve(agent, agent.run(TASK))
    first, *repeats = run.calls[1:]
    assert (run.status, len(shop.refunds)) == ("done", 1)
    assert [(made.ran, made.result.data) for made in repeats] == [(False, first.result.data)] * 2
    assert "Not run again" in shop.prompts()[-1].text


def test_a_repeat_in_a_later_turn_asks_each_time_and_gets_a_key_of_its_own(shop):
    agent = shop.agent(LOOK_UP, REFUND, "Done.", REFUND, "Done.", REFUND, refund=WRITE)
    agent.run(TASK, thread_id="t")
    paused = agent.run(TASK, thread_id="t")
    assert ("same call already ran" in paused.reason, len(shop.refunds)) == (True, 1)
    approve(agent, paused)
    assert agent.run(TASK, thread_id="t").status == "paused"
    assert len({context.idempotency_key for context in shop.contexts}) == len(shop.refunds) == 2


ON, OFF = (call("switch", service="api", on=on) for on in (True, False))


def switching(replies, **options):
    """An agent with a switch, and the positions that it has been put in."""
    positions = []

    @tool(effect="write", **options)
    def switch(service: str, on: bool) -> None:
        positions.append(on)

    return Agent(ScriptedModel(replies), [switch]), positions


@pytest.mark.parametrize("replies", [(ON, OFF, ON, ON), (ON, [OFF, ON]), ([ON, OFF, ON],)])
def test_a_harmless_repeat_runs_once_another_write_has_come_between(replies):
    agent, positions = switching([*replies, "It is on."], idempotent=True)
    run = agent.run("Turn api on, off and on", thread_id="t")
    assert (run.status, positions) == ("done", [True, False, True])


@pytest.mark.parametrize("idempotent", [False, True], ids=["plain", "honours its key"])
def test_any_other_repeat_asks_once_another_write_has_come_between(shop, idempotent):
    agent = shop.agent(
        LOOK_UP, REFUND, MOVE, REFUND, "Done.", refund=WRITE | {"idempotent": idempotent}
    )
    paused = agent.run(TASK)
    assert ("another write has come since" in paused.reason, len(shop.refunds)) == (True, 1)
    assert (approve(agent, paused).status, len(shop.refunds)) == ("done", 2)


@pytest.mark.parametrize(("service", "status"), [("api", "paused"), ("web", "done")])
def test_another_threads_write_comes_between_if_it_names_the_same_item(service, status):
    other = call("switch", service=service, on=False)
    agent, positions = switching([ON, call("ask_user", question="More?"), other, "Off.", ON, "On."])
    asking = agent.run("Turn api on")
    agent.run(f"Turn {service} off")
    assert (approve(agent, asking, "Make sure.").status, positions) == (status, [True, False])


def test_a_write_that_failed_does_not_come_between(shop):
    shop.after_refund = raising(ToolError("Declined."))
    run = shop.agent(LOOK_UP, MOVE, REFUND, MOVE, "Moved.", refund=WRITE).run(TASK)
    assert (run.status, len(shop.addresses)) == ("done", 1)


def test_an_edit_restrains_the_rest_of_the_run_as_a_rejection_does(shop):
    rest = call("refund", order_id="A-1042", amount=9)
    options = WRITE | {"approval": lambda amount: amount > 50}
    agent = shop.agent(LOOK_UP, REFUND, REFUND, rest, refund=options)
    run = approve(agent, agent.run(TASK), Decision(type="edit", args={"amount": 50}))
    assert run.calls[2].result.error.kind == "rejected"
    assert ("rejected or edited" in run.reason, shop.refunds) == (True, [("A-1042", 50)])


@pytest.mark.parametrize("amount", [59, "59.0"])
def test_an_edit_to_the_same_value_still_runs(shop, amount):
    agent = shop.agent(LOOK_UP, REFUND, MOVE, "Done.")
    run = approve(agent, agent.run(TASK), Decision(type="edit", args={"amount": amount}))
    assert shop.refunds == [("A-1042", 59)]
    assert amount != 59 or run.status == "done"


def test_a_repeat_on_purpose_asks(shop):
    again = call("refund", **REFUND.args, _again=True)
    agent = shop.agent(LOOK_UP, REFUND, again, "Twice.", refund=WRITE)
    paused = agent.run(TASK)
    assert (paused.status, len(shop.refunds)) == ("paused", 1)
    assert (approve(agent, paused).status, len(shop.refunds)) == ("done", 2)


@pytest.mark.parametrize(
    "change", [{"body": "We have paid you back."}, {"to": "LI@example.com "}], ids=["prose", "case"]
)
def test_a_repeat_in_other_words_asks(change):
    sent = []

    @tool(effect="write")
    def send_mail(to: str, body: str) -> None:
        sent.append(body)

    args = {"to": "li@example.com", "body": "Your refund is on its way."}
    model = ScriptedModel([[call("send_mail", **args), call("send_mail", **args | change)]])
    run = Agent(model, [send_mail]).run("Tell li@example.com about the refund")
    assert ("differs only in wording" in run.reason, len(sent)) == (True, 1)


def test_a_repeat_is_known_after_an_upgrade_changes_what_counts_as_prose(shop, monkeypatch):
    agent = shop.agent(MOVE, "Moved.", MOVE)
    agent.run(TASK, thread_id="t")
    monkeypatch.setattr(identity, "without_prose", lambda args, tool: {})
    assert "already ran" in agent.run(TASK, thread_id="t").reason


def test_once_per_refuses_a_second_ticket_even_if_it_was_approved_first(shop):
    other = call("refund", order_id=" a-１042", amount=30)
    agent = shop.agent(REFUND, other, "Done.", "No.", refund={"once_per": ["order_id"]})
    one, two = agent.run("Refund 59 on A-1042"), agent.run("Refund 30 on A-1042")
    approve(agent, one)
    assert (errors(approve(agent, two)), len(shop.refunds)) == (["business"], 1)


def test_once_per_is_freed_by_a_failure_and_held_by_a_doubt(shop):
    shop.after_refund = raising(ToolError("Declined."), TimeoutError())
    agent = shop.agent(REFUND, "No.", REFUND, REFUND, "No.", REFUND, "Done.", refund=ONCE)
    ticket = "Refund 59 on A-1042"
    agent.run(ticket)
    doubted = agent.run(ticket)
    assert "may already have run" in agent.run(ticket).calls[0].result.error.message
    approve(agent, doubted, "give_up")
    asking = agent.run(ticket)
    assert (asking.status, len(shop.refunds)) == ("paused", 2)
    assert (approve(agent, asking).status, len(shop.refunds)) == ("done", 3)


@pytest.mark.parametrize("decision", ["approve", Decision(type="edit", args={"amount": 30})])
def test_a_decision_does_not_cover_a_like_write_that_came_after_its_request(shop, decision):
    shop.after_refund = raising(TimeoutError())
    agent = shop.agent(REFUND, REFUND, refund={"once_per": ["order_id"]})
    early, late = (agent.run("Refund 59 on A-1042") for _ in range(2))
    approve(agent, approve(agent, late), "give_up")
    assert "an earlier outcome was never learned" in approve(agent, early, decision).reason
    assert len(shop.refunds) == 1


def test_a_write_that_was_undone_is_not_reported_as_done_to_the_same_run(shop):
    agent = shop.agent(MOVE, MOVE, address={"undo": lambda: None}, budget=Budget(steps=1))
    agent.run(TASK, thread_id="t")
    agent.undo("t")
    assert "ran and was undone" in agent.resume("t", budget=Budget(steps=5)).reason


def test_a_ticket_waits_to_see_what_becomes_of_a_rivals_refund(shop):
    declined = raising(ToolError("Declined."))
    model = ScriptedModel(lambda messages: "Over." if messages[-1].type == "tool" else REFUND)
    agent = Agent(model, shop.tools(**ONCE))
    shop.after_refund = lambda: (len(shop.refunds) == 1 and time.sleep(1)) or declined()
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.run, "Refund 59 on A-1042")
        until(lambda: shop.refunds)
        assert errors(agent.run("Refund 59 on A-1042")) == [None]


def test_of_tickets_that_pass_the_gate_together_one_refunds(shop):
    together = threading.Barrier(6, timeout=30)
    options = ONCE | {"precondition": lambda: together.wait() >= 0}
    model = ScriptedModel(lambda messages: "Over." if messages[-1].type == "tool" else REFUND)
    agent = Agent(model, shop.tools(**options))

    async def tickets():
        return await asyncio.gather(*(agent.arun("Refund 59 on A-1042") for _ in range(6)))

    assert sorted(run.calls[0].ran for run in asyncio.run(tickets())) == [False] * 5 + [True]
    assert len(shop.refunds) == 1


@pytest.mark.parametrize("second", ["Your refund is on its way.", "We have paid you back."])
def test_copies_of_a_thread_that_race_send_one_mail_which_only_its_sender_undoes(second):
    sent, together = [], threading.Barrier(2, timeout=30)

    @tool(effect="write", precondition=lambda: together.wait() >= 0, undo=lambda: sent.clear())
    def send_mail(body: str) -> None:
        sent.append(body)

    bodies = ("Your refund is on its way.", second)
    replies = ["Hello.", *(call("send_mail", body=body) for body in bodies), "Sent."]
    agent = Agent(ScriptedModel(replies), [send_mail])
    graph = agent.graph.copy(update={"checkpointer": InMemorySaver()})

    async def copies():
        first = await graph.ainvoke({"goal": "Hi"}, {"configurable": {"thread_id": "t"}})
        configs = [{"configurable": {"thread_id": name}} for name in ("one", "two")]
        for config in configs:
            await graph.aupdate_state(config, {"thread": first["thread"]}, as_node="finish")
        return await asyncio.gather(*(graph.ainvoke({"goal": "Mail me"}, c) for c in configs))

    assert sorted(state["status"] for state in asyncio.run(copies())) == ["done", "paused"]
    assert (agent.undo("t"), len(sent)) == ([], 1)


def test_a_precondition_is_checked_after_the_approval(shop):
    def holds(order_id):
        return order_id in shop.orders or "the order is gone"

    agent = shop.agent(LOOK_UP, REFUND, "Too late.", refund={"precondition": holds})
    paused = agent.run(TASK)
    del shop.orders["A-1042"]
    run = approve(agent, paused)
    assert (run.writes, shop.refunds) == ([], [])
    assert "the order is gone" in run.reason


def test_a_stop_that_comes_just_before_the_claim_is_heeded(shop):
    agent = shop.agent(MOVE, address={"precondition": lambda: agent.stop("t")})
    assert (agent.run(TASK, thread_id="t").status, shop.addresses) == ("stopped", [])


def test_a_precondition_that_raises_does_not_hold(shop):
    options = WRITE | {"precondition": lambda: 1 / 0}
    run = shop.agent(LOOK_UP, REFUND, "No.", refund=options).run(TASK)
    assert ("ZeroDivisionError" in run.reason, shop.refunds) == (True, [])


def test_a_precondition_is_checked_after_the_wait_for_a_free_slot(shop):
    def close_the_order():
        time.sleep(0.3)
        shop.orders.clear()

    shop.after_refund = close_the_order
    options = WRITE | {"concurrency": 1, "precondition": lambda order_id: order_id in shop.orders}
    model = ScriptedModel(lambda messages: REFUND if len(messages) == 2 else "Over.")
    agent = Agent(model, shop.tools(**options))

    async def tickets():
        await asyncio.gather(*(agent.arun("Refund 59 on A-1042") for _ in range(2)))

    asyncio.run(tickets())
    assert len(shop.refunds) == 1
