"""One model, called with patience: timeouts, retries, a rate limit and a memory for quirks."""

import asyncio
import logging
import random
import threading
import time
from dataclasses import replace
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel

from surestep.models.blocks import Json
from surestep.models.carry import Trail, trail_in
from surestep.models.dialects import dialect_of, known_quirks
from surestep.models.exchange import Exchange, ModelQuestion
from surestep.models.faults import Fault, diagnose, one_line, window_in
from surestep.models.names import retirement
from surestep.models.options import ModelOptions
from surestep.models.prices import listing
from surestep.models.providers import Target
from surestep.models.quirks import Quirk, Remedies
from surestep.state.calls import Reply
from surestep.state.errors import ModelError
from surestep.state.images import shows_images
from surestep.state.usage import Usage

CAUTIOUS_WINDOW = 16_384
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0
_OUTAGE = 30.0
"""Seconds for which a model that could not be reached is tried last."""
_WITHOUT_REASONING = "%s calls tools with reasoning off, since its address has no Responses API."
_log = logging.getLogger("surestep")


class Model:
    """Holds the client, and what has been learned about the endpoint."""

    def __init__(self, target: Target, options: ModelOptions) -> None:
        self.name, self.target = target.name, target
        self.quirks: set[Quirk] = set(target.provider.quirks)
        self._options = options
        self._clients: dict[bool, BaseChatModel] = {}
        """By whether it is for the Responses API."""
        self._next_start, self._lock = 0.0, threading.Lock()
        self._down_until = 0.0
        self._stated_window: int | None = None
        self._retirement = retirement(target.model)

    def priced(self) -> bool:
        target = self.target
        return bool(target.price(self._options) or listing(target.model, target.provider.url))

    def window(self) -> int:
        provider = self.target.provider
        if known := self._options.window or self._stated_window:
            return known
        if provider.free or (self.target.given and provider.window):
            return provider.window or CAUTIOUS_WINDOW
        found = listing(self.target.model, provider.url)
        return (found and found[1].context_window) or provider.window or CAUTIOUS_WINDOW

    def is_down(self) -> bool:
        return time.monotonic() < self._down_until

    async def takes(self, schema: Json) -> bool:
        """Whether the provider can be asked to hold a reply to this schema."""
        client = await self._client()
        return "no_json_schema" not in self.quirks and dialect_of(client).takes(schema)

    async def ask(self, question: ModelQuestion) -> Reply:
        """Gets a reply. A refused try is repeated in another form, which is kept if it helps."""
        await self._client()
        if question.speaks and self.target.wrapping.tools:
            bound = (tool for tool in self.target.wrapping.tools if tool not in question.hosted)
            question = replace(question, hosted=[*question.hosted, *bound])
        trail = trail_in(question.messages, question.tools, self.name)
        known = set(self.quirks)
        if question.hosted:
            known.add("needs_responses")  # OpenAI runs its tools there alone.
        has_images = any(map(shows_images, question.messages))
        remedies = Remedies(known, trail, question.must_call, has_images)
        failures, spent = 0, Usage()
        while True:
            try:
                reply = await self._try(question, trail, remedies.quirks)
            except Fault as fault:
                spent = fault.usage = spent + fault.usage
                if remedies.find(fault):
                    continue
                if fault.kind == "refused" and fault.status and remedies.unexplained:
                    raise remedies.unexplained from None
                await asyncio.sleep(self._pause_after(fault, question, failures))
                failures += 1
            else:
                if "no_reasoning" in remedies.learned:
                    _log.warning(_WITHOUT_REASONING, self.name)
                self.quirks |= remedies.learned
                self._down_until = 0.0
                return reply.model_copy(update={"usage": spent + reply.usage})

    def _pause_after(self, fault: Fault, question: ModelQuestion, failures: int) -> float:
        """Seconds until the next try. Raises the fault if there is to be none."""
        if fault.kind == "overflow":
            self._stated_window = window_in(fault.said) or self._stated_window
        if fault.kind != "unreachable" or (question.schema is not None and fault.blames_schema):
            raise fault
        if self.target.provider.free and not self.target.provider.url:
            self._clients.clear()  # A local server that died is started again.
        if failures >= self._options.retries or fault.wait is None or fault.wait > _LONGEST_WAIT:
            self._down_until = time.monotonic() + _OUTAGE
            raise fault
        return fault.wait or min(_FIRST_WAIT * 2**failures, 8) * random.uniform(0.75, 1.25)

    async def _try(self, question: ModelQuestion, trail: Trail, quirks: frozenset[Quirk]) -> Reply:
        client = await self._client(quirks & {"needs_responses", "no_responses"})
        await self._wait_for_turn()
        exchange = Exchange(client, self.target, self._options, quirks, question, trail)
        try:
            return await exchange.reply()
        except ModelError:
            raise
        except Exception as error:
            fault = self._diagnose(error)
            fault.usage = exchange.spent
            raise fault from None

    async def _client(self, route: frozenset[Quirk] = frozenset()) -> BaseChatModel:
        """The client, set to the API that the quirks in `route` call for."""
        ends = self._retirement
        if ends and self.target.is_at(ends.provider) and not self._clients:
            _log.warning("%s", ends.notice(self.target.model))
        if ends and self.target.is_at(ends.provider) and ends.has_come():
            raise ModelError(ends.notice(self.target.model), "setup")
        responses = route == {"needs_responses"}
        apart = responses and self.target.connect_to_responses is not None
        client = self._clients.get(apart) or await asyncio.to_thread(self._connect, apart)
        if route and hasattr(client, "use_responses_api"):
            return client.model_copy(update={"use_responses_api": responses})
        return client

    def _connect(self, responses: bool) -> BaseChatModel:
        target = self.target
        try:
            client = ((responses and target.connect_to_responses) or target.connect)()
        except ModelError:
            raise
        except Exception as error:
            why = one_line(self._diagnose(error).said)
            raise ModelError(f"Cannot set up {self.name}: {why}.", "setup") from None
        if client.output_version in ("v0", "v1"):  # Blocks are kept in the provider's own form.
            client = client.model_copy(update={"output_version": None})
        bound = target.wrapping.arguments
        self.quirks |= known_quirks(client, target.model, target.provider.url, bound)
        self._clients[responses] = client
        self.priced()
        return client

    async def _wait_for_turn(self) -> None:
        if rate := self._options.requests_per_second:
            with self._lock:
                start = max(self._next_start, time.monotonic())
                self._next_start = start + 1 / rate
            await asyncio.sleep(start - time.monotonic())

    def _diagnose(self, error: Exception) -> Fault:
        provider, ends = self.target.provider, self._retirement
        host = urlsplit(provider.url).netloc.rpartition("@")[2]
        key_name = f"{provider.prefix.upper()}_API_KEY" if provider.prefix else "the API key"
        place, key = host and f" at {host}", self.target.key
        fault = diagnose(error, self.name, place, key_name, key, provider.throttle)
        if ends and ends.has_come() and fault.misses_model:
            fault.args = (f"{fault} {ends.notice(self.target.model)}",)
        return fault
