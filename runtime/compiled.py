"""The compiled graph that callers get: LangGraph's own, with what must happen around each call."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, suppress
from functools import wraps
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command

from surestep.nodes.hosting.access import refusal
from surestep.nodes.hosting.asking import at_the_latest_checkpoint
from surestep.nodes.hosting.callers import SENT, require_tenant, tenant_of
from surestep.runtime import portal
from surestep.runtime.traces import masking
from surestep.state import marks
from surestep.state.errors import UsageError
from surestep.storage import journal
from surestep.storage.checkpoints import with_async_methods
from surestep.storage.database import Database

Graph = CompiledStateGraph[Any, Any, Any, Any]
_END = object()


def for_the_runner(graph: Graph, database: Database) -> Graph:
    """The graph with masked traces and sync methods. A subclass, since servers copy a graph."""

    class Masked(Graph):
        async def astream(
            self, input: Any, config: RunnableConfig | None = None, **options: Any
        ) -> AsyncGenerator[Any, None]:
            config = await masking(config, database, learner := marks.current())
            stream: Any = super().astream(input, config, **options)
            async with aclosing(stream):
                while True:
                    with marks.learning(learner):  # Each chunk may be asked for by another task.
                        if (chunk := await anext(stream, _END)) is _END:
                            return
                    yield chunk

        def stream(
            self, input: Any, config: RunnableConfig | None = None, **options: Any
        ) -> Iterator[Any]:
            """Runs the async nodes, on a checkpointer that may be sync, as may a parent's."""
            settings = ensure_config(config).get("configurable", {})
            settings = {name: _usable(part) for name, part in settings.items()}
            twin = self.copy({"checkpointer": _usable(self.checkpointer)})
            config = {**(config or {}), "configurable": settings}
            return portal.iterate(twin.astream(input, config, **options))

    return as_subclass(graph, Masked)


def for_any_caller(graph: Graph, database: Database) -> Graph:
    """The same, checking who calls. A node is too late for that: its caller gets the state back."""
    graph = for_the_runner(graph, database)

    class Checked(type(graph)):  # type: ignore[misc]
        async def astream(
            self, input: Any, config: RunnableConfig | None = None, **options: Any
        ) -> AsyncGenerator[Any, None]:
            try:
                await asyncio.to_thread(_admit, database, config, anyone=True)
            except UsageError as error:
                options.pop("durability", None)
                stream: Any = _refusing(graph, error).astream({}, config, **options)
            else:
                input, config = await at_the_latest_checkpoint(self, input, config)
                stream = super().astream(_as_messages(input), _with_sent(input, config), **options)
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk

        async def aget_state_history(self, config: RunnableConfig, **options: Any) -> Any:
            await asyncio.to_thread(_admit, database, config)
            async for state in super().aget_state_history(config, **options):
                yield state

    for name in ("get_state", "get_state_history", "bulk_update_state"):
        setattr(Checked, name, _guarded(getattr(type(graph), name), database))
    for name in ("aget_state", "abulk_update_state"):
        setattr(Checked, name, _guarded_async(getattr(type(graph), name), database))
    return as_subclass(graph, Checked)


def as_subclass(graph: Graph, subclass: type[Graph]) -> Graph:
    return subclass(**{k: part for k, part in vars(graph).items() if k != "__orig_class__"})


def is_inside_a_task() -> bool:
    try:
        return getattr(get_runtime(), "execution_info", None) is not None
    except RuntimeError:
        return False


def _usable(part: Any) -> Any:
    return with_async_methods(part) if isinstance(part, BaseCheckpointSaver) else part


def _as_messages(given: Any) -> Any:
    """Input with pairs such as `("user", text)` as messages, to which LangGraph then gives ids."""
    with suppress(Exception):  # Intake says what is wrong with it.
        if isinstance(given["messages"], list):
            return given | {"messages": convert_to_messages(given["messages"])}
    return given


def _with_sent(input: Any, config: RunnableConfig | None) -> RunnableConfig:
    """Notes the resume values that the caller sent, unless they come by way of a parent graph.

    LangGraph also takes some from the config, and from a run that was cut short. Anyone may have
    put those there, and they would count under the next caller's name.
    """
    settings = ensure_config(config).get("configurable", {})
    if is_inside_a_task():
        return {**(config or {}), "configurable": settings | {SENT: None}}
    resume = input.resume if isinstance(input, Command) else None
    by_interrupt = resume.values() if isinstance(resume, dict) else ()
    emptied: dict[str, Any] = {
        name: {} for name, part in settings.items() if name[:2] == "__" and isinstance(part, dict)
    }
    return {**(config or {}), "configurable": settings | emptied | {SENT: (resume, *by_interrupt)}}


def _guarded(method: Callable[..., Any], database: Database) -> Callable[..., Any]:
    @wraps(method)
    def guarded(self: Graph, config: RunnableConfig, *given: Any, **options: Any) -> Any:
        _admit(database, config)
        return method(self, config, *given, **options)

    return guarded


def _guarded_async(method: Callable[..., Any], database: Database) -> Callable[..., Any]:
    @wraps(method)
    async def guarded(self: Graph, config: RunnableConfig, *given: Any, **options: Any) -> Any:
        await asyncio.to_thread(_admit, database, config)
        return await method(self, config, *given, **options)

    return guarded


def _admit(database: Database, config: RunnableConfig | None, anyone: bool = False) -> None:
    """Check the config's user. With none it is the application, checked only under `anyone`."""
    settings = ensure_config(config).get("configurable", {})
    user, thread_id = settings.get("langgraph_auth_user"), str(settings.get("thread_id") or "")
    tenant = tenant_of(user)
    is_checked = thread_id and (anyone or user is not None)
    if is_checked and (first := database.read(journal.opening, thread_id)):
        require_tenant(thread_id, first, tenant)


def _refusing(graph: Graph, error: UsageError) -> Graph:
    """A graph of the same state that only says why, and neither loads nor saves anything."""
    builder = StateGraph(graph.builder.state_schema, output_schema=graph.builder.output_schema)
    builder.add_node("intake", lambda state: refusal(error)).add_edge(START, "intake")
    return builder.compile(checkpointer=False)
