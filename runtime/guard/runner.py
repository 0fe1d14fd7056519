"""The graphs that hold a guard, as the command, the console and the server run them."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, StateSnapshot

from surestep.kernel import hold
from surestep.nodes.hosting.callers import Caller, caller_as, caller_of
from surestep.nodes.hosting.context import BaseContext
from surestep.nodes.hosting.inputs import valid_input
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.surroundings import context_of
from surestep.nodes.intake import resumption
from surestep.runtime import control
from surestep.runtime.compiled import Graph, as_subclass, for_any_caller
from surestep.runtime.driver import Emit
from surestep.runtime.runner import Accepted, Runner
from surestep.runtime.threads import ThreadMethods
from surestep.state.errors import UsageError
from surestep.state.events import Started
from surestep.state.goal import Goal
from surestep.state.owners import Owner
from surestep.state.run import Run, run_of
from surestep.storage import journal
from surestep.storage.checkpoints import with_async_methods

REPORT_ID = "surestep-report-"
"""How the id of a message begins in which code says why a run was stopped."""
_DRIVER, _MADE = "__surestep_driver", "__surestep_context"


class Driver(NamedTuple):
    setup: Setup
    caller: Caller
    emit: Emit | None = None


class Made(NamedTuple):
    """A context that was made for one call of a served graph, by which function and for whom."""

    by: object
    owner: Owner
    context: Any


def made_context(setup: Setup, owner: Caller | Started) -> Made | None:
    """The context that the served graph has made for this owner, if any. No client can send one."""
    made = get_config()["configurable"].get(_MADE)
    if not (isinstance(made, Made) and made.by is setup.context):
        return None
    return made if made.owner == Owner(owner.tenant, owner.user) else None


class GuardedGraphs(Runner):
    """A guard does not know its graphs. Whoever loads its file shows it what that has made."""

    is_a_guard = True

    def __init__(self, guard: object, setup: Setup) -> None:
        self.guard, self.graphs, self.is_sync_only = guard, list[Graph](), False
        super().__init__(setup.name, setup)

    def claims(self, found: object) -> bool:
        if is_its_graph := self._is_in(found):
            assert isinstance(found, CompiledStateGraph)
            self.graphs = [found]
        return is_its_graph or found is self.guard

    def look_among(self, values: Iterable[object]) -> None:
        found: list[Any] = [value for value in values if self._is_in(value)]
        self.graphs = list({id(graph): graph for graph in [*self.graphs, *found]}.values())

    def driver(self, runtime: Runtime[Any]) -> Driver:
        """On whose word a hook runs. No client can put a `Driver` into a config."""
        given = get_config()["configurable"].get(_DRIVER)
        if isinstance(given, Driver) and given.setup.tools is self.setup.tools:
            return given
        caller = given.caller if isinstance(given, Driver) else caller_of(self.setup, runtime)
        return Driver(self.setup, caller)

    @cached_property
    def graph(self) -> Graph:
        """For a server, which starts runs with a `goal` and carries them on with none."""
        if not self.graphs:
            raise UsageError(f"Name the compiled graph that holds the guard {self.name}.")
        graph, setup = for_any_caller(self.graphs[0], self.setup.database), self.setup

        class Served(type(graph)):  # type: ignore[misc]
            async def astream(
                self, input: Any, config: RunnableConfig | None = None, **options: Any
            ) -> AsyncGenerator[Any, None]:
                if isinstance(input, dict) and input.keys() <= {"goal"} - self.channels.keys():
                    input = _as_input(input.get("goal"))
                async with AsyncExitStack() as closing:
                    settings = (config or {}).get("configurable", {})
                    if made := await _made_for(setup, input, settings, closing):
                        config = {**(config or {}), "configurable": settings | {_MADE: made}}
                        options["context"] = options.get("context") or made.context
                    stream = super().astream(input, config, **options)
                    async for chunk in await closing.enter_async_context(aclosing(stream)):
                        yield chunk

        return as_subclass(graph, Served)

    def get(self, thread_id: str, *, tenant: str | None = None) -> Run:
        return ThreadMethods.get(self, thread_id, tenant=tenant)

    def _wire(self) -> StateGraph[Any, Any, Any, Any]:
        return self.graph.builder

    def _accept(self, goal: Any) -> Accepted:
        if isinstance(goal, Goal):
            raise UsageError("A guarded graph takes text or messages, not a Goal.")
        return valid_input(goal, self.setup)

    async def _drive(self, thread_id: str | None, caller: Caller, emit: Emit | None = None) -> Run:
        thread_id = root = control.new_or_valid(thread_id)
        given, database = _as_input(caller.goal), self.setup.database
        if caller.goal is None:
            record = await asyncio.to_thread(control.read_record, database, thread_id)
            owner = record.run.started.model_dump(include={"tenant", "user", "roles"})
            root, caller = record.root, replace(caller, **owner)
            graph, given = await self._to_carry_on(thread_id, root, caller)
        elif not (graph := next(iter(self._saving()), None) or next(iter(self.graphs), None)):
            raise UsageError(f"No graph at the top level of its file holds the guard {self.name}.")
        if graph:
            await self._invoke(graph, given, root, Driver(self.setup, caller, emit))
        return run_of(await asyncio.to_thread(control.read_record, database, thread_id))

    async def _invoke(self, graph: Graph, given: Any, root: str, driver: Driver) -> None:
        arguments: Any = given, {"configurable": {"thread_id": root, _DRIVER: driver}}
        context = driver.caller.context
        async with AsyncExitStack() as closing:
            if driver.caller.goal is not None and self.setup.context:  # A resume has made it.
                making = context_of(self.setup, root, driver.caller, context)
                context = await closing.enter_async_context(making)
            if self.is_sync_only:
                await asyncio.to_thread(lambda: graph.invoke(*arguments, context=context))
            else:
                await graph.ainvoke(*arguments, context=context)

    async def require_resumable(self, thread_id: str) -> None:
        first = await self.setup.database.aread(journal.opening, thread_id)
        await self._holding((first and first.root) or thread_id)

    async def _holding(self, root: str) -> tuple[Graph, StateSnapshot]:
        """The graph that has a thread's checkpoints."""
        for graph in self._saving():
            with suppress(Exception):  # Its file may have closed it, in the way of any driver.
                saved = await graph.aget_state({"configurable": {"thread_id": root}})
                if saved.created_at:
                    return graph, saved
        raise UsageError(
            f"The checkpoints of thread {root} are not to be had here. It goes on, with any "
            "decision that is recorded, when its application calls invoke(None, config)."
        )

    async def _to_carry_on(
        self, thread_id: str, root: str, caller: Caller
    ) -> tuple[Graph | None, Any]:
        """The graph and its input. No graph if there is nothing left to do."""
        graph, saved = await self._holding(root)
        async with hold(self.setup.database, thread_id, self.setup.tools) as thread:
            if resumed := resumption(BaseContext(self.setup, caller, thread.session, Runtime())):
                thread.session.add(resumed)
        if saved.next or not resumed:
            return graph if saved.next else None, None
        last = saved.values.get("messages", [])[-1:]
        return graph, {
            "messages": [RemoveMessage(m.id) for m in last if str(m.id).startswith(REPORT_ID)]
        }

    def _saving(self) -> list[Graph]:
        """Those with a checkpointer, which may be a sync one."""
        return [
            graph.copy({"checkpointer": with_async_methods(graph.checkpointer)})
            for graph in self.graphs
            if isinstance(graph.checkpointer, BaseCheckpointSaver)
        ]

    def _is_in(self, graph: object) -> bool:
        if not isinstance(graph, CompiledStateGraph):
            return False
        for node in (spec.runnable for spec in graph.builder.nodes.values()):
            owner = getattr(getattr(node, "func", None), "__self__", node)
            if owner is self.guard or self._is_in(node):
                return True
        return False


def _as_input(goal: Any) -> dict[str, Any] | None:
    if goal is None:
        return None
    task = goal.get("task") if isinstance(goal, dict) else goal
    return {"messages": list(goal) if isinstance(goal, tuple) else [("user", task)]}


async def _made_for(
    setup: Setup, input: Any, settings: dict[str, Any], closing: AsyncExitStack
) -> Made | None:
    """The context of the run that a server's input starts or carries on, until `closing` ends."""
    if not setup.context:
        return None
    thread_id = str(settings.get("thread_id", ""))
    owner: Caller | Started | None = None
    if input is None or isinstance(input, Command):
        owner = await setup.database.aread(journal.last_opening, thread_id)
    elif user := settings.get("langgraph_auth_user"):
        owner = caller_as(user, settings)
    if owner is None:
        return None
    context = await closing.enter_async_context(context_of(setup, thread_id, owner, None))
    return Made(setup.context, Owner(owner.tenant, owner.user), context)
