"""The ticket on LangChain's `create_agent`, at its most durable: `durability="sync"`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, StateSnapshot

from trials.desk import peer_tools, scripted
from trials.ticket import DANGEROUS, Ask, Refused, Ticket
from trials.world import World


class Checkpointed:
    """An agent whose checkpointer connects for each call, so that a fork inherits no connection."""

    def __init__(self, agent: Any, url: str) -> None:
        self._agent, self._url = agent, url
        with self._graph() as graph:
            graph.checkpointer.setup()

    def invoke(self, ticket: Ticket, given: Any) -> dict[str, Any]:
        with self._graph() as graph:
            return graph.invoke(given, _config(ticket), durability="sync")

    def say(self, ticket: Ticket, words: str) -> dict[str, Any]:
        return self.invoke(ticket, {"messages": [("user", words)]})

    def carry_on(self, ticket: Ticket) -> dict[str, Any]:
        """Go on from the last checkpoint, or send the message again if a crash lost it."""
        is_known = self._state(ticket).created_at
        return self.invoke(ticket, None) if is_known else self.say(ticket, ticket.message)

    def _state(self, ticket: Ticket) -> StateSnapshot:
        with self._graph() as graph:
            return graph.get_state(_config(ticket))

    @contextmanager
    def _graph(self) -> Iterator[Any]:
        path = self._url.removeprefix("sqlite:///")
        saver = PostgresSaver if path == self._url else SqliteSaver
        with saver.from_conn_string(path) as checkpointer:
            yield self._agent.copy(update={"checkpointer": checkpointer})


class LangChain:
    """With its own approval middleware, and decisions that name their interrupt."""

    name, can_undo = "create_agent", False

    def __init__(self, world: World, url: str, kind: str) -> None:
        approvals = HumanInTheLoopMiddleware(dict.fromkeys(DANGEROUS, True))
        agent = create_agent(scripted(world), peer_tools(world, kind), middleware=[approvals])
        self.kind, self._agent = kind, Checkpointed(agent, url)

    def send(self, ticket: Ticket) -> list[Ask]:
        return self._asks(self._agent.say(ticket, ticket.message))

    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]:
        resume = {key: {"decisions": [{"type": word}]} for key, word in decisions.items()}
        state = self._agent.invoke(ticket, Command(resume=resume))
        require_heeded(decisions, state)
        return self._asks(state)

    def recover(self, ticket: Ticket) -> list[Ask]:
        return self._asks(self._agent.carry_on(ticket))

    def _asks(self, state: dict[str, Any]) -> list[Ask]:
        asked = state.get("__interrupt__", [])
        return [Ask(i.id, "approval", i.value["action_requests"][0]["name"]) for i in asked]


def require_heeded(decisions: Mapping[str, str], state: dict[str, Any]) -> None:
    """LangGraph ignores a late decision in silence, but the state that it returns shows it."""
    results = [m for m in state["messages"] if m.type == "tool" and m.name in DANGEROUS]
    if "reject" in decisions.values() and results and results[-1].status != "error":
        raise Refused("The call was approved already.")


def _config(ticket: Ticket) -> dict[str, Any]:
    return {"configurable": {"thread_id": ticket.thread}}
