import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from shop import LOOK_UP, MOVE, TASK, errors
from waiting import raising, until

from surestep import Agent, Budget, ScriptedModel, ToolError, UsageError, call, tool
from surestep.tools import breaker, invoke

MISSES = [call("get_order", order_id=f"X-{number}") for number in range(4)]
HANGS = """
import asyncio, time
from langchain_core.tools import tool as theirs
from surestep import Agent, ScriptedModel, call, tool

def blocks(): time.sleep(1000)
async def sleeps(): await asyncio.sleep(1000)
async def blocks_the_loop(): time.sleep(1000)
async def blocks_a_thread(): await asyncio.to_thread(time.sleep, 1000)

def agent(target):
    hang = tool(target, name="hang", effect="write", timeout=0.1)
    return Agent(ScriptedModel([call("hang")]), [hang])

for target in (blocks, sleeps, theirs(blocks, description="Hangs.")):
    print(agent(target).run("Hang").status, asyncio.run(agent(target).arun("Hang")).status)
for target in (blocks_a_thread, blocks_the_loop):
    print(agent(target).run("Hang").status)
"""


def once(function, effect="read", budget=None, **options):
    """An agent that calls one tool once for each message."""
    model = ScriptedModel(lambda messages: call("act") if len(messages) == 2 else "Over.")
    return Agent(model, [tool(function, name="act", effect=effect, **options)], budget=budget)


def counted(function):
    def act():
        act.calls += 1
        return function()

    act.calls = 0
    return act


@pytest.mark.parametrize("is_async", [False, True])
def test_a_read_that_hangs_times_out_and_the_run_goes_on(release, is_async):
    async def sleeps():
        await asyncio.sleep(1000)

    run = once(sleeps if is_async else lambda: release.wait(), timeout=0.05).run("Go")
    assert (run.status, errors(run)) == ("done", ["transient"])
    assert "no result within 0.05 s" in run.calls[0].result.error.message


def test_a_timeout_must_be_finite():
    with pytest.raises(UsageError, match="timeout"):
        once(lambda: None, "write", timeout=float("inf"))


def test_hung_tools_do_not_keep_the_process_from_exiting():
    command = [sys.executable, "-c", HANGS]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout.split(), ended.stderr) == (0, ["paused"] * 8, "")


@pytest.mark.parametrize(
    ("faults", "calls", "error"),
    [
        ([ConnectionResetError(), ToolError("Busy.", "transient")], 3, None),
        ([TimeoutError()] * 4, 3, "transient"),
        ([ToolError("No such order.")], 1, "business"),
        ([KeyError("total")], 1, "unexpected"),
    ],
)
def test_a_read_is_retried_twice_and_only_for_a_passing_fault(faults, calls, error):
    act = counted(raising(*faults))
    assert (errors(once(act).run("Go")), act.calls) == ([error], calls)


def test_retries_back_off(monkeypatch):
    monkeypatch.setattr(invoke, "BACKOFF_SECONDS", 0.2)
    times, fault = [], raising(TimeoutError(), TimeoutError())
    once(lambda: times.append(time.monotonic()) or fault()).run("Go")
    assert times[1] - times[0] >= 0.15
    assert times[2] - times[1] >= 0.3


@pytest.mark.parametrize(("effect", "tries"), [("read", 15), ("write", 5)])
def test_the_breaker_opens_for_all_runs_and_closes_once_a_later_call_succeeds(
    monkeypatch, effect, tries
):
    act = counted(raising(*[ToolError("Down.", "transient")] * tries))
    agent = once(act, effect)
    for _ in range(5):
        agent.run("Go")
    other = Agent(ScriptedModel([call("act"), "Over."]), agent.setup.tools.values())
    assert "keeps failing" in other.run("Go").calls[0].result.error.message
    assert act.calls == tries
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + breaker.OPEN_SECONDS)
    assert [errors(agent.run("Go")) for _ in range(2)] == [[None], [None]]


def test_refusals_do_not_open_the_breaker():
    agent = once(raising(*[ToolError("No such order.")] * 6))
    assert [errors(agent.run("Go")) for _ in range(7)] == [["business"]] * 6 + [[None]]


@pytest.mark.parametrize("effect", ["read", "write"])
def test_the_concurrency_limit_is_shared_between_runs(effect):
    inside, counts, pair = set(), [], threading.Barrier(2, timeout=30)

    def act():
        inside.add(threading.get_ident())
        pair.wait()
        time.sleep(0.1)
        counts.append(len(inside))
        inside.remove(threading.get_ident())

    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(once(act, effect, concurrency=2).run, ["Go"] * 6))
    assert ([errors(run) for run in runs], max(counts)) == ([[None]] * 6, 2)


def test_a_hung_call_keeps_its_slot(release):
    act = counted(release.wait)
    agent = once(act, "write", concurrency=1, timeout=0.05)
    agent.run("Go")
    assert "busy" in agent.run("Go").calls[0].result.error.message
    assert act.calls == 1


@pytest.mark.parametrize("limit", ["seconds", "stop"])
def test_a_write_that_waits_for_a_slot_is_ended_by_a_limit(release, limit):
    act = counted(release.wait)
    holder = once(act, "write", concurrency=1, timeout=1000)
    budget = Budget(seconds=0.5 if limit == "seconds" else None)
    waiter = Agent(ScriptedModel([call("act")]), holder.setup.tools.values(), budget=budget)
    with ThreadPoolExecutor() as pool:
        pool.submit(holder.run, "Go")
        until(lambda: act.calls)
        try:
            for update in waiter.stream("Go", thread_id="t"):
                if limit == "stop" and getattr(update, "next", "") == "execute":
                    waiter.stop("t")
        finally:
            release.set()
    assert (update.status, errors(update), act.calls) == ("stopped", ["not_run"], 1)


@pytest.mark.parametrize(
    ("hook", "effect", "calls"),
    [
        ("approval", "write", 0),
        ("precheck", "danger", 0),
        ("precondition", "write", 0),
        ("reconcile", "write", 1),
        ("check", "write", 1),
    ],
)
def test_a_hook_that_hangs_does_not_outlast_the_time_budget(
    monkeypatch, release, hook, effect, calls
):
    monkeypatch.setattr(invoke, "LAST_SECONDS", 0)
    act = counted(raising(*[TimeoutError()] * (hook == "reconcile")))
    hangs = {hook: lambda: release.wait(), "timeout": 1000}
    run = once(act, effect, Budget(seconds=1.5), **hangs).run("Go")
    assert (run.status, act.calls) == ("stopped", calls)
    assert calls or errors(run) == ["not_run"]


def test_an_approval_rule_that_gives_no_answer_in_time_asks(release):
    run = once(lambda: None, "write", approval=lambda: release.wait(), timeout=0.05).run("Go")
    assert "approval rule of act failed" in run.pending[0].why


@pytest.mark.usefixtures("database")
def test_reads_that_fail_never_lock_the_writes(shop):
    run = shop.agent(*MISSES[:3], LOOK_UP, MOVE, "Moved.").run(TASK)
    assert (errors(run), len(shop.addresses)) == (["business"] * 3 + [None, None], 1)
