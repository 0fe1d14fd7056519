"""A chain's front desk for tests: each tenant is a hotel, and its books are the run's context."""

import asyncio
from dataclasses import dataclass, field
from types import SimpleNamespace

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from surestep import Agent, ScriptedModel, ToolContext, call, tool

WAIVE = call("waive", booking="B-1042")
TASK = "Waive the fee of booking B-1042"


@dataclass
class Books:
    name: str
    entries: list = field(default_factory=list)

    def __reduce_ex__(self, protocol):
        raise AssertionError("A context was copied or pickled.")


def waive(booking: str, ctx: ToolContext[Books]) -> str:
    """Waive a booking's fee."""
    ctx.context.entries.append(("waive", ctx.tenant, ctx.user))
    return "waived"


def front_desk(*replies, options=None, **agents):
    made = tool(waive, **{"effect": "danger"} | (options or {}))
    return Agent(ScriptedModel(replies), [made], **{"strategy": "react"} | agents)


def person(name, tenant, *roles):
    return SimpleNamespace(identity=name, tenant=tenant, permissions=roles)


def approval(run):
    return {run.pending[0].id: "approve"}


class Application:
    """Calls the bare graph in its own process, for the person that it has authenticated."""

    def __init__(self, agent):
        self.agent = agent
        self.graph = agent.graph.copy(update={"checkpointer": InMemorySaver()})

    def send(self, given, who, thread="t", context=None, **settings):
        settings |= {"thread_id": thread, "langgraph_auth_user": who}
        config = {"configurable": settings, "recursion_limit": 100}
        return asyncio.run(self.graph.ainvoke(given, config, context=context))

    def approve(self, who, **options):
        return self.send(Command(resume={self.agent.pending()[0].id: "approve"}), who, **options)
