"""What scripted benchmarks share: one menu of tools, for Surestep and for LangChain."""

import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException

from surestep import Tool, ToolError, tool

Json = dict[str, Any]
Serve = Callable[[str], Callable[..., Any]]
"""The function behind the tool of a given name."""
WHOLE = {"max_input_tokens": 128_000}
"""A profile for a scripted model that uses values from any part of a result, so must see it all."""


class Spec(NamedTuple):
    name: str
    description: str
    parameters: Json
    writes: bool


def surestep_tools(specs: list[Spec], serve: Serve) -> list[Tool]:
    """Plain reads and writes, with nothing else declared."""
    return [
        tool(
            serve(spec.name),
            effect="write" if spec.writes else "read",
            name=spec.name,
            description=spec.description,
            parameters=spec.parameters,
        )
        for spec in specs
    ]


def langchain_tools(specs: list[Spec], serve: Serve) -> list[StructuredTool]:
    def adapted(spec: Spec) -> StructuredTool:
        def run(**args: Any) -> Any:
            try:
                return serve(spec.name)(**args)
            except ToolError as error:
                raise ToolException(str(error)) from None

        described = {"name": spec.name, "description": spec.description}
        return StructuredTool(
            func=run, args_schema=spec.parameters, handle_tool_error=True, **described
        )

    return list(map(adapted, specs))


def calling(calls: list[Json], text: str = "") -> AIMessage:
    """A reply with these calls, each a `name` and its `arguments`."""
    made = [{"name": c["name"], "args": c["arguments"], "id": uuid.uuid4().hex} for c in calls]
    return AIMessage(text, tool_calls=made)


def sent_back(messages: list[BaseMessage], calls: list[Json]) -> list[Json]:
    """Those of the last reply's `calls` that Surestep sent back for an invented value."""
    reply = next((m for m in reversed(messages) if isinstance(m, AIMessage)), AIMessage(""))
    results = {m.tool_call_id: m.text for m in messages if isinstance(m, ToolMessage)}
    answered = zip(calls, reply.tool_calls, strict=False)
    return [c for c, made in answered if "came from neither" in results.get(made["id"] or "", "")]
