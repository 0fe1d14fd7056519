"""Behind PgBouncer in transaction mode, where no transaction can count on another's session."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from shop import LOOK_UP, REFUND, TASK, approve

from surestep import Agent, ScriptedModel
from surestep.explain.stats import stats
from surestep.runtime.purging import purge

LEFT_IN_A_SESSION = """
    SELECT name FROM pg_prepared_statements
    UNION SELECT name FROM pg_settings WHERE source = 'session' AND name != 'client_encoding'
    UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
    UNION SELECT pg_listening_channels()
"""


@pytest.fixture(params=[1, 3], ids="{} sessions".format)
def pooled(request, pgbouncer, postgres, monkeypatch):
    with pgbouncer(postgres, request.param) as url:
        monkeypatch.setenv("SURESTEP_DATABASE_URL", url)
        yield url


def test_runs_write_once_and_leave_nothing_in_a_session(pooled, shop):
    def first_run(_):
        return Agent(ScriptedModel(["Hello."]), embeddings="none").run("Hi").status

    with ThreadPoolExecutor(3) as pool:  # Each would make the tables.
        assert list(pool.map(first_run, range(3))) == ["done"] * 3
    paused = shop.agent(LOOK_UP, REFUND).run(TASK, user="li")
    agent = shop.agent("Refunded.")
    assert (approve(agent, paused).status, len(shop.refunds)) == ("done", 1)
    assert stats(agent.setup.database, 1).all.runs == 4
    assert purge(agent.setup.database, user="li").threads == [paused.thread_id]
    with psycopg.connect(pooled, autocommit=True) as connection:
        assert [connection.execute(LEFT_IN_A_SESSION).fetchall() for _ in range(3)] == [[]] * 3
