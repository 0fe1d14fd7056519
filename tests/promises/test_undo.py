import time

import pytest
from crew import tasks, team, worker
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, steps
from waiting import raising

from surestep import ToolError, UsageError
from surestep.explain.why import explain

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def undone():
    return []


@pytest.fixture
def undoable(shop, undone):
    """An agent that moves an order and then refunds it."""

    def make(*later, fault=lambda: None, **refund):
        async def take_back(result, ctx):
            undone.append(result["receipt"])
            assert ctx.idempotency_key != shop.contexts[-1].idempotency_key
            fault()

        options = {"effect": "write", "undo": take_back} | refund
        address = {"undo": lambda address: undone.append(address)}
        return shop.agent(LOOK_UP, MOVE, REFUND, "Done.", *later, refund=options, address=address)

    return make


def test_undo_goes_newest_first_and_only_once(shop, undoable, undone):
    agent = undoable(precondition=lambda: not shop.refunds)
    agent.run(TASK, thread_id="t")
    assert [reversal.undone for reversal in agent.undo("t") + agent.undo("t")] == [True] * 4
    assert undone == ["R-901", "5 Elm Street"]
    assert [write.state for write in agent.get("t").writes] == ["undone", "undone"]


def test_undo_keeps_its_order_when_the_clock_is_set_back(shop, undone, monkeypatch):
    clock = time.time
    shop.after_refund = lambda: monkeypatch.setattr(time, "time", lambda: clock() - 3600)
    refund = {"effect": "write", "undo": lambda: undone.append("refund")}
    address = {"undo": lambda: undone.append("move")}
    agent = shop.agent(LOOK_UP, REFUND, MOVE, "Done.", refund=refund, address=address)
    agent.run(TASK, thread_id="t")
    agent.undo("t")
    assert undone == ["move", "refund"]


def test_undo_lists_what_it_cannot_undo(undoable, undone):
    agent = undoable(undo=None)
    agent.run(TASK, thread_id="t")
    refund, move = agent.undo("t")
    assert str(refund) == 'Not undone: refund(order_id="A-1042", amount=59): its tool has no undo'
    assert (move.undone, undone) == (True, ["5 Elm Street"])


def test_a_failed_undo_holds_back_older_ones_until_it_is_tried_again(undoable, undone):
    agent = undoable(fault=raising(ToolError("The bank is closed.")))
    agent.run(TASK, thread_id="t")
    reasons = [reversal.why for reversal in agent.undo("t")]
    assert reasons == ["The bank is closed.", "the later refund must be undone first"]
    assert all(reversal.undone for reversal in agent.undo("t"))


@pytest.mark.parametrize(("decision", "tries"), [("happened", 1), ("not_happened", 2)])
def test_an_undo_with_an_unknown_outcome_is_a_doubt(undoable, undone, decision, tries):
    agent = undoable(fault=raising(TimeoutError()))
    agent.run(TASK, thread_id="t")
    assert not any(reversal.undone for reversal in agent.undo("t") + agent.undo("t"))
    assert [(request.kind, request.tool) for request in agent.pending()] == [
        ("doubt", "refund.undo")
    ]
    approve(agent, agent.get("t"), decision)
    assert all(reversal.undone for reversal in agent.undo("t"))
    assert undone == ["R-901"] * tries + ["5 Elm Street"]


def test_a_write_in_doubt_is_not_undone_nor_one_whose_result_is_needed_and_lost(
    shop, undoable, undone
):
    shop.after_refund = raising(TimeoutError())
    agent = undoable()
    paused = agent.run(TASK, thread_id="t")
    assert "not known whether it took effect" in agent.undo("t")[0].why
    approve(agent, paused, "happened")
    assert "needs its result" in agent.undo("t")[0].why
    assert (undone, agent.pending()) == ([], [])


def test_a_write_that_was_undone_asks_before_it_runs_again(shop, undoable):
    agent = undoable(REFUND, "Refunded again.", once_per=["order_id"])
    agent.run(TASK, thread_id="t")
    agent.undo("t")
    paused = agent.run("Refund it after all", thread_id="t")
    assert "ran and was undone" in paused.reason
    assert (approve(agent, paused).status, len(shop.refunds)) == ("done", 2)


def test_undo_takes_one_run_and_ends_a_paused_one(shop, undone):
    address = {"undo": lambda address: undone.append(address)}
    agent = shop.agent(MOVE, "Moved.", LOOK_UP, REFUND, address=address)
    agent.run(TASK, thread_id="t")
    agent.run("And the refund?", thread_id="t")
    with pytest.raises(UsageError, match="runs 1 to 2"):
        agent.undo("t", run=3)
    assert (agent.undo("t", run=2), agent.pending(), agent.get("t").status) == ([], [], "stopped")
    assert (len(agent.undo("t")), undone) == (1, ["5 Elm Street"])


def test_undoing_an_earlier_run_leaves_a_later_one_waiting(shop, undone):
    address = {"undo": lambda address: undone.append(address)}
    agent = shop.agent(MOVE, "Moved.", LOOK_UP, REFUND, "Refunded.", address=address)
    agent.run(TASK, thread_id="t")
    paused = agent.run("And the refund?", thread_id="t")
    agent.decide("t", {paused.pending[0].id: "approve"})
    assert [reversal.undone for reversal in agent.undo("t")] == [True]
    assert (agent.get("t").status, undone) == ("paused", ["5 Elm Street"])
    assert (agent.resume("t").answer, len(shop.refunds)) == ("Refunded.", 1)
    *_, result, told = shop.prompts()[-1].messages
    assert result.type == "tool" and "as undone" in told.text


def test_a_doubt_about_an_earlier_runs_undo_does_not_hide_that_a_plan_was_rejected(shop):
    plans, address = [steps("set_address"), steps("refund")], {"undo": raising(TimeoutError())}
    agent = shop.agent(MOVE, "Moved.", plan=plans, confirm_plan=True, address=address)
    approve(agent, agent.run(TASK, thread_id="t"))
    paused = agent.run("And the refund?", thread_id="t")
    agent.undo("t", run=1)
    assert approve(agent, paused, "reject").reason == "The plan was rejected."


def test_why_tells_what_became_of_each_undo_of_a_workers_write(shop):
    hook = raising(ToolError("The depot is closed."))
    mover = worker("mover", MOVE, "Moved.", tools=shop.tools({"undo": hook}))
    made = team([mover], tasks(("mover", "Move it")))
    made.run(TASK, thread_id="t")
    made.undo("t", by="wang"), made.undo("t", by="ng")
    (point,) = [p for p in explain(made.setup.database, "t").points if "set_address(" in p.title]
    assert point.facts[-2:] == (
        ("Undo", "It was not undone (wang): The depot is closed."),
        ("Ledger", "It was undone (ng)."),
    )
