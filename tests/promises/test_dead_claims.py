"""A write whose process was killed is put to a person by whoever next asks what waits."""

import os
import signal
import threading

import pytest
from conformance.hosts import OfAgent, OfMiddleware
from conformance.test_promises import LOOK_UP, PAY, TASK, effects, tools
from talking import THREAD
from trials.world import ended, fork
from waiting import until

from surestep.storage import processes, tables, threads


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed(work):
    assert ended(fork(work)) == -signal.SIGKILL


def after_a_kill(**paying):
    killed(lambda: OfAgent(tools(die, **paying), [LOOK_UP, PAY]).send(TASK))
    return OfAgent(tools(**paying), [LOOK_UP, PAY])


def test_it_comes_before_older_approvals(database):
    routine = OfAgent(tools(effect="danger"), [LOOK_UP, PAY]).controls
    routine.run(TASK, thread_id="routine")
    after_a_kill()
    assert [request.kind for request in routine.pending()] == ["doubt", "approval"]
    assert routine.pending() == routine.pending()


@pytest.mark.parametrize(
    ("paying", "paid"), [({"reconcile": lambda: True}, 1), ({"idempotent": True}, 2)]
)
def test_a_resume_that_can_learn_the_outcome_still_needs_nobody(paying, paid):
    survivor = after_a_kill(**paying)
    assert len(survivor.controls.pending()) == 1
    assert (survivor.resume().status, len(effects())) == ("done", paid)
    assert survivor.controls.pending() == []


def test_a_write_that_was_given_up_on_is_not_tried_again_with_its_key(database):
    survivor = after_a_kill(idempotent=True)
    (doubt,) = survivor.controls.pending()
    survivor.controls.decide(THREAD, {doubt.id: "give_up"}, by="wang")
    assert survivor.controls.pending() == []
    assert (survivor.resume().status, effects()) == ("stopped", ["paid 240"])


def test_a_stop_leaves_the_same_doubt_waiting():
    agent = after_a_kill().controls
    (doubt,) = agent.pending()
    agent.stop(THREAD)
    assert [request.id for request in agent.pending()] == [doubt.id]
    assert agent.resume(THREAD, {doubt.id: "happened"}).writes[0].state == "done"


def test_an_undo_that_was_killed_is_asked_about():
    host = OfAgent(tools(undo=die), [LOOK_UP, PAY])
    host.send(TASK)
    killed(lambda: host.controls.undo(THREAD))
    (doubt,) = host.controls.pending()
    assert doubt.tool == "pay.undo"
    assert host.resume({doubt.id: "happened"}).writes[0].state == "undone"
    assert host.controls.pending() == []


def test_nobody_is_asked_in_shadow_mode():
    killed(lambda: OfMiddleware(tools(die), [LOOK_UP, PAY], shadow=True).send(TASK))
    assert (effects(), OfMiddleware(tools(), [], shadow=True).controls.pending()) == (
        ["paid 240"],
        [],
    )


def test_a_process_that_was_only_out_of_reach_loses_nothing(monkeypatch):
    monkeypatch.setattr(processes, "is_alive", lambda name: name and None)
    monkeypatch.setattr(threads, "LEASE_SECONDS", 600)
    may_end, runs = threading.Event(), []
    host = OfAgent(tools(may_end.wait), [LOOK_UP, PAY])
    (worker := threading.Thread(target=lambda: runs.append(host.send(TASK)), daemon=True)).start()
    until(effects)
    assert host.controls.pending() == []
    run_out = tables.threads.update().values(held_until=0)
    host.controls.setup.database.write(lambda connection: connection.execute(run_out))
    assert [request.kind for request in host.controls.pending()] == ["doubt"]
    may_end.set()
    worker.join()
    assert (runs[0].status, effects(), host.controls.pending()) == ("done", ["paid 240"], [])
