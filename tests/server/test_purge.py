"""What a user or a thread leaves on the server, and a purge takes."""

from datetime import UTC, datetime, timedelta

import pytest
import redis
from deployed.trials import message, new_order, run, settle
from server.test_jobs import STREAM, post
from sqlalchemy import inspect, text
from typer.testing import CliRunner
from waiting import until

from surestep import Agent, ScriptedModel
from surestep.cli.main import app
from surestep.runtime.purging import purge
from surestep.state.base import digest
from surestep.state.owners import Owner
from surestep.storage import served
from surestep.storage.tables import occasions

pytestmark = pytest.mark.xdist_group("server")


def execute(cluster, statement, **values):
    cluster.database.write(lambda connection: connection.execute(text(statement), values))


def holding(cluster, word):
    """The tables that hold a word, as text or as bytes."""

    def search(connection):
        query = 'SELECT 1 FROM "{}" x WHERE x::text LIKE :word OR x::text LIKE :bytes LIMIT 1'
        patterns = {"word": f"%{word}%", "bytes": f"%{word.encode().hex()}%"}
        names = inspect(connection).get_table_names()
        return {name for name in names if connection.scalar(text(query.format(name)), patterns)}

    return cluster.database.read(search)


def test_nothing_of_a_user_is_left_and_nothing_of_another_is_lost(cluster, monkeypatch):
    for name in ("DATABASE_URL", "REDIS_URL", "CHROMA_URL", "EMBEDDING_MODEL"):
        monkeypatch.setenv(f"SURESTEP_{name}", cluster.env[f"SURESTEP_{name}"])
    mara, zhao = cluster.client("mara"), cluster.client("zhao")
    script = Agent(ScriptedModel(["Hello."]), memory=False)
    script.run("Hi", thread_id="a-script's", user="zhao")
    photo = [
        {"type": "text", "text": "mara"},
        {"type": "image_url", "image_url": {"url": "data:,"}},
    ]
    run(mara, "mara-refused", input=message(photo))
    run(mara, "mara-ran", input=message(f"Flag order {new_order()}"))
    mara.runs.create("a-script's", "desk", input=message("I am mara"))
    mara.threads.create(metadata={"name": "mara"})
    mara.assistants.create("desk", config={"configurable": {"name": "mara"}})
    for client in (mara, zhao):
        job = client.crons.create("desk", schedule="0 9 1 1 *", input={"goal": "Report"})
        client.store.put_item(["profile"], "me", {"likes": "tea"})
    settle(cluster)
    assert purge(cluster.database, user="mara", dry_run=True).schedules == 1
    assert purge(cluster.database, user="zhao.profile", dry_run=True).store_items == 0
    assert purge(cluster.database, user="system", dry_run=True).assistants == 0
    assert holding(cluster, "mara") >= {"thread", "runs", "crons", "store", "assistant_versions"}
    with redis.Redis.from_url(cluster.redis_url) as events:
        assert "mara" in str(events.xrange(STREAM))
        done = CliRunner().invoke(app, ["purge", "--user", "mara", "--yes"])
        assert "mara" not in str(events.xrange(STREAM))
    assert (done.exit_code, "1 schedule, 1 store item and 1 assistant" in done.output) == (0, True)
    assert holding(cluster, "mara") == set()
    assert zhao.store.get_item(["profile"], "me")["value"] == {"likes": "tea"}
    assert script.get("a-script's").answer == "Hello."
    zhao.crons.delete(job["cron_id"])


def test_a_tick_that_was_taken_up_before_the_purge_writes_nothing_back(cluster):
    job = {"schedule": "0 9 1 1 *", "input": {"goal": "Report"}}
    first, _ = (cluster.client(name).crons.create("desk", **job) for name in ("zhao", "mara"))
    tick = datetime(2024, 1, 1, 9, tzinfo=UTC)
    due = "UPDATE crons SET next_run_date = :tick + (user_id = 'mara')::int * interval '1 hour'"
    taken = text("SELECT count(claimed_until) FROM crons")
    with cluster.database.open().connect() as holding_up:  # The first tick, and so the next.
        claim = {"key": digest(first["cron_id"], tick.timestamp()), "thread": "", "hops": 0}
        holding_up.execute(occasions.insert(), claim)
        execute(cluster, due, tick=tick)
        until(lambda: cluster.database.read(lambda connection: connection.scalar(taken)) == 2)
        assert cluster.database.write(served.schedules, Owner(user="mara"), erase=True) == 1
    for _ in range(2):  # The second time, the instance that was held up is past both ticks.
        until(lambda: cluster.client("zhao").crons.search()[0]["next_run_date"] > "2025")
        execute(cluster, due, tick=tick)
    cluster.client("zhao").crons.delete(first["cron_id"])
    settle(cluster)
    assert holding(cluster, "mara") == set()


def test_age_takes_a_thread_that_never_ran_unless_a_run_or_a_schedule_waits_for_it(cluster):
    li, ids = cluster.client("li"), ["old", "old-and-queued", "old-and-scheduled"]
    for id in (*ids, "young"):
        li.threads.create(thread_id=id)
    job = li.crons.create_for_thread(ids[2], "desk", schedule="0 9 1 1 *", input={"goal": "Hi"})
    old = datetime.now(UTC) - timedelta(days=40)
    execute(cluster, "UPDATE thread SET updated_at = :old WHERE thread_id LIKE 'old%'", old=old)
    taken = """INSERT INTO runs (thread_id, user_id, status, claimed_by, lease_expires_at)
        VALUES ('old-and-queued', 'li', 'running', 'one', now() + interval '1 hour')"""
    execute(cluster, taken)
    found = purge(cluster.database, older_than=timedelta(days=30))
    at_work = purge(cluster.database, thread_id=ids[1]).kept
    execute(cluster, "DELETE FROM runs WHERE thread_id = 'old-and-queued'")
    li.crons.delete(job["cron_id"])
    assert (found.threads, list(found.kept), list(at_work)) == (ids[:1], ids[1:], ids[1:2])


def test_an_event_whose_run_was_purged_does_not_bring_it_back(cluster):
    order = new_order()
    (thread,) = post(cluster, order, "order.flagged", order).json()["threads"]
    settle(cluster)
    assert purge(cluster.database, thread_id=thread).threads == [thread]
    assert post(cluster, order, "order.flagged", order).json() == {"threads": []}
    assert holding(cluster, thread) == set()
