"""What the application makes for a run: its context, and its instructions."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from surestep.nodes.context import Caller, Setup
from surestep.state.errors import UsageError
from surestep.state.events import Started
from surestep.storage.session import Session
from surestep.tools.contract import ToolContext


async def open_context(
    setup: Setup, session: Session, caller: Caller, owner: Caller | Started
) -> ToolContext:
    """Give the session its context: the caller's own, or else one made for the run's `owner`."""
    about = ToolContext(
        thread_id=session.thread_id, tenant=owner.tenant, user=owner.user, roles=owner.roles
    )
    if session.context is None and not setup.recording:
        session.context = caller.context
        if session.context is None and setup.context:
            session.context = await _made(setup.context, about, session)
        if session.context is None:
            require_none_needed(setup, owner, session.thread_id)
    return about.model_copy(update={"context": session.context})


def require_none_needed(setup: Setup, owner: Caller | Started, thread_id: str) -> None:
    """Raises `UsageError` if a run cannot do without the context that nobody has given."""
    how = "Pass context=..., or give the agent a function that makes one: Agent(context=...)."
    if isinstance(owner, Started) and owner.has_context:
        raise UsageError(f"Thread {thread_id} began with a context, which is never stored. {how}")
    if needy := next((tool for tool in setup.tools.values() if tool.needs_context), None):
        raise UsageError(f"The tool {needy.name} needs a context. {how}")


async def instructions_for(setup: Setup, about: ToolContext) -> str:
    if isinstance(setup.instructions, str):
        return setup.instructions
    text = await _called(setup.instructions, about)
    if not isinstance(text, str):
        raise UsageError(f"The instructions function must return text, not {type(text).__name__}.")
    return text.strip()


async def _made(make: Callable[..., Any], about: ToolContext, session: Session) -> Any:
    """A function that yields its context gets to clean up when the thread is let go."""
    if inspect.isasyncgenfunction(make):
        return await session.closing.enter_async_context(asynccontextmanager(make)(about))
    if not inspect.isgeneratorfunction(make):
        return await _called(make, about)
    manager = contextmanager(make)(about)
    context = await asyncio.to_thread(manager.__enter__)
    session.closing.push_async_exit(lambda *error: asyncio.to_thread(manager.__exit__, *error))
    return context


async def _called(function: Callable[..., Any], about: ToolContext) -> Any:
    value = await asyncio.to_thread(function, about)
    return await value if inspect.isawaitable(value) else value
