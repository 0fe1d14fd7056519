"""A run's context is its owner's, on every way in, and is never stored."""

import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import crew
import pytest
from command import surestep
from hotel import TASK, WAIVE, Application, Books, approval, front_desk, person, waive
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.constants import END, START
from pydantic import BaseModel

from surestep import Agent, ScriptedModel, UsageError, Workflow, call, tool

LI, WANG = person("li", "ritz"), person("wang", "ritz", "approve")
WAIVED = [("waive", "ritz", "li")]


class Shelf(dict):
    """A context function that keeps what it made, by tenant and user."""

    def __call__(self, ctx):
        return self.setdefault((ctx.tenant, ctx.user), Books(f"{ctx.tenant} secret-books"))


def noting(name):
    return lambda ctx: ctx.context.entries.append((name, ctx.tenant, ctx.user)) or True


@pytest.mark.parametrize("through_graph", [False, True])
def test_tool_hooks_and_undo_get_the_owners_context_whoever_approves(through_graph):
    hooks = {name: noting(name) for name in ("precondition", "check", "undo")}
    agent = front_desk(WAIVE, "Waived.", options=hooks, context=lambda ctx: shelf(ctx))
    shelf, app = Shelf(), Application(agent)
    if through_graph:
        app.send({"goal": TASK}, LI)
        assert app.approve(WANG, context=Books("wang's"))["status"] == "done"
    else:
        run = agent.run(TASK, thread_id="t", tenant="ritz", user="li")
        assert agent.resume("t", approval(run), by="wang").status == "done"
    assert agent.undo("t", by="wang")[0].undone
    steps = ("precondition", "waive", "check", "undo")
    assert list(shelf) == [("ritz", "li")]
    assert shelf["ritz", "li"].entries == [(step, "ritz", "li") for step in steps]


def test_a_run_that_was_given_a_context_takes_no_decision_without_it():
    agent, books = front_desk(WAIVE, "Waived."), Books("ritz")
    run = agent.run(TASK, thread_id="t", tenant="ritz", user="li", context=books)
    for attempt in (
        lambda: agent.resume("t", approval(run)),
        lambda: list(agent.stream(thread_id="t", decisions=approval(run))),
        lambda: agent.undo("t"),
    ):
        with pytest.raises(UsageError, match="began with a context"):
            attempt()
    assert agent.pending() == list(run.pending)
    assert agent.resume("t", approval(run), by="wang", context=books).status == "done"
    assert books.entries == WAIVED


def test_a_tool_that_declares_a_context_starts_no_run_without_one():
    with pytest.raises(UsageError, match="waive needs a context"):
        front_desk().run(TASK)
    with pytest.raises(UsageError, match="function returned None"):
        front_desk(context=lambda ctx: None).run(TASK)


def test_a_message_answers_no_question_without_the_runs_context():
    agent = Agent(ScriptedModel([call("ask_user", question="Which one?")]), strategy="react")
    run = agent.run("Waive a fee", thread_id="t", context=Books("ritz"))
    with pytest.raises(UsageError, match="began with a context"):
        agent.run("B-1042", thread_id="t")
    assert agent.pending() == list(run.pending)


def test_the_graph_takes_a_context_from_the_owner_and_never_from_an_approver():
    app, own, other = Application(front_desk(WAIVE, "Waived.")), Books("li's"), Books("wang's")
    app.send({"goal": TASK}, LI, context=own)
    for given in (None, other):
        state = app.approve(WANG, context=given)
        assert "began with a context" in state["error"] and state["__interrupt__"]
    assert app.approve(person("li", "ritz", "approve"), context=own)["status"] == "done"
    assert (own.entries, other.entries) == (WAIVED, [])


def test_a_servers_client_gives_no_context():
    state = Application(front_desk()).send({"goal": TASK}, LI, context=Books("x"), graph_id="desk")
    assert "needs a context" in state["error"]


def yielding(books):
    books.entries.append("open")
    yield books
    books.entries.append("close")


async def yielding_async(books):
    for each in yielding(books):
        yield each


@pytest.mark.parametrize(
    "make",
    [yielding, yielding_async, contextmanager(yielding), asynccontextmanager(yielding_async)],
)
def test_a_context_function_that_yields_cleans_up_at_a_pause_and_at_the_end(make):
    books = Books("ritz")
    agent = front_desk(WAIVE, "Waived.", context=lambda ctx: make(books))
    agent.resume("t", approval(agent.run(TASK, thread_id="t", tenant="ritz", user="li")))
    assert books.entries == ["open", "close", "open", *WAIVED, "close"]


@pytest.mark.parametrize("through_graph", [False, True])
def test_a_context_function_that_raises_says_so_and_the_same_decision_works_later(through_graph):
    books, faults = Books("ritz"), []

    async def connect(ctx):
        if faults:
            raise faults.pop()
        return books

    app = Application(agent := front_desk(WAIVE, "Waived.", context=connect))
    app.send({"goal": TASK}, LI)
    faults.append(ConnectionError("the pool is empty"))
    why = "The context function failed: ConnectionError: the pool is empty"
    if through_graph:
        assert app.approve(WANG)["error"] == why
        app.approve(WANG)
    else:
        decisions = approval(agent.get("t"))
        with pytest.raises(UsageError, match=why):
            agent.resume("t", decisions)
        agent.resume("t", decisions)
    assert (agent.get("t").status, books.entries) == ("done", WAIVED)


def test_instructions_are_made_for_each_run_from_its_tenant_and_context():
    model = ScriptedModel(["Hello."] * 2)
    agent = Agent(model, instructions=lambda ctx: f"You serve {ctx.tenant}, {ctx.context.name}.")
    for tenant, name in (("ritz", "Paris"), ("savoy", "London")):
        agent.run("Hello", tenant=tenant, context=Books(name))
        assert f"You serve {tenant}, {name}." in model.prompts[-1].text
    with pytest.raises(UsageError, match="instructions function failed: AttributeError"):
        agent.run("Hello")


def test_a_context_is_neither_stored_nor_traced():
    agent, tracer = front_desk(WAIVE, "Waived.", WAIVE), RunCollectorCallbackHandler()
    books = Books("secret-books")
    run = agent.run(TASK, tenant="ritz", context=books)
    agent.resume(run.thread_id, approval(run), context=books)
    app = Application(agent)
    app.graph = app.graph.with_config(callbacks=[tracer])
    assert app.send({"goal": TASK}, LI, context=books)["status"] == "paused"
    with closing(sqlite3.connect(".surestep/surestep.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    files = b"".join(file.read_bytes() for file in Path(".surestep").glob("*.db*"))
    assert b"B-1042" in files and b"secret-books" not in files
    spans = list(tracer.traced_runs)
    for span in spans:
        spans += span.child_runs
    traced = str([(span.inputs, span.outputs, span.extra) for span in spans])
    assert "B-1042" in traced and "secret-books" not in traced


def test_the_workers_of_a_team_get_its_context_after_an_approval():
    books, worker = Books("ritz"), front_desk(WAIVE, "Waived.", name="desk")
    team = crew.team([worker], crew.tasks(("desk", TASK)), context=lambda ctx: books)
    run = team.run(TASK, tenant="ritz", user="li")
    for read in (team.messages, team.workspace):
        with pytest.raises(UsageError, match="another tenant"):
            read(run.thread_id, tenant="savoy")
    assert team.resume(run.thread_id, approval(run), by="wang").status == "done"
    assert books.entries == WAIVED


class Stay(BaseModel):
    booking: str


def test_a_workflow_keeps_tenants_apart_and_gives_its_steps_the_context():
    flow, books = Workflow(Stay).add_tool(tool(waive, effect="danger")), Books("ritz")
    flow.add_edge(START, "waive").add_edge("waive", END)
    run = flow.run({"booking": "B-1"}, thread_id="t", tenant="ritz", user="li", context=books)
    with pytest.raises(UsageError, match="another tenant"):
        flow.run({"booking": "B-1"}, thread_id="t", tenant="savoy", user="li", context=books)
    with pytest.raises(UsageError, match="began with a context"):
        flow.resume("t", approval(run))
    assert flow.resume("t", approval(run), context=books).status == "done"
    assert books.entries == WAIVED


def test_the_command_says_how_to_carry_on_a_run_that_needs_a_context():
    Path("desk_agent.py").write_text("from hotel import *\nagent = front_desk(WAIVE)")
    agent = front_desk(WAIVE, "Waived.")
    (request,) = agent.run(TASK, tenant="ritz", context=Books("ritz")).pending
    ended = surestep("approve", request.id, "--agent", "desk_agent.py")
    assert ended.code and "Agent(context=...)" in " ".join(ended.err.split())
    assert agent.pending() == [request]
