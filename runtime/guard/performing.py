"""Calls a tool as LangGraph's tool node would, and keeps what it returned or raised."""

import copy
import inspect
import uuid
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import get_runtime

from surestep.nodes.hosting.performing import injected_values, interrupts_as_questions
from surestep.runtime.guard.outputs import Output, as_result, is_an_output, text_of
from surestep.runtime.guard.subagents import Delegation, delegation
from surestep.runtime.guard.toolbox import ReplyKind
from surestep.runtime.portal import CallBack
from surestep.state.calls import Call, Result
from surestep.state.errors import ToolError
from surestep.state.record import CallState
from surestep.tools import invoke
from surestep.tools.contract import Hook, Tool, ToolContext


@dataclass
class Performance:
    """One call's way to its tool."""

    call: ToolCall
    """As the tool node would give it, with the arguments that it injects."""
    config: RunnableConfig
    state: Any
    is_async: bool
    reply: ReplyKind
    within: Delegation | None = None
    output: Output | None = None
    error: Exception | None = None
    """An error that the graph would have met without Surestep."""
    _returned: Any = None

    def perform(self, tool: Tool, state: CallState) -> Hook:
        """The kernel's `Perform`."""
        injected = self._injected(tool)

        async def awaited(value: Awaitable[Any]) -> Any:
            with self._failures(tool) as failure:
                return self._ended(tool, await value)
            return failure[0]

        def function(**arguments: Any) -> Any:
            self.output = self.error = None
            delegation.set(self.within)  # The call's thread has a context of its own.
            var_child_runnable_config.set(self.config)
            with self._failures(tool) as failure:
                value = self._start(tool, arguments | injected)
                return awaited(value) if inspect.isawaitable(value) else self._ended(tool, value)
            return failure[0]

        return function

    async def unguarded(
        self, theirs: BaseTool, tool: Tool | None, call_back: CallBack | None, key: str = ""
    ) -> Any:
        """Call a tool as if there were no kernel, but for the `ToolContext` that it may take."""
        runtime, args = get_runtime(), self.call["args"]
        ctx = ToolContext(
            thread_id=str(self.config["configurable"].get("thread_id", "")),
            context=runtime.context,
            idempotency_key=key or uuid.uuid4().hex,
        )
        given = {tool.context: ctx} if tool and tool.context else {}
        if tool is None or tool.adapted:
            call: Any = self.call | {"args": args | given}
            watched = self._watched(theirs, theirs)
            run = partial(call_back, watched.invoke) if call_back else watched.ainvoke
            return await run(call, self.config)
        answer = partial(ToolMessage, tool_call_id=self.call["id"], name=tool.name)
        try:
            given |= self._injected(tool) | tool.parameters.validate(args).values
        except ValueError as error:
            return answer(f"Bad arguments: {error}", status="error")
        ended = await invoke.within(tool.timeout, invoke.start(tool.function, given))
        if ended.error and not isinstance(ended.error, ToolError):
            raise ended.error
        if is_an_output(ended.value):
            return ended.value
        return answer(
            text_of(invoke.as_result(ended)), status="error" if ended.error else "success"
        )

    def _injected(self, tool: Tool) -> dict[str, Any]:
        """What the tool node has injected, and the rest as an `Agent` would."""
        args = self.call["args"] if tool.adapted else {}
        given = {name: args[name] for name in tool.injected if name in args}
        rest = {name: wanted for name, wanted in tool.injected.items() if name not in given}
        call = Call(id=self.call["id"] or "", tool=tool.name)
        return given | injected_values(rest, self.state, call, self.config, get_runtime())

    def _start(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        if not tool.adapted:
            return tool.function(**arguments)
        original, plain = tool.adapted
        plain = self._watched(plain, original)
        if not tool.writes:
            plain.handle_tool_error = original.handle_tool_error
        call: Any = self.call | {"args": arguments}
        run = plain.ainvoke if self.is_async or _is_async_only(plain) else plain.invoke
        return run(call, self.config)

    def _watched(self, shell: BaseTool, original: BaseTool) -> BaseTool:
        """A copy of `shell` that does its work on the user's own object, and keeps the value."""

        def keep(value: Any) -> Any:
            has_artifact = original.response_format == "content_and_artifact"
            self._returned = value[0] if has_artifact and isinstance(value, tuple) else value
            return value

        @wraps(original._run)
        def run(*args: Any, **named: Any) -> Any:
            return keep(original._run(*args, **named))

        @wraps(original._arun)
        async def arun(*args: Any, **named: Any) -> Any:
            return keep(await original._arun(*args, **named))

        watched = copy.copy(shell)
        vars(watched).update(_run=run, _arun=arun)
        return watched

    def result_of(self, output: Output) -> Result:
        return as_result(output, self.call, self._returned, self.reply)

    def _ended(self, tool: Tool, value: Any) -> Any:
        is_delegated = bool(self.within and self.within.children)
        if is_an_output(value):
            result = self.result_of(value)
            if result.error and tool.writes and self.reply == "plain":
                raise RuntimeError(result.error.message)
            self.output = value
        elif is_delegated:
            result = invoke.as_result(invoke.Ended(value))
        else:
            return value
        return invoke.HostResult(result.model_copy(update={"free_text": is_delegated}))

    @contextmanager
    def _failures(self, tool: Tool) -> Iterator[list[invoke.HostResult]]:
        """A LangChain read fails in a result, so that only the graph's own code retries it."""
        failure: list[invoke.HostResult] = []
        try:
            yield failure
        except GraphBubbleUp as bubbling:
            if tool.writes:
                with interrupts_as_questions(tool):
                    raise
            self.error = bubbling
            raise invoke.ToolPaused from None
        except Exception as error:
            if not tool.adapted or isinstance(error, ToolError):
                raise
            is_stated = isinstance(error, ToolException)
            self.error = None if is_stated and tool.adapted.original.handle_tool_error else error
            if not tool.writes:
                failure.append(invoke.HostResult(invoke.as_result(invoke.Ended(error=error))))
            elif is_stated:
                raise ToolError(str(error)) from error
            else:
                raise


def _is_async_only(theirs: BaseTool) -> bool:
    return bool(getattr(theirs, "coroutine", None)) and not getattr(theirs, "func", None)
