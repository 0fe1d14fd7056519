from datetime import timedelta

import pytest
import teamwork
from crew import prompts, tasks, team, worker
from shop import REFUND, TASK
from sqlalchemy import func, select

from surestep import Conflict, UsageError, call
from surestep.nodes.team import execute
from surestep.runtime.purging import purge
from surestep.storage import tables, threads


@pytest.fixture
def made():
    writer = worker("a", call("write_workspace", key="notes", value={"公司": 6}), "Shared.")
    made = team([writer], tasks(("a", "Share")))
    made.run("Share", thread_id="t", user="li")
    return made


def rows(made):
    kept = [tables.threads, tables.journal, tables.workspaces, tables.requests]
    counts = [select(func.count()).select_from(table) for table in kept]
    return made.setup.database.read(lambda connection: list(map(connection.scalar, counts)))


def test_a_write_from_an_old_version_is_reported_and_overwrites_nothing(database, made):
    space = made.workspace("t")
    assert space.put("notes", "a\0b", version=1).version == 2
    for version in (0, 1, 3, -1):
        with pytest.raises(Conflict, match="notes is at version 2"):
            space.put("notes", "a\0b", version=version)
    assert (space.get("notes").value, space.get("other")) == ("a\0b", None)
    assert space.versions() == {"notes": 2, "task-1-1": 1}


def test_what_cannot_be_stored_is_refused_with_its_cause(made):
    for thread, key, value, cause in [
        ("t", "", 1, "A key"),
        ("t", "a\0", 1, "A key"),
        ("t", "k", {1, 2}, "JSON"),
        ("t", "k", float("nan"), "JSON"),
        ("t", "k", "x" * 1_000_001, "at most"),
        ("absent", "k", 1, "no thread absent"),
    ]:
        with pytest.raises(UsageError, match=cause):
            made.workspace(thread).put(key, value)


def test_a_worker_is_told_of_a_conflict_and_cannot_write_a_result():
    def write(key, value, version=0):
        return call("write_workspace", key=key, value=value, version=version)

    a = worker("a", write("list", [1]), "Shared.")
    tries = write("list", [2]), call("read_workspace", key="list"), write("list", [1, 2], 1)
    b = worker("b", write("task-1-1", "Forged."), *tries, "Added.")
    made = team([a, b], tasks(("a", "Start"), ("b", "Add", 1)))
    made.run("Make a list", thread_id="t")
    assert "list is at version 1" in prompts(b)[2]
    values = [made.workspace("t").get(key).value for key in ("list", "task-1-1")]
    assert values == [[1, 2], "Shared."]
    assert "[1, 2]" in prompts(made)[0]


def test_a_lost_result_is_recovered_without_running_its_task_again(monkeypatch):
    class Crash(BaseException):
        pass

    def lose_results(ctx, message):
        if message.type == "result":
            raise Crash
        return sending(ctx, message)

    a, b, sending = worker("a", "Found it."), worker("b", "Done."), execute.send
    made = team([a, b], tasks(("a", "Find"), ("b", "Use", 1)))
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(execute, "send", lose_results)
        made.run("Find and use", thread_id="t")
    assert (made.resume("t").status, len(prompts(a))) == ("done", 1)
    assert "Found it." in prompts(b)[0]
    assert made.workspace("t").get("task-1-1").version == 1


def test_processes_at_once_lose_no_update(database):
    assert teamwork.count_together(database, processes=6, updates=10).lost == 0


@pytest.mark.parametrize("which", [{"thread_id": "t"}, {"user": "li"}, {"older_than": timedelta()}])
def test_a_purge_takes_the_workers_threads_and_the_workspace(database, made, which):
    assert len(purge(made.setup.database, **which).threads) == 2
    assert rows(made) == [0, 0, 0, 0]


def test_a_workers_thread_is_kept_as_long_as_its_teams(shop):
    workers = [worker("a", "Done."), worker("b", REFUND, tools=shop.tools())]
    made = team(workers, tasks(("a", "Greet"), ("b", "Refund", 1)))
    made.run(f"{TASK}: 59", thread_id="t")
    database, before = made.setup.database, rows(made)
    assert purge(database, older_than=timedelta()).threads == []
    child = next(each.id for each in database.read(threads.latest) if each.id != "t")
    with pytest.raises(UsageError, match="deleted with thread t"):
        purge(database, thread_id=child)
    assert rows(made) == before
