import asyncio
from datetime import UTC, datetime

import pytest
from shop import LOOK_UP, REFUND, TASK, approve

from surestep import DecisionError

pytestmark = pytest.mark.usefixtures("database")


def test_of_decisions_that_come_together_one_is_taken_and_the_others_are_told_whose(shop):
    agent = shop.agent(LOOK_UP, REFUND, "Over.")
    (request,), began = agent.run(TASK, thread_id="t").pending, datetime.now(UTC)
    words = {"wang": "approve", "li": "reject", "chen": "approve", "zhao": "reject"}

    async def together():
        moves = (agent.adecide("t", {request.id: word}, by=by) for by, word in words.items())
        return await asyncio.gather(*moves, return_exceptions=True)

    told = dict(zip(words, asyncio.run(together()), strict=True))
    (first,) = (by for by, error in told.items() if error is None)
    assert all(f"by {first} at" in str(told[by]) for by in words if by != first)
    (outcome,) = (e.outcome for e in agent.stream(thread_id="t") if hasattr(e, "outcome"))
    assert (outcome.by, began <= outcome.at <= datetime.now(UTC)) == (first, True)
    assert len(shop.refunds) == (words[first] == "approve")


def test_a_stopped_run_takes_no_approval_and_runs_none_given_before(shop):
    agent = shop.agent(REFUND, REFUND)
    early, late = (agent.run("Refund 59 on A-1042") for _ in range(2))
    asyncio.run(agent.adecide(early.thread_id, {early.pending[0].id: "approve"}))
    assert agent.stop(early.thread_id) and agent.stop(late.thread_id)
    with pytest.raises(DecisionError, match="withdrawn"):
        approve(agent, late)
    assert (agent.resume(early.thread_id).status, shop.refunds) == ("stopped", [])
