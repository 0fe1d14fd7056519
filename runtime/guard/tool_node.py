"""`SurestepToolNode`: the promises on a graph made by hand."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode

from surestep.models.hosted import found_in
from surestep.runtime import portal
from surestep.runtime.guard import runs
from surestep.runtime.guard.context import GuardContext
from surestep.runtime.guard.guard import NAME, Guard
from surestep.runtime.guard.prompts import account_for
from surestep.runtime.guard.proposals import Proposal
from surestep.state.base import digest
from surestep.state.calls import HOSTED
from surestep.state.errors import UsageError
from surestep.state.events import Halted
from surestep.state.record import CallState
from surestep.tools.contract import Tool

_OF_THE_NODE = ("name", "tags", "handle_tool_errors", "messages_key")


class _WithFallbacks(RunnableWithFallbacks[Any, Any]):
    def __getattribute__(self, name: str) -> Any:
        """Its `except` clause reads this field while the error is being handled."""
        if name == "exceptions_to_handle" and isinstance(sys.exception(), GraphBubbleUp):
            return ()
        return super().__getattribute__(name)


class SurestepToolNode(Guard, ToolNode):
    """LangGraph's `ToolNode`, with each call taken through the gate and the ledger.

    Args:
        tools: LangChain tools, functions, and tools made with `@tool`.
        agent_name: Its threads belong to this name. The tool nodes of one graph share one.
        options: `name`, `tags`, `handle_tool_errors` and `messages_key` as for `ToolNode`, and the
            rest as for `SurestepMiddleware`. With no `model`, a write that follows free text asks
            a person.
    """

    def __init__(
        self,
        tools: Iterable[Tool | BaseTool | Callable[..., Any]],
        *,
        agent_name: str = NAME,
        **options: Any,
    ) -> None:
        if not isinstance(tools, Iterable) or isinstance(tools, Tool | BaseTool | str):
            raise UsageError("tools must be a list, even of one.")
        given = list(tools)
        of_the_node = {name: options.pop(name) for name in _OF_THE_NODE if name in options}
        Guard.__init__(self, agent_name, [t for t in given if isinstance(t, Tool)], **options)
        theirs = [*self.toolbox.offered, *(each for each in given if not isinstance(each, Tool))]
        wrapping: dict[str, Any] = {"wrap_tool_call": self._wrap, "awrap_tool_call": self._awrap}
        ToolNode.__init__(self, theirs, **of_the_node, **wrapping)
        self.messages_key = of_the_node.get("messages_key", "messages")
        for each in self.tools_by_name.values():
            with suppress(Exception) if self.shadow else nullcontext():
                self.toolbox.learn(each)

    def with_fallbacks(self, fallbacks: Sequence[Runnable[Any, Any]], **options: Any) -> Any:
        """As for any node, but a wait for a person is no error to fall back from."""
        kind = RunnableWithFallbacks if self.shadow else _WithFallbacks
        return kind(runnable=self, fallbacks=fallbacks, **options)

    def _wrap(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        if request.tool or self.shadow:
            return handler(self._guarded(request))
        return portal.work_with(partial(self._call, None, request, request.tool_call, None))

    async def _awrap(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        if request.tool or self.shadow:
            return await handler(self._guarded(request))
        return await self._call(None, request, request.tool_call, None, None)

    async def _before_a_reply(self, ctx: GuardContext, proposal: Proposal) -> Halted | None:
        """All that it knows of the model's prompt is the state's messages."""
        messages, invocation = proposal.messages[: proposal.position], ctx.invocation
        if not invocation.has_acted:  # From then on, a human message is a node's.
            await runs.begin_unseen(ctx, messages)
        held, invocation.prompt = set(map(id, invocation.prompt)), list(messages)
        new = [message for message in messages if id(message) not in held]
        account_for(ctx.thread, (message for message in new if message.type != "ai"))
        for message in new:
            if isinstance(message, AIMessage) and (found := found_in(message)) is not None:
                ctx.thread.saw(digest(found), found, HOSTED)
        return ctx.thread.out_of_steps()

    async def _after_a_call(self, ctx: GuardContext, state: CallState) -> None:
        """It is not told when the graph ends, so the run is done until the next call opens it."""
        if not ctx.run.open_calls:
            await runs.end(ctx, "")
