"""The methods that `Agent`, `Workflow` and `Team` share. No promise depends on them."""

import asyncio
import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.graph import StateGraph
from pydantic import BaseModel

from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.own_fields import classes_in
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.surroundings import context_of
from surestep.runtime import control, draining, portal, registry
from surestep.runtime.compiled import Graph, for_any_caller, for_the_runner
from surestep.runtime.driver import NODES_A_RUN, Emit, Update, drive
from surestep.runtime.setups import require_prices
from surestep.runtime.threads import Decisions, ThreadMethods
from surestep.state.errors import UsageError
from surestep.state.goal import Goal
from surestep.state.run import Run
from surestep.state.usage import Budget
from surestep.storage import journal
from surestep.storage.checkpoints import open_checkpointer

Task = Goal | str | Sequence[Any] | BaseModel | Mapping[str, Any]
"""Text, messages or a goal for an agent; its input for a workflow."""
Accepted = Goal | str | tuple[BaseMessage, ...]


class Runner(ThreadMethods, ABC):
    """Each sync method has an async twin whose name starts with `a`."""

    workers: "tuple[Runner, ...]" = ()
    is_a_guard = False

    def __init__(self, name: str, setup: Setup) -> None:
        self.name = name
        self.setup = setup
        self._durable: Graph | None = None
        self._compiling = threading.Lock()
        if not self.is_a_guard:
            draining.drain_on_sigterm()
        registry.register(self)

    @abstractmethod
    def _wire(self) -> StateGraph[Any, Any, Any, Any]: ...

    @abstractmethod
    def _accept(self, goal: Any) -> Accepted:
        """Raises `UsageError` for input that cannot be run."""

    @cached_property
    def graph(self) -> Graph:
        """Compiled with no checkpointer, for `langgraph.json`."""
        graph = self.compile(self._wire())
        vars(graph.builder)["runner"] = self  # Or `graph = Agent(...).graph` could not be loaded.
        return graph

    def compile(self, builder: StateGraph[Any, Any, Any, Any], **options: Any) -> Graph:
        """Compile a graph of this agent's nodes, with masked traces and its callers checked."""
        options.setdefault("name", self.name)
        graph = builder.compile(**options)
        return for_any_caller(graph.with_config(recursion_limit=NODES_A_RUN), self.setup.database)

    def run(
        self,
        goal: Task,
        *,
        thread_id: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        roles: Iterable[str] = (),
        context: Any = None,
    ) -> Run:
        """Work on a goal until it ends or needs a person. A known `thread_id` is continued."""
        who: dict[str, Any] = {"tenant": tenant, "user": user, "roles": roles, "context": context}
        return portal.wait_for(self.arun(goal, thread_id=thread_id, **who))

    async def arun(
        self,
        goal: Task,
        *,
        thread_id: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        roles: Iterable[str] = (),
        context: Any = None,
    ) -> Run:
        return await self._drive(thread_id, self._caller(goal, tenant, user, roles, context))

    def resume(
        self,
        thread_id: str,
        decisions: Decisions | None = None,
        *,
        by: str | None = None,
        roles: Iterable[str] = (),
        budget: Budget | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> Run:
        """Carry on after a pause, a crash or a failure, with decisions by request id.

        `roles` are those of the person who decides. The limits that `budget` names replace the
        run's, so one that ran out can go on. With `tenant`, a thread of any other is refused.
        """
        how: dict[str, Any] = {"by": by, "budget": budget, "tenant": tenant, "context": context}
        return portal.wait_for(self.aresume(thread_id, decisions, roles=roles, **how))

    async def aresume(
        self,
        thread_id: str,
        decisions: Decisions | None = None,
        *,
        by: str | None = None,
        roles: Iterable[str] = (),
        budget: Budget | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> Run:
        return await self._resume(thread_id, decisions, by, roles, budget, tenant, context)

    def stream(self, goal: Task | None = None, **options: Any) -> Iterator[Update]:
        """The journal's events and the answer's `Text` as they come, and last the `Run`.

        Takes the arguments of `run` or, with no goal, those of `resume`.
        """
        return portal.iterate(self.astream(goal, **options))

    async def astream(
        self,
        goal: Task | None = None,
        *,
        thread_id: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        roles: Iterable[str] = (),
        context: Any = None,
        decisions: Decisions | None = None,
        by: str | None = None,
        budget: Budget | None = None,
    ) -> AsyncGenerator[Update, None]:
        if goal is not None and (decisions or budget):
            raise UsageError("Give a goal or, to resume, decisions and a budget; not both.")
        updates: asyncio.Queue[Update | None] = asyncio.Queue()
        emit = updates.put_nowait
        if goal is None:
            work = self._resume(
                thread_id or "", decisions, by, roles, budget, tenant, context, emit
            )
        else:
            work = self._drive(thread_id, self._caller(goal, tenant, user, roles, context), emit)
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: updates.put_nowait(None))
        try:
            while update := await updates.get():
                yield update
            yield task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])

    def get(self, thread_id: str, *, tenant: str | None = None) -> Run:
        run = super().get(thread_id, tenant=tenant)
        saved = self._compile().get_state({"configurable": {"thread_id": run.thread_id}})
        return self._with_state(run, saved.values)

    def check(self, goal: Any, *, user: str | None = None) -> None:
        """Raises the `UsageError` that `run` would for this input."""
        self._caller(goal, None, user, (), None)

    async def require_resumable(self, thread_id: str) -> None:
        """Raises `UsageError` if only the application that began a thread can carry it on."""

    def claims(self, found: object) -> bool:
        """Whether a variable of a user's file stands for this runner."""
        wiring = getattr(found, "builder", None)
        return found is self or ("graph" in vars(self) and self.graph.builder is wiring)

    def look_among(self, values: Iterable[object]) -> None:
        """Shown all that its file has made, for a runner whose graph is the user's."""

    def with_setup(self, setup: Setup) -> Self:
        """A copy that works on another set-up, such as another database."""
        twin = copy.copy(self)
        vars(twin).pop("graph", None)
        twin.setup, twin._durable = setup, None
        return twin

    @property
    def _is_wired(self) -> bool:
        return bool(self._durable) or "graph" in vars(self)

    def _with_state(self, run: Run, values: Mapping[str, Any]) -> Run:
        vars(run)["_state"] = self.setup.state_schema.model_validate(values, extra="ignore")
        return run

    def _check_policies(self) -> None:
        """Also before each run, since rules may be declared after the agent."""
        for policy in self.setup.policies:
            policy.check(self.setup.tools, is_all=not self.is_a_guard)

    def _caller(
        self, goal: Any, tenant: str | None, user: str | None, roles: Iterable[str], context: Any
    ) -> Caller:
        registry.halt_if_loading()
        self._check_policies()
        return Caller(
            context=context,
            tenant=None if tenant is None else control.valid_name(tenant, "tenant"),
            user=None if user is None else control.valid_name(user, "user"),
            roles=control.valid_roles(roles),
            goal=self._accept(goal),
        )

    async def _resume(
        self,
        thread_id: str,
        decisions: Decisions | None,
        by: str | None,
        roles: Iterable[str],
        budget: Budget | None,
        tenant: str | None,
        context: Any,
        emit: Emit | None = None,
    ) -> Run:
        """Store the decisions and carry on, once it is known that the run has its context."""
        registry.halt_if_loading()
        if not isinstance(budget, Budget | None):
            raise UsageError(f"budget must be a Budget, not {type(budget).__name__}.")
        require_prices(budget or Budget(), self.setup.models)
        thread_id = await self._own_thread(thread_id, tenant)
        started = await self.setup.database.aread(journal.last_opening, thread_id)
        async with context_of(self.setup, thread_id, started, context) as made:
            await self.adecide(
                thread_id, {} if decisions is None else decisions, by=by, roles=roles
            )
            return await self._drive(thread_id, Caller(budget=budget, context=made), emit)

    async def _drive(self, thread_id: str | None, caller: Caller, emit: Emit | None = None) -> Run:
        thread_id = control.new_or_valid(thread_id)
        graph = self._durable or await asyncio.to_thread(self._compile)
        return self._with_state(*await drive(graph, self.setup, thread_id, caller, emit))

    def _compile(self) -> Graph:
        with self._compiling:
            if self._durable is None:
                saver = open_checkpointer(self.setup.database, classes_in(self.setup.state_schema))
                graph = self._wire().compile(saver, store=self.setup.store, name=self.name)
                self._durable = for_the_runner(graph, self.setup.database)
            return self._durable
