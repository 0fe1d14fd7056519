import json
import re
import threading
import time
from datetime import timedelta
from pathlib import Path

import planted
import pytest
from endpoint import Endpoint, error
from filelock import FileLock
from planted import EMAIL, ORDER, PLANTED, TASK, approve, leaks, make, stored
from promises.formats.saved import SAVED, restore
from shop import LOOK_UP, REFUND, errors
from sqlalchemy import inspect
from typer.testing import CliRunner
from waiting import raising

from surestep import Agent, ScriptedModel, call, tool
from surestep.cli.main import app
from surestep.evals import evaluate
from surestep.runtime.purging import purge
from surestep.state.base import digest
from surestep.state.errors import UsageError
from surestep.state.memories import Memory
from surestep.storage.purge import erase
from surestep.tools.builtin import file_tools


@pytest.fixture(autouse=True)
def paid(monkeypatch):
    monkeypatch.setattr(planted, "paid", [])
    return planted.paid


def command(*words):
    """It opens a database of its own, as another process would."""
    return CliRunner().invoke(app, ["purge", *words], catch_exceptions=False)


def everything(database):
    def dump(connection):
        names = inspect(connection).get_table_names()
        tables = (connection.exec_driver_sql(f"SELECT * FROM {name}") for name in names)
        return str([tuple(row) for rows in tables for row in rows])

    return database.read(dump).encode() + (stored() if database.is_sqlite else b"")


def test_nothing_of_a_user_is_left_and_nothing_of_another_is_lost(database):
    agent = make()
    approve(agent, agent.run(TASK, thread_id=f"chat-{EMAIL}", user=EMAIL).thread_id)
    agent.memory.add(f"Lives near {planted.PHONE}", user=EMAIL)
    agent.memory.add("Likes tea", user="wu")
    other = Agent(ScriptedModel(["Hello."]), name="desk", embeddings="none").run("Hi", user="wu")
    secrets = (*PLANTED, ORDER, "李伟")
    assert leaks(everything(agent.setup.database), secrets) == list(secrets)
    done = command("--user", EMAIL, "--yes")
    assert (done.exit_code, done.output.startswith("Deleted 1 thread and")) == (0, True)
    assert leaks(everything(agent.setup.database), secrets) == []
    assert agent.get(other.thread_id).answer == "Hello."
    assert [memory.text for memory in agent.memory.list(user="wu")] == ["Likes tea"]


def test_once_per_still_protects_after_a_purge(database, paid):
    agent = make()
    approve(agent, agent.run(TASK, thread_id="t").thread_id)
    assert command("t", "--yes").exit_code == 0
    run = agent.run(TASK, thread_id="another")
    assert "has already run for this order_id" in run.calls[-1].result.error.message
    assert len(paid) == 1


def plain_hashes(database):
    def of_writes(connection):
        tables = ("surestep_ledger", "surestep_aliases")
        return str([connection.exec_driver_sql(f"SELECT * FROM {name}").all() for name in tables])

    return set(re.findall("[0-9a-f]{32}", database.read(of_writes)))


def test_no_hash_that_a_guess_could_match_outlives_a_purge(database, paid):
    agent = make()
    approve(agent, agent.run(TASK, thread_id="t").thread_id)
    plain = plain_hashes(agent.setup.database) | {digest("purged", "t")}
    assert digest("refund", [ORDER]) in plain
    command("t", "--yes")
    assert leaks(everything(agent.setup.database), plain) == []
    respelt = ScriptedModel([call("refund", order_id=f"#{ORDER}", notify=planted.PHONE)])
    run = Agent(respelt, [planted.refund], strategy="react").run(TASK)
    assert ("may be the same order_id" in run.pending[0].why, len(paid)) == (True, 1)


def test_two_databases_keep_different_hashes_of_one_write():
    left = []
    for home in ("one", "other"):
        agent = make(home=home)
        approve(agent, agent.run(TASK, thread_id="t").thread_id)
        purge(agent.setup.database, thread_id="t")
        left.append(plain_hashes(agent.setup.database))
    assert left[0] and not left[0] & left[1]


def test_a_write_that_was_given_up_on_can_be_made_and_purged_again(database, shop):
    shop.after_refund = raising(ConnectionError())
    for thread_id in ("first", "second"):
        agent = shop.agent(LOOK_UP, REFUND, "Refunded.", refund={"once_per": ["order_id"]})
        approve(agent, agent.run("Refund order A-1042", thread_id=thread_id).thread_id)
        assert command(thread_id, "--yes").exit_code == 0
    agent = shop.agent(LOOK_UP, REFUND, "No.", refund={"once_per": ["order_id"]})
    assert (errors(agent.run("Refund order A-1042")), len(shop.refunds)) == ([None, "business"], 2)


def test_what_version_1_purged_gets_keyed_hashes_and_still_stops_a_repeat(database, shop):
    once, root = digest("refund", ["a-1042"]), digest("purged", "gone")
    as_purged = f"""
        UPDATE surestep_ledger SET root = '{root}', once = '{once}', write = json_set(write,
            '$.root', '{root}', '$.identity.once', '{once}', '$.thread_id', '', '$.call', '',
            '$.args', json('{{}}'), '$.result', NULL) WHERE root = 'done';
    """
    Path("old.sql").write_text(SAVED[0].read_text("utf-8") + as_purged, "utf-8")
    restore(Path("old.sql"), database)
    agent = shop.agent(LOOK_UP, REFUND, "No.", refund={"once_per": ["order_id"]})
    assert errors(agent.run("Refund order A-1042")) == [None, "business"]
    assert not plain_hashes(agent.setup.database) & {once, root}
    again = shop.agent(LOOK_UP, REFUND, refund={"effect": "write"})
    (request,) = again.run("Refund order A-1042", thread_id="gone").pending
    assert ("already ran" in request.why, shop.refunds) == (True, [])


@pytest.mark.parametrize("outcome", ["done", "unknown"])
def test_a_purged_thread_starts_afresh_but_its_write_is_not_repeated_unasked(database, outcome):
    rung = []

    def ring() -> None:
        """Ring the bell."""
        rung.append(1)
        if outcome == "unknown" and len(rung) == 1:
            raise ConnectionError

    model = ScriptedModel(lambda said: "Rung." if said[-1].type == "tool" else call("ring"))
    agent = Agent(model, [tool(ring, effect="write")], strategy="react")
    agent.run("Ring for PINEAPPLE", thread_id="t")
    assert command("t", "--yes").exit_code == 0
    run = agent.run("Ring", thread_id="t")
    assert "PINEAPPLE" not in model.prompts[-1].text
    assert ([request.kind for request in run.pending], len(rung)) == (["approval"], 1)
    assert (approve(agent, "t").status, len(rung)) == ("done", 2)


def test_age_takes_only_finished_threads_and_leaves_memories():
    agent = make()
    agent.run(TASK, thread_id="waits", user="li")
    approve(agent, agent.run(TASK, thread_id="ended", user="li").thread_id)
    agent.memory.store([Memory(kind="fact", text="Likes tea", owner="li", thread_id="old")])
    remembered = agent.memory.list(user="li")
    assert command("--older-than", "30 days").output == "Deleted 0 threads.\n"
    found = json.loads(command("--older-than", "0s", "--yes", "--json").output)
    assert found == {
        "threads": ["ended"],
        "memories": 0,
        "schedules": 0,
        "store_items": 0,
        "assistants": 0,
        "trials": 0,
        "kept": {"waits": "it is paused"},
    }
    assert agent.memory.list(user="li") == remembered != []
    assert len(agent.pending()) == 1


def test_a_thread_at_work_is_kept_and_the_command_says_so():
    began, go_on = threading.Event(), threading.Event()
    wait = tool(
        lambda: began.set() or go_on.wait(), effect="read", name="wait", description="Wait."
    )
    agent = Agent(ScriptedModel([call("wait"), "Done."]), [wait], strategy="react")
    working = threading.Thread(target=lambda: agent.run("Wait", thread_id="t", user="li"))
    working.start()
    began.wait()
    done = command("--user", "li", "--yes")
    go_on.set()
    working.join()
    assert (done.exit_code, "Thread t is kept: it is at work." in done.output) == (1, True)
    assert agent.get("t").status == "done"


def test_a_thread_is_kept_while_its_write_runs_on_and_by_age_while_the_outcome_is_unknown(shop):
    go_on = threading.Event()
    shop.after_refund = go_on.wait
    agent = shop.agent(LOOK_UP, REFUND, "Unsure.", refund={"effect": "write", "timeout": 0.05})
    agent.run("Refund order A-1042", thread_id="t")
    agent.stop("t")
    database = agent.setup.database
    kept = purge(database, thread_id="t").kept
    go_on.set()
    assert kept == {"t": "it is at work"}

    shop.after_refund = raising(ConnectionError())
    agent = shop.agent(LOOK_UP, REFUND, "Unsure.", refund={"effect": "write"})
    agent.run("Refund order A-1042", thread_id="u")
    agent.stop("u")
    assert "not known" in purge(database, older_than=timedelta(0)).kept["u"]


def test_age_spares_a_thread_that_was_used_after_it_was_chosen():
    agent = Agent(ScriptedModel(["Hello."]), memory=False)
    chosen = time.time()
    agent.run("Hi", thread_id="t")
    database = agent.setup.database
    assert database.write(erase, ["t"], database.home, chosen) == {"t": "it was just used"}
    assert agent.get("t").answer == "Hello."


def test_files_kept_for_undo_go_with_their_thread():
    Path("work").mkdir()
    Path("work/list.txt").write_text(planted.CARD)
    replacing = call("write_file", path="list.txt", content="empty", overwrite=True)
    agent = Agent(ScriptedModel([replacing, "Done."]), file_tools("work"), strategy="react")
    approve(agent, agent.run("Empty list.txt").thread_id)
    assert leaks(stored()) == [planted.CARD]
    purge(agent.setup.database, older_than=timedelta(0))
    assert leaks(stored()) == []


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["t"], "would delete 1 thread for good. Pass --yes"),
        (["--yes"], "Name one thread"),
        (["--user", "", "--yes"], "Name one thread"),
        (["t", "--older-than", "1d", "--yes"], "Name one thread"),
        (["--older-than", "3m", "--yes"], "a number and a unit"),
        (["nope", "--yes"], "no thread nope"),
        (["--user", "li", "--home", "elsewhere"], "no database"),
    ],
)
def test_an_unclear_or_unconfirmed_purge_deletes_nothing(words, why):
    agent = Agent(ScriptedModel(["Hello."]))
    agent.run("Hi", thread_id="t")
    with pytest.raises(UsageError, match=why):
        command(*words)
    assert command("t", "--dry-run").output == "Would delete 1 thread.\n  t\n"
    assert agent.get("t").answer == "Hello."


def test_the_data_folder_is_private_and_holds_no_key(monkeypatch):
    keys = ("the-key-of-the-model", "the-key-of-the-shop")

    def look(fail: bool) -> str:
        """Look."""
        if fail:
            raise OSError(f"GET /?k={keys[1]} failed")
        return f"Called with {keys[0]}"

    Path(".surestep").mkdir(mode=0o755)
    monkeypatch.setenv("SHOP_API_KEY", keys[1])
    script = [[call("look", fail=True), call("look", fail=False)], error(401, f"Bad {keys[0]}")]
    with Endpoint(script) as endpoint:
        Path(".env").write_text(f"OPENAI_API_KEY={keys[0]}\nOPENAI_BASE_URL={endpoint.url}")
        run = Agent("openai:any", [tool(look, effect="read")], strategy="react").run("Look")
    assert (run.status, len(run.calls)) == ("failed", 2)
    assert leaks(stored(), (*keys, "Called with")) == ["Called with"]
    paths = [Path(".surestep"), *Path(".surestep").iterdir()]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("what", [["--user", "li"], ["--older-than", "0s"]])
def test_the_folders_that_an_eval_kept_are_deleted_unless_it_is_at_work(what):
    Path("suite.yaml").write_text("- {id: hi, input: Hi, answer: goodbye}")
    agent = Agent(ScriptedModel(["Hello."]), memory=False)
    kept = Path(evaluate(agent, "suite.yaml", keep=True).versions[0].trials[0].home)
    assert "1 kept eval trial" in command(*what, "--dry-run").output
    command("--older-than", "1d", "--yes")
    with FileLock(kept.parent.with_suffix(".lock")):
        command(*what, "--yes")
    assert kept.exists()
    command(*what, "--yes")
    assert not kept.exists()
