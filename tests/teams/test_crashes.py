"""A quick part of the benchmarks of crashes and races, on a team."""

import os
import signal

import crashes
import pytest
import races
from command import wait_until
from crew import tasks, team, worker
from trials.scores import faulty
from trials.ticket import attend, new_ticket
from trials.with_surestep import on_a_team
from trials.world import World, die, ended, fork

from surestep import Budget, ThreadBusy, call, tool
from surestep.storage import tables


@pytest.mark.parametrize(("benchmark", "trials"), [(crashes, 5), (races, 6)])
def test_kills_and_races_break_no_promise_on_a_team(database, tmp_path, benchmark, trials):
    world = World(tmp_path)
    subject, ticket = on_a_team(world, database, "plain"), new_ticket(world)
    attend(world, subject, ticket, subject.send(ticket))
    scores = benchmark.measure(world, [subject], trials if "sqlite" in database else 3, 0)
    assert scores and faulty(scores) == []


def test_what_a_worker_spent_before_a_kill_still_counts():
    def script(messages):
        if len(messages) == 8 and os.getpid() != parent:
            die()
        return call("count", number=len(messages))

    count = tool(lambda number=0: number, name="count", description="Count.", effect="read")
    plan, parent = tasks(("a", "Count up"), ("a", "Count on")), os.getpid()
    made = team([worker("a", script, tools=[count])], plan, budget=Budget(steps=9))
    assert ended(fork(lambda: made.run("Count", thread_id="t"))) == -signal.SIGKILL
    run = made.resume("t")
    assert (run.status, run.usage.steps, len(run.calls)) == ("stopped", 9, 9)


def test_sigterm_lets_a_workers_write_end_and_starts_no_other(tmp_path):
    def act(step: int) -> None:
        """Act."""
        if step == 1:
            os.kill(os.getpid(), signal.SIGTERM)
            wait_until(lambda: signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
        (tmp_path / f"step-{step}").touch(exist_ok=False)

    def script(messages):
        taken = sum(message.type == "tool" for message in messages)
        return call("act", step=taken + 1) if taken < 2 else "Done."

    def new_team():
        actor = worker("a", script, tools=[tool(act, effect="write")])
        return team([actor], tasks(("a", "Act")))

    def doomed():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        new_team().run("Steps 1 and 2", thread_id="t")

    assert ended(fork(doomed)) == -signal.SIGTERM
    assert [path.name for path in tmp_path.glob("step-*")] == ["step-1"]
    run = new_team().resume("t")
    assert (run.status, len(run.writes)) == ("done", 2)


def acting(precondition, **options):
    """A team with one write, and the list of that write's effects."""
    effects = []
    act = tool(
        lambda: effects.append(1),
        name="act",
        effect="write",
        precondition=precondition,
        timeout=1000,
    )
    return team(
        [worker("a", call("act"), "Done.", tools=[act])], tasks(("a", "Act")), **options
    ), effects


def test_a_worker_claims_nothing_once_its_teams_lease_is_lost():
    taken = tables.threads.update().filter_by(id="t").values(holder="far 1 1 x")
    made, effects = acting(lambda: bool(made.setup.database.write(lambda c: c.execute(taken))))
    with pytest.raises(ThreadBusy):
        made.run("Act", thread_id="t")
    assert effects == []


def test_a_worker_claims_nothing_once_its_team_is_stopped():
    made, effects = acting(lambda: made.stop("t"))
    assert (made.run("Act", thread_id="t").status, effects) == ("stopped", [])
