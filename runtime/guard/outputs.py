"""What a tool gives LangGraph, as a `Result` for the record, and the other way round."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage, convert_to_messages
from langgraph.types import Command
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from surestep.memory.results import render
from surestep.nodes.hosting.performing import in_parts
from surestep.runtime.guard.toolbox import ReplyKind
from surestep.state.base import shorten, to_json
from surestep.state.calls import Failure, Result
from surestep.state.images import FROM_TOOLS, MOST_IMAGES, images_of, lifted
from surestep.state.record import CallState
from surestep.tools import invoke

Output = ToolMessage | Command[Any] | list[ToolMessage | Command[Any]]


def is_an_output(value: Any) -> bool:
    parts = value if isinstance(value, list) and value else [value]
    return all(isinstance(part, ToolMessage | Command) for part in parts)


def as_result(output: Output, call: ToolCall, returned: Any, kind: ReplyKind) -> Result:
    """As much of an output as JSON can hold, which is what a call gets again after a crash.

    `returned` is the tool's own value. Its fields are lost in a text such as `Loan(fine=2)`.
    """
    message = _own_message(output, call) or ToolMessage("", tool_call_id="")
    text = str(message.text)
    result = _stored(_data(text))
    is_printed = not isinstance(returned, str | None) and _prints_as(returned, text)
    if kind == "echo" and not result.cut:
        result = Result(shown=result.data)
    elif is_printed and not _is_plain(returned):  # Such as rows, or a table with its middle cut.
        result = (own := _stored(returned)).model_copy(update={"shown": own.data})
    elif is_printed and _has_fields(returned) and not (own := _stored(returned)).cut:
        result = Result(data=own.data, shown=text) if result.data == text else result
    elif isinstance(message.content, list) and {*map(type, message.content[1:])} == {str}:
        result = _stored(message.content)  # A list of strings, which its text runs together.
    if message.status == "error" and kind != "output":
        failure = Failure(kind="business", message=shorten(text, 1000))
        return Result(status="error", error=failure)
    rest: dict[str, Any] = {}
    if message.artifact is not None:
        rest["artifact"] = _stored(message.artifact).data
    for command in _commands(output):
        goto = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
        update = _stored(in_parts(command).update).data
        rest["update"] = rest.get("update", {}) | (update if isinstance(update, dict) else {})
        rest["goto"] = tuple(node for node in goto if isinstance(node, str))
        rest["to_parent"] = command.graph == Command.PARENT
    return result.model_copy(update=rest) if rest else result


def text_of(result: Result) -> str:
    """What the model reads of a result, but for its note and facts."""
    if result.error:
        return render(result)
    data = lifted(result.data if result.shown is None else result.shown)[0]
    return data if isinstance(data, str) else to_json(data)


def as_output(
    state: CallState,
    call: ToolCall,
    own: Output | None,
    warning: str,
    history: tuple[str, Sequence[BaseMessage]],
) -> Output:
    """The tool's `own` output if it has just run and its result stands, or else the record's.

    `history` is the state's messages and their key, for a handoff to a graph that lacks them.
    """
    result = state.result
    assert result
    remarks = [warning] if result.error else [*result.facts, result.note, warning]
    remark = "".join(f"\n\n{text}" for text in remarks if text)
    is_changed = result.shown is not None or (result.error and result.error.kind != "business")
    if own is not None:
        if message := _own_message(own, call):
            if is_changed and message.text != text_of(result):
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
    if images := list(images_of(result).values()):
        left_out = f"\n\nOnly the first {MOST_IMAGES} images are shown." * (
            len(images) > MOST_IMAGES
        )
        message.content = [{"type": "text", "text": message.text + left_out}, *images[:MOST_IMAGES]]
        message.response_metadata[FROM_TOOLS] = list(images_of(result))[:MOST_IMAGES]
    if not (state.ran and (result.update or result.goto)):
        return message
    key, earlier = history
    graph, messages = (
        (Command.PARENT, [*earlier, message]) if result.to_parent else (None, [message])
    )
    return Command(graph=graph, update=result.update | {key: messages}, goto=result.goto)


def _stored(value: Any) -> Result:
    return invoke.as_result(invoke.Ended(value))


def _prints_as(value: Any, text: str) -> bool:
    return not is_an_output(value) and text == str(value)


def _has_fields(value: Any) -> bool:
    return isinstance(value, dict | list | tuple | BaseModel) or is_dataclass(value)


def _is_plain(value: Any) -> bool:
    """Whether it is made of types that print all that they hold."""
    with suppress(ValueError, TypeError):
        to_jsonable_python(value)
        return True
    return False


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


def _own_message(output: Output, call: ToolCall) -> ToolMessage | None:
    """The call's result. A handoff's `Command` carries those of earlier calls too."""
    if isinstance(output, ToolMessage):
        return output
    parts: list[Any] = list(output) if isinstance(output, list) else []
    for command in _commands(output):
        update = command.update
        for value in update.values() if isinstance(update, dict) else [update]:
            parts += value if isinstance(value, list | tuple) else [value]
    for part in reversed(parts):
        fields = vars(part) if isinstance(part, ToolMessage) else part
        if isinstance(fields, dict) and fields.get("tool_call_id", "") == call["id"]:
            return next(
                (m for m in convert_to_messages([part]) if isinstance(m, ToolMessage)), None
            )
    return None
