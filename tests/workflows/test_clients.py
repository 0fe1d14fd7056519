"""The bare graph, as on a server: a client can write state, jump, fork and answer anything."""

import asyncio

import pytest
from flows import Bank
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

THREAD = {"configurable": {"thread_id": "t"}}
ORDER = {"goal": {"order_id": "A-1"}}
PAID = [("pay", "A-1", 59)]


class Client:
    def __init__(self, effect="write"):
        self.bank = Bank()
        self.flow = self.bank.reviewed(effect)
        self.graph = self.flow.graph.copy(update={"checkpointer": InMemorySaver()})

    def send(self, given, config=THREAD):
        return asyncio.run(self.graph.ainvoke(given, config))


def approving(state):
    return Command(resume={state["__interrupt__"][0].id: "approve"})


@pytest.mark.parametrize("given", [ORDER, {"goal": "A-1"}, {"messages": [("user", "A-1")]}])
def test_a_client_runs_it_and_sees_the_state(given):
    client = Client()
    state = client.send(given)
    assert (state["status"], state["output"]["amount"]) == ("paused", "59.00")
    assert client.send(approving(state))["output"]["receipt"] == "R-1"


def test_written_state_and_jumps_skip_no_approval_and_change_no_amount(database):
    client = Client()
    state = client.send(ORDER)
    forged = {"output": {"order_id": "B-2", "amount": 900}, "amount": 900, "pending": []}
    for node in ("intake", "price", "review", "pay", "approve", "finish", ["pay", "review"]):
        state = client.send(Command(update=forged, goto=node))
        assert (client.bank.effects, len(client.flow.pending())) == ([], 1), node
    client.send(approving(state))
    assert client.bank.effects == PAID


@pytest.mark.parametrize("goal", [{"order_id": "A-1", "amount": 900}, {"order_id": []}, 7, {}])
def test_bad_input_is_refused_and_leaves_the_thread_usable(goal):
    client = Client()
    assert "Bad input" in client.send({"goal": goal})["error"]
    assert client.send(ORDER)["status"] == "paused"


def test_an_answer_that_comes_again_never_approves_the_next_request():
    client = Client("danger")
    state = client.send(ORDER)
    by_request = Command(resume={state["pending"][0]["id"]: "approve"})
    for answer in (approving(state), approving(state), Command(resume="approve"), by_request):
        client.send(answer)
        assert (client.bank.effects, [r.tool for r in client.flow.pending()]) == ([], ["pay"])


def test_a_fork_from_any_checkpoint_repeats_no_write():
    client = Client()
    client.send(approving(client.send(ORDER)))
    history = client.graph.get_state_history(THREAD)
    forks = [s.config for s in history if set(s.next) & {"price", "review", "approve", "pay"}]
    assert {client.send(None, config)["status"] for config in forks} == {"done"}
    assert client.bank.effects == PAID


def test_a_client_cannot_act_on_the_thread_of_another_user():
    client = Client()
    paused = client.flow.run("A-1", thread_id="t", user="li")
    assert "another user" in client.send(ORDER)["error"]
    assert (client.flow.get("t").number, client.flow.pending()) == (1, [*paused.pending])


def test_studio_is_told_the_workflows_own_input():
    schema = Client().graph.get_input_jsonschema()
    assert list(schema["$defs"]["CaseInput"]["properties"]) == ["order_id"]
