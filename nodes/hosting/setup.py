"""All that an agent's developer chose."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langgraph.store.base import BaseStore

from surestep.kernel import Policy, Thread
from surestep.memory.store import Memories
from surestep.models.embeddings import Embedder
from surestep.models.roles import Models, ModelSpec
from surestep.nodes.hosting.additions import Addition
from surestep.nodes.hosting.recording import Recording
from surestep.state.graph import State
from surestep.state.plan import Strategy
from surestep.state.usage import Budget
from surestep.storage.database import Database
from surestep.storage.session import Session
from surestep.tools.contract import Tool, ToolContext

if TYPE_CHECKING:
    from surestep.tools.retrieval import ToolIndex


Instructions = str | Callable[[ToolContext], str | Awaitable[str]]


@dataclass(frozen=True)
class Setup:
    name: str
    """Its threads belong to this name."""
    source: str
    """Where the command can load the agent from, or else its name."""
    database: Database
    models: Models
    tools: dict[str, Tool]
    instructions: Instructions = ""
    context: Callable[[ToolContext], Any] | None = None
    """Makes the context of a run, for its owner."""
    state_schema: type[State] = State
    store: BaseStore | None = None
    strategy: Strategy = "auto"
    budget: Budget = field(default_factory=Budget)
    confirm_plan: bool = False
    approvals_expire: timedelta | None = None
    policies: tuple[Policy, ...] = ()
    """Its own, and that of any host that it works for."""
    always_reflect: bool = False
    always_judge: bool = False
    cache_answers: bool = False
    memory: Memories | None = None
    embedder: Embedder = field(default_factory=Embedder)
    additions: tuple[Addition, ...] = ()
    takes_attachments: bool = False
    recording: Recording | None = None
    """Set in a replay."""
    for_workers: "Callable[[Setup], Setup]" = lambda own: own

    def throughout(self, change: "Callable[[Setup], Setup]") -> "Setup":
        """With a change made to it, and to the set-up of each of its workers."""
        return replace(change(self), for_workers=lambda own: change(self.for_workers(own)))

    def thread(self, session: Session) -> Thread:
        return Thread(session, self.tools, self.approvals_expire, self.policies)

    def using(self, model: ModelSpec) -> "Setup":
        return self.throughout(lambda each: replace(each, models=each.models.using(model)))

    @cached_property
    def index(self) -> "ToolIndex":
        from surestep.tools.retrieval import ToolIndex

        return ToolIndex(list(self.tools.values()), self.embedder, self.database.home)
