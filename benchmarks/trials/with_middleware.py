"""The ticket on `create_agent` with `SurestepMiddleware`."""

from collections.abc import Mapping
from typing import Any

from langchain.agents import create_agent
from langgraph.types import Command

from surestep import SurestepMiddleware
from trials.desk import desk_tools, scripted
from trials.ticket import Ask, Refused, Ticket
from trials.with_langchain import Checkpointed, require_heeded
from trials.world import World


class Guarded:
    """The person sees only the graph's interrupts, but for an undo, which is not the graph's."""

    name, can_undo = "SurestepMiddleware", True

    def __init__(self, world: World, url: str, kind: str) -> None:
        self._guard = SurestepMiddleware(desk_tools(world, kind), database_url=url)
        agent = create_agent(scripted(world), middleware=[self._guard])
        self.kind, self._agent, self._about_undo = kind, Checkpointed(agent, url), set[str]()

    def send(self, ticket: Ticket) -> list[Ask]:
        return self._asks(self._agent.say(ticket, ticket.message))

    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]:
        if self._about_undo.issuperset(decisions):
            self._guard.decide(ticket.thread, decisions, by="person")
            return []
        state = self._agent.invoke(ticket, Command(resume=decisions))
        for interrupt in state.get("__interrupt__", []):
            if error := interrupt.value.get("error"):
                raise Refused(error)
        require_heeded(decisions, state)
        return self._asks(state)

    def recover(self, ticket: Ticket) -> list[Ask]:
        return self._asks(self._agent.carry_on(ticket))

    def undo(self, ticket: Ticket) -> list[Ask]:
        self._guard.undo(ticket.thread)
        pending = self._guard.pending(ticket.thread)
        self._about_undo = {request.id for request in pending}
        return [Ask(r.id, r.kind, r.tool or "", r.why) for r in pending]

    def _asks(self, state: dict[str, Any]) -> list[Ask]:
        asked = (r for each in state.get("__interrupt__", []) for r in each.value["requests"])
        return [Ask(r["id"], r["kind"], r["tool"], r["why"]) for r in asked]
