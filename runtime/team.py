"""`Team`: an orchestrator and its workers, on the team's graph."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph

from surestep.graphs.team import team_graph
from surestep.kernel import Policy
from surestep.models.roles import ModelOptions, ModelSpec
from surestep.nodes.hosting.inputs import valid_input
from surestep.nodes.hosting.setup import Instructions
from surestep.nodes.team.controls import CONTROLS
from surestep.nodes.team.crew import Crew
from surestep.runtime import control
from surestep.runtime.agent import Agent
from surestep.runtime.runner import Accepted, Runner
from surestep.runtime.setups import require_prices, set_up, sort_tools
from surestep.runtime.workers import as_worker, blank_worker, tools_of
from surestep.state.errors import UsageError
from surestep.state.messages import ORCHESTRATOR, Message, Sent
from surestep.state.usage import Budget
from surestep.storage.workspaces import Workspace
from surestep.tools.contract import Tool, ToolContext

STEPS = 200


class Team(Runner):
    """Splits a goal into tasks, runs them on its workers side by side, and merges the results.

    Args:
        model: The orchestrator's, given as for an `Agent`.
        workers: Each `Agent`, with the skills by which it is given tasks. Their names must differ.
        instructions: For the orchestrator and the workers that it makes. Others have their own.
        tools: The orchestrator may make a worker for a task, and give it some of these.
        budget: For all members together, for each user message. By default 60 steps.
        deadline: Seconds of work for one worker on one task, or `None`.
        questions: How often the workers on one task may ask a peer.
        at_once: How many tasks run side by side.
        context, memory, embeddings, model_options, home, database_url: As for an `Agent`. Workers
            use the team's context, database and memory.
    """

    def __init__(
        self,
        model: ModelSpec | Mapping[str, ModelSpec] | None = None,
        workers: Mapping[Agent, str] | None = None,
        instructions: Instructions = "",
        *,
        tools: Iterable[Tool | BaseTool] = (),
        name: str = "team",
        context: Callable[[ToolContext], Any] | None = None,
        policy: Policy | None = None,
        budget: Budget | None = None,
        deadline: float | None = 600,
        questions: int = 3,
        at_once: int = 8,
        memory: bool = True,
        embeddings: str | Embeddings | None = None,
        model_options: ModelOptions | None = None,
        home: str | Path | None = None,
        database_url: str | None = None,
    ) -> None:
        own_tools, hosted_tools = sort_tools(tools)
        if hosted_tools:
            raise UsageError("Give a provider's tool to one of the workers, not to the team.")
        self._skills = {} if own_tools and not workers else _skills(workers)
        self.workers: tuple[Agent, ...] = tuple(workers or ())
        if not (deadline is None or (type(deadline) in (int, float) and 0 < deadline < 1e10)):
            raise UsageError("deadline must be a positive number of seconds, or None.")
        for what, count, least in (("questions", questions, 0), ("at_once", at_once, 1)):
            if type(count) is not int or count < least:
                raise UsageError(f"{what} must be a whole number from {least} up.")
        self._limits = deadline, questions, at_once
        setup, self.memory = set_up(
            name,
            model,
            tools_of(self.workers, own_tools.values()),
            instructions,
            context=context,
            policy=policy,
            budget=budget,
            steps=STEPS,
            memory=memory,
            embeddings=embeddings,
            model_options=model_options,
            home=home,
            database_url=database_url,
        )
        if taken := [each.name for each in CONTROLS if each.name in setup.tools]:
            raise UsageError(f"A team has a tool {taken[0]} of its own. Rename the worker's.")
        for agent in self.workers:
            require_prices(setup.budget, agent.setup.models)
        self._own_tools = own_tools
        super().__init__(name, setup)
        self._check_policies()

    def messages(self, thread_id: str, *, tenant: str | None = None) -> list[Message]:
        """All that the members have said to each other on a thread, oldest first."""
        thread_id = self._readable_thread(thread_id, tenant)
        events = control.read_record(self.setup.database, thread_id).events
        return [event.message for event in events if isinstance(event, Sent)]

    def workspace(self, thread_id: str, *, tenant: str | None = None) -> Workspace:
        """The values that the workers on a thread share, tasks' results among them."""
        thread_id = self._readable_thread(thread_id, tenant)
        return Workspace(self.setup.database, thread_id)

    def _wire(self) -> StateGraph[Any, Any, Any, Any]:
        offered = CONTROLS if len(self.workers) > 1 or self._own_tools else CONTROLS[:2]
        workers = {agent.name: as_worker(agent, self.setup, offered) for agent in self.workers}
        blank = blank_worker(self.setup, self._own_tools, offered) if self._own_tools else None
        return team_graph(self.setup, Crew(workers, self._skills, *self._limits, blank))

    def _accept(self, goal: Any) -> Accepted:
        return valid_input(goal, self.setup)


def _skills(workers: Mapping[Agent, str] | None) -> dict[str, str]:
    if not (isinstance(workers, Mapping) and workers):
        raise UsageError(
            'Give workers with their skills, as in {researcher: "Finds facts in files."}, '
            "or tools=[...] to make workers with."
        )
    skills: dict[str, str] = {}
    for agent, described in workers.items():
        if not isinstance(agent, Agent):
            what = type(agent).__name__
            raise UsageError(f"A worker must be an Agent, not a {what}: a team has two levels.")
        if control.valid_name(agent.name, "A worker's name") in (*skills, ORCHESTRATOR):
            raise UsageError(f"The name {agent.name} is taken. Give each worker its own name=...")
        if not (isinstance(described, str) and described.strip()):
            raise UsageError(f"Describe the skills of {agent.name} in words.")
        skills[agent.name] = " ".join(described.split())
    return skills
