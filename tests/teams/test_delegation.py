"""The mechanism alone, under the smallest parent that can use it."""

from dataclasses import replace
from typing import Literal

import pytest
from shop import LOOK_UP, MOVE, REFUND, TASK, approve

from surestep import Agent, Budget, Goal, ScriptedModel, UsageError, call
from surestep.graphs.routers import after_finish, after_intake
from surestep.graphs.wiring import wire
from surestep.nodes.approve import approve as approve_node
from surestep.nodes.delegation import delegate
from surestep.nodes.finish import finish
from surestep.nodes.intake import intake
from surestep.runtime.workers import as_worker, tools_of
from surestep.state.events import Halted


class Parent(Agent):
    """Hands one fixed task to one agent."""

    def __init__(self, agent, task=TASK, **options):
        super().__init__(ScriptedModel(), **options)
        self.setup = replace(self.setup, tools=tools_of([agent]))
        self.agent, self.task = agent, task

    def _wire(self):
        worker = as_worker(self.agent, self.setup)

        async def plan(state, ctx):
            child = await delegate(ctx, worker, "only", Goal(task=self.task))
            if child.status in ("stopped", "failed"):
                ctx.add(Halted(status=child.status, rule=child.rule, reason=child.reason))
            return ctx.update(draft_answer=None if child.open else child.answer)

        def onward(state) -> Literal["plan", "approve", "finish"]:
            if state.halt_reason or state.draft_answer is not None:
                return "finish"
            return "approve" if state.status == "paused" else "plan"

        wiring = {intake: after_intake, plan: onward, approve_node: onward, finish: after_finish}
        return wire(wiring, self.setup, {})


def test_a_childs_request_is_pending_and_decided_on_the_parents_thread(shop):
    parent = Parent(shop.agent(LOOK_UP, REFUND, "Refunded."))
    run = parent.run(TASK, thread_id="t")
    assert run.status == "paused"
    assert parent.pending("t") == list(run.pending)
    run = approve(parent, run)
    assert (run.status, run.usage.steps, run.pending) == ("done", 3, ())
    assert [write.tool for write in run.writes] == ["refund"]
    assert len(shop.refunds) == 1


def test_a_task_cannot_vouch_for_a_value_that_the_user_never_gave(shop):
    parent = Parent(shop.agent(MOVE, "I could not."))
    run = parent.run("Send my order somewhere else")
    assert "neither the user nor a tool result" in run.calls[0].result.error.message
    assert shop.addresses == []


def test_the_users_own_words_vouch_for_a_childs_write_which_the_parent_can_undo(shop):
    undone = []
    agent = shop.agent(MOVE, "Moved.", address={"undo": lambda order_id: undone.append(order_id)})
    parent = Parent(agent, "Change the address")
    assert parent.run(TASK, thread_id="t").status == "done"
    assert [reversal.undone for reversal in parent.undo("t")] == [True]
    assert undone == ["A-1042"]
    assert parent.get("t").writes[0].state == "undone"


def test_a_child_spends_its_parents_budget(shop):
    reads = [call("get_order", order_id=f"A-{n}") for n in range(9)]
    run = Parent(shop.agent(*reads), budget=Budget(steps=2)).run(TASK)
    assert (run.status, run.usage.steps) == ("stopped", 2)


def test_stopping_the_parent_withdraws_its_childs_request(shop):
    parent = Parent(shop.agent(LOOK_UP, REFUND))
    parent.run(TASK, thread_id="t")
    assert parent.stop("t")
    assert (parent.get("t").status, parent.get("t").pending, parent.pending()) == (
        "stopped",
        (),
        [],
    )


def test_a_child_whose_model_failed_carries_on_when_the_parent_is_resumed(shop):
    parent = Parent(shop.agent(LOOK_UP, ValueError("down"), "It is 59."))
    assert parent.run(TASK, thread_id="t").status == "failed"
    run = parent.resume("t")
    assert (run.status, len(run.calls)) == ("done", 1)


def test_a_child_thread_cannot_be_run_by_itself(shop):
    agent = shop.agent(LOOK_UP, REFUND)
    run = Parent(agent).run(TASK, thread_id="t")
    with pytest.raises(UsageError, match="Use thread t"):
        agent.run("Refund it", thread_id=run.pending[0].child)
