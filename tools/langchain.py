"""LangChain tools as the fields of a Surestep tool, and the parameters that a host injects."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args, get_origin

from langchain_core.tools import BaseTool, Tool, ToolException
from pydantic import BaseModel, create_model

from surestep.state.errors import ToolError, UsageError
from surestep.tools import schema, signatures

# By name, since this folder does not import LangGraph. A marker's first known class counts.
_SOURCES = {
    "ToolContext": "ctx",
    "ToolRuntime": "runtime",
    "InjectedState": "state",
    "InjectedStore": "store",
    "InjectedToolCallId": "call_id",
    "RunnableConfig": "config",
    "InjectedToolArg": "context",
}
_PACKAGES = ("langchain", "langgraph", "surestep")


class Injected(NamedTuple):
    """A parameter whose value comes from the host."""

    source: str
    marker: Any
    """Such as `ToolRuntime[Shop]` or `InjectedState("cart")`."""
    hint: Any
    required: bool


class Adapted(NamedTuple):
    """A LangChain tool, and a copy that takes validated arguments and hides no error."""

    original: BaseTool
    plain: BaseTool


@dataclass(frozen=True)
class ToolOutput:
    """What a tool returned, in its parts. The model reads only the content."""

    content: Any
    artifact: Any = None
    update: dict[str, Any] = field(default_factory=dict)
    failed: bool = False
    unused: tuple[str, ...] = ()
    """The parts that cannot be acted on, in words."""


def adapt(theirs: BaseTool) -> dict[str, Any]:
    """The fields of a `Tool` that calls a LangChain tool."""
    functions = [getattr(theirs, name, None) for name in ("func", "coroutine")]
    whole, injected = theirs.args_schema, dict[str, Injected]()
    for function in filter(None, [theirs._run, theirs._arun, *functions]):
        with suppress(UsageError):  # A built-in may have no signature.
            injected |= injected_parameters(function)
    if any(map(signatures.is_method, functions)):
        raise UsageError(
            f"{theirs.name} is a method with no instance. Put Surestep's @tool on the method, or "
            "make the LangChain tool of a bound one."
        )
    # LangChain passes the config by itself.
    injected = {name: each for name, each in injected.items() if each.source != "config"}
    for name, info in getattr(whole, "model_fields", {}).items():
        hint = info.rebuild_annotation()
        if wanted := _injected(hint, hint, info.is_required()):
            injected[name] = wanted
    # With these set, a failure would come back as ordinary text and be recorded as done.
    changes: dict[str, Any] = {"handle_tool_error": False, "handle_validation_error": False}
    parameters, is_validated = _parameters(theirs, injected)
    changes |= {"args_schema": {}} if is_validated else {}
    has_artifact = theirs.response_format == "content_and_artifact"
    adapted = Adapted(theirs, theirs.model_copy(update=changes))
    vars(adapted.plain)["_injected_args_keys"] = frozenset(injected)  # Left out of its traces.
    theirs = adapted.plain.model_copy(update={"response_format": "content"})
    is_async = getattr(theirs, "coroutine", None) or (
        not hasattr(theirs, "coroutine") and type(theirs)._arun is not BaseTool._arun
    )

    def in_parts(value: Any) -> Any:
        is_pair = isinstance(value, tuple) and len(value) == 2
        return ToolOutput(*value) if has_artifact and is_pair else value

    def run(**args: Any) -> Any:
        try:
            return in_parts(theirs.invoke(args))
        except ToolException as error:
            raise ToolError(str(error)) from error

    async def arun(**args: Any) -> Any:
        try:
            return in_parts(await theirs.ainvoke(args))
        except ToolException as error:
            raise ToolError(str(error)) from error

    bound = {name for function in functions for name in signatures.bound_keywords(function)}
    if offered := bound & set(parameters.names):
        raise UsageError(
            f"{theirs.name} binds `{min(offered)}` with functools.partial, but its schema lets the "
            "model set it. Leave it out of args_schema, or give the partial to Surestep's tool()."
        )
    return {
        "function": arun if is_async else run,
        "name": theirs.name,
        "description": theirs.description,
        "parameters": parameters,
        "injected": injected,
        "adapted": adapted,
    }


def injected_parameters(function: Callable[..., Any]) -> dict[str, Injected]:
    """The parameters of a function whose annotations leave them to the host."""
    found = {}
    for name, parameter in signatures.open_parameters(function).items():
        hint = parameter.annotation
        with suppress(UsageError):  # It may be one that no call has to give.
            hint = signatures.hint_of(function, hint)
        if wanted := _injected(hint, hint, parameter.default is parameter.empty):
            found[name] = wanted
    return found


def _parameters(theirs: BaseTool, injected: dict[str, Injected]) -> tuple[schema.Parameters, bool]:
    """What a call may set, and whether that check is all that LangChain's own would do."""
    shape, whole = theirs.tool_call_schema, theirs.args_schema
    if isinstance(theirs, Tool) and whole is None:  # It takes one text, whatever its shape says.
        shape = {"properties": theirs.args, "required": list(theirs.args)}
    if isinstance(shape, dict) or not issubclass(shape, BaseModel):
        given = shape if isinstance(shape, dict) else shape.schema()
        return schema.from_json_schema(schema.mended(given, theirs.name), hidden=injected), False
    if injected.keys() & shape.model_fields.keys():
        fields: dict[str, Any] = {n: (f.annotation, f) for n, f in shape.model_fields.items()}
        shape = create_model(theirs.name, **{n: f for n, f in fields.items() if n not in injected})
    if not (isinstance(whole, type) and issubclass(whole, BaseModel) and whole.model_fields):
        return schema.from_model(shape), bool(injected)
    # Its validators run here, before a person sees the values, and not again in LangChain.
    needed = (name for name, info in whole.model_fields.items() if info.is_required())
    absent: dict[str, Any] = {name: (Any, None) for name in needed if name in injected}
    whole = create_model(whole.__name__, __base__=whole, **absent) if absent else whole
    return schema.from_model(whole, shape), True


def _injected(hint: Any, part: Any, required: bool) -> Injected | None:
    """What a part of an annotation says to inject, at any depth of `Annotated` and unions."""
    kind = get_origin(part) or part
    for base in (kind if isinstance(kind, type) else type(kind)).__mro__:
        if base.__name__ in _SOURCES and base.__module__.startswith(_PACKAGES):
            return Injected(_SOURCES[base.__name__], part, hint, required)
    return next(filter(None, (_injected(hint, each, required) for each in get_args(part))), None)
