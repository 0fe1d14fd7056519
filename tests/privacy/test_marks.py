"""Values with no shape: a tool marks them, and no way out shows them."""

import json
import logging
from pathlib import Path

import crew
import langsmith
import pytest
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from planted import CARD, approve, leaks
from pydantic import BaseModel, SecretStr
from typer.testing import CliRunner

from surestep import Agent, Budget, Decision, ScriptedModel, UsageError, call, tool
from surestep.cli.main import app
from surestep.evals import evaluate
from surestep.evals.replay import replay
from surestep.explain.why import explain
from surestep.runtime import control

NAME, STREET, LOGIN, PIN = "Mara Voss", 'Haus "Süd", 12 Elm Street', "Ty9ped q1x2z3", "tulipfern"
PRIVATE = ("Mara", "Voss", "Elm", "Ty9", "q1x2z3", PIN, "李伟", "618409375")
TURNS = (
    call("find_customer", number="C-77"),
    call("connect", number="C-77", to=STREET, account={"login": LOGIN}, pin=PIN),
    call("check"),
    f"Dear Mara, C-77 is connected. 李伟 will come to {STREET.upper()}.",
)


class Account(BaseModel):
    login: SecretStr | None
    linked: "list[Account]" = []


@tool(effect="read", personal=["result.name", "result.income", "result.address"])
def find_customer(number: str) -> dict:
    """Look up a customer."""
    household = [{"name": "李伟", "income": 618409375}]
    return {"name": NAME, "address": STREET, "household": household, "plan": "gold"}


@tool(effect="danger", personal=["to"])
def connect(number: str, to: str, account: Account, pin: str) -> str:
    """Connect an account."""
    return f"Sent {account.login.get_secret_value()} and {pin} to {to}"


@tool(effect="read")
def check() -> str:
    """Check the line."""
    raise RuntimeError(f"{NAME!r} is not at {STREET!r}")


def make(turns=TURNS, tools=(find_customer, connect, check), **options):
    model = ScriptedModel(lambda said: turns[sum(m.type == "ai" for m in said)])
    return Agent(model, tools, strategy="react", embeddings="none", **options)


def served(task=f"Connect C-77 for {NAME} at {STREET}, with {LOGIN} and {PIN}"):
    agent = make()
    run = approve(agent, agent.run(task, thread_id="t").thread_id)
    assert run.calls[1].result.data == f"Sent {LOGIN} and {PIN} to {STREET}"
    return agent


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).output


def test_no_command_that_explains_a_run_shows_a_marked_value():
    agent = served()
    command("rate", "t", "bad", "--note", f"{NAME} rang again")
    told = [("why", "t"), ("runs",), ("runs", "t"), ("rate",)]
    shown = [command(*words, *how) for words in told for how in ((), ("--json",))]
    shown += [command("case", "t"), replay(agent, "t").model_dump_json()]
    for text in shown:
        assert (leaks(text, PRIVATE), "<personal:" in text) == ([], True), text
    assert "C-77" in shown[0] and "gold" in shown[0]


def test_logs_and_spans_hold_no_marked_value(monkeypatch, collected, caplog):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    with caplog.at_level(logging.DEBUG, "surestep"):
        served("Connect C-77")
    assert (leaks(caplog.text, PRIVATE), "is not at" in caplog.text) == ([], True)
    assert (leaks(collected(), PRIVATE), b"is connected" in collected()) == ([], True)


def test_langsmith_gets_no_marked_value_under_the_runner_or_a_server(sink, client):
    with langsmith.tracing_context(enabled=True, client=client):
        served("Connect C-77")
        graph = make().graph.copy({"checkpointer": InMemorySaver()})
        config = {"configurable": {"thread_id": "other"}}
        graph.invoke({"goal": "Connect C-77"}, config)
        (request,) = make().pending("other")
        assert graph.invoke(Command(resume={request.id: "approve"}), config)["status"] == "done"
    sent = b"".join(sink.bodies)
    assert (leaks(sent, PRIVATE), b"is connected" in sent) == ([], True)


def test_what_one_worker_reads_is_masked_in_the_teams_thread_and_in_anothers():
    finder = crew.worker("finder", TURNS[0], f"It is {NAME}.", tools=[find_customer])
    writer = crew.worker("writer", f"Dear {NAME}.")
    plan = crew.tasks(("finder", "Find C-77"), ("writer", f"Write to {NAME}", 1))
    team = crew.team([finder, writer], plan, merge=lambda _: f"{NAME} knows.")
    assert team.run("Write to C-77", thread_id="t").status == "done"
    listed = command("runs", "--json")
    workers = control.read_record(team.setup.database, "t").run.children.values()
    told = [command("why", thread, "--json") for thread in ("t", *(w.thread for w in workers))]
    assert (len(told), leaks(str([listed, told]), PRIVATE)) == (3, [])


def test_an_evals_report_holds_no_marked_value():
    expected = {"tool": "connect", "args": {"to": "9 Ash Row"}}
    case = {"id": "c", "input": f"Connect C-77 for {NAME}", "calls": [expected], "answer": "no"}
    Path("suite.yaml").write_text(json.dumps([case | {"decisions": ["approve"]}]))
    report = evaluate(make(), "suite.yaml").model_dump_json()
    assert (leaks(report, (*PRIVATE, "Ash Row")), "is connected" in report) == ([], True)


@pytest.mark.parametrize("value", [CARD.replace(" ", ""), "li.wei@example.com", "Quiq Xyzzyx"])
def test_a_report_that_was_shortened_and_stored_shows_no_part_of_a_value(value):
    note = tool(lambda text, who: "Noted.", effect="read", name="note", personal=["who"])
    calls = [call("note", text=f"{'.' * n} {value}", who="Quiq Xyzzyx") for n in range(64, 77)]
    agent = make([calls], [note], budget=Budget(steps=1))
    assert "…" in agent.run("Note it", thread_id="t").answer
    told = explain(agent.setup.database, "t").answer
    assert leaks(told, [f" {word[:2]}" for word in value.split()]) == []


def test_an_edit_is_masked_and_so_is_a_run_that_began_before_the_tool_was_marked():
    plain = tool(connect.function, effect="danger")
    (request,) = make(tools=[find_customer, plain]).run("Connect C-77", thread_id="t").pending
    make().resume("t", {request.id: Decision(type="edit", args={"to": "9 Ash Row"})})
    assert leaks(command("why", "t", "--json"), (*PRIVATE, "Ash Row")) == []


def test_short_values_and_json_in_text_are_masked_and_the_story_stays_whole():
    @langchain_tool
    def look(age: int, key: SecretStr) -> str:
        """Look."""
        return json.dumps({"smokes": True, "state": "done", "kin": {"name": NAME}, "beds": 42})

    marked = tool(look, effect="read", personal=["age", "result.kin", "result.state"])
    agent = make([call("look", age=42, key=LOGIN), "There are 42 beds."], [marked])
    agent.run("Look", thread_id="t")
    told = explain(agent.setup.database, "t")
    assert (told.status, told.answer) == ("done", "There are 42 beds.")
    assert leaks(told.model_dump_json(), (*PRIVATE, "age=42", "age = 42")) == []


@pytest.mark.parametrize(
    ("path", "why"),
    [("name", "Write result.name for a field"), ("result.*.name", "reaches into every list")],
)
def test_a_mark_that_would_hide_nothing_is_refused(path, why):
    with pytest.raises(UsageError, match=why):
        tool(find_customer.function, effect="read", personal=[path])
