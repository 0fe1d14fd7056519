"""A workflow's steps and edges, as its developer drew them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langgraph.constants import END, START
from langgraph.types import Send

from surestep.nodes.workflow.tries import StepTry, call_on
from surestep.nodes.workflow.values import Schema, packed
from surestep.state.base import digest, shorten
from surestep.state.errors import UsageError
from surestep.state.flow import Json, Tasks


@dataclass(frozen=True)
class WorkflowStep:
    name: str
    work: Callable[[StepTry], Awaitable[Any]]
    """Gives the update. It is called again after a pause or a crash, and goes on from there."""
    retries: int = 0
    otherwise: str | None = None
    asks: bool = False
    """It may well need a person, so it is drawn with an edge to approve."""
    improvises: bool = False
    """A model writes its update freely."""
    once: bool = False
    """A fork that brings it the same state gets the recorded outcome."""
    destinations: tuple[str, ...] | None = ()
    """Where its `Command` may go. `None` is anywhere."""


@dataclass(frozen=True)
class Branch:
    source: str
    router: Callable[[Any], Any]
    targets: Mapping[Any, str]
    """By what the router returns. If there are none, it returns any step's name."""


@dataclass
class Chart:
    schema: Schema[Any]
    steps: dict[str, WorkflowStep] = field(default_factory=dict)
    edges: list[tuple[str, str]] = field(default_factory=list)
    joins: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)

    def after(self, name: str) -> dict[str, str]:
        """Where a step can lead, joins aside, with a label for each way."""
        step, anywhere = self.steps.get(name), [*self.steps, END]
        ways = {target: "" for source, target in self.edges if source == name}
        for branch in (branch for branch in self.branches if branch.source == name):
            targets = branch.targets.items() or zip(anywhere, anywhere, strict=True)
            ways |= {to: "" if by == to else str(by) for by, to in targets}
        if step:
            ways |= dict.fromkeys(anywhere if step.destinations is None else step.destinations, "")
        if not (ways or any(name in sources for sources, _ in self.joins)):
            ways[END] = ""
        if step and step.otherwise:
            ways.setdefault(step.otherwise, "otherwise")
        return ways

    async def follow(self, name: str, task: str, values: Json) -> Tasks:
        """The tasks that a step's edges and routers call for. `task` is that of the step itself."""
        ways: list[Any] = [target for source, target in self.edges if source == name]
        for branch in (branch for branch in self.branches if branch.source == name):
            chosen = await call_on(branch.router, self.schema.load(values))
            for way in chosen if isinstance(chosen, list | tuple) else [chosen]:
                if not branch.targets or isinstance(way, Send):
                    ways.append(way)
                elif way in list(branch.targets):
                    ways.append(branch.targets[way])
                else:
                    known = ", ".join(map(repr, branch.targets))
                    raise UsageError(f"Its router gave {shorten(repr(way), 80)}, not: {known}.")
        return self.tasks(ways, task, "router")

    def tasks(self, ways: list[Any], source: str, by: str) -> Tasks:
        """Names and `Send`s as tasks."""
        tasks: Tasks = {}
        for place, way in enumerate(way for way in ways if way != END):
            name = way.node if isinstance(way, Send) else way
            if name not in list(self.steps):
                known = ", ".join(map(repr, self.steps))
                raise UsageError(f"Its {by} gave {shorten(repr(name), 80)}, not: {known}.")
            sent = packed(way.arg) if isinstance(way, Send) else None
            tasks[f"{name}~{digest(source, by, place, sent.value)[:12]}" if sent else name] = sent
        return tasks

    def check(self) -> None:
        joins = [(source, target) for sources, target in self.joins for source in sources]
        sources = {source for source, _ in self.edges + joins} | {b.source for b in self.branches}
        if START not in sources:
            raise UsageError('The workflow has no first step. Add one: add_edge(START, "name").')
        edges = joins + [(name, to) for name in (START, *self.steps) for to in self.after(name)]
        named = (sources - {START}) | ({to for _, to in edges} - {END})
        if unknown := named - self.steps.keys():
            raise UsageError(
                f"An edge names {min(map(str, unknown))}, which is not a step. "
                f"The steps are: {', '.join(self.steps)}."
            )
        reached = [START]
        for name in reached:
            reached += [to for source, to in edges if source == name and to not in reached]
        if lost := [name for name in self.steps if name not in reached]:
            raise UsageError(f"No edge leads from START to the step {lost[0]}.")
