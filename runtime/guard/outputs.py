"""What a tool gives LangGraph, as a `Result` for the record, and the other way round."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.types import Command

from surestep.memory.results import render
from surestep.nodes.hosting.performing import in_parts
from surestep.state.base import shorten, to_json
from surestep.state.calls import Failure, Result
from surestep.state.record import CallState
from surestep.tools import invoke

Output = ToolMessage | Command[Any] | list[ToolMessage | Command[Any]]


def is_an_output(value: Any) -> bool:
    parts = value if isinstance(value, list) and value else [value]
    return all(isinstance(part, ToolMessage | Command) for part in parts)


def as_result(output: Output) -> Result:
    """As much of an output as JSON can hold, which is what a call gets again after a crash."""
    parts = in_parts(output)
    text = ToolMessage(parts.content or "", tool_call_id="").text
    result = _stored(_data(str(text)))
    if parts.failed:
        failure = Failure(kind="business", message=shorten(str(text), 1000))
        return Result(status="error", error=failure)
    rest: dict[str, Any] = {}
    if parts.artifact is not None:
        rest["artifact"] = _stored(parts.artifact).data
    for command in _commands(output):
        goto = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
        update = _stored(parts.update).data
        rest["update"] = update if isinstance(update, dict) else {}
        rest["goto"] = tuple(node for node in goto if isinstance(node, str))
        rest["to_parent"] = command.graph == Command.PARENT
    return result.model_copy(update=rest) if rest else result


def text_of(result: Result) -> str:
    """What the model reads of a result, but for its note and facts."""
    if result.error:
        return render(result)
    data = result.data if result.shown is None else result.shown
    return data if isinstance(data, str) else to_json(data)


def as_output(
    state: CallState, call: ToolCall, own: Output | None, warning: str, messages_key: str
) -> Output:
    """The tool's `own` output if it has just run and its result stands, or else the record's."""
    result = state.result
    assert result
    remarks = [warning] if result.error else [*result.facts, result.note, warning]
    remark = "".join(f"\n\n{text}" for text in remarks if text)
    is_changed = result.shown is not None or (result.error and result.error.kind != "business")
    if own is not None:
        for message in _messages(own, messages_key):
            if is_changed:
                message.content = text_of(result)
                message.status = "error" if result.error else "success"
            if remark and isinstance(message.content, str):
                message.content += remark
            elif remark:
                message.content = [*message.content, {"type": "text", "text": remark}]
        return own
    message = ToolMessage(
        (text_of(result) + remark).strip() if remark else text_of(result),
        tool_call_id=call["id"],
        name=call["name"],
        artifact=result.artifact,
        status="error" if result.error else "success",
    )
    if not (state.ran and (result.update or result.goto)):
        return message
    graph = Command.PARENT if result.to_parent else None
    return Command(graph=graph, update=result.update | {messages_key: [message]}, goto=result.goto)


def _stored(value: Any) -> Result:
    return invoke.as_result(invoke.Ended(value))


def _data(text: str) -> Any:
    """The object that LangChain has made this text of, if it has."""
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            if to_json(data := json.loads(text)) == text:
                return data
    return text


def _commands(output: Output) -> list[Command[Any]]:
    parts = output if isinstance(output, list) else [output]
    return [part for part in parts if isinstance(part, Command)]


def _messages(output: Output, messages_key: str) -> list[ToolMessage]:
    parts: list[Any] = list(output) if isinstance(output, list) else [output]
    for command in _commands(output):
        parts += command.update.get(messages_key, ()) if isinstance(command.update, dict) else ()
    return [part for part in parts if isinstance(part, ToolMessage)][-1:]
