"""One try at a reply: the request, its stream, and the further requests of a paused turn."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.runnables import RunnableConfig, ensure_config

from surestep.models.blocks import Json, blocks_of, is_hosted
from surestep.models.carry import Trail, prompt_digest
from surestep.models.dialects import dialect_of
from surestep.models.endings import Ending, ending_of
from surestep.models.faults import Fault, after_spending, one_line
from surestep.models.hosted import searches_in
from surestep.models.options import ModelOptions
from surestep.models.prices import bill
from surestep.models.providers import Target
from surestep.models.quirks import Quirk, with_real_names
from surestep.models.replies import as_reply, estimate_usage, with_distinct_ids
from surestep.models.requests import ClientRequest, ModelQuestion, build_request, takes_a_body
from surestep.models.text import AnswerStream
from surestep.state.calls import Reply
from surestep.state.keys import without_keys
from surestep.state.usage import Usage

_MOST_PAUSES = 8


@dataclass
class Exchange:
    client: BaseChatModel
    target: Target
    options: ModelOptions
    quirks: frozenset[Quirk]
    spent: Usage = field(default_factory=Usage)

    async def reply(self, question: ModelQuestion, trail: Trail) -> Reply:
        """A reply that ended well, or that ran out of tokens and says so."""
        config = ensure_config()
        config["run_name"] = question.role
        if not question.speaks:
            config["tags"] = [*config["tags"], "nostream"]
        answer = AnswerStream(question.on_text, question.on_retract)
        request = build_request(self.client, self.target, question, trail, self.quirks)
        try:
            message, ending = await self._whole_turn(question, request, config, answer)
        except Exception:
            answer.abandon()
            raise
        reply = as_reply(message, self.target.name, ending.kind == "cut_off", question.speaks)
        answer.finish(reply.text)
        changes: Json = {"usage": self.spent, "carry": self._carry(reply, question, trail)}
        if question.speaks and _streams(self.client, config):
            changes["stream_id"] = message.id
        if question.hosted and not dialect_of(self.client).reports_tools:
            changes["found"] = reply.found or ""
        reply = reply.model_copy(update=changes)
        if "plain_names" in self.quirks:
            reply = with_real_names(reply, question.tools)
        return with_distinct_ids(reply, question.messages)

    async def _whole_turn(
        self,
        question: ModelQuestion,
        request: ClientRequest,
        config: RunnableConfig,
        answer: AnswerStream,
    ) -> tuple[AIMessage, Ending]:
        """Sends the request, again each time that the provider pauses, and joins the parts."""
        so_far: list[str | Json] = []
        for _ in range(_MOST_PAUSES + 1):
            messages = [*request.messages, *([AIMessage(so_far)] if so_far else [])]
            message = await self._send(
                question, request._replace(messages=messages), config, answer
            )
            self.spent += self._usage(question, request, message)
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
        self,
        question: ModelQuestion,
        request: ClientRequest,
        config: RunnableConfig,
        answer: AnswerStream,
    ) -> AIMessage:
        runnable, messages, arguments = request
        quirks, client, temperature = self.quirks, self.client, self.options.temperature
        streaming = question.on_text or "only_streams" in quirks or _streams(client, config)
        if temperature is not None and not self.target.given and "no_temperature" not in quirks:
            arguments = arguments | {"temperature": temperature if question.speaks else 0}
        if streaming and takes_a_body(client) and "no_stream_options" not in quirks:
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

    def _carry(self, reply: Reply, question: ModelQuestion, trail: Trail) -> Json:
        """The reply's carry, marked with its author and with the prompt that it answered."""
        carry = {} if "no_carry" in self.quirks else dict(reply.carry)
        if "needs_reasoning" in self.quirks and reply.reasoning:
            carry["reasoning"] = True
        if "no_carry" not in self.quirks and (why := trail.withheld(self.quirks)):
            carry["first"] = why
        if not carry:
            return {}
        after = prompt_digest(question.messages, question.tools)
        return carry | {"for": self.target.name, "after": after}

    def _usage(self, question: ModelQuestion, request: ClientRequest, message: AIMessage) -> Usage:
        counts, target = message.usage_metadata, self.target
        if not counts or not counts["input_tokens"]:
            counts = estimate_usage(question.messages, question.tools, message)
        for_an_hour = request.arguments.get("cache_control", {}).get("ttl") == "1h"
        price = target.price(self.options)
        return bill(
            counts, price, target.model, target.provider.url, for_an_hour, searches_in(message)
        )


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
