"""Surestep and LangChain's `create_agent`, with the same scripted model and the same effects."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import BaseMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START
from langgraph.types import Command
from pydantic import BaseModel

from surestep import Agent, Run, ScriptedModel, Tool, ToolContext, UsageError, Workflow, call, tool
from surestep.runtime.runner import Runner
from trials.team import desk_team
from trials.ticket import STEPS, Ask, Ticket
from trials.world import World

KINDS_OF_TOOL = ("plain", "reconcile", "idempotent")


def scripted(world: World) -> ScriptedModel:
    """Takes the first step that has no result. As with a provider, each call has a new id."""

    def reply(messages: list[BaseMessage]) -> Any:
        start = max(n for n, message in enumerate(messages) if message.text.startswith("Refund,"))
        taken = sum(message.type == "tool" for message in messages[start:])
        if taken >= len(STEPS):
            return "The account stays open."
        world.reach(f"proposing {STEPS[taken]}")
        made = call(STEPS[taken], order_id=messages[start].text.split()[-1])
        return made.model_copy(update={"id": uuid.uuid4().hex})

    return ScriptedModel(reply)


def get_order(order_id: str) -> dict[str, Any]:
    """Look up an order."""
    return {"order_id": order_id, "total": 59}


def desk_tools(world: World, kind: str) -> list[Tool]:
    def write(name: str, **options: Any) -> Tool:
        def act(order_id: str, ctx: ToolContext) -> None:
            world.act(order_id, name, ctx.idempotency_key if kind == "idempotent" else "")

        if kind == "reconcile":
            options["reconcile"] = lambda order_id: name in world.actions(order_id)
            options["timeout"] = 1  # After a kill, a look-up's "no" counts only this much later.
        options["undo"] = lambda order_id: world.act(order_id, f"{name}.undo")
        return tool(act, name=name, description=name, idempotent=kind == "idempotent", **options)

    return [
        tool(get_order, effect="read"),
        write("refund", effect="danger", once_per=["order_id"]),
        write("notify", effect="write"),
        write("close_account", effect="danger"),
    ]


def desk_agent(world: World, url: str, kind: str) -> "Surestep":
    return Surestep(Agent(scripted(world), desk_tools(world, kind), database_url=url))


class Order(BaseModel):
    message: str
    order_id: str = ""


def desk_workflow(world: World, url: str, kind: str) -> "Surestep":
    """The same steps, drawn by hand. A rejected one is passed over, as the agent does."""

    def arguments(name: str, state: Order) -> dict[str, str]:
        world.reach(f"proposing {name}")
        return {"order_id": state.order_id}

    flow = Workflow(Order, database_url=url).add_edge(START, "read").add_edge("read", STEPS[0])
    flow.add_node("read", lambda state: {"order_id": state.message.split()[-1]})
    for made, then in zip(desk_tools(world, kind), [*STEPS[1:], END], strict=True):
        flow.add_tool(made, partial(arguments, made.name), otherwise=then).add_edge(made.name, then)
    return Surestep(flow)


class Surestep:
    """Any runner that takes the ticket's steps with `desk_tools`."""

    name, can_undo = "Surestep", True

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def send(self, ticket: Ticket) -> list[Ask]:
        return self._asks(self.runner.run(ticket.message, thread_id=ticket.thread))

    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]:
        return self._asks(self.runner.resume(ticket.thread, decisions, by="person"))

    def recover(self, ticket: Ticket) -> list[Ask]:
        try:
            self.runner.get(ticket.thread)
        except UsageError:  # The message itself was lost.
            return self.send(ticket)
        return self.decide(ticket, {})

    def undo(self, ticket: Ticket) -> list[Ask]:
        self.runner.undo(ticket.thread)
        return self._asks(self.runner.get(ticket.thread))

    def _asks(self, run: Run) -> list[Ask]:
        if run.status not in ("done", "paused"):
            raise RuntimeError(f"The run is {run.status}: {run.reason}")
        return [Ask(r.id, r.kind, r.tool or "", r.why) for r in run.pending]


class LangChain:
    """At its most durable: `durability="sync"`, and decisions that name their interrupt."""

    name, can_undo = "create_agent", False

    def __init__(self, world: World, url: str, kind: str) -> None:
        def write(name: str) -> Callable[..., None]:
            def act(order_id: str, runtime: ToolRuntime) -> None:
                world.act(order_id, name, runtime.tool_call_id if kind == "idempotent" else "")

            return act

        writes = [StructuredTool.from_function(write(n), name=n, description=n) for n in STEPS[1:]]
        approvals = HumanInTheLoopMiddleware({"refund": True, "close_account": True})
        self._agent = create_agent(scripted(world), [get_order, *writes], middleware=[approvals])
        self._url = url
        with self._graph() as graph:
            graph.checkpointer.setup()

    def send(self, ticket: Ticket) -> list[Ask]:
        return self._invoke(ticket, {"messages": [("user", ticket.message)]})

    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]:
        resume = {key: {"decisions": [{"type": word}]} for key, word in decisions.items()}
        return self._invoke(ticket, Command(resume=resume))

    def recover(self, ticket: Ticket) -> list[Ask]:
        with self._graph() as graph:
            is_known = graph.get_state({"configurable": {"thread_id": ticket.thread}}).created_at
        return self._invoke(ticket, None) if is_known else self.send(ticket)

    def undo(self, ticket: Ticket) -> list[Ask]:
        raise NotImplementedError("create_agent has no undo.")

    def _invoke(self, ticket: Ticket, given: Any) -> list[Ask]:
        with self._graph() as graph:
            config = {"configurable": {"thread_id": ticket.thread}}
            asked = graph.invoke(given, config, durability="sync").get("__interrupt__", [])
        return [Ask(i.id, "approval", i.value["action_requests"][0]["name"]) for i in asked]

    @contextmanager
    def _graph(self) -> Iterator[Any]:
        path = self._url.removeprefix("sqlite:///")
        saver = PostgresSaver if path == self._url else SqliteSaver
        with saver.from_conn_string(path) as checkpointer:
            yield self._agent.copy(update={"checkpointer": checkpointer})


def on_a_team(world: World, url: str, kind: str) -> Surestep:
    subject = Surestep(desk_team(world, url, desk_tools(world, kind)))
    subject.name = "Team"
    return subject


SUBJECTS = {
    "surestep": desk_agent,
    "workflow": desk_workflow,
    "team": on_a_team,
    "langchain": LangChain,
}
