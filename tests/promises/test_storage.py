from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from promises.formats.saved import SAVED, restore
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, errors
from sqlalchemy import inspect, text
from sqlalchemy.exc import OperationalError

from surestep import Agent, SurestepError, UsageError
from surestep.storage import ledger, tables


@pytest.fixture(params=SAVED, ids=lambda path: path.stem)
def saved(request, database):
    restore(request.param, database)


def version(agent):
    query = text("SELECT value FROM surestep_meta WHERE name = 'version'")
    return int(agent.setup.database.read(lambda connection: connection.scalar(query)))


def test_every_format_has_a_saved_database():
    assert len(SAVED) == len(tables.MIGRATIONS) + 1


def test_saved_runs_carry_on_and_their_writes_still_count(saved, shop):
    agent = shop.agent(MOVE, "Refunded.", "Refunded.", REFUND)
    asking = approve(agent, agent.get("paused"))
    assert "already ran" in asking.reason
    run = approve(agent, asking, "reject")
    assert (run.status, len(shop.refunds), shop.addresses) == ("done", 1, [])
    assert shop.contexts[0].user == "li"
    assert approve(agent, agent.get("doubted"), "happened").status == "done"
    assert "already ran" in shop.agent(REFUND).run(TASK, thread_id="done").reason
    assert len(shop.refunds) == 1


def test_a_change_to_a_table_comes_with_a_migration(saved):
    found = inspect(Agent().setup.database.open())
    for name, table in tables.metadata.tables.items():
        assert {column["name"] for column in found.get_columns(name)} == set(table.columns.keys())
        assert {index["name"] for index in found.get_indexes(name)} >= {
            i.name for i in table.indexes
        }


def test_a_partial_index_has_its_condition_on_either_database(database):
    found = inspect(Agent().setup.database.open())
    (index,) = (i for i in found.get_indexes("surestep_requests") if i["name"].endswith("open"))
    assert "outcome IS NULL" in str(index["dialect_options"][f"{found.dialect.name}_where"])


def test_a_migration_runs_once_however_many_open_the_database(saved, shop, monkeypatch):
    def add_a_column(connection):
        connection.exec_driver_sql("ALTER TABLE surestep_threads ADD COLUMN colour TEXT")

    monkeypatch.setattr(tables, "MIGRATIONS", [*tables.MIGRATIONS, add_a_column])
    agents = [shop.agent("Refunded.") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(version, agents)) == {len(tables.MIGRATIONS) + 1}
    assert approve(agents[0], agents[0].get("paused")).status == "done"


def test_a_migration_that_fails_changes_nothing(saved, monkeypatch):
    def breaks(connection):
        connection.exec_driver_sql("DROP TABLE surestep_requests")
        connection.exec_driver_sql("SELECT nothing_of_the_kind")

    with monkeypatch.context() as patch, pytest.raises(SurestepError, match="nothing_of_the_kind"):
        patch.setattr(tables, "MIGRATIONS", [*tables.MIGRATIONS, breaks])
        Agent().pending()
    assert version(Agent()) == len(tables.MIGRATIONS) + 1
    assert {request.thread_id for request in Agent().pending()} >= {"paused", "doubted"}


def test_a_newer_format_is_refused(database, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tables, "MIGRATIONS", [*tables.MIGRATIONS, print])
        Agent().pending()
    with pytest.raises(UsageError, match="Upgrade Surestep"):
        Agent().run(TASK)


def test_a_file_that_is_no_database_is_named_and_left_as_it_is():
    Path("notes.txt").write_text("These are notes. " * 100)
    with pytest.raises(SurestepError, match=r"notes\.txt: file is not a database"):
        Agent(database_url="sqlite:///notes.txt").run(TASK)
    assert Path("notes.txt").read_text() == "These are notes. " * 100


def test_text_that_postgres_cannot_hold_as_it_is_runs_all_the_same(database, shop):
    odd = MOVE.model_copy(update={"args": MOVE.args | {"address": "5 Elm\0 Street"}})
    agent = shop.agent(odd, "Moved\0.", "Hello.", embeddings="none")
    run = agent.run("Send A-1042 to 5 Elm\0 Street", thread_id="t", user="li")
    assert (run.answer, shop.addresses) == ("Moved\0.", [("A-1042", "5 Elm\0 Street")])
    assert agent.run("I prefer te\0a", thread_id="t", user="li").status == "done"


@pytest.mark.parametrize("query", ["claim", "end_attempt"])
def test_an_outage_of_the_database_around_a_write_loses_nothing(database, shop, monkeypatch, query):
    working = getattr(ledger, query)

    def fails_once(*args, **named):
        monkeypatch.setattr(ledger, query, working)
        working(*args, **named)
        raise OperationalError(None, None, OSError("The disk is full."))

    monkeypatch.setattr(ledger, query, fails_once)
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.")
    paused = agent.run(TASK, thread_id="t")
    if query == "claim":
        with pytest.raises(SurestepError, match="disk is full"):
            approve(agent, paused)
        assert shop.refunds == []
    run = agent.resume("t") if query == "claim" else approve(agent, paused)
    assert (run.status, errors(run), len(shop.refunds)) == ("done", [None, None], 1)
