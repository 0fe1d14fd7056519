"""A workflow's steps and edges, as its developer drew them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from langgraph.constants import END, START

from surestep.nodes.workflow.values import Schema
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.nodes.workflow.turn import StepTry


@dataclass(frozen=True)
class WorkflowStep:
    name: str
    work: Callable[["StepTry"], Awaitable[Any]]
    """Gives the update. It is called again after a pause or a crash, and goes on from there."""
    retries: int = 0
    otherwise: str | None = None
    asks: bool = False
    """It may well need a person, so it is drawn with an edge to approve."""
    improvises: bool = False
    """A model writes its update freely."""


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
    edges: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    """Each leads on once all of its sources have ended."""
    branches: list[Branch] = field(default_factory=list)

    def targets(self, branch: Branch) -> Mapping[Any, str]:
        return branch.targets or {name: name for name in (*self.steps, END)}

    def after(self, name: str) -> dict[str, str]:
        """Where a step can lead, with a label for each way."""
        ways = {target: "" for sources, target in self.edges if name in sources}
        for branch in self.branches:
            if branch.source == name:
                ways |= {to: "" if by == to else str(by) for by, to in self.targets(branch).items()}
        ways = ways or {END: ""}
        if name != START and (otherwise := self.steps[name].otherwise):
            ways.setdefault(otherwise, "otherwise")
        return ways

    def check(self) -> None:
        sources = [name for names, _ in self.edges for name in names]
        sources += [branch.source for branch in self.branches]
        if START not in sources:
            raise UsageError('The workflow has no first step. Add one: add_edge(START, "name").')
        named = {name for name in sources if name != START}
        named |= {to for name in (START, *self.steps) for to in self.after(name) if to != END}
        if unknown := named - self.steps.keys():
            raise UsageError(
                f"An edge names {min(map(str, unknown))}, which is not a step. "
                f"The steps are: {', '.join(self.steps)}."
            )
        reached = [START]
        for name in reached:
            reached += [to for to in self.after(name) if to != END and to not in reached]
        if lost := [name for name in self.steps if name not in reached]:
            raise UsageError(f"No edge leads from START to the step {lost[0]}.")
