"""Turns another tenant away from a thread before LangGraph opens its checkpoint."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from surestep.nodes.callers import require_tenant, tenant_of
from surestep.nodes.projection import refusal
from surestep.state.errors import UsageError
from surestep.storage import journal
from surestep.storage.database import Database

Graph = CompiledStateGraph[Any, Any, Any, Any]


def with_tenants_apart(graph: Graph, database: Database) -> Graph:
    """A node refuses too late: by then the input is in the state, which the caller gets back."""

    class TenantsApart(type(graph)):  # type: ignore[misc]
        async def astream(
            self, input: Any, config: RunnableConfig | None = None, **options: Any
        ) -> AsyncGenerator[Any, None]:
            try:
                await _admit(database, ensure_config(config).get("configurable", {}))
            except UsageError as error:
                options.pop("durability", None)
                stream: Any = _refusing(graph, error).astream({}, config, **options)
            else:
                stream = super().astream(input, config, **options)
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk

    return TenantsApart(**{k: part for k, part in vars(graph).items() if k != "__orig_class__"})


async def _admit(database: Database, settings: dict[str, Any]) -> None:
    tenant, thread_id = tenant_of(settings.get("langgraph_auth_user")), settings.get("thread_id")
    if thread_id and (first := await database.aread(journal.opening, str(thread_id))):
        require_tenant(str(thread_id), first, tenant)


def _refusing(graph: Graph, error: UsageError) -> Graph:
    """A graph of the same state that only says why, and neither loads nor saves anything."""
    builder = StateGraph(graph.builder.state_schema)
    builder.add_node("intake", lambda state: refusal(error)).add_edge(START, "intake")
    return builder.compile(checkpointer=False)
