"""Ties a resume value to the caller who sent it, whichever server calls the graph."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command

from surestep.nodes.callers import SENT

Graph = CompiledStateGraph[Any, Any, Any, Any]


def with_own_resumes(graph: Graph) -> Graph:
    """LangGraph also takes resume values from the config, and from a run that was cut short.

    Anyone may have put those there, and they would count under the next caller's name.
    """

    class OwnResumes(type(graph)):  # type: ignore[misc]
        async def astream(
            self, input: Any, config: RunnableConfig | None = None, **options: Any
        ) -> AsyncGenerator[Any, None]:
            stream = super().astream(input, _with_sent(input, config), **options)
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk

    return OwnResumes(**{k: part for k, part in vars(graph).items() if k != "__orig_class__"})


def _with_sent(input: Any, config: RunnableConfig | None) -> RunnableConfig:
    """Notes what the caller sent. Inside another graph, resumes come by way of that one."""
    settings = ensure_config(config).get("configurable", {})
    if is_inside_a_task():
        return {**(config or {}), "configurable": settings | {SENT: None}}
    resume = input.resume if isinstance(input, Command) else None
    by_interrupt = resume.values() if isinstance(resume, dict) else ()
    emptied: dict[str, Any] = {
        name: {} for name, part in settings.items() if name[:2] == "__" and isinstance(part, dict)
    }
    return {**(config or {}), "configurable": settings | emptied | {SENT: (resume, *by_interrupt)}}


def is_inside_a_task() -> bool:
    try:
        return getattr(get_runtime(), "execution_info", None) is not None
    except RuntimeError:
        return False
