"""`Agent`: a model, tools and instructions, on the agent graph."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, get_args

from langchain_core.embeddings import Embeddings
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph
from langgraph.store.base import BaseStore

from surestep.graphs.agent import WIRING, agent_graph
from surestep.kernel import Policy
from surestep.models.roles import ModelOptions, ModelSpec
from surestep.nodes.hosting.additions import Addition
from surestep.nodes.hosting.binding import GraphNode, Node, bind
from surestep.nodes.hosting.inputs import valid_input
from surestep.nodes.hosting.own_fields import check_schema
from surestep.nodes.hosting.setup import Instructions
from surestep.runtime import portal
from surestep.runtime.runner import Accepted, Runner
from surestep.runtime.setups import set_up, sort_tools
from surestep.state.errors import UsageError
from surestep.state.graph import State
from surestep.state.memories import Memory
from surestep.state.plan import Strategy
from surestep.state.usage import Budget
from surestep.tools.contract import Tool, ToolContext


class Agent(Runner):
    """Plans, acts, checks its work, and asks a person when it must.

    Args:
        model: A name as `provider:model`, a LangChain chat model, or a dict of them by role.
            By default `SURESTEP_MODEL`.
        tools: Made with `@tool`. A LangChain tool counts as `danger` until it is declared.
            A dict is a tool that the provider runs, such as its web search.
        instructions: Policy and tone, or a function of a `ToolContext` that gives them for a run.
        name: Its threads belong to this name. Give each agent on one database its own.
        context: A function that makes `ctx.context` for a thread's owner, again on each resume.
            If it yields, it can clean up afterwards.
        state_schema: A subclass of `State`, with fields for the nodes that you add.
        store: A LangGraph store, for the tools and nodes that ask for one.
        strategy: `react` skips the plan; `plan` goes step by step; `auto` plans a thread's first
            message or a `Goal`, and lets the plan advise. With a small model it is `plan`.
        policy: Business rules and caps, which every call must keep.
        budget: Limits for each user message.
        confirm_plan: A person confirms each plan before any of it runs.
        approvals_expire: Seconds, or a `timedelta`, after which an approval counts as rejected.
        always_reflect: The model reviews every result, not only a miss that code cannot explain.
        always_judge: The model judges every answer, not only against prose criteria.
        cache_answers: A user who asks a question again gets the same answer with no model call,
            if it took only reads that declare `cache` and they give the same results.
        memory: Recall and remember across threads. `agent.memory` manages what is kept.
        embeddings: For memory and for routing: a LangChain `Embeddings`, a model's Hub name or
            folder, or `"none"`. By default `SURESTEP_EMBEDDING_MODEL`, or small local ones.
        model_options: Timeouts, retries, temperature, rate limit and prices.
        home: The data folder. By default `SURESTEP_HOME`, or `./.surestep`.
        database_url: By default `SURESTEP_DATABASE_URL`, or SQLite in the data folder.
    """

    def __init__(
        self,
        model: ModelSpec | Mapping[str, ModelSpec] | None = None,
        tools: Iterable[Tool | BaseTool | Mapping[str, Any]] = (),
        instructions: Instructions = "",
        *,
        name: str = "agent",
        context: Callable[[ToolContext], Any] | None = None,
        state_schema: type[State] = State,
        store: BaseStore | None = None,
        strategy: Strategy = "auto",
        policy: Policy | None = None,
        budget: Budget | None = None,
        confirm_plan: bool = False,
        approvals_expire: float | timedelta | None = None,
        always_reflect: bool = False,
        always_judge: bool = False,
        cache_answers: bool = False,
        memory: bool = True,
        embeddings: str | Embeddings | None = None,
        model_options: ModelOptions | None = None,
        home: str | Path | None = None,
        database_url: str | None = None,
    ) -> None:
        if strategy not in get_args(Strategy):
            raise UsageError(f"strategy must be auto, plan or react, not {strategy!r}.")
        if confirm_plan and strategy == "react":
            raise UsageError("confirm_plan needs a plan, and the react strategy makes none.")
        if not isinstance(store, BaseStore | None):
            raise UsageError(f"store must be a LangGraph BaseStore, not {type(store).__name__}.")
        own_tools, hosted_tools = sort_tools(tools)
        if cache_answers and not any(each.cache for each in own_tools.values()):
            raise UsageError("cache_answers needs a read that allows it, with @tool(cache=60).")
        setup, self.memory = set_up(
            name,
            model,
            own_tools,
            instructions,
            context=context,
            policy=policy,
            budget=budget,
            approvals_expire=approvals_expire,
            memory=memory,
            embeddings=embeddings,
            model_options=model_options,
            home=home,
            database_url=database_url,
            hosted_tools=hosted_tools,
            state_schema=check_schema(state_schema),
            takes_attachments=True,
            store=store,
            strategy=strategy,
            confirm_plan=confirm_plan,
            always_reflect=always_reflect,
            always_judge=always_judge,
            cache_answers=cache_answers,
        )
        super().__init__(name, setup)
        self._check_policies()

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        before: str | None = None,
        after: str | None = None,
        replaces: str | None = None,
    ) -> Self:
        """Add a plain LangGraph node, after a name if you like, beside or in place of another."""
        name = (
            node if isinstance(node, str) else getattr(node, "__name__", getattr(node, "name", ""))
        )
        action = action if isinstance(node, str) else node
        places: dict[Any, str | None] = {"before": before, "after": after, "replaces": replaces}
        given = [(place, anchor) for place, anchor in places.items() if anchor is not None]
        if len(given) != 1:
            raise UsageError("Say where the node goes, with one of before=, after= and replaces=.")
        if self._is_wired:
            raise UsageError(
                "A node cannot be added once the agent has run or its graph was taken."
            )
        addition = Addition(name, action, *given[0])
        addition.check([node.__name__ for node in WIRING], self.setup.additions)
        self.setup = replace(self.setup, additions=(*self.setup.additions, addition))
        return self

    def learn(self, *, tenant: str | None = None, days: float = 30) -> list[Memory]:
        """Draw lessons from recent like failures and bad ratings. They wait for review."""
        return portal.wait_for(self.alearn(tenant=tenant, days=days))

    async def alearn(self, *, tenant: str | None = None, days: float = 30) -> list[Memory]:
        from surestep.runtime.learning import learn

        return await learn(self.setup, tenant, days)

    def bind(self, node: Node) -> GraphNode:
        """One of `surestep.nodes` on this agent's model and tools, for a graph of your own."""
        return bind(node, self.setup)

    def _wire(self) -> StateGraph[Any, Any, Any, Any]:
        return agent_graph(self.setup)

    def _accept(self, goal: Any) -> Accepted:
        return valid_input(goal, self.setup)
