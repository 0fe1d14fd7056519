"""What the application makes for a run: its context, and its instructions."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AsyncContextDecorator,
    AsyncExitStack,
    ContextDecorator,
    asynccontextmanager,
    contextmanager,
)
from functools import partial
from typing import Any

from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.performing import require_injectable
from surestep.nodes.hosting.setup import Setup
from surestep.state.errors import UsageError
from surestep.state.events import Started
from surestep.storage.session import Session
from surestep.tools.contract import ToolContext
from surestep.tools.invoke import explain


async def open_context(
    setup: Setup, session: Session, caller: Caller, owner: Caller | Started
) -> ToolContext:
    """Give the session the context of the run's `owner`, until its lease is given up."""
    if session.context is None:
        is_owners = caller.session or (caller.tenant, caller.user) == (owner.tenant, owner.user)
        opened = context_of(setup, session.thread_id, owner, caller.context if is_owners else None)
        session.context = await session.closing.enter_async_context(opened)
    return _about(session.thread_id, owner, session.context)


@asynccontextmanager
async def context_of(
    setup: Setup, thread_id: str, owner: Caller | Started, given: Any
) -> AsyncIterator[Any]:
    """The context that was given, or else the one that the agent's function makes for `owner`.

    Raises `UsageError` if the run needs one and there is none.
    """
    async with AsyncExitStack() as closing:
        if given is None and setup.context and not setup.recording:
            with _blaming("context"):
                given = await _entered(setup.context, _about(thread_id, owner), closing)
        if given is None and not setup.recording:
            require_none_needed(setup, owner, thread_id)
        if not setup.recording:
            require_injectable(setup.tools, given)
        yield given


async def instructions_for(setup: Setup, about: ToolContext) -> str:
    if isinstance(setup.instructions, str):
        return setup.instructions
    with _blaming("instructions"):
        text = await _called(setup.instructions, about)
    if not isinstance(text, str):
        raise UsageError(f"The instructions function must return text, not {type(text).__name__}.")
    return text.strip()


def _about(thread_id: str, owner: Caller | Started, context: Any = None) -> ToolContext:
    who: dict[str, Any] = {"tenant": owner.tenant, "user": owner.user, "roles": owner.roles}
    return ToolContext(thread_id=thread_id, context=context, **who)


def require_none_needed(setup: Setup, owner: Caller | Started, thread_id: str) -> None:
    """Raises `UsageError` if a run cannot do without the context that it lacks."""
    how = (
        "Pass its owner's as context=... from the application, or give the agent a function that "
        "makes one, as Agent(context=...), which also serves approvers, the command and servers."
    )
    how = "The context function returned None." if setup.context else how
    if isinstance(owner, Started) and owner.has_context:
        raise UsageError(f"Thread {thread_id} began with a context, which is never stored. {how}")
    if needy := next((tool for tool in setup.tools.values() if tool.needs_context), None):
        raise UsageError(f"The tool {needy.name} needs a context. {how}")


async def _entered(make: Callable[..., Any], about: ToolContext, closing: AsyncExitStack) -> Any:
    """Call a context function. One that yields, with `@contextmanager` or without, ends later."""
    made = await _called(make, about)
    manager: Any = made
    if inspect.isgenerator(made):
        manager = contextmanager(lambda: made)()
    elif inspect.isasyncgen(made):
        manager = asynccontextmanager(lambda: made)()
    if isinstance(manager, AsyncContextDecorator):
        is_async: Any = manager
        context, leave = await is_async.__aenter__(), is_async.__aexit__
    elif isinstance(manager, ContextDecorator):
        is_sync: Any = manager
        context = await asyncio.to_thread(is_sync.__enter__)
        leave = partial(asyncio.to_thread, is_sync.__exit__)
    else:
        return made

    @closing.push_async_exit
    async def clean_up(*error: Any) -> None:  # It sees the run's error, and cannot swallow it.
        await leave(*error)

    return context


async def _called(function: Callable[..., Any], about: ToolContext) -> Any:
    value = await asyncio.to_thread(function, about)
    return await value if inspect.isawaitable(value) else value


@contextmanager
def _blaming(function: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UsageError(f"The {function} function failed: {explain(error)}") from error
