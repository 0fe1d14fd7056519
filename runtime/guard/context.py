"""What a guard's hooks work with: the held thread, and what lasts for one call of the graph."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime

from surestep.models.roles import Models
from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.context import BaseContext
from surestep.nodes.hosting.setup import Setup
from surestep.runtime.guard.order import Order
from surestep.state.errors import RunStopped, UsageError
from surestep.storage.database import Database
from surestep.storage.session import Session


class Refused(UsageError, GraphBubbleUp):
    """A `UsageError` that no handler of tools' errors retries or turns into a result."""


class Stopped(RunStopped, GraphBubbleUp):
    """The same for `RunStopped`."""


@dataclass(eq=False)
class Invocation:
    """What is kept of one agent from hook to hook, until its graph returns."""

    database: Database
    """That of its first guard, so that the tool nodes of one graph share a lease."""
    is_saved: bool
    """It has a checkpointer and a thread id, without which it could not wait for a person."""
    thread_id: str = ""
    root: str | None = None
    """The thread whose ledger it shares, if it works in a lane."""
    models: Models | None = None
    """Those of the agent that is at work, once it has called its model."""
    has_acted: bool = False
    step: str = ""
    """The step of the graph in which a reply was last put on the record."""
    prompt: list[BaseMessage] = field(default_factory=list)
    """The messages that were last held against the record."""
    missing: dict[str | None, list[ToolMessage]] | None = None
    """The results that the state lacks, by the id of their reply."""
    order: Order = field(default_factory=Order)
    raised: set[str] = field(default_factory=set)
    """The calls whose error was passed on, so that a retry is a new call."""
    answers: Counter[str] = field(default_factory=Counter)
    """How many resume values each task has drawn."""
    error: str = ""
    """Why the last decision was not taken."""


class GuardContext(BaseContext):
    def __init__(
        self,
        setup: Setup,
        caller: Caller,
        session: Session,
        runtime: Runtime[Any],
        invocation: Invocation,
    ) -> None:
        super().__init__(setup, caller, session, runtime)
        self.invocation = invocation

    @property
    def step(self) -> str:
        return self.runtime.execution_info.checkpoint_id if self.runtime.execution_info else ""

    @property
    def task(self) -> str:
        """The namespace of the graph's task, which is the same when it runs again."""
        return self.runtime.execution_info.checkpoint_ns if self.runtime.execution_info else ""
