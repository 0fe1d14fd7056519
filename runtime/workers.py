"""Agents as the workers of a team or a workflow."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from surestep.graphs.agent import agent_graph
from surestep.nodes.delegation import Worker
from surestep.nodes.hosting.setup import Setup
from surestep.runtime.agent import Agent
from surestep.state.errors import UsageError
from surestep.state.usage import Budget
from surestep.tools.contract import Tool


def as_worker(agent: Agent, parent: Setup, controls: Iterable[Tool] = ()) -> Worker:
    """It keeps its model, tools, instructions and budget, and uses the parent's database.

    Call it when the parent's graph is wired, since the command may change a set-up before that.
    """
    extra = {control.name: control for control in controls}
    own = parent.for_workers(agent.setup)
    setup = replace(
        own,
        name=parent.name,
        source=parent.source,
        database=parent.database,
        memory=parent.memory if agent.setup.memory else None,
        tools=own.tools | extra,
        policies=tuple(dict.fromkeys([*parent.policies, *own.policies])),
    )
    return _worker(agent.name, setup, extra)


def blank_worker(team: Setup, own: Iterable[str], controls: Iterable[Tool]) -> Worker:
    """What a team's roles are made of: its model, instructions and policy, and its own tools."""
    extra = {control.name: control for control in controls}
    tools = {name: team.tools[name] for name in own} | extra
    return _worker("role", replace(team, tools=tools, budget=Budget()), extra)


def _worker(name: str, setup: Setup, controls: Iterable[str]) -> Worker:
    graph = agent_graph(setup).compile(checkpointer=False, name=name)
    return Worker(name, setup, graph, frozenset(controls))


def worker_for(agent: Agent) -> Callable[[Setup], Worker]:
    """`as_worker`, made again only when the parent's set-up is another, as in a replay or eval."""
    last: list[tuple[Setup, Worker]] = []

    def made(parent: Setup) -> Worker:
        found = next((worker for setup, worker in last if setup is parent), None)
        last[:] = [(parent, found := found or as_worker(agent, parent))]
        return found

    return made


def tools_of(agents: Iterable[Agent], own: Iterable[Tool] = ()) -> dict[str, Tool]:
    """The parent's `Setup.tools`, by which it checks decisions, settles doubts and undoes."""
    tools: dict[str, Tool] = {}
    for made in (*own, *(made for agent in agents for made in agent.setup.tools.values())):
        first = tools.setdefault(made.name, made)
        if first is not made and (first.writes or made.writes):
            raise UsageError(
                f"Two different tools are named {made.name}, and the ledger knows a write by its "
                "name. Share one tool, or rename one with name=..."
            )
    return tools
