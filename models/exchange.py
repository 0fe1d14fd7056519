"""From a question to what a client is called with, and from there to a reply."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from surestep.models.blocks import Json, blocks_of, is_hosted
from surestep.models.carry import Trail, prompt_digest
from surestep.models.dialects import CLAUDE, dialect_of, settings_of
from surestep.models.faults import Fault, after_spending, one_line
from surestep.models.hosted import searches_in
from surestep.models.options import ModelOptions
from surestep.models.prices import bill
from surestep.models.providers import Target
from surestep.models.quirks import Quirk, reshape, with_plain_names, with_real_names
from surestep.models.replies import Ending, as_reply, ending_of, estimate_usage, with_distinct_ids
from surestep.models.scripted import ScriptedModel
from surestep.models.text import AnswerStream
from surestep.state.calls import Reply, Role
from surestep.state.errors import ModelError
from surestep.state.keys import without_keys
from surestep.state.usage import Usage

_MOST_PAUSES = 8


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
    is_wrapped: bool = False
    """The agent's turn comes inside JSON, which a server's clients are not to see."""


class ClientRequest(NamedTuple):
    runnable: Runnable[Any, AIMessage]
    messages: Sequence[BaseMessage]
    arguments: Json


@dataclass
class Exchange:
    """One try at a reply: the request, its stream, and the further requests of a paused turn."""

    client: BaseChatModel
    target: Target
    options: ModelOptions
    quirks: frozenset[Quirk]
    question: ModelQuestion
    trail: Trail
    spent: Usage = field(default_factory=Usage)

    async def reply(self) -> Reply:
        """A reply that ended well, or that ran out of tokens and says so."""
        question, config = self.question, ensure_config()
        config["run_name"] = question.role
        if not question.speaks or question.is_wrapped:
            config["tags"] = [*config["tags"], "nostream"]
        answer = AnswerStream(question.on_text, question.on_retract)
        try:
            message, ending = await self._whole_turn(config, answer)
        except Exception:
            answer.abandon()
            raise
        reply = as_reply(message, self.target.name, ending.kind == "cut_off", question.speaks)
        answer.finish(reply.text)
        changes: Json = {"usage": self.spent, "carry": self._carry(reply)}
        if question.speaks and not question.is_wrapped and _streams(self.client, config):
            changes["stream_id"] = message.id
        if question.hosted and not dialect_of(self.client).reports_tools:
            changes["found"] = reply.found or ""
        reply = reply.model_copy(update=changes)
        if "plain_names" in self.quirks:
            reply = with_real_names(reply, question.tools)
        return with_distinct_ids(reply, question.messages)

    async def _whole_turn(
        self, config: RunnableConfig, answer: AnswerStream
    ) -> tuple[AIMessage, Ending]:
        """Sends the request, again each time that the provider pauses, and joins the parts."""
        request = _build_request(self.client, self.target, self.question, self.trail, self.quirks)
        so_far: list[str | Json] = []
        for _ in range(_MOST_PAUSES + 1):
            messages = [*request.messages, *([AIMessage(so_far)] if so_far else [])]
            message = await self._send(request._replace(messages=messages), config, answer)
            self.spent += self._usage(request, message)
            ending = ending_of(message, dialect_of(self.client).states_ending)
            if so_far:
                message = message.model_copy(update={"content": [*so_far, *blocks_of(message)]})
            if ending.kind in ("whole", "cut_off"):
                return message, ending
            if ending.kind != "paused":
                raise self._fault(ending)
            so_far = [*blocks_of(message)]
        why = f"{self.target.name} had not finished its turn after {_MOST_PAUSES} pauses."
        raise after_spending(self.spent, why, "nonsense")

    async def _send(
        self, request: ClientRequest, config: RunnableConfig, answer: AnswerStream
    ) -> AIMessage:
        runnable, messages, arguments = request
        quirks, client, temperature = self.quirks, self.client, self.options.temperature
        streaming = self.question.on_text or "only_streams" in quirks or _streams(client, config)
        if temperature is not None and not self.target.given and "no_temperature" not in quirks:
            arguments = arguments | {"temperature": temperature if self.question.speaks else 0}
        if streaming and _takes_a_body(client) and "no_stream_options" not in quirks:
            arguments = arguments | {"stream_options": {"include_usage": True}}
        seconds = self.options.timeout or self.target.provider.timeout
        try:
            async with asyncio.timeout(seconds) as clock:
                if streaming:
                    return await _collect(runnable.astream(messages, config, **arguments), answer)
                return await runnable.ainvoke(messages, config, **arguments)
        except TimeoutError:
            if clock.expired():
                raise TimeoutError(f"no reply within {seconds:g} seconds") from None
            raise

    def _fault(self, ending: Ending) -> Fault:
        name, words = self.target.name, one_line(without_keys(ending.words))
        if ending.kind == "broken":
            fault = after_spending(
                self.spent, f"{name} broke off its reply ({words}).", "unreachable"
            )
            fault.wait = 0
            return fault
        why = f"{name} declined to answer: {words}."
        if ending.kind == "blocked":
            why = f"{name} withheld its reply: the provider's content filter stopped it ({words})."
        return after_spending(self.spent, why, "refused")

    def _carry(self, reply: Reply) -> Json:
        """The reply's carry, marked with its author and with the prompt that it answered."""
        carry = {} if "no_carry" in self.quirks else dict(reply.carry)
        if "needs_reasoning" in self.quirks and reply.reasoning:
            carry["reasoning"] = True
        if "no_carry" not in self.quirks and (why := self.trail.withheld(self.quirks)):
            carry["first"] = why
        if not carry:
            return {}
        after = prompt_digest(self.question.messages, self.question.tools)
        return carry | {"for": self.target.name, "after": after}

    def _usage(self, request: ClientRequest, message: AIMessage) -> Usage:
        for_an_hour = request.arguments.get("cache_control", {}).get("ttl") == "1h"
        return usage_of(message, self.question, self.target, self.options, for_an_hour)


def usage_of(
    message: AIMessage,
    question: ModelQuestion,
    target: Target,
    options: ModelOptions,
    for_an_hour: bool = False,
) -> Usage:
    """What a reply took, by the provider's count or else by an estimate."""
    if not (counts := message.usage_metadata) or not counts["input_tokens"]:
        counts = estimate_usage(question.messages, question.tools, message)
    price, url = target.price(options), target.provider.url
    return bill(counts, price, target.model, url, for_an_hour, searches_in(message))


def _build_request(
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
        arguments |= {} if question.speaks else target.provider.structured_body
    if question.speaks:
        arguments |= dialect.for_turns(settings, quirks)
    if question.speaks and "no_cache_control" not in quirks:
        cache = settings.get("cache_control") or {"type": "ephemeral"}
        if dialect is CLAUDE:
            messages = _with_system_cached(messages, cache)
        if dialect is CLAUDE or _takes_a_body(client):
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
    if _takes_a_body(client):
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


def _takes_a_body(client: BaseChatModel) -> bool:
    """Whether it is our own client, which puts its arguments into the request as they are."""
    return type(client).__module__ == "surestep.models.completions"


def _with_system_cached(messages: list[BaseMessage], cache: Json) -> list[BaseMessage]:
    """Marks the tools and system text apart, so that they are served after a fold too."""
    if not messages or messages[0].type != "system" or not messages[0].text:
        return messages
    block = {"type": "text", "text": messages[0].text, "cache_control": cache}
    return [messages[0].model_copy(update={"content": [block]}), *messages[1:]]


def _streams(client: BaseChatModel, config: RunnableConfig) -> bool:
    """Whether LangChain would stream unasked. It would then complete cut-off arguments unseen."""
    callbacks = config.get("callbacks") or []
    handlers = callbacks if isinstance(callbacks, list) else callbacks.handlers
    watched = any(hasattr(handler, "tap_output_aiter") for handler in handlers)
    return watched or getattr(client, "streaming", False) is True


async def _collect(stream: AsyncIterator[AIMessage], answer: AnswerStream) -> AIMessage:
    chunks: list[AIMessageChunk] = []
    async for chunk in stream:
        chunks.append(cast(AIMessageChunk, chunk))
        for block in blocks_of(chunk):
            if block.get("phase") == "final_answer":
                answer.abandon()
            elif is_hosted(block):
                answer.end_paragraph()
        answer.feed(chunk.text)
    return cast(AIMessage, chunks[0] + chunks[1:] if chunks[1:] else chunks[0])
