"""Runs that took every kind of turn replay to the same moves, with no code of a tool run."""

import pytest
from planted import Sink
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, steps

from surestep import Budget, Decision, Goal, ScriptedModel, call
from surestep.evals.replay import replay
from surestep.explain.why import explain
from surestep.state.errors import ModelError


@pytest.fixture(autouse=True)
def no_embeddings(own_folder, monkeypatch):
    monkeypatch.setenv("SURESTEP_EMBEDDING_MODEL", "none")


def same_again(shop, agent, thread_id="t", **options):
    """Returns what `why` says of the run."""
    before = [*shop.refunds, *shop.addresses, *shop.model.prompts]
    shop.orders = None
    found = replay(agent, thread_id, **options)
    assert found.differs_at is None, (found.recorded, found.replayed)
    assert found.replayed and before == [*shop.refunds, *shop.addresses, *shop.model.prompts]
    return explain(agent.setup.database, thread_id, options.get("run")).model_dump_json()


@pytest.mark.parametrize(
    ("decision", "told"),
    [
        ("approve", "Approved by wang"),
        ("reject", "Rejected by wang"),
        (Decision(type="edit", args={"amount": 30}), "Changed to"),
    ],
)
def test_each_decision_is_replayed(shop, decision, told):
    agent = shop.agent(LOOK_UP, REFUND, REFUND, "Over.", plan=[steps("get_order", "refund")])
    approve(agent, agent.run(TASK, thread_id="t"), decision)
    assert told in same_again(shop, agent)


@pytest.mark.parametrize("preview", [None, lambda amount: f"{amount} leaves"])
def test_why_and_replay_tell_what_ran_after_a_refused_edit(shop, preview):
    checks = {
        "precondition": lambda amount: amount <= 59 or "Only 59 was paid.",
        "preview": preview,
    }
    agent = shop.agent(LOOK_UP, REFUND, "Over.", refund=checks)
    run = agent.run(TASK, thread_id="t")
    for amount in (90, 30.5):
        run = approve(agent, run, Decision(type="edit", args={"amount": amount}))
        if preview:
            assert "rejected or edited" not in run.pending[0].why
            run = approve(agent, run)
    assert "Refused the edit, and asked again (rule: precondition)" in same_again(shop, agent)
    (point,) = (p for p in explain(agent.setup.database, "t").points if "refund(" in p.title)
    assert point.title == 'refund(order_id="A-1042", amount=30.5)'
    assert point.facts[:2] == (
        ("Proposed", 'refund(order_id="A-1042", amount=59)'),
        ("Edited", "amount: 59 → 30.5"),
    )


@pytest.mark.parametrize("outcome", [None, "happened", "not_happened", "give_up"])
def test_a_doubt_is_replayed_however_it_ended(shop, outcome):
    faults = [ConnectionRefusedError("The line dropped.")]

    def drop_once():
        if faults:
            raise faults.pop()

    shop.after_refund = drop_once
    agent = shop.agent(LOOK_UP, REFUND, "Over.", refund={"effect": "write"}, strategy="react")
    run = agent.run(TASK, thread_id="t")
    if outcome:
        approve(agent, run, outcome)
    assert "It is not known whether refund took effect" in same_again(shop, agent)


@pytest.mark.parametrize("end", ["wait", "stop", "new message"])
def test_a_run_that_never_got_its_decision_replays_up_to_the_request(shop, end):
    agent = shop.agent(LOOK_UP, REFUND, "Hello.", strategy="react")
    agent.run(TASK, thread_id="t")
    if end != "wait":
        agent.stop("t") if end == "stop" else agent.run("Never mind", thread_id="t")
    assert ("waits" if end == "wait" else "Withdrawn") in same_again(shop, agent, run=1)


def test_a_later_run_is_replayed_on_the_ledger_that_it_found(shop, database):
    agent = shop.agent(MOVE, "Moved.", MOVE, "Again.", address={"undo": lambda: None})
    agent.run(TASK, thread_id="t")
    approve(agent, agent.run("Do it again", thread_id="t"))
    agent.undo("t", run=1, by="li")
    assert "rule: again" in same_again(shop, agent)
    assert "It was undone (li)" in same_again(shop, agent, run=1)


def test_a_refusal_that_another_thread_caused_is_replayed(shop):
    agent = shop.agent(MOVE, "Moved.", MOVE, "No.", address={"once_per": ["order_id"]})
    for thread in "st":
        agent.run(TASK, thread_id=thread)
    assert "rule: once_per" in same_again(shop, agent)


def test_a_reused_plan_and_recalled_memory_are_replayed(shop):
    agent = shop.agent(*[LOOK_UP, "59."] * 2, plan=[steps("get_order")], strategy="plan")
    agent.memory.add("Li asks about order totals in euros.", user="li")
    for thread in "st":
        agent.run("What is the total of order A-1042?", thread_id=thread, user="li")
    agent.memory.forget_user("li")
    told = same_again(shop, agent)
    assert "Reused a plan" in told and "in euros" in told


def test_failures_questions_and_checks_are_replayed(shop):
    checked = []
    replies = [call("get_order", order_id="C-1"), call("nothing"), ModelError("It is down.")]
    replies += [call("ask_user", question="Which order?"), LOOK_UP, "First.", "Second."]
    agent = shop.agent(*replies, strategy="react")
    goal = Goal(task="Look up C-1", checks=lambda run: checked.append(1) or len(checked) > 1)
    assert agent.run(goal, thread_id="t").status == "failed"
    assert approve(agent, agent.resume("t"), "A-1042").answer == "Second."
    told = same_again(shop, agent)
    assert len(checked) == 2
    assert all(part in told for part in ("It is down", "no order C-1", "Did not accept"))


def test_a_run_out_of_steps_ends_the_same(shop):
    agent = shop.agent(LOOK_UP, MOVE, budget=Budget(steps=2), strategy="react")
    agent.run(TASK, thread_id="t")
    assert "budget of 2 steps" in same_again(shop, agent)


def test_a_changed_rule_shows_as_a_difference(shop):
    shop.agent(LOOK_UP, MOVE, "Moved.").run(TASK, thread_id="t")
    found = replay(shop.agent(address={"effect": "danger"}), "t")
    assert str(found.replayed[found.differs_at]) == "Asked a person (rule: danger)"


def test_a_write_that_was_never_recorded_does_not_run(shop):
    agent = shop.agent(LOOK_UP, "59.", strategy="react")
    agent.run(TASK, thread_id="t")
    found = replay(agent, "t", model=ScriptedModel([LOOK_UP, MOVE, "Moved."]))
    assert (found.differs_at, found.replayed[-1].name, shop.addresses) == (1, "set_address", [])


def test_a_replay_exports_no_trace(shop, monkeypatch):
    from langchain_core.tracers.langchain import wait_for_all_tracers
    from langsmith import utils

    agent = shop.agent(LOOK_UP, "59.")
    agent.run(TASK, thread_id="t")
    sent = []
    monkeypatch.setattr("surestep.storage.spans._sender", lambda endpoint: sent.append)
    with Sink() as sink, monkeypatch.context() as patch:
        for name in ("LANGSMITH_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"):
            patch.setenv(name, sink.url)
        patch.setenv("LANGSMITH_TRACING", "true")
        utils.get_env_var.cache_clear()
        same_again(shop, agent)
        wait_for_all_tracers()
    utils.get_env_var.cache_clear()
    assert (sink.bodies, sent) == ([], [])


def test_no_real_tool_runs_on_a_replays_database(shop):
    agent = shop.agent(MOVE)
    agent.setup.database.is_replay = True
    assert ("A replay cannot run" in agent.run(TASK).reason, shop.addresses) == (True, [])
