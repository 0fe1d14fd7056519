"""What the ledger does when rivals, late attempts and stale answers meet."""

import pytest
from shop import MOVE, REFUND, TASK, approve
from waiting import raising

from surestep import Agent
from surestep.runtime.purging import purge
from surestep.state.calls import Result
from surestep.state.writes import Write, WriteIdentity
from surestep.storage import ledger, processes, tables

pytestmark = pytest.mark.usefixtures("database")
NOTHING = Result()


def new(key="k", tool="refund", **args):
    identity = WriteIdentity(exact=key, gist=key, once="once")
    return Write(
        key=key, root="t", thread_id="t", run=1, call="c", tool=tool, args=args, identity=identity
    )


@pytest.fixture
def do(database):
    """Runs one query of the ledger."""
    return Agent().setup.database.write


def in_doubt(do, write):
    claimed = do(ledger.claim, write, None)
    return do(ledger.end_attempt, claimed, "unknown", NOTHING, processes.UNTRACEABLE)


def test_of_two_claims_on_one_attempt_the_second_gets_nothing(do):
    doubted = in_doubt(do, new())
    assert do(ledger.claim, new(), None) is None
    assert do(ledger.claim_again, doubted).attempt == 2
    assert do(ledger.claim_again, doubted) is None


def test_what_is_learned_of_one_attempt_does_not_free_a_later_one(do):
    first = in_doubt(do, new())
    second = do(ledger.claim_again, first)
    assert do(ledger.end_attempt, first, "failed", NOTHING, None) == second
    assert do(ledger.settle, first, "failed", NOTHING) == second


def test_a_claim_that_never_went_through_does_not_release_a_rivals(do):
    rivals = do(ledger.claim, new(), None)
    do(ledger.release, rivals.model_copy(update={"lands_by": 1.0}), "failed", NOTHING)
    assert do(ledger.current, "k").state == "claimed"


def test_a_success_that_comes_after_it_was_denied_counts_and_holds_once_per_again(do):
    doubted = in_doubt(do, new())
    do(ledger.settle, doubted, "failed", NOTHING)
    assert do(ledger.end_attempt, doubted, "done", NOTHING, None).state == "done"
    assert do(ledger.claim, new("another"), None) is None


def test_an_answer_about_an_earlier_attempt_is_asked_for_again(do, shop):
    shop.after_refund = raising(TimeoutError())
    agent = shop.agent(REFUND, refund={"effect": "write"})
    paused = agent.run("Refund 59 on A-1042")
    again = do(ledger.claim_again, do(ledger.current, paused.pending[0].subject))
    do(ledger.end_attempt, again, "unknown", NOTHING, processes.UNTRACEABLE)
    assert "tried again since" in approve(agent, paused, "not_happened").pending[0].why
    assert len(shop.refunds) == 1


def test_a_write_in_doubt_is_not_retried_for_a_call_that_asks_for_another(do, shop):
    in_doubt(do, new(tool="set_address", order_id="B-2077", address="1 Oak Lane"))
    run = shop.agent(MOVE, address={"idempotent": True}).run(TASK, thread_id="t")
    assert ([request.kind for request in run.pending], shop.addresses) == (["doubt"], [])


def test_a_write_that_version_1_purged_still_counts_on_its_thread(do, shop):
    agent = shop.agent(MOVE, "Moved.", MOVE)
    agent.run(TASK, thread_id="t")
    purge(agent.setup.database, thread_id="t")
    do(lambda connection: connection.execute(tables.aliases.delete()))  # It made none.
    assert (agent.run(TASK, thread_id="t").status, len(shop.addresses)) == ("paused", 1)


def test_a_process_does_not_carry_on_from_what_it_kept_of_a_purged_thread(shop):
    here, elsewhere = shop.agent("One.", "Two."), shop.agent("Anew.")
    here.run("Hello", thread_id="t")
    purge(elsewhere.setup.database, thread_id="t")
    assert here.run("Hello again", thread_id="t").number == 1
