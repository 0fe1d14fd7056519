"""Teams and workflows are explained, counted and replayed as agents are."""

import pytest
from crew import tasks, team, worker
from shop import LOOK_UP, REFUND, TASK, approve

from surestep import UsageError, call
from surestep.evals.replay import replay
from surestep.runtime.stats import stats
from surestep.runtime.why import explain
from surestep.storage import browsing


def test_a_teams_run_is_one_story_and_replays_with_no_worker_acting(shop):
    question = call("ask_peer", worker="clerk", question="What did A-1042 cost?")
    payer = worker("payer", question, REFUND, "Paid.", tools=shop.tools())
    clerk = worker("clerk", LOOK_UP, "It cost 59.", tools=[payer.setup.tools["get_order"]])
    made = team([payer, clerk], tasks(("payer", "Refund it")))
    assert approve(made, made.run(TASK, thread_id="t")).status == "done"
    database = made.setup.database
    titles = [(point.worker, point.title) for point in explain(database, "t").points]
    assert ("clerk", 'get_order(order_id="A-1042")') in titles
    assert "Approved by wang" in explain(database, "t").model_dump_json()
    shop.orders = None
    found = replay(made, "t")
    assert (found.differs_at, len(shop.refunds)) == (None, 1)
    assert "payer: gate: ask (danger)" in map(str, found.replayed)
    total = stats(database).all
    assert (total.runs, total.stepped_in, total.tokens) == (1, 1, made.get("t").usage.tokens)
    assert [thread.id for thread in database.read(browsing.latest_threads, None, "", "")] == ["t"]
    with pytest.raises(UsageError, match="Replay t,"):
        replay(made, shop.contexts[0].thread_id)
