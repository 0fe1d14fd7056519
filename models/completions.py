"""A LangChain chat model for Chat Completions, read as loosely as endpoints write it.

`ChatOpenAI` keeps to OpenAI's own format: it drops reasoning and signatures that other providers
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
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, SecretStr

from surestep.models.blocks import Json
from surestep.models.faults import ProviderError
from surestep.models.hosted import SOURCES
from surestep.models.http import shared_client
from surestep.models.replies import as_chunk
from surestep.models.text import read_call, written_calls
from surestep.state.base import to_json
from surestep.state.cuts import start_of

_LARGEST_REPLY = 64 * 2**20


class Draft:
    """A reply being put together, from one body or from the events of a stream."""

    def __init__(self) -> None:
        self.begun = False
        self.ending = ""
        self._has_content = False
        self._model = ""
        self._usage: Json = {}
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._sources: dict[str, list[Any]] = {}
        self._details: list[Json] = []
        self._carry: Json = {}
        self._calls: list[Json] = []
        self._open_calls: dict[Any, Json] = {}

    def add(self, event: Json) -> str:
        """Take in a body or an event, and return the text that it adds."""
        choice = (event.get("choices") or [{}])[0]
        failed = event.get("object") == "error" or choice.get("finish_reason") == "error"
        if error := event.get("error") or choice.get("error") or (failed and event):
            self.fail(error)
            return ""
        self._model = event.get("model") or self._model
        self._usage = event.get("usage") or choice.get("usage") or self._usage
        self.ending = choice.get("finish_reason") or self.ending
        self.begun = self.begun or bool(choice)
        delta, whole = choice.get("delta") or {}, choice.get("message") or {}
        # Some endpoints send both. In a stream, `message` then repeats what came before.
        streamed = _says_something(delta) or self._has_content or not whole
        part = delta if streamed else whole
        self._has_content |= _says_something(part)
        self._add_sources(event, part)
        self._add_reasoning(part)
        calls = part.get("tool_calls") or []
        if not calls and any((part.get("function_call") or {}).values()):
            calls = [{"function": part["function_call"]}]
        for call in calls:
            self._add_call(call, streamed)
        self._refusal.append(str(part.get("refusal") or ""))
        self._text.append(self._read(part.get("content")))
        return self._text[-1]

    def fail(self, error: Any) -> None:
        """Raise the error, unless it only rejects a call: the model can mend that itself."""
        fields = error if isinstance(error, dict) else {}
        calls = written_calls(fields.get("failed_generation") or "")
        if fields.get("code") != "tool_use_failed" or not any(call.tool for call in calls):
            status = str(fields.get("status_code") or fields.get("code"))
            known = status.isdigit() and 400 <= int(status) < 600
            raise ProviderError(error, int(status) if known else None)
        self.begun, self.ending = True, "tool_calls"
        for call in calls:
            args = fields["failed_generation"][:1] if call.broken else to_json(call.args)
            self._calls.append({"id": "", "name": call.tool, "args": [args]})

    def message(self) -> AIMessage:
        raw = [call | {"args": "".join(call["args"])} for call in self._calls]
        calls = [read_call(call["name"], call["args"], call["id"]) for call in raw]
        if self._details:
            self._carry.setdefault("message", {})["reasoning_details"] = self._details
        extra = {
            "raw_calls": raw,
            "reasoning_content": "".join(self._reasoning),
            "refusal": "".join(self._refusal),
            "carry": self._carry,
            **self._sources,
        }
        return AIMessage(
            "".join(self._text),
            tool_calls=[
                tool_call(name=c.tool, args=c.args, id=c.id) for c in calls if not c.broken
            ],
            invalid_tool_calls=[
                invalid_tool_call(name=c.tool, id=c.id, error=c.broken) for c in calls if c.broken
            ],
            additional_kwargs={key: value for key, value in extra.items() if value},
            response_metadata={"model_name": self._model, "finish_reason": self.ending},
            usage_metadata=_usage(self._usage),
        )

    def _read(self, content: Any) -> str:
        if isinstance(content, list):
            return "".join(map(self._read, content))
        if not isinstance(content, dict):
            return str(content or "")
        if "thinking" in content:
            self._reasoning.append(self._read(content["thinking"]))
        self._refusal.append(str(content.get("refusal") or ""))
        return self._read(content.get("text"))

    def _add_sources(self, event: Json, part: Json) -> None:
        for name in SOURCES:
            cited = part.get(name) or event.get(name)
            if cited and cited not in self._sources.setdefault(name, []):
                self._sources[name].append(cited)

    def _add_reasoning(self, part: Json) -> None:
        self._reasoning.append(self._read(part.get("reasoning_content") or part.get("reasoning")))
        if part.get("reasoning_content"):
            self._carry["reasoning"] = True
        elif part.get("reasoning"):
            self._carry |= {"reasoning": True, "field": "reasoning"}
        if part.get("extra_content"):
            self._carry.setdefault("message", {})["extra_content"] = part["extra_content"]
        for detail in part.get("reasoning_details") or []:
            last = self._details[-1] if self._details else {}
            if "data" in detail or any(last.get(k) != detail.get(k) for k in ("type", "index")):
                self._details.append(last := {})
            for key, value in detail.items():
                grows = key in ("text", "summary") and last.get(key)
                last[key] = last[key] + (value or "") if grows else value or last.get(key, value)

    def _add_call(self, piece: Json, streamed: bool) -> None:
        function = piece.get("function") or piece.get("custom") or {}
        name, args = function.get("name"), function.get("arguments", function.get("input"))
        args = args if isinstance(args, str) else "" if args is None else to_json(args)
        call = self._open_calls.get(piece.get("index")) if streamed else None
        if call is None or (name and _is_another(call, piece.get("id"), name, args)):
            call = self._open_calls[piece.get("index")] = {"id": "", "name": "", "args": []}
            self._calls.append(call)
        call["id"], call["name"] = call["id"] or piece.get("id") or "", call["name"] or name or ""
        call["args"].append(args)
        if signed := piece.get("extra_content"):
            place = str(len(self._calls) - 1)
            self._carry.setdefault("calls", {})[place] = {"extra_content": signed}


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
        body = {"model": self.model_name, "messages": list(map(_to_wire, messages)), **body}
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


def _to_wire(message: BaseMessage) -> Json:
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": _text(message)}
    if not isinstance(message, AIMessage):
        role = "system" if message.type == "system" else "user"
        if isinstance(message.content, str):
            return {"role": role, "content": message.content}
        return {"role": role, "content": convert_to_openai_messages(message)["content"]}
    extra = message.additional_kwargs
    carry = extra.get("carry", {})
    sent: Json = {"role": "assistant", "content": _text(message), **carry.get("message", {})}
    if "reasoning_content" in extra:
        sent[carry.get("field", "reasoning_content")] = extra["reasoning_content"]
    for place, call in enumerate(message.tool_calls):
        function = {"name": call["name"] or "unnamed", "arguments": to_json(call["args"])}
        signed = carry.get("calls", {}).get(str(place), {})
        written = {"id": call["id"], "type": "function", "function": function, **signed}
        sent.setdefault("tool_calls", []).append(written)
    return sent


def _text(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else message.text


def _says_something(part: Json) -> bool:
    return any(value for key, value in part.items() if key != "role")


def _is_another(call: Json, call_id: str | None, name: str, args: str) -> bool:
    """Whether a piece starts a new call. Endpoints may repeat an index, or the name."""
    if not call["name"]:
        return False
    if name != call["name"] or (call_id and call["id"] and call_id != call["id"]):
        return True
    if args and not args.lstrip().startswith("{"):
        return False
    so_far = "".join(call["args"])
    whole = bool(so_far.strip()) and not read_call(name, so_far).broken
    return whole and bool(args or not call_id)


def _usage(usage: Json) -> UsageMetadata | None:
    read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    if not read:
        return None
    # Gemini and Grok count reasoning in the total only, and bill it as output.
    written = max(written, (usage.get("total_tokens") or 0) - read)
    details = usage.get("prompt_tokens_details") or {}
    names = ("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens")
    cached = details.get("cached_tokens") or next(filter(None, map(usage.get, names)), 0)
    stored = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    stored = stored or details.get("cache_creation_input_tokens") or 0
    return UsageMetadata(
        input_tokens=read,
        output_tokens=written,
        total_tokens=read + written,
        input_token_details={"cache_read": min(cached, read), "cache_creation": stored},
    )
