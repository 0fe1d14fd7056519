"""An agent as a step."""

from flows import Bank, Case, chain, decide
from pydantic import BaseModel

from surestep import Agent, Budget, ScriptedModel, Workflow, call

BILL = call("bill", order_id="A-1042")


def clerk(model, *tools):
    return Agent(model, tools, name="clerk", strategy="react", memory=False, embeddings="none")


def with_clerk(agent, **options):
    flow = Workflow(Case, **options).add_node("price", lambda s: {"amount": 777})
    return chain(
        flow.add_agent(agent, "Bill it.", sees=["order_id"], into="note"), "price", "clerk"
    )


def test_an_agents_request_is_the_workflows_and_its_answer_fills_the_field():
    bank, model = Bank(), ScriptedModel([BILL, "Billed."])
    flow = with_clerk(clerk(model, bank.write("bill", effect="danger")))
    paused = flow.run("A-1042", thread_id="t")
    assert ([r.tool for r in flow.pending("t")], bank.effects) == (["bill"], [])
    assert (decide(flow, paused, "approve").output.note, bank.effects) == ("Billed.", ["bill"])
    assert "A-1042" in model.prompts[0].text and "777" not in model.prompts[0].text


def test_a_later_failure_undoes_the_agents_writes():
    bank = Bank()
    bank.refuses("ship")
    flow = with_clerk(clerk(ScriptedModel([BILL, "Billed."]), bank.write("bill")))
    run = flow.add_tool(bank.write("ship")).add_edge("clerk", "ship").run("A-1042")
    assert (run.status, bank.effects) == ("failed", ["bill", "unbill"])


def test_a_resume_carries_a_failed_agent_on():
    bank, model = Bank(), ScriptedModel([BILL, ValueError("down"), "Billed."])
    flow = with_clerk(clerk(model, bank.write("bill", undo=False)))
    assert flow.run("A-1042", thread_id="t").status == "failed"
    assert (flow.resume("t").output.note, bank.effects) == ("Billed.", ["bill"])


def test_an_agent_spends_the_workflows_budget():
    bank = Bank()
    agent = clerk(ScriptedModel(lambda messages: BILL), bank.write("bill"))
    run = with_clerk(agent, budget=Budget(steps=3)).run("A-1042")
    assert (run.status, run.reason) == ("stopped", "The budget of 3 steps is used up.")
    assert bank.effects == ["bill"]


class Verdict(BaseModel):
    score: int


class Review(BaseModel):
    text: str
    verdict: Verdict | None = None


def test_a_field_that_is_a_model_is_the_agents_output_format():
    agent = clerk(ScriptedModel([Verdict(score=4)]))
    flow = Workflow(Review).add_agent(agent, "Score it.", sees=["text"], into="verdict")
    assert chain(flow, "clerk").run("很好").output.verdict == Verdict(score=4)
