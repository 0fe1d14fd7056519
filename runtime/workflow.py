"""`Workflow`: a process whose steps are known, drawn as a `StateGraph` is."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Self, TypedDict, Unpack, get_args

from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph
from pydantic import BaseModel

from surestep.graphs.wiring import declared_ways
from surestep.graphs.workflow import RESERVED, workflow_graph
from surestep.kernel import Policy
from surestep.models.roles import ModelOptions, ModelSpec
from surestep.nodes.workflow.agents import hand_over
from surestep.nodes.workflow.asking import get_approval
from surestep.nodes.workflow.calls import use_tool
from surestep.nodes.workflow.chart import Branch, Chart, WorkflowStep
from surestep.nodes.workflow.decisions import FieldQuestion, make_decision
from surestep.nodes.workflow.fields import without_none
from surestep.nodes.workflow.tries import CODE_SECONDS, StepTry
from surestep.nodes.workflow.values import S, Schema
from surestep.runtime.agent import Agent
from surestep.runtime.compiled import Graph
from surestep.runtime.runner import Runner
from surestep.runtime.setups import as_tool, by_name, require_prices, set_up
from surestep.runtime.workers import tools_of, worker_for
from surestep.runtime.workflow_graph import as_a_workflow
from surestep.state.errors import UsageError
from surestep.state.goal import Goal
from surestep.state.run import Run
from surestep.state.usage import Budget
from surestep.tools.contract import Tool, ToolContext

STEPS = 100


class Recovery(TypedDict, total=False):
    retries: int
    """Further tries after a failure, backing off."""
    otherwise: str
    """The step to go to, or `END`, if it fails or is rejected. Without one the run is undone."""


class Workflow(Runner, Generic[S]):
    """Code steers, and a model makes only the judgment calls.

    Args:
        state: A Pydantic model or a `TypedDict`. Its required fields are the input.
        model: For decisions, as for `Agent`. With none, a person makes them.
        input_schema: The fields that a caller may set, if those are others.
        budget: Limits for each run. Each try at a step is one of its `steps`, 100 by default.

    The other arguments are those of `Agent`.
    """

    def __init__(
        self,
        state: type[S],
        model: ModelSpec | Mapping[str, ModelSpec] | None = None,
        *,
        name: str = "workflow",
        context: Callable[[ToolContext], Any] | None = None,
        input_schema: type | None = None,
        policy: Policy | None = None,
        budget: Budget | None = None,
        approvals_expire: float | timedelta | None = None,
        model_options: ModelOptions | None = None,
        home: str | Path | None = None,
        database_url: str | None = None,
    ) -> None:
        self._chart, self._wired = Chart(Schema(state, input_schema)), False
        self._given: dict[str, Tool | BaseTool] = {}
        self._needed: dict[str, list[str]] = {}
        setup, _ = set_up(
            name,
            model,
            {},
            context=context,
            policy=policy,
            budget=budget,
            steps=STEPS,
            approvals_expire=approvals_expire,
            model_options=model_options,
            home=home,
            database_url=database_url,
        )
        super().__init__(name, setup)

    @property
    def inputs(self) -> list[str]:
        """The fields that a caller may set."""
        return list(self._chart.schema.inputs)

    def add_node(
        self,
        node: str | Callable[..., Any],
        action: Callable[..., Any] | None = None,
        *,
        destinations: Sequence[str] = (),
        timeout: float = CODE_SECONDS,
        **recovery: Unpack[Recovery],
    ) -> Self:
        """A function, sync or async, from the state to a dict of changes or a `Command`.

        It runs again if a crash cuts it short, so side effects belong in tools.
        """
        name = node if isinstance(node, str) else getattr(node, "__name__", "")
        function = action if isinstance(node, str) else node
        if isinstance(function, Tool | BaseTool):
            raise UsageError(f"{function.name} is a tool. Add it with add_tool, to have it gated.")
        if not callable(function):
            raise UsageError("add_node takes a function of the state, after a name if you like.")
        if not isinstance(timeout, int | float) or not 0 < timeout < 1e10:
            raise UsageError(f"The timeout of {name} must be a positive number of seconds.")
        ways: tuple[str, ...] | None = tuple(destinations) or declared_ways(function)
        if not ways and "Command" in getattr(getattr(function, "__code__", None), "co_names", ()):
            ways = None
        work = partial(StepTry.run, function=function, seconds=timeout)
        return self._add(WorkflowStep(name, work, destinations=ways, **recovery))

    def add_tool(
        self,
        tool: Tool | BaseTool,
        args: Callable[[Any], Mapping[str, Any]] | None = None,
        *,
        into: str | None = None,
        name: str | None = None,
        **recovery: Unpack[Recovery],
    ) -> Self:
        """A call through the gate and the ledger, whose result goes `into` a field.

        Without `args`, the tool's parameters take the fields of the same names, from the state
        or from a `Send`.
        """
        made, schema = as_tool(tool), self._chart.schema
        if self._given.setdefault(made.name, tool) is not tool:
            raise UsageError(f"Two tools are named {made.name}. Rename one with name=...")
        if not (args is None or callable(args)):
            raise UsageError(f"The args of {made.name} must be a function of the state.")
        schema.require([into] if into else [], f"The step {name or made.name}")
        work = partial(use_tool, made, args or partial(_same_names, made), into)
        asks = made.effect == "danger" or bool(
            made.approval or (made.writes and self.setup.policies)
        )
        self._add(WorkflowStep(name or made.name, work, asks=asks, once=made.writes, **recovery))
        self._needed[name or made.name] = [] if args else made.parameters.schema.get("required", [])
        self.setup.tools[made.name] = made
        return self

    def add_decision(
        self,
        name: str,
        question: str,
        *,
        sees: Sequence[str],
        into: str,
        otherwise: str | None = None,
    ) -> Self:
        """The model fills one field, as its type allows, seeing only `sees`.

        If it is unsure or gives no valid answer, the question goes to a person.
        """
        self._chart.schema.require([into], f"The step {name}")
        asked = FieldQuestion(
            question, self._paths(name, sees), into, self._chart.schema.fields[into]
        )
        work, free = partial(make_decision, asked), not asked.is_closed
        return self._add(WorkflowStep(name, work, otherwise=otherwise, asks=True, improvises=free))

    def add_approval(
        self, name: str, question: str, *, shows: Sequence[str], otherwise: str | None = None
    ) -> Self:
        """A person sees some fields, and approves or rejects going on."""
        work = partial(get_approval, question, self._paths(name, shows))
        return self._add(WorkflowStep(name, work, otherwise=otherwise, asks=True, once=True))

    def add_agent(
        self,
        agent: Agent,
        task: str,
        *,
        sees: Sequence[str],
        into: str | None = None,
        name: str | None = None,
        **recovery: Unpack[Recovery],
    ) -> Self:
        """An agent works on a task, seeing only `sees`. Its answer goes `into` a field.

        It shares the run's ledger and budget, and its requests are the workflow's.
        """
        if not (isinstance(agent, Agent) and isinstance(task, str) and task.strip()):
            raise UsageError("add_agent takes an Agent, and its task as text.")
        name, schema = name or agent.name, self._chart.schema
        schema.require([into] if into else [], f"The step {name}")
        kind = without_none(schema.fields[into].annotation) if into else str
        kind = next(iter(get_args(kind)), str) if into in schema.reducers else kind
        if kind is not str and not (isinstance(kind, type) and issubclass(kind, BaseModel)):
            raise UsageError(f"An agent answers with text or a Pydantic model. {into} is neither.")
        goal = Goal(task=task, output=None if kind is str else kind)
        tools = tools_of([agent], self.setup.tools.values())
        require_prices(self.setup.budget, agent.setup.models)
        worker = worker_for(agent)
        work = partial(hand_over, worker, goal, self._paths(name, sees), into)
        self._add(WorkflowStep(name, work, asks=True, improvises=bool(into), once=True, **recovery))
        self.setup.tools.update(tools)
        self._given = tools | self._given
        self.workers += (agent,)
        return self

    def add_edge(self, start: str | Sequence[str], end: str) -> Self:
        """Several edges from one step run side by side. An edge from a list waits for all."""
        sources = tuple(start) if isinstance(start, list | tuple) else (start,)
        if not (sources and all(isinstance(name, str) for name in (*sources, end))):
            raise UsageError('An edge takes the names of steps: add_edge("look_up", "pay").')
        if sources[1:]:
            self._open().joins.append((tuple(map(str, sources)), end))
        else:
            self._open().edges.append((str(sources[0]), end))
        return self

    def add_conditional_edges(
        self,
        source: str,
        path: Callable[[S], Any],
        path_map: Mapping[Any, str] | Sequence[str] | None = None,
    ) -> Self:
        """`path` gives the next step, a `Send`, a list of those, or a key of `path_map`."""
        if not callable(path):
            raise UsageError(f"The path after {source} must be a function of the state.")
        ways = path_map or declared_ways(path)
        targets = ways if isinstance(ways, Mapping) else {name: name for name in ways}
        self._open().branches.append(Branch(source, path, targets))
        return self

    def _add(self, step: WorkflowStep) -> Self:
        if not (isinstance(step.name, str) and re.fullmatch(r"[\w.-]{1,128}", step.name)):
            raise UsageError(f"Name the step {step.name!r} with letters, digits, _ . and -.")
        if step.name in (*RESERVED, *self._chart.steps):
            raise UsageError(
                f"The workflow already has a node called {step.name}. Use another name."
            )
        if not isinstance(step.retries, int) or step.retries < 0:
            raise UsageError(f"The retries of {step.name} must be a whole number, 0 or more.")
        self._open().steps[step.name] = step
        return self

    def _open(self) -> Chart:
        if self._wired:
            raise UsageError("A workflow cannot change once it has run or its graph was taken.")
        return self._chart

    def _paths(self, name: str, given: Sequence[str]) -> list[str]:
        paths = [given] if isinstance(given, str) else list(given)
        self._chart.schema.require((path.split(".")[0] for path in paths), f"The step {name}")
        return paths

    def _wire(self) -> StateGraph[Any, Any, Any, Any]:
        by_name(self.setup.tools.values())
        for _, step in self._chart.edges + self._chart.joins:  # A `Send` brings its own fields.
            self._chart.schema.require(self._needed.get(step, ()), f"With no args, {step}")
        graph, self._wired = workflow_graph(self._chart, self.setup), True
        return graph

    @cached_property
    def graph(self) -> Graph:
        return as_a_workflow(super().graph, self._chart)

    def _with_state(self, run: Run, values: Mapping[str, Any]) -> Run:
        if isinstance(run.output, dict):
            with suppress(ValueError):  # The class has changed since.
                run = run.model_copy(update={"output": self._chart.schema.load(run.output)})
        vars(run)["state"] = run.output
        return run

    def _accept(self, goal: Any) -> str:
        if isinstance(goal, Goal):
            if goal != Goal(task=goal.task):
                raise UsageError("A workflow takes its input, not a goal's scope or criteria.")
            goal = goal.task
        text = self._chart.schema.as_text(goal)
        self._chart.schema.start(text)
        return text


def _same_names(tool: Tool, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | BaseModel):
        raise UsageError(f"With no args, {tool.name} must be sent a dict or a model.")
    return {name: value for name, value in dict(given).items() if name in tool.parameters.names}
