import asyncio
import threading
import time
from contextlib import contextmanager

import pytest
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, errors
from waiting import raising, until

from surestep import Agent, DecisionError, ScriptedModel, StorageError, ToolError, call, tool
from surestep.kernel import attempts
from surestep.storage import ledger, processes

pytestmark = pytest.mark.usefixtures("database")
WRITE = {"effect": "write"}
PAY = call("pay", order_id="A-1042")


def states(agent):
    return [write.state for write in agent.setup.database.read(ledger.of_root, "t")]


def paying(function, *replies, **options):
    def pay(order_id: str):
        return function()

    return Agent(ScriptedModel(replies), [tool(pay, effect="write", **options)])


def test_a_write_is_claimed_before_it_runs_and_recorded_before_the_model_sees_it(shop):
    seen = []

    def replies():
        yield from (LOOK_UP, REFUND)
        seen.extend(states(agent))
        yield "Refunded."

    agent = Agent(ScriptedModel(replies()), shop.tools(**WRITE))
    shop.after_refund = lambda: seen.extend(states(agent))
    agent.run(TASK, thread_id="t")
    assert seen == ["claimed", "done"]


def test_a_tool_error_means_that_nothing_happened_so_the_call_may_run_again(shop):
    shop.after_refund = raising(ToolError("The bank is closed.", kind="no such kind"))
    run = shop.agent(LOOK_UP, REFUND, REFUND, "Refunded.", refund=WRITE).run(TASK)
    assert (run.status, errors(run)) == ("done", [None, "business", None])
    assert len({context.idempotency_key for context in shop.contexts}) == 1


@pytest.mark.parametrize(
    ("decision", "error", "status", "state", "refunds"),
    [
        ("happened", KeyError("receipt"), "done", "done", 1),
        ("not_happened", ConnectionResetError(), "done", "done", 2),
        ("give_up", SystemExit(1), "stopped", "abandoned", 1),
    ],
)
def test_any_other_exception_is_a_doubt_that_a_person_settles(
    shop, decision, error, status, state, refunds
):
    shop.after_refund = raising(error)
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.")
    paused = approve(agent, agent.run(TASK))
    (doubt,) = agent.resume(paused.thread_id).pending
    assert (doubt.kind, doubt.args, len(shop.refunds)) == ("doubt", REFUND.args, 1)
    assert type(error).__name__ in doubt.why
    with pytest.raises(DecisionError, match="happened, not_happened, give_up"):
        approve(agent, paused)
    run = approve(agent, paused, decision)
    assert (run.status, run.writes[0].state, len(shop.refunds)) == (status, state, refunds)


def test_a_doubt_outlasts_expiry_and_new_messages_and_blocks_only_its_tool(shop):
    shop.after_refund = raising(TimeoutError())
    replies = (LOOK_UP, REFUND, MOVE, REFUND)
    agent = shop.agent(*replies, refund=WRITE, approvals_expire=0.001)
    doubts = agent.run(TASK, thread_id="t").pending
    run = agent.run("Try again", thread_id="t")
    assert (run.status, run.pending, tuple(agent.pending())) == ("paused", doubts, doubts)
    assert (len(shop.addresses), len(shop.refunds)) == (1, 1)


def test_after_giving_up_the_same_call_needs_a_person(shop):
    shop.after_refund = raising(TimeoutError())
    agent = shop.agent(LOOK_UP, REFUND, REFUND, refund=WRITE)
    approve(agent, agent.run(TASK, thread_id="t"), "give_up")
    assert "may already have run" in agent.run("Try again", thread_id="t").pending[0].why


@pytest.mark.parametrize("decision", [None, "not_happened", "give_up"])
def test_a_late_success_settles_the_doubt_whatever_a_person_believes(shop, release, decision):
    shop.after_refund = release.wait
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.", refund=WRITE | {"timeout": 0.05})
    paused = agent.run(TASK, thread_id="t")
    assert "no result within 0.05 s" in paused.pending[0].why
    release.set()
    until(lambda: states(agent) == ["done"])
    run = approve(agent, paused, decision) if decision else agent.resume("t")
    assert (run.status, run.writes[0].result.data) == ("done", {"receipt": "R-901"})
    assert (len(shop.refunds), agent.pending()) == (1, [])


def test_nobody_is_believed_that_it_did_not_happen_while_the_attempt_still_runs(release):
    tries = []
    options = {"timeout": 0.05, "reconcile": lambda: None}
    agent = paying(lambda: tries.append(1) or release.wait(), PAY, **options)
    run = approve(agent, agent.run(TASK), "not_happened")
    assert "still running" in run.pending[0].why
    assert len(tries) == 1


def test_reconcile_gives_the_result_of_a_write_that_happened(shop):
    shop.after_refund = raising(TimeoutError())
    options = WRITE | {"reconcile": lambda order_id, ctx: {"key": ctx.idempotency_key}}
    run = shop.agent(LOOK_UP, REFUND, "Refunded.", refund=options).run(TASK)
    assert run.writes[0].result.data == {"key": shop.contexts[0].idempotency_key}
    assert (run.status, len(shop.refunds)) == ("done", 1)


@pytest.mark.parametrize(
    ("error", "timeout"), [(KeyError("card"), 1), (ConnectionRefusedError(), 999)]
)
def test_reconcile_frees_a_write_whose_attempt_has_certainly_ended(error, timeout):
    run = paying(raising(error), PAY, PAY, "Paid.", reconcile=lambda: None, timeout=timeout).run(
        TASK
    )
    assert [made.state for made in run.calls] == ["failed", "done"]
    assert run.calls[0].result.note == "It did not take effect."


@pytest.mark.parametrize("step", [0, 3600])
def test_a_request_that_outlives_its_connection_is_waited_for_whatever_the_clock_does(
    monkeypatch, step
):
    paid, clock = [], time.time

    def send():
        threading.Timer(0.5, paid.append, ["R-1"]).start()
        monkeypatch.setattr(time, "time", lambda: clock() + step)
        raise RuntimeError("The client failed.") from ConnectionResetError()

    run = paying(send, PAY, PAY, "Paid.", reconcile=lambda: paid).run(TASK)
    assert ([made.ran for made in run.calls], paid) == ([True, False], ["R-1"])


def test_a_lost_request_is_believed_lost_once_the_timeout_has_passed():
    began = time.time()
    agent = paying(raising(ConnectionResetError()), PAY, "No.", reconcile=lambda: [], timeout=1.5)
    assert agent.run(TASK).calls[0].state == "failed"
    assert time.time() - began >= 1.5


@pytest.mark.parametrize(
    ("error", "reconcile"),
    [
        (TimeoutError(), lambda: None),
        (ConnectionRefusedError(), lambda: 1 / 0),
        (ConnectionRefusedError(), lambda: 0),
    ],
    ids=["the client timed out", "reconcile failed", "reconcile is unclear"],
)
def test_what_reconcile_cannot_know_goes_to_a_person(error, reconcile):
    run = paying(raising(error), PAY, reconcile=reconcile).run(TASK)
    assert [request.kind for request in run.pending] == ["doubt"]


@pytest.mark.parametrize(
    ("faults", "status"),
    [
        ([TimeoutError(), KeyError()], "done"),
        ([ToolError("Busy.", "transient")] * 2, "done"),
        ([ToolError("Busy.", "transient")] * 3, "stopped"),
        ([TimeoutError(), ToolError("Declined."), ToolError("Declined.")], "paused"),
    ],
)
def test_an_idempotent_write_is_tried_twice_more_with_the_same_key(shop, faults, status):
    shop.after_refund = raising(*faults)
    run = shop.agent(LOOK_UP, REFUND, "Refunded.", refund=WRITE | {"idempotent": True}).run(TASK)
    keys = [context.idempotency_key for context in shop.contexts]
    assert (run.status, len(keys), len(set(keys))) == (status, 3, 1)


def test_a_retry_is_not_held_to_a_precondition_that_its_first_attempt_made_false(shop):
    shop.after_refund = raising(TimeoutError())
    options = WRITE | {"idempotent": True, "precondition": lambda: not shop.refunds}
    assert shop.agent(LOOK_UP, REFUND, "Refunded.", refund=options).run(TASK).status == "done"


def test_a_write_that_is_not_idempotent_is_never_retried(shop):
    shop.after_refund = raising(ToolError("Busy.", "transient"))
    run = shop.agent(LOOK_UP, REFUND, "It is busy.", refund=WRITE).run(TASK)
    assert (errors(run), len(shop.refunds)) == ([None, "transient"], 1)


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_claim_whose_commit_went_unanswered_is_taken_back(shop, monkeypatch, idempotent):
    shop.after_refund = raising(TimeoutError()) if idempotent else lambda: None
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.", refund=WRITE | {"idempotent": idempotent})
    database, lost = agent.setup.database, raising(StorageError("The line dropped."))
    transaction = database.transaction

    @contextmanager
    def unanswered(flush=True):
        with transaction(flush) as connection:
            yield connection
            claims = [(w.state, w.attempt) for w in ledger.of_root(connection, "t")]
        if claims == [("claimed", 1 + idempotent)]:
            lost()

    monkeypatch.setattr(database, "transaction", unanswered)
    with pytest.raises(StorageError):
        agent.run(TASK, thread_id="t")
    assert (states(agent), len(shop.refunds)) == (
        ["unknown" if idempotent else "failed"],
        idempotent,
    )
    assert (agent.resume("t").status, len(shop.refunds)) == ("done", 1 + idempotent)


@pytest.mark.parametrize("lands", [True, False])
def test_another_host_waits_out_the_timeout_by_its_own_clock(monkeypatch, lands):
    paid, clock, timeout = [], time.monotonic, 30 if lands else 2
    send = raising(ConnectionResetError())
    agent = paying(send, PAY, "Paid.", reconcile=lambda: paid, timeout=timeout)

    async def cancelled():
        running = asyncio.create_task(agent.arun(TASK, thread_id="t"))
        await asyncio.to_thread(until, lambda: states(agent) == ["unknown"])
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(cancelled())
    monkeypatch.setattr(processes, "place", lambda: "another-host")
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600 * lands)
    threading.Timer(0.5, paid.extend, [["R-1"] * lands]).start()
    run = agent.resume("t")
    (write,) = agent.setup.database.read(ledger.of_root, "t")
    assert (run.status, write.attempt) == ("done", 1 if lands else 2)


def test_a_doubt_can_be_settled_after_its_tool_has_changed(shop):
    shop.after_refund = raising(KeyError())
    paused = shop.agent(LOOK_UP, REFUND, refund=WRITE).run(TASK)

    @tool(effect="write", idempotent=True, reconcile=lambda: None, check=lambda result: True)
    def refund(invoice: str) -> None:
        raise AssertionError

    agent = Agent(ScriptedModel(["Refunded."]), [refund])
    assert approve(agent, paused, "happened").status == "done"


def test_a_run_that_is_cancelled_during_a_write_still_records_it(shop, release, monkeypatch):
    shop.after_refund = release.wait
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.", refund=WRITE)

    async def cancelled():
        running = asyncio.create_task(agent.arun(TASK, thread_id="t"))
        await asyncio.to_thread(until, lambda: shop.refunds)
        running.cancel()
        threading.Timer(0.3, release.set).start()
        await asyncio.wait([running])

    monkeypatch.setattr(attempts, "GRACE_SECONDS", 30)
    asyncio.run(cancelled())
    assert states(agent) == ["done"]
    assert (agent.resume("t").status, len(shop.refunds)) == ("done", 1)
