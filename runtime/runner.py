"""The methods that `Agent`, `Workflow` and `Team` share. No promise depends on them."""

import asyncio
import copy
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.graph import StateGraph
from pydantic import BaseModel

from surestep.kernel import Reversal, read_decision
from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.own_fields import classes_in
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.surroundings import context_of, open_context
from surestep.runtime import control, draining, portal, registry
from surestep.runtime.compiled import Graph, for_any_caller, for_the_runner
from surestep.runtime.driver import NODES_A_RUN, Emit, Update, drive
from surestep.runtime.setups import require_prices
from surestep.state.errors import DecisionError, UsageError
from surestep.state.events import Halted
from surestep.state.goal import Goal
from surestep.state.requests import Decision, Request
from surestep.state.run import Run, run_of
from surestep.state.usage import Budget
from surestep.storage import journal, requests
from surestep.storage.checkpoints import open_checkpointer
from surestep.storage.session import hold

Decisions = Mapping[str, Decision | str | Mapping[str, Any]]
Task = Goal | str | Sequence[Any] | BaseModel | Mapping[str, Any]
"""Text, messages or a goal for an agent; its input for a workflow."""
Accepted = Goal | str | tuple[BaseMessage, ...]


class Runner(ABC):
    """Each sync method has an async twin whose name starts with `a`."""

    workers: "tuple[Runner, ...]" = ()

    def __init__(self, name: str, setup: Setup) -> None:
        self.name = name
        self.setup = setup
        self._durable: Graph | None = None
        self._compiling = threading.Lock()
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
        budget: Budget | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> Run:
        """Carry on after a pause, a crash or a failure, with decisions by request id.

        The limits that `budget` names replace the run's, so one that ran out can go on. With
        `tenant`, a thread of any other is refused.
        """
        how: dict[str, Any] = {"by": by, "budget": budget, "tenant": tenant, "context": context}
        return portal.wait_for(self.aresume(thread_id, decisions, **how))

    async def aresume(
        self,
        thread_id: str,
        decisions: Decisions | None = None,
        *,
        by: str | None = None,
        budget: Budget | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> Run:
        return await self._resume(thread_id, decisions, by, budget, tenant, context)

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
            work = self._resume(thread_id or "", decisions, by, budget, tenant, context, emit)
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

    async def adecide(
        self,
        thread_id: str,
        decisions: Decisions,
        *,
        by: str | None = None,
        tenant: str | None = None,
    ) -> None:
        """Record decisions without carrying on: all of them or, with a `DecisionError`, none."""
        registry.halt_if_loading()
        database = self.setup.database
        thread_id = await self._own_thread(thread_id, tenant)
        if not isinstance(decisions, Mapping):
            raise DecisionError('Name each request: {run.pending[0].id: "approve"}.')
        valid = {}
        for key, given in decisions.items():
            request = await database.aread(requests.get, control.valid_name(key, "A request's id"))
            if request is None or request.thread_id != thread_id:
                raise DecisionError(f"Thread {thread_id} has no request {key}.")
            valid[key] = read_decision(request, given, self.setup.tools)
        if valid:
            await database.awrite(requests.decide, valid, by and control.valid_name(by, "by"))

    def undo(
        self,
        thread_id: str,
        *,
        run: int | None = None,
        by: str | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> list[Reversal]:
        """Reverse a run's writes, newest first. By default, the last run that made any."""
        return portal.wait_for(
            self.aundo(thread_id, run=run, by=by, tenant=tenant, context=context)
        )

    async def aundo(
        self,
        thread_id: str,
        *,
        run: int | None = None,
        by: str | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> list[Reversal]:
        registry.halt_if_loading()
        thread_id = await self._own_thread(thread_id, tenant)
        with draining.drainable():
            return await self._undo(thread_id, run, by and control.valid_name(by, "by"), context)

    async def _undo(
        self, thread_id: str, run: int | None, by: str | None, context: Any
    ) -> list[Reversal]:
        async with hold(self.setup.database, thread_id) as session:
            record, thread = session.record, self.setup.thread(session)
            if run is not None and not 1 <= run <= len(record.runs):
                raise UsageError(f"Thread {thread_id} has runs 1 to {len(record.runs)}.")
            caller = Caller(context=context, session=session)
            await open_context(self.setup, session, caller, record.run.started)
            if not record.run.finished:
                await thread.halt(Halted(rule="undo", reason="It was undone."))
            await thread.collect()
            await session.commit()
            return await thread.undo(run, by)

    def stop(self, thread_id: str, *, tenant: str | None = None) -> bool:
        """Stop a thread's run, wherever it is at work. Says whether there was one."""
        return portal.wait_for(self.astop(thread_id, tenant=tenant))

    async def astop(self, thread_id: str, *, tenant: str | None = None) -> bool:
        registry.halt_if_loading()
        await self._own_thread(thread_id, tenant)
        return bool(await control.stop(self.setup.database, thread_id))

    def get(self, thread_id: str, *, tenant: str | None = None) -> Run:
        """A thread's latest run, as it stands."""
        thread_id = self._readable_thread(thread_id, tenant)
        record = control.read_record(self.setup.database, thread_id)
        saved = self._compile().get_state({"configurable": {"thread_id": thread_id}})
        return self._with_state(run_of(record), saved.values)

    def pending(self, thread_id: str | None = None, *, tenant: str | None = None) -> list[Request]:
        """The requests that wait for a person, on one of its threads or all, oldest first."""
        return self.setup.database.read(requests.pending_for, self.setup.name, thread_id, tenant)

    def check(self, goal: Any, *, user: str | None = None) -> None:
        """Raises the `UsageError` that `run` would for this input."""
        self._caller(goal, None, user, (), None)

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
        vars(run)["state"] = self.setup.state_schema.model_validate(values, extra="ignore")
        return run

    async def _own_thread(self, thread_id: str, tenant: str | None) -> str:
        """The id of a thread of this agent's or, in a parent graph's thread, of its lane."""
        thread = await self.setup.database.aread(control.find, thread_id, self.setup.name, tenant)
        thread.require_agent(self.setup.name)
        return thread.id

    def _readable_thread(self, thread_id: str, tenant: str | None = None) -> str:
        """The same. Any agent may read a thread of format version 1, which names none."""
        thread = self.setup.database.read(control.find, thread_id, self.setup.name, tenant)
        if thread.agent_name:
            thread.require_agent(self.setup.name)
        return thread.id

    def _caller(
        self, goal: Any, tenant: str | None, user: str | None, roles: Iterable[str], context: Any
    ) -> Caller:
        registry.halt_if_loading()
        named = [roles] if isinstance(roles, str) else roles
        return Caller(
            context=context,
            tenant=None if tenant is None else control.valid_name(tenant, "tenant"),
            user=None if user is None else control.valid_name(user, "user"),
            roles=tuple(control.valid_name(role, "A role") for role in named),
            goal=self._accept(goal),
        )

    async def _resume(
        self,
        thread_id: str,
        decisions: Decisions | None,
        by: str | None,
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
            await self.adecide(thread_id, {} if decisions is None else decisions, by=by)
            return await self._drive(thread_id, Caller(budget=budget, context=made), emit)

    async def _drive(self, thread_id: str | None, caller: Caller, emit: Emit | None = None) -> Run:
        thread_id = uuid.uuid4().hex[:12] if thread_id is None else thread_id
        control.valid_name(thread_id, "thread_id")
        graph = self._durable or await asyncio.to_thread(self._compile)
        return self._with_state(*await drive(graph, self.setup, thread_id, caller, emit))

    def _compile(self) -> Graph:
        with self._compiling:
            if self._durable is None:
                saver = open_checkpointer(self.setup.database, classes_in(self.setup.state_schema))
                graph = self._wire().compile(saver, store=self.setup.store, name=self.name)
                self._durable = for_the_runner(graph, self.setup.database)
            return self._durable
