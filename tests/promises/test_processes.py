import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from desk import LOOK_UP, REFUND, TASK, effects, in_turn, make
from shop import approve, errors
from trials.world import die, ended, fork
from waiting import until

from surestep import Agent, Budget, ScriptedModel, ThreadBusy, tool
from surestep.runtime import control, draining
from surestep.storage import processes, tables, threads

pytestmark = pytest.mark.usefixtures("database")
ONE_REFUND = ["refund A-1042 59"]


@pytest.fixture(autouse=True)
def short_leases(monkeypatch):
    monkeypatch.setattr(threads, "LEASE_SECONDS", 1.5)


@pytest.fixture(autouse=True)
def visible_drain(monkeypatch):
    drain = draining.drain
    monkeypatch.setattr(draining, "drain", lambda: drain() or Path("draining").touch())


@contextmanager
def elsewhere(work, has_begun=effects):
    """Another process, whose tool hangs until `let_go`."""
    Path("hold").touch()
    child = fork(work)
    try:
        until(has_begun)
        yield child
    finally:
        child.kill()


def refunding(agent):
    paused = agent.run(TASK, thread_id="t")
    return elsewhere(lambda: approve(agent, paused))


def let_go():
    Path("hold").unlink()


def terminate(child):
    """Returns once the child has begun to drain."""
    child.terminate()
    until(Path("draining").exists)


def hang():
    Path("hanging").touch()
    until(lambda: not Path("hold").exists())


def test_a_thread_at_work_in_one_process_is_refused_to_another_however_long_it_takes():
    agent = make()
    with refunding(agent) as child, ThreadPoolExecutor() as pool:
        moves = [(agent.resume, "t"), (agent.undo, "t"), (lambda: agent.run(TASK, thread_id="t"),)]
        refusals = [move.exception() for move in [pool.submit(*move) for move in moves]]
        assert [type(refusal) for refusal in refusals] == [ThreadBusy] * 3
        let_go()
        assert ended(child) == 0
    assert (agent.get("t").status, agent.get("t").number, effects()) == ("done", 1, ONE_REFUND)


def test_a_refund_is_not_repeated_after_a_kill():
    agent = make()
    with refunding(agent) as child:
        child.kill()
        paused = agent.resume("t")
    assert [request.kind for request in paused.pending] == ["doubt"]
    assert (approve(agent, paused, "happened").status, effects()) == ("done", ONE_REFUND)


def test_a_request_that_outlives_its_killed_process_is_waited_for():
    parent = os.getpid()

    @tool(effect="write", reconcile=lambda: Path("paid").exists())
    def refund(order_id: str, amount: int) -> None:
        if os.getpid() != parent:
            die()

    agent = Agent(ScriptedModel(in_turn(REFUND, "Refunded.")), [refund])
    assert ended(fork(lambda: agent.run("Refund 59 on A-1042", thread_id="t"))) == -signal.SIGKILL
    threading.Timer(1, Path("paid").absolute().touch).start()
    assert "look-up" in agent.resume("t").writes[0].result.note


def test_another_hosts_lease_holds_and_runs_out_though_the_clock_was_set_back():
    agent = make()
    paused = agent.run(TASK, thread_id="t")
    lease = tables.threads.update().values(holder="far 1 1 x", held_until=time.time() + 3600)
    agent.setup.database.write(lambda connection: connection.execute(lease))
    assert agent.setup.database.read(threads.is_held, "t")
    assert approve(agent, paused).status == "done"


def test_a_process_whose_id_was_given_to_another_is_not_said_to_live():
    there, pid, born = processes.this_process().split()
    assert processes.is_alive(f"{there} {pid} {float(born) - 60}") is None


def test_a_frozen_process_loses_its_thread_and_its_write_is_still_recorded():
    agent = make()
    paused = agent.run(TASK, thread_id="t")

    def freeze():
        with ThreadPoolExecutor() as pool:
            resumed = pool.submit(approve, agent, paused)
            until(effects)
            with agent.setup.database._writing:  # Frozen in a write, SQLite would bar all others.
                os.kill(os.getpid(), signal.SIGSTOP)
            assert isinstance(resumed.exception(), ThreadBusy)

    with elsewhere(freeze) as child:
        doubted = approve(agent, agent.resume("t"), "not_happened")
        assert "still running" in doubted.pending[0].why
        let_go()
        os.kill(child.pid, signal.SIGCONT)
        assert ended(child) == 0
    assert (agent.resume("t").status, effects()) == ("done", ONE_REFUND)


def as_another_host(monkeypatch):
    monkeypatch.setattr(processes, "place", lambda: "another-host")


def test_another_host_believes_nobody_while_the_attempt_shows_signs_of_life(
    shop, release, monkeypatch
):
    shop.after_refund = release.wait
    agent = shop.agent(LOOK_UP, REFUND, refund={"effect": "write", "timeout": 0.05})
    run = agent.run(TASK, thread_id="t")
    as_another_host(monkeypatch)
    for _ in range(3):
        run = approve(agent, run, "not_happened")
    assert ("still running" in run.pending[0].why, len(shop.refunds)) == (True, 1)


def test_a_silent_process_on_another_host_is_named_before_a_person_is_believed(monkeypatch):
    agent = make()
    with refunding(agent) as child:
        child.kill()
        as_another_host(monkeypatch)
        told = approve(agent, agent.resume("t"), "not_happened")
    assert (f"process {child.pid} on " in told.pending[0].why, effects()) == (True, ONE_REFUND)
    let_go()
    assert (approve(agent, told, "not_happened").status, effects()) == ("done", ONE_REFUND * 2)


@pytest.mark.skipif(
    not psutil.LINUX, reason="Elsewhere a process's age does not move with the clock."
)
def test_a_process_is_still_known_to_live_after_the_clock_is_set(monkeypatch):
    name, booted = processes.this_process(), psutil.boot_time()
    monkeypatch.setattr(psutil._pslinux, "boot_time", lambda: booted + 3600)
    assert processes.is_alive(name)


def test_the_budget_is_kept_across_a_kill():
    def dying(messages):
        return LOOK_UP if len(messages) == 2 else os.kill(os.getpid(), signal.SIGKILL)

    doomed = make(model=ScriptedModel(dying), budget=Budget(steps=2))
    assert ended(fork(lambda: doomed.run(TASK, thread_id="t"))) == -signal.SIGKILL
    run = make(LOOK_UP).resume("t")
    assert (run.status, run.usage.steps) == ("stopped", 2)


def test_a_stop_lets_the_write_in_flight_end_and_starts_no_other():
    agent = make(LOOK_UP, [REFUND, REFUND.model_copy(update={"args": REFUND.args | {"amount": 1}})])
    paused = agent.run("Refund 59 and 1 on A-1042", thread_id="t")
    with elsewhere(lambda: approve(agent, paused)) as child:
        assert agent.stop("t")
        let_go()
        assert ended(child) == 0
    run = agent.resume("t")
    assert (run.status, errors(run), effects()) == ("stopped", [None, None, "not_run"], ONE_REFUND)
    assert not agent.stop("t")


def test_stopping_all_ends_a_hung_run_and_a_paused_one_and_leaves_later_runs_alone():
    agent = make(REFUND)
    agent.run("Refund 59 on A-1042", thread_id="paused")
    hung = make(model=ScriptedModel(lambda _: hang()))
    with elsewhere(lambda: hung.run(TASK, thread_id="hung"), Path("hanging").exists) as child:
        assert sorted(asyncio.run(control.stop(agent.setup.database))) == ["hung", "paused"]
        assert ended(child) == 0
    assert [agent.get(name).status for name in ("hung", "paused")] == ["stopped"] * 2
    assert agent.pending() == []
    assert agent.run("Refund it after all", thread_id="paused").status == "paused"


def test_sigterm_lets_the_write_end_and_leaves_a_run_that_resumes_with_no_doubt():
    agent = make()
    with refunding(agent) as child:
        terminate(child)
        let_go()
        assert ended(child) == -signal.SIGTERM
    assert (agent.get("t").status, agent.get("t").usage.steps) == ("running", 2)
    assert (agent.resume("t").status, effects()) == ("done", ONE_REFUND)


def test_sigterm_lets_an_undo_end():
    act = tool(lambda order_id, amount: None, name="refund", effect="write", undo=hang)
    agent = Agent(ScriptedModel(in_turn(REFUND, "Refunded.")), [act])
    agent.run("Refund 59 on A-1042", thread_id="t")
    with elsewhere(lambda: agent.undo("t"), Path("hanging").exists) as child:
        terminate(child)
        let_go()
        assert ended(child) == -signal.SIGTERM
    assert agent.get("t").writes[0].state == "undone"


def test_a_second_sigterm_ends_the_process_at_once():
    with refunding(make()) as child:
        until(lambda: child.terminate() or not child.is_alive())
        assert child.exitcode == -signal.SIGTERM
