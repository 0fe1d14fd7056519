"""What was stored opens in every later version."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import pytest
from flows import Bank
from promises.formats.hosts import desk, team, workflow
from promises.formats.saved import SAVED, column, restore
from shop import MOVE, REFUND, approve

from surestep import Agent, Decision
from surestep.explain.stats import stats
from surestep.explain.why import explain
from surestep.state.events import Event

THREADS = "SELECT id FROM surestep_threads"
UNFINISHED = f"{THREADS} WHERE status IN ('paused', 'failed') AND agent LIKE '%#agent'"
ANSWER = Decision(type="answer", message="5 Elm Street")


class Ending(NamedTuple):
    """How an agent's saved run goes on, and the writes that are still to come."""

    decision: Any
    calls: Sequence[Any]
    """What the model proposes next. It includes each write that was made before the pause."""
    refunds: int = 0
    moves: int = 0


ENDINGS = {
    "paused": Ending("approve", [MOVE, REFUND], refunds=1),
    "doubted": Ending("happened", [REFUND]),
    "failed": Ending(None, [MOVE]),
    "unconfirmed": Ending("approve", [MOVE], moves=1),
    "asking": Ending(ANSWER, [MOVE], moves=1),
    "unsigned": Ending("approve", [MOVE]),
    "step_by_step": Ending("approve", [REFUND, MOVE], refunds=1, moves=1),
    "folded": Ending("approve", [MOVE, REFUND], refunds=1),
    "reasoning": Ending("approve", [REFUND], refunds=1),
    "extra_step": Ending("approve", [MOVE, REFUND], refunds=1),
    "read_only": Ending(ANSWER, [MOVE]),
}


@pytest.fixture(params=SAVED, ids=lambda path: path.stem)
def saved(request, database):
    restore(request.param, database)
    return request.param


def kinds_of(version):
    """The kinds of event that a version had, as its first line lists them."""
    return set(version.read_text(encoding="utf-8").partition("\n")[0].split()[1:])


def test_the_newest_version_has_todays_kinds_of_event():
    assert kinds_of(SAVED[-1]) == {event.model_fields["kind"].default for event in get_args(Event)}


@pytest.mark.parametrize("version", SAVED, ids=lambda path: path.stem)
def test_a_saved_database_holds_every_kind_of_event_and_a_row_in_every_table(version):
    assert set(column(version, "SELECT kind FROM surestep_journal")) == kinds_of(version)
    tables = column(version, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert [name for name in tables if not column(version, f"SELECT 1 FROM {name}")] == []


def test_every_saved_thread_is_read_and_explained(saved):
    agent, rows = Agent(), "SELECT {} FROM surestep_threads ORDER BY id"
    found = (column(saved, rows.format(name)) for name in ("id", "status", "agent"))
    for thread, status, source in zip(*found, strict=True):
        owner = Agent(name=(source or "#agent").rpartition("#")[2])
        run, told = owner.get(thread), explain(agent.setup.database, thread)
        assert (run.status, told.status, bool(run.pending)) == (status, status, status == "paused")
        assert told.points, thread
    assert [write.state for write in agent.get("undone").writes] == ["undone"]
    assert "No progress" in agent.get("looping").reason
    assert "steps" in agent.get("out_of_steps").reason


def test_saved_runs_and_ratings_are_counted(saved):
    counted = stats(Agent().setup.database, days=365_000)
    own = "kind = 'started' AND json_extract(event, '$.parent') IS NULL"
    assert counted.all.runs == len(column(saved, f"SELECT 1 FROM surestep_journal WHERE {own}"))
    assert (counted.rated_good, counted.rated_bad, counted.to_review) == (1, 1, 1)


def test_saved_memories_are_listed_and_found(saved):
    memory = Agent(embeddings="none").memory
    kinds = {each.kind for each in memory.list(user="zhou")}
    assert kinds == {"preference", "recipe", "lesson", "knowledge"}
    for query, kind in [("short answers", "preference"), ("tax", "knowledge"), ("1042", "lesson")]:
        assert kind in [found.kind for found in memory.search(query, user="zhou")]


@pytest.mark.parametrize(
    ("saved", "thread"),
    [
        pytest.param(version, thread, id=f"{version.stem}-{thread}")
        for version in SAVED
        for thread in column(version, UNFINISHED)
    ],
    indirect=["saved"],
)
def test_a_saved_run_goes_on_to_its_end_and_repeats_no_write(saved, thread, shop):
    ending = ENDINGS[thread]
    agent = desk(shop, *ending.calls, "It is done.")
    run = agent.resume(thread, {r.id: ending.decision for r in agent.pending(thread)})
    while run.pending:
        assert "already ran, and another write has come since" in run.reason
        run = approve(agent, run, "reject")
    assert run.status == "done"
    assert (len(shop.refunds), len(shop.addresses)) == (ending.refunds, ending.moves)


@pytest.mark.parametrize(
    ("thread", "kept"),
    [
        ("folded", ["Ring twice.", "The gate code is 7731.", "The notes were read."]),
        ("reasoning", ["signed-call", "signed-block"]),
    ],
)
def test_the_model_is_shown_what_a_saved_run_kept_for_it(saved, shop, thread, kept):
    agent = desk(shop, "It is done.")
    approve(agent, agent.get(thread))
    shown = str(shop.prompts()[0].messages)
    assert [text for text in kept if text not in shown] == []


def test_a_saved_workflow_goes_on_from_its_review(saved):
    flow = workflow(bank := Bank())
    run = approve(flow, flow.get("in_review"))
    assert (run.status, run.output.receipt) == ("done", "R-1")
    assert bank.effects == [("pay", "A-1042", 59)]


def test_a_saved_team_goes_on_with_its_workspace(saved, shop):
    made = team(shop, [MOVE, "Moved."], [REFUND, "Refunded."])
    run = approve(made, made.get("teamwork"))
    assert (run.status, len(shop.refunds), shop.addresses) == ("done", 1, [])
    assert made.workspace("teamwork").get("notes").value == {"公司": 6}
