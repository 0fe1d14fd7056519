"""From a question to what a client is called with."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable

from surestep.models.blocks import Json
from surestep.models.carry import Trail
from surestep.models.dialects import CLAUDE, dialect_of, settings_of
from surestep.models.providers import Target
from surestep.models.quirks import Quirk, reshape, with_plain_names
from surestep.models.scripted import ScriptedModel
from surestep.state.calls import Role
from surestep.state.errors import ModelError


@dataclass(frozen=True)
class ModelQuestion:
    """What one call puts to a model."""

    role: Role
    messages: Sequence[BaseMessage]
    tools: Sequence[Json] = ()
    on_text: Callable[[str], None] | None = None
    schema: Json | None = None
    """Sent in the provider's schema mode."""
    speaks: bool = False
    """The reply is the agent's own turn: a server's clients see it, and its text may hold calls."""
    must_call: bool = False
    """The reply is held to a call of one of `tools`, where the server can do that."""
    on_retract: Callable[[], None] | None = None
    """Called when the text that `on_text` was given so far is void."""
    hosted: Sequence[Json] = ()
    """Tools that the provider runs."""


class ClientRequest(NamedTuple):
    runnable: Runnable[Any, AIMessage]
    messages: Sequence[BaseMessage]
    arguments: Json


def build_request(
    client: BaseChatModel, target: Target, question: ModelQuestion, trail: Trail, quirks: Set[Quirk]
) -> ClientRequest:
    """The question in the form that this client and its endpoint take."""
    bound, dialect = target.wrapping.arguments, dialect_of(client)
    if isinstance(client, ScriptedModel):
        script = {"role": question.role, "tools": list(question.tools)}
        return ClientRequest(target.wrapping.around(client), question.messages, script)
    carried = () if trail.withheld(quirks) else trail.carries
    messages = reshape(question.messages, target.name, quirks, carried)
    settings, arguments = settings_of(client, bound), target.provider.body | bound
    if question.schema is not None and dialect.schema:
        arguments |= dialect.schema(question.role, question.schema)
        arguments |= target.provider.structured_body
    if question.speaks:
        arguments |= dialect.for_turns(settings, quirks)
    if question.speaks and "no_cache_control" not in quirks:
        cache = settings.get("cache_control") or {"type": "ephemeral"}
        if dialect is CLAUDE:
            messages = _with_system_cached(messages, cache)
        if dialect is CLAUDE or takes_a_body(client):
            arguments["cache_control"] = cache
    if question.tools and question.hosted:
        arguments = (dialect.for_mixed_tools or {}) | arguments
    if question.tools and "no_reasoning" in quirks:
        arguments["reasoning_effort"] = "none"
    if not question.tools:
        arguments.pop("tool_choice", None)
        arguments.pop("parallel_tool_calls", None)
    runnable, arguments = _with_tools(client, target.name, question, quirks, arguments)
    return ClientRequest(target.wrapping.around(runnable), messages, arguments)


def _with_tools(
    client: BaseChatModel, name: str, question: ModelQuestion, quirks: Set[Quirk], arguments: Json
) -> tuple[Runnable[Any, AIMessage], Json]:
    own = with_plain_names(question.tools) if "plain_names" in quirks else question.tools
    forced = question.must_call and own and "no_forced_call" not in quirks
    if not (tools := [*own, *question.hosted]):
        return client, arguments
    if takes_a_body(client):
        return client, arguments | {"tools": tools} | (
            {"tool_choice": "required"} if forced else {}
        )
    try:
        if not forced:
            return client.bind_tools(tools), arguments
        arguments.pop("tool_choice", None)
        return client.bind_tools(tools, tool_choice="any"), arguments
    except NotImplementedError:
        raise ModelError(f"{name} cannot call tools: use another.", "setup") from None


def takes_a_body(client: BaseChatModel) -> bool:
    """Whether it is our own client, which puts its arguments into the request as they are."""
    return type(client).__module__ == "surestep.models.completions"


def _with_system_cached(messages: list[BaseMessage], cache: Json) -> list[BaseMessage]:
    """Marks the tools and system text apart, so that they are served after a fold too."""
    if not messages or messages[0].type != "system" or not messages[0].text:
        return messages
    block = {"type": "text", "text": messages[0].text, "cache_control": cache}
    return [messages[0].model_copy(update={"content": [block]}), *messages[1:]]
