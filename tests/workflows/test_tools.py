"""Tool steps: the gate, the ledger, and undo when a later step fails."""

import time
from decimal import Decimal

import pytest
from flows import Bank, Case, chain, decide, logs
from langchain_core.tools import StructuredTool
from langgraph.graph import END, START

from surestep import Decision, Run, Workflow, tool
from surestep.state import limits


@pytest.fixture
def bank():
    return Bank()


def writes(*tools, **last):
    flow = Workflow(Case)
    for each in tools:
        flow.add_tool(each, **(last if each is tools[-1] else {}))
    return flow


def test_a_danger_tool_asks_even_after_an_approval_step_and_takes_an_edit(bank):
    flow = bank.reviewed("danger")
    review = flow.run("A-1")
    assert review.pending[0].args == {"order_id": "A-1", "amount": "59.00"}
    payment = decide(flow, review, "approve")
    assert (payment.pending[0].tool, bank.effects) == ("pay", [])
    done = decide(flow, payment, Decision(type="edit", args={"amount": 50}))
    assert (done.output.receipt, bank.effects) == ("R-1", [("pay", "A-1", Decimal(50))])


def test_a_rejected_or_expired_approval_stops_the_run(bank):
    flow = bank.reviewed()
    run = decide(flow, flow.run("A-1"), Decision(type="reject", message="Too much."))
    assert (run.status, run.reason) == ("stopped", "review: It was rejected. Too much.")
    brief = bank.reviewed(approvals_expire=0.01)
    brief.run("A-1", thread_id="t")
    time.sleep(0.02)
    assert "Nobody decided in time" in brief.resume("t").reason
    assert bank.effects == []


def test_a_failure_undoes_earlier_writes_newest_first_and_for_good(bank, database):
    bank.refuses("ship")
    tools = bank.write("hold"), bank.write("mail", undo=False), bank.write("bill")
    flow = chain(writes(*tools, bank.write("ship")), "hold", "mail", "bill", "ship")
    run = flow.run("A-1", thread_id="t")
    assert run.status == "failed"
    assert 'Not undone: mail(order_id="A-1"): its tool has no undo' in run.reason
    assert [write.state for write in run.writes] == ["undone", "done", "undone"]
    again = flow.resume("t")
    assert again.status == "failed" and "rolled back, so it cannot go on" in again.warnings[0]
    assert bank.effects == ["hold", "mail", "bill", "unbill", "unhold"]


def test_an_undo_that_fails_is_reported_and_can_be_tried_again(bank):
    bank.refuses("ship")
    bank.refuses("unhold")
    flow = chain(writes(bank.write("hold"), bank.write("ship")), "hold", "ship")
    assert "Not undone: hold" in flow.run("A-1", thread_id="t").reason
    assert [reversal.undone for reversal in flow.undo("t")] == [True]
    assert bank.effects == ["hold", "unhold"]


def test_a_rejection_undoes_earlier_writes(bank):
    flow = chain(writes(bank.write("hold"), bank.write("ship", effect="danger")), "hold", "ship")
    run = decide(flow, flow.run("A-1"), "reject")
    assert (run.status, bank.effects) == ("stopped", ["hold", "unhold"])


def test_otherwise_keeps_earlier_writes_and_says_what_was_not_done(bank):
    bank.refuses("mail")
    flow = writes(bank.write("bill"), bank.write("mail"), otherwise="text")
    run = chain(flow.add_tool(bank.write("text")), "bill", "mail", END).run("A-1")
    assert (run.status, run.reason) == ("done", "Not done: mail (No mail today).")
    assert bank.effects == ["bill", "text"]


@pytest.mark.parametrize(("kind", "effects"), [("transient", ["bill"]), ("business", [])])
def test_only_a_passing_fault_is_retried(bank, kind, effects):
    bank.refuses("bill", 4, kind)
    chain(writes(bank.write("bill"), retries=4), "bill").run("A-1")
    assert bank.effects == effects


def test_a_failed_write_is_tried_again_on_resume(bank):
    bank.refuses("bill")
    flow = chain(writes(bank.write("mail", undo=False), bank.write("bill")), "mail", "bill")
    assert flow.run("A-1", thread_id="t").status == "failed"
    assert (flow.resume("t").status, bank.effects) == ("done", ["mail", "bill"])


@pytest.mark.parametrize(
    ("word", "status", "effects"),
    [
        ("happened", "done", ["hold"]),
        ("not_happened", "done", ["hold", "bill"]),
        ("give_up", "stopped", ["hold"]),
    ],
)
def test_an_unknown_outcome_is_neither_retried_nor_routed_round(bank, word, status, effects):
    bank.faults["bill"] = [OSError("cut off")]
    flow = writes(bank.write("hold"), bank.write("bill"), retries=3, otherwise=END, into="receipt")
    paused = chain(flow, "hold", "bill").run("A-1")
    assert [request.kind for request in paused.pending] == ["doubt"]
    assert (decide(flow, paused, word).status, bank.effects) == (status, effects)


def test_a_loop_or_a_second_run_never_repeats_a_write_unasked(bank):
    flow = chain(writes(bank.write("bill")).add_node("count", logs("x")), "bill", "count")
    flow.add_conditional_edges("count", lambda s: len(s.log) < 3, {True: "bill", False: END})
    run = flow.run("A-1", thread_id="t")
    assert (run.status, "bill was not run again" in run.warnings[0]) == ("done", True)
    assert "already ran" in flow.run("A-1", thread_id="t").pending[0].why
    assert bank.effects == ["bill"]


def test_after_an_edit_a_later_write_does_not_run_unasked_on_the_old_value(bank):
    flow = bank.reviewed("danger").add_tool(bank.write("tell")).add_edge("pay", "tell")
    payment = decide(flow, flow.run("A-1"), "approve")
    run = decide(flow, payment, Decision(type="edit", args={"amount": 30}))
    assert ("edited the call of pay" in run.pending[0].why, len(bank.effects)) == (True, 1)


def test_parallel_requests_wait_together_and_each_decision_reaches_its_step(bank):
    flow = Workflow(Case).add_tool(bank.write("free")).add_edge(START, "free")
    for name in ("bill", "ship"):
        flow.add_tool(bank.write(name, effect="danger"), otherwise=END).add_edge(START, name)
    flow.add_approval("ok", "Fine?", shows=[]).add_edge(START, "ok")
    asked = {request.tool: request.id for request in flow.run("A-1", thread_id="t").pending}
    assert (asked.keys(), bank.effects) == ({"bill", "ship", None}, ["free"])
    assert flow.resume("t", {asked["ship"]: "approve"}).status == "paused"
    assert flow.resume("t", {asked["bill"]: "reject"}).status == "paused"
    assert flow.resume("t", {asked[None]: "approve"}).status == "done"
    assert bank.effects == ["free", "ship"]


def test_a_failure_withdraws_what_its_siblings_ask(bank):
    flow = writes(bank.write("bill", effect="danger")).add_node("broken", lambda s: 1 / 0)
    run = flow.add_edge(START, "bill").add_edge(START, "broken").run("A-1")
    assert (run.status, flow.pending(), bank.effects) == ("failed", [], [])


def test_a_resume_asks_again_what_a_failure_withdrew(bank):
    bank.faults["flaky"] = [OSError("down")]
    flow = Workflow(Case).add_tool(bank.write("bill", effect="danger"), otherwise=END)
    flow.add_approval("ok", "Fine?", shows=[], otherwise=END)
    flow.add_node("flaky", lambda s: time.sleep(0.1) or bank.act("flaky"))
    for name in ("bill", "ok", "flaky"):
        flow.add_edge(START, name)
    assert flow.run("A-1", thread_id="t").status == "failed"
    assert {request.tool for request in flow.resume("t").pending} == {"bill", None}


def test_roles_and_bad_arguments_are_held_at_the_gate(bank):
    pay = bank.pay().model_copy(update={"roles": ("finance",)})
    flow = Workflow(Case).add_tool(pay, lambda s: {"order_id": "A-1", "amount": s.order_id})
    assert "not allowed for this user" in chain(flow, "pay").run("7").reason
    assert "Bad arguments" in flow.run("lots", roles=["finance"]).reason
    assert bank.effects == []


def test_a_run_can_be_streamed_stopped_and_undone(bank):
    flow = writes(bank.write("hold")).add_approval("review", "Go on?", shows=["order_id"])
    *events, run = chain(flow, "hold", "review").stream("A-1", thread_id="t")
    assert isinstance(run, Run) and [e.step for e in events if e.kind == "stepped"] == ["hold"]
    assert flow.stop("t") and (flow.pending(), bank.effects) == ([], ["hold"])
    flow.undo("t")
    assert (flow.resume("t").status, bank.effects) == ("stopped", ["hold", "unhold"])


def test_a_cached_read_of_nothing_clears_its_field_too():
    @tool(effect="read", cache=600)
    def last_receipt(order_id: str) -> str | None:
        return None

    flow = Workflow(Case).add_node("guess", lambda s: {"receipt": "R-0"})
    chain(flow.add_tool(last_receipt, into="receipt"), "guess", "last_receipt")
    assert [flow.run("A-1").output.receipt for _ in range(2)] == [None, None]


def test_a_result_too_large_to_keep_fails_its_step(monkeypatch):
    monkeypatch.setattr(limits, "RESULT_CHARS", 20_000)
    page = tool(lambda: "x" * 30_000, name="page", effect="read")
    run = chain(Workflow(Case).add_tool(page, into="note"), "page").run("A-1")
    assert (run.status, run.output.note) == ("failed", "")
    assert "30,002 characters" in run.reason


def test_a_langchain_tool_can_serve_two_steps():
    theirs = StructuredTool.from_function(lambda order_id: "Sent", name="tell", description="Tell.")
    flow = chain(Workflow(Case).add_tool(theirs).add_tool(theirs, name="again"), "tell", "again")
    assert decide(flow, flow.run("A-1"), "approve").status == "done"
