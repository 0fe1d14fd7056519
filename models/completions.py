"""A LangChain chat model for endpoints that are only nearly compatible with OpenAI's.

`ChatOpenAI` keeps to the official format: it drops reasoning and signatures that other providers
need back, and fails on several shapes that they send.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import cached_property
from typing import Any

import httpx2
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, SecretStr

from surestep.models.blocks import Json
from surestep.models.faults import ProviderError
from surestep.models.http import shared_client
from surestep.models.replies import as_chunk
from surestep.models.wire import Draft, to_wire
from surestep.state.base import to_json
from surestep.state.cuts import start_of

_LARGEST_REPLY = 64 * 2**20


class ChatCompletions(BaseChatModel):
    """A Chat Completions client. A call's keyword arguments go into the body as they are."""

    model_name: str
    base_url: str = Field(exclude=True, repr=False)
    api_key: SecretStr = Field(exclude=True, repr=False)
    client: httpx2.AsyncClient = Field(default_factory=shared_client, exclude=True, repr=False)

    @property
    def _llm_type(self) -> str:
        return "chat-completions"

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **body: Any
    ) -> ChatResult:
        return asyncio.run(self._agenerate(messages, **body))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **body: Any
    ) -> ChatResult:
        draft = Draft()
        async for _ in self._exchange(messages, body, draft):
            pass
        return ChatResult(generations=[ChatGeneration(message=draft.message())])

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **body: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        draft = Draft()
        async for text in self._exchange(messages, body | {"stream": True}, draft):
            if text:
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))
        yield ChatGenerationChunk(message=as_chunk(draft.message()))

    async def _exchange(
        self, messages: list[BaseMessage], body: Json, draft: Draft
    ) -> AsyncIterator[str]:
        """Fill the draft from a stream or from one body, whichever comes, and yield its text."""
        response = await self.client.send(self._request(messages, body), stream=True)
        async with aclosing(response):
            streamed = done = False
            other: list[bytes] = []
            async for line in _lines(response):
                if not (response.is_success and line.startswith(b"data:")):
                    other.append(line)
                elif (data := line[5:].strip()) == b"[DONE]":
                    done = True
                elif data:
                    streamed = True
                    yield _add(draft, _parse(data))
        if not streamed:
            yield _add_whole(draft, _parse(b"\n".join(other)), response)
        elif not (draft.begun and (done or draft.ending)):
            raise ConnectionError("the stream ended before the reply did")

    def _request(self, messages: list[BaseMessage], body: Json) -> httpx2.Request:
        headers = {"Content-Type": "application/json"}
        if key := self.api_key.get_secret_value():
            headers["Authorization"] = f"Bearer {key}"
        body = {"model": self.model_name, "messages": list(map(to_wire, messages)), **body}
        content = to_json(body).encode("utf-8", "replace")
        return self.client.build_request("POST", self._url, content=content, headers=headers)

    @cached_property
    def _url(self) -> httpx2.URL:
        url = httpx2.URL(self.base_url)
        path = url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        return url.copy_with(path=path)


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """A response's lines, as bytes: text also splits at U+2028, which JSON strings may hold."""
    size, begun = 0, list[bytes]()
    async for piece in response.aiter_bytes():
        if (size := size + len(piece)) > _LARGEST_REPLY:
            raise ProviderError(f"the reply is over {_LARGEST_REPLY // 2**20} MB")
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end])
            begun.clear()
        begun.append(rest)
    yield b"".join(begun)


def _parse(data: bytes) -> Any:
    text = data.decode("utf-8-sig", "replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()


def _add(draft: Draft, event: Any) -> str:
    try:
        return draft.add(event)
    except (AttributeError, LookupError, TypeError):
        raise ConnectionError(f"the reply is garbled: {start_of(str(event), 80)}") from None


def _add_whole(draft: Draft, body: Any, response: httpx2.Response) -> str:
    error = body.get("error") if isinstance(body, dict) else None
    if not response.is_success:
        try:
            draft.fail(error)
        except ProviderError:
            raise ProviderError(
                body or response.reason_phrase, response.status_code, response.headers
            ) from None
        return ""
    if not body:
        raise ConnectionError("the reply is empty")
    text = _add(draft, body) if isinstance(body, dict) else ""
    if not draft.begun:
        raise ProviderError(
            f"not a chat completion, so check the base URL: {start_of(str(body), 120)}"
        )
    return text
