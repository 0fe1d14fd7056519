"""Real kills and real races."""

import signal
import uuid

import crashes
import pytest
import races
from flows import Case, chain
from trials.command import warmed
from trials.scores import faulty
from trials.world import World, ended, fork

from surestep import ScriptedModel, ToolError, Workflow, tool


@pytest.mark.parametrize(("benchmark", "trials"), [(crashes, 5), (races, 6)])
def test_kills_and_races_break_no_promise(database, tmp_path, benchmark, trials):
    world = World(tmp_path)
    plain, *_ = warmed(world, "workflow", database)
    scores = benchmark.measure(world, [plain], trials, 0)
    assert scores and faulty(scores) == []


def killed_at(point, world, flow):
    order = world.new_order()

    def doomed():
        world.die_at(point)
        flow.run(order, thread_id="t")

    assert ended(fork(doomed)) == -signal.SIGKILL
    return order


@pytest.mark.parametrize("point", ["before pay", "after pay"])
def test_a_kill_repeats_no_finished_step_and_changes_no_argument(tmp_path, point):
    world = World(tmp_path)

    def pay(order_id: str, reference: str) -> None:
        world.act(order_id, "pay", reference)

    def decide(messages):
        world.act(messages[1].text.split('"')[3], "decide")
        return {"answer": "faulty"}

    flow = Workflow(Case, ScriptedModel(decide))
    flow.add_node("price", lambda s: world.act(s.order_id, "price"))
    flow.add_decision("why", "Why?", sees=["order_id"], into="cause")
    flow.add_tool(
        tool(pay, effect="write", idempotent=True),
        lambda s: {"order_id": s.order_id, "reference": uuid.uuid4().hex},
    )
    order = killed_at(point, world, chain(flow, "price", "why", "pay"))
    assert (flow.resume("t").status, world.actions(order)) == ("done", ["price", "decide", "pay"])


def test_a_kill_while_undoing_repeats_no_undo(tmp_path):
    world, flow = World(tmp_path), Workflow(Case)

    def ship() -> None:
        raise ToolError("Out of stock.")

    def acting(action):
        return lambda order_id: world.act(order_id, action)

    for name in ("hold", "bill"):
        flow.add_tool(tool(acting(name), name=name, effect="write", undo=acting(f"un{name}")))
    chain(flow.add_tool(tool(ship, effect="write")), "hold", "bill", "ship")
    order = killed_at("after unbill", world, flow)
    (doubt,) = flow.resume("t").pending
    flow.resume("t", {doubt.id: "happened"})
    flow.undo("t")
    assert world.actions(order) == ["hold", "bill", "unbill", "unhold"]
