"""The refund process, through the command."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from command import surestep
from endpoint import Endpoint

PROCESS = str(Path(__file__).parents[2] / "examples/refund_process/process.py")


def query(sql):
    with closing(sqlite3.connect(".surestep/helpdesk.db")) as db, db:
        return db.execute(sql).fetchall()


def effects():
    return query("SELECT amount FROM payments") + query("SELECT channel FROM outbox")


def run(ticket, *causes):
    with Endpoint([{"answer": cause} for cause in causes]) as endpoint:
        return surestep("run", PROCESS, ticket, SURESTEP_MODEL="openai:m", **endpoint.env)


@pytest.mark.parametrize(
    ("ticket", "causes", "expected"),
    [
        ("T-1", ["faulty"], [("59.00",), ("email",)]),
        ("T-3", [], [("240.00",), ("sms",)]),
        ("T-4", [], [("email",)]),
    ],
    ids=["faulty", "vip on day 30", "day 31"],
)
def test_a_ticket_is_settled_by_the_policy(ticket, causes, expected):
    assert (run(ticket, *causes).code, effects()) == (0, expected)


@pytest.mark.parametrize(("word", "expected"), [("approve", [("108.00",)]), ("reject", [])])
def test_a_large_refund_waits_for_a_person(word, expected):
    paused = run("T-2", "unwanted")
    assert paused.code == 3 and 'amount = "108.00"' in paused.out
    (request,) = surestep("pending", "--json").json
    assert (surestep(word, request["id"]).code, effects()) == (0, expected)


def test_the_payment_is_undone_if_the_ticket_cannot_be_closed():
    run("T-9")
    query("CREATE TRIGGER gone AFTER INSERT ON payments BEGIN DELETE FROM tickets; END")
    failed = run("T-3")
    assert (failed.code, effects()) == (1, []) and "Undone: pay" in failed.err
