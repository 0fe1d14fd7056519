"""How the graph calls a tool: with what LangGraph would give it, and taking what it gives back."""

import dataclasses
import inspect
import itertools
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any, get_args, get_origin

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from surestep.kernel import Perform
from surestep.memory.langgraph_store import running
from surestep.nodes.hosting.context import BaseContext, Context
from surestep.nodes.hosting.own_fields import checked
from surestep.state.base import digest, require_storable, shorten, to_json
from surestep.state.calls import Call, Failure, Result
from surestep.state.errors import UsageError
from surestep.state.events import StateBound
from surestep.state.graph import State, own_fields
from surestep.state.record import CallState
from surestep.tools import invoke
from surestep.tools.contract import Hook, Tool
from surestep.tools.failures import message_of
from surestep.tools.langchain import Injected, ToolOutput

_MISSING: Any = object()


def performer(ctx: Context) -> Perform:
    """The graph's way to call tools. In a replay, the recording stands in for them."""
    if ctx.setup.recording:
        return partial(ctx.setup.recording.perform, ctx.record.thread_id)
    return partial(_function_for, ctx)


def hold_to_the_state(ctx: Context) -> None:
    """Binds an approval to the user's fields that its tool is injected, which nobody is shown."""
    for call in ctx.run.open_calls:
        tool = ctx.setup.tools.get(call.call.tool)
        if tool and tool.writes and call.request:
            bind_to_state(ctx, call, _fields_read(ctx.state, tool))


def bind_to_state(ctx: BaseContext, call: CallState, read: dict[str, Any]) -> None:
    """Notes what a call that waits would read, or answers it if that has changed since."""
    if not read:
        return
    now = digest(to_jsonable_python(read, fallback=str))
    if not call.bound_to:
        ctx.add(StateBound(call=call.call.id, digest=now))
    elif call.bound_to != now and not ctx.record.blocks(call.call):
        why = "It was not run: the state that it reads changed while it waited for approval."
        ctx.thread.answer(call, Result.failed("not_run", why, "Call it again if it is wanted."))


def _fields_read(state: State, tool: Tool) -> dict[str, Any]:
    wanted = (each for each in tool.injected.values() if each.source in ("state", "runtime"))
    named = {getattr(each.marker, "field", None) for each in wanted}
    return {name: getattr(state, name) for name in own_fields(type(state)) if named & {name, None}}


def require_injectable(tools: Mapping[str, Tool], context: Any) -> None:
    """Raises `UsageError` if a tool has an `InjectedToolArg` that the run's context lacks."""
    for tool in tools.values():
        for name, wanted in tool.injected.items():
            if wanted.source == "context" and wanted.required and _part(context, name) is _MISSING:
                raise UsageError(
                    f"The tool {tool.name} needs `{name}` to be injected. Give the run a context "
                    f'with that key or attribute, such as context={{"{name}": ...}}.'
                )


def in_parts(value: Any) -> ToolOutput:
    """Take apart a `Command`, a `ToolMessage` or a list of them. Any other value is the content."""
    if isinstance(value, ToolOutput) and not isinstance(value.content, Command | ToolMessage):
        return value
    value = value.content if isinstance(value, ToolOutput) else value
    parts = value if isinstance(value, list) and value else [value]
    if not all(isinstance(part, Command | ToolMessage) for part in parts):
        return ToolOutput(value)
    messages: list[BaseMessage] = [part for part in parts if isinstance(part, ToolMessage)]
    update, unused = dict[str, Any](), list[str]()
    for command in (part for part in parts if isinstance(part, Command)):
        unused += [f"its {name}" for name in ("goto", "graph", "resume") if getattr(command, name)]
        try:
            given = _as_mapping(command.update)
            sent = given.pop("messages", [])
            messages += convert_to_messages(sent if isinstance(sent, list | tuple) else [sent])
        except Exception as error:  # A write has run by now, and must not seem to have failed.
            unused.append(f"its update ({invoke.explain(error)})")
            continue
        unused += [f"an earlier update of `{name}`" for name in given if name in update]
        update |= given
    own = next((message for message in messages if isinstance(message, ToolMessage)), None)
    unused += ["messages besides its ToolMessage"] * (len(messages) > bool(own))
    content, artifact = (own.content, own.artifact) if own else (None, None)
    return ToolOutput(content, artifact, update, bool(own and own.status == "error"), tuple(unused))


def _function_for(ctx: Context, tool: Tool, call: CallState) -> Hook:
    if ctx.session.database.is_replay:
        raise UsageError(f"A replay cannot run {tool.name}.")
    (base, runtime), state = _surroundings(ctx, call), ctx.state.model_copy()

    def for_one_try() -> tuple[RunnableConfig, dict[str, Any]]:
        config = _answering(base, call.answers)
        return config, injected_values(tool.injected, state, call.call, config, runtime)

    def ended(value: Any) -> Any:
        output = in_parts(value)
        return value if output.content is value else _result(state, tool, output)

    async def awaited(value: Awaitable[Any]) -> Any:
        with interrupts_as_questions(tool):
            return ended(await value)

    def function(**arguments: Any) -> Any:
        config, injected = for_one_try()
        var_child_runnable_config.set(config)  # The call's thread has a context of its own.
        running.set((ctx.setup.memory, ctx.run.started.tenant))
        with interrupts_as_questions(tool):
            value = tool.function(**arguments | injected)
        return awaited(value) if inspect.isawaitable(value) else ended(value)

    for_one_try()  # What cannot be injected is an error before anything is claimed.
    return function


def _surroundings(ctx: Context, call: CallState) -> tuple[RunnableConfig, Runtime[Any]]:
    """The node's config and runtime, with the run's own context, store and stream in them."""
    config, node = get_config(), get_runtime()
    runtime = node.override(context=ctx.session.context, store=ctx.setup.store or node.store)
    if ctx.caller.session:  # Nobody reads this graph's custom stream.
        progress = ctx.thread.context_of(call).progress
        runtime = runtime.override(
            stream_writer=lambda chunk: progress(
                chunk if isinstance(chunk, str) else to_json(chunk)
            )
        )
    settings = {k: runtime if v is node else v for k, v in config["configurable"].items()}
    return {**config, "configurable": settings}, runtime


def _answering(config: RunnableConfig, answers: list[Any]) -> RunnableConfig:
    """A config under which `interrupt()` returns these answers, and never a client's resume value.

    LangGraph has no public way to scope `interrupt()` to less than a node.
    """
    left, settings = deepcopy(answers), config["configurable"]
    own = dataclasses.replace(
        settings["__pregel_scratchpad"],
        resume=[],
        interrupt_counter=itertools.count().__next__,
        get_null_resume=lambda consume=False: left.pop(0) if left else None,
    )
    changes = {"__pregel_scratchpad": own, "__pregel_send": lambda writes: None}
    return {**config, "configurable": settings | changes}


@contextmanager
def interrupts_as_questions(tool: Tool) -> Iterator[None]:
    try:
        yield
    except GraphInterrupt as stopped:
        if tool.writes:  # What it did before is not known, so it cannot simply run again.
            raise UsageError(
                f"{tool.name} called interrupt(), which only a read may. Declare it with "
                'effect="read" if it changes nothing, or leave the asking to effect="danger".'
            ) from None
        raise invoke.ToolQuestion(stopped.args[0][0].value) from None


def injected_values(
    injected: Mapping[str, Injected],
    state: Any,
    call: Call,
    config: RunnableConfig,
    runtime: Runtime[Any],
) -> dict[str, Any]:
    """The values of a tool's injected parameters."""
    values = {n: _supply(state, call, n, w, config, runtime) for n, w in injected.items()}
    return {name: value for name, value in values.items() if value is not _MISSING}


def _supply(
    state: Any,
    call: Call,
    name: str,
    wanted: Injected,
    config: RunnableConfig,
    runtime: Runtime[Any],
) -> Any:
    """The value of an injected parameter. Raises `UsageError` if a required one has none."""
    match wanted.source:
        case "runtime":
            return (get_origin(wanted.marker) or wanted.marker)(
                state=_state_as(state, get_args(wanted.marker)[1:]),
                context=runtime.context,
                config=config,
                stream_writer=runtime.stream_writer,
                tool_call_id=call.id,
                store=runtime.store,
                execution_info=runtime.execution_info,
                server_info=runtime.server_info,
            )
        case "call_id":
            return call.id
        case "config":
            return config
        case "state" if field := getattr(wanted.marker, "field", None):
            value, lack = _part(state, field), f"state_schema has no field `{field}`"
        case "state":
            return _state_as(state, get_args(wanted.hint)[:1])
        case "store":
            value = _MISSING if runtime.store is None else runtime.store
            lack = "there is no store. Give one: Agent(store=...)"
        case _:
            value, lack = _part(runtime.context, name), "the run's context lacks it"
    if value is _MISSING and wanted.required:
        raise UsageError(f"The tool {call.tool} needs `{name}` to be injected, but {lack}.")
    return value


def _part(whole: Any, name: str) -> Any:
    return (
        whole.get(name, _MISSING) if isinstance(whole, Mapping) else getattr(whole, name, _MISSING)
    )


class _StateDict(dict[str, Any]):
    """The state for a tool that was written against a `TypedDict`, a dataclass or a model."""

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in self else super().__getattribute__(name)


def _state_as(state: BaseModel, hints: tuple[Any, ...]) -> Any:
    """The state as a tool's annotation wants it. Without one, it is read by key or attribute."""
    if any(hint in type(state).__mro__ for hint in hints):
        return state
    return dict(state) if dict in hints else _StateDict(state)


def _as_mapping(update: Any) -> dict[str, Any]:
    if isinstance(update, BaseModel):
        return {name: value for name, value in update if name in update.model_fields_set}
    return dict(vars(update) if dataclasses.is_dataclass(update) else update or {})


def _result(state: State, tool: Tool, output: ToolOutput) -> invoke.HostResult:
    """An output as it is stored. What cannot be used is named, and fails no call that has run."""
    if output.failed and tool.writes:  # Its author's word for an error does not say what happened.
        raise RuntimeError(output.content)
    update, unused = {}, list(output.unused)
    for name, value in output.update.items():
        try:
            update[name] = _storable_update(state, name, value)
        except Exception as error:  # The field's validators and reducer may raise anything.
            unused.append(f"its update of `{name}` ({shorten(message_of(error), 200)})")
    artifact = invoke.as_result(invoke.Ended(output.artifact))
    unused += ["its artifact (it is too large, or not JSON)"] * artifact.cut
    result = invoke.as_result(invoke.Ended(output.content))
    changes = {"artifact": None if artifact.cut else artifact.data, "update": update}
    if unused:
        warning = shorten(f"{tool.name} ran, but this was not applied: {'; '.join(unused)}.", 1000)
        changes |= {"warning": warning, "note": f"{result.note} {warning}".strip()}
    if output.failed:
        failure = Failure(kind="business", message=shorten(str(result.data), 1000))
        changes |= {"status": "error", "error": failure, "data": None}
    return invoke.HostResult(result.model_copy(update=changes))


def _storable_update(state: State, name: str, value: Any) -> Any:
    """A field's update as JSON. Raises if the state could not take it, now or after a crash."""
    if name not in own_fields(type(state)):
        raise ValueError("it is not a field that state_schema adds")
    require_storable(value := to_jsonable_python(value))
    if (stored := invoke.as_result(invoke.Ended(value))).cut:
        raise ValueError("it is too large")
    checked({name: stored.data}, state)
    return stored.data
