"""Teams and workflows are explained, counted and replayed as agents are."""

import pytest
from crew import tasks, team, worker
from flows import Bank, Case, chain
from langgraph.graph import START
from shop import LOOK_UP, REFUND, TASK, approve

from surestep import ScriptedModel, UsageError, Workflow, call
from surestep.evals.replay import replay
from surestep.explain.search import find_threads
from surestep.explain.stats import stats
from surestep.explain.why import explain
from surestep.state.search import Search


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
    assert "payer: Asked a person (rule: danger)" in map(str, found.replayed)
    total = stats(database).all
    assert (total.runs, total.stepped_in, total.tokens) == (1, 1, made.get("t").usage.tokens)
    assert [found.thread.id for found in find_threads(database, None, Search()).items] == ["t"]
    with pytest.raises(UsageError, match="Replay t,"):
        replay(made, shop.contexts[0].thread_id)


@pytest.mark.parametrize(("decision", "stuck"), [("approve", 0), ("reject", 0), ("reject", 1)])
def test_a_workflow_replays_with_none_of_its_functions_agents_or_undos_run(shop, decision, stuck):
    bank, priced = Bank(), []

    def price(state):
        priced.append(1)
        return {"amount": 59 / (len(priced) - 1)}

    flow = Workflow(Case, ScriptedModel([{"answer": "faulty", "sure": True}]))
    flow.add_node(price, retries=1).add_tool(bank.write("hold"))
    flow.add_decision("sort", "Why?", sees=["order_id"], into="cause")
    flow.add_agent(shop.agent(LOOK_UP, "Seen.", memory=False), "Look", sees=["order_id"])
    flow.add_approval("review", "Pay it?", shows=["amount"]).add_tool(bank.pay(), into="receipt")
    chain(flow, "price", "sort", "agent", "review", "pay").add_edge(START, "hold")
    bank.refuses("unhold", times=stuck)
    run = approve(flow, flow.run({"order_id": "A-1042"}, thread_id="t"), decision)
    before, shop.orders = [*bank.effects, *priced], None
    found = replay(flow, "t")
    assert (found.differs_at, [*bank.effects, *priced]) == (None, before), found
    assert found.replayed[-1].text == run.answer
    told = explain(flow.setup.database, "t").model_dump_json()
    assert all(part in told for part in ("Try it again", "faulty", "Pay it?", "by wang"))
    assert stats(flow.setup.database).all.steps == run.usage.steps
