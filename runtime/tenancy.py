"""Turns another tenant away from a thread before LangGraph opens its checkpoint."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import wraps
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from surestep.nodes.access import refusal
from surestep.nodes.callers import require_tenant, tenant_of
from surestep.state.errors import UsageError
from surestep.storage import journal
from surestep.storage.database import Database

Graph = CompiledStateGraph[Any, Any, Any, Any]


def with_tenants_apart(graph: Graph, database: Database) -> Graph:
    """The graph with that check. A node is too late for it: the caller gets the state back."""

    class TenantsApart(type(graph)):  # type: ignore[misc]
        async def astream(
            self, input: Any, config: RunnableConfig | None = None, **options: Any
        ) -> AsyncGenerator[Any, None]:
            try:
                await asyncio.to_thread(_admit, database, config, anyone=True)
            except UsageError as error:
                options.pop("durability", None)
                stream: Any = _refusing(graph, error).astream({}, config, **options)
            else:
                stream = super().astream(input, config, **options)
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk

        async def aget_state_history(self, config: RunnableConfig, **options: Any) -> Any:
            await asyncio.to_thread(_admit, database, config)
            async for state in super().aget_state_history(config, **options):
                yield state

    for name in ("get_state", "get_state_history", "bulk_update_state"):
        setattr(TenantsApart, name, _guarded(getattr(type(graph), name), database))
    for name in ("aget_state", "abulk_update_state"):
        setattr(TenantsApart, name, _guarded_async(getattr(type(graph), name), database))
    return TenantsApart(**{k: part for k, part in vars(graph).items() if k != "__orig_class__"})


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
