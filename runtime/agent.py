"""`Agent`: a model, tools and instructions, on the agent graph."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, get_args

from langchain_core.embeddings import Embeddings
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph

from surestep.graphs.agent import agent_graph
from surestep.memory.store import Memories
from surestep.models.embeddings import Embedder
from surestep.models.roles import ModelOptions, Models, ModelSpec
from surestep.nodes.context import Setup
from surestep.nodes.intake import valid_input
from surestep.runtime.runner import Runner
from surestep.runtime.sources import defining_file
from surestep.state.errors import UsageError
from surestep.state.goal import Goal
from surestep.state.plan import Strategy
from surestep.state.settings import load_settings
from surestep.state.usage import Budget
from surestep.storage.database import Database
from surestep.tools.contract import Tool, tool


class Agent(Runner):
    """Plans, acts, checks its work, and asks a person when it must.

    Args:
        model: A name such as `openai:gpt-5`, a LangChain chat model, or a dict of them by role.
            By default `SURESTEP_MODEL`.
        tools: Made with `@tool`. A LangChain tool counts as `danger` until it is declared.
        instructions: Policy and tone, for every run.
        strategy: `react` skips the plan; `plan` goes step by step; `auto` plans a thread's first
            message or a `Goal`, and goes step by step after a miss.
        budget: Limits for each user message.
        confirm_plan: A person confirms each plan before any of it runs.
        approvals_expire: Seconds, or a `timedelta`, after which an approval counts as rejected.
        always_reflect: The model reviews every result, not only a miss that code cannot explain.
        always_judge: The model judges every answer, not only against prose criteria.
        memory: Recall and remember across threads. `agent.memory` manages what is kept.
        embeddings: For memory and for routing: a LangChain `Embeddings`, an ONNX model's Hub name
            or folder, or `"none"`. By default `SURESTEP_EMBEDDING_MODEL`, or a small English one.
        model_options: Timeouts, retries, temperature, rate limit and prices.
        home: The data folder. By default `SURESTEP_HOME`, or `./.surestep`.
        database_url: By default `SURESTEP_DATABASE_URL`, or SQLite in the data folder.
    """

    def __init__(
        self,
        model: ModelSpec | Mapping[str, ModelSpec] | None = None,
        tools: Iterable[Tool | BaseTool] = (),
        instructions: str = "",
        *,
        name: str = "agent",
        strategy: Strategy = "auto",
        budget: Budget | None = None,
        confirm_plan: bool = False,
        approvals_expire: float | timedelta | None = None,
        always_reflect: bool = False,
        always_judge: bool = False,
        memory: bool = True,
        embeddings: str | Embeddings | None = None,
        model_options: ModelOptions | None = None,
        home: str | Path | None = None,
        database_url: str | None = None,
    ) -> None:
        if strategy not in get_args(Strategy):
            raise UsageError(f"strategy must be auto, plan or react, not {strategy!r}.")
        if not isinstance(budget, Budget | None):
            raise UsageError("budget must be a Budget, such as Budget(steps=15).")
        if not isinstance(model_options, ModelOptions | None):
            raise UsageError(
                "model_options must be a ModelOptions, such as ModelOptions(timeout=60)."
            )
        if not isinstance(instructions, str):
            raise UsageError(f"instructions must be text, not {type(instructions).__name__}.")
        if confirm_plan and strategy == "react":
            raise UsageError("confirm_plan needs a plan, and the react strategy makes none.")
        settings = load_settings(home=home, database_url=database_url)
        if not isinstance(memory, bool):
            raise UsageError("memory must be True or False. `agent.memory` is the store itself.")
        database = Database(settings)
        embedder = Embedder(settings.embedding_model if embeddings is None else embeddings)
        self.memory = Memories(settings, database, embedder)
        setup = Setup(
            source=f"{defining_file()}#{name}",
            database=database,
            models=Models(model, settings, model_options),
            tools=by_name(tools),
            instructions=instructions.strip(),
            strategy=strategy,
            budget=budget or Budget(),
            confirm_plan=confirm_plan,
            approvals_expire=duration(approvals_expire),
            always_reflect=always_reflect,
            always_judge=always_judge,
            memory=self.memory if memory else None,
            embedder=embedder,
        )
        require_prices(setup)
        super().__init__(name, setup)

    def _wire(self) -> StateGraph[Any, Any, Any, Any]:
        return agent_graph(self.setup)

    def _accept(self, goal: Any) -> Goal | str:
        return valid_input(goal, self.setup)


def require_prices(setup: Setup) -> None:
    if setup.budget.cost and (unpriced := setup.models.unpriced()):
        raise UsageError(
            f"A money budget needs a price for {unpriced[0]}. Give one in "
            "ModelOptions(prices=...), or budget tokens instead."
        )


def as_tool(item: Tool | BaseTool) -> Tool:
    made = tool(item, effect="danger") if isinstance(item, BaseTool) else item
    if not isinstance(made, Tool):
        what = getattr(made, "__name__", type(made).__name__)
        raise UsageError(f'{what} is not a tool. Declare it with @tool(effect="read") or such.')
    return made


def by_name(given: Iterable[Tool | BaseTool]) -> dict[str, Tool]:
    """Tools with distinct names, whose order rules can be met."""
    if isinstance(given, Tool | BaseTool | str):
        raise UsageError("tools must be a list, even of one.")
    tools: dict[str, Tool] = {}
    for made in map(as_tool, given):
        if tools.setdefault(made.name, made) is not made:
            raise UsageError(f"Two tools are named {made.name}. Rename one with name=...")
    for made in tools.values():
        if absent := [name for name in made.after if name not in tools]:
            raise UsageError(f"{made.name} must come after {absent[0]}, which is not among tools.")
    try:
        TopologicalSorter({name: made.after for name, made in tools.items()}).prepare()
    except CycleError as error:
        raise UsageError(f"These tools wait for each other: {', '.join(error.args[1])}.") from None
    return tools


def duration(given: float | timedelta | None) -> timedelta | None:
    if given is None:
        return None
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if not isinstance(seconds, int | float) or not 0 < seconds < 1e10:
        raise UsageError("approvals_expire must be a positive number of seconds, or a timedelta.")
    return timedelta(seconds=seconds)
