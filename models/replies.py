"""From a LangChain message to a `Reply` and how it ended, and back."""

import re
import secrets
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call, tool_call_chunk

from surestep.models.blocks import answer_in, blocks_of
from surestep.models.carry import carry_of
from surestep.models.hosted import found_in
from surestep.models.text import mend_halves, read_call, split_calls, split_reasoning
from surestep.state.attachments import attachments_of
from surestep.state.base import to_json
from surestep.state.calls import Reply
from surestep.state.tokens import count_tokens

_TOKENS_AROUND_A_MESSAGE = 4
TOKENS_AN_ATTACHMENT = 1_500
Kind = Literal["whole", "cut_off", "paused", "refused", "blocked", "broken"]

_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_KINDS: dict[Kind, str] = {
    # A server may state its ending in several chunks, which LangChain then joins.
    "whole": r"^(stop(ped|_sequence|_word|_token)?|eo[st](_token)?|end(_turn|_of_(turn|text))?"
    r"|tool_(calls?|use)|function_call|completed?|finish(ed)?|normal|success)+$",
    "cut_off": r"length|max_(\w+_)?tokens|token_limit|context_(window_)?exceeded|^incomplete$",
    "paused": r"^pause_turn$",
    "refused": r"refusal",
    "blocked": r"filter|sensitive|safety|recitation|prohibited|block|spii|guardrail|toxic",
}


def as_reply(message: AIMessage, name: str, cut_off: bool, calls_in_text: bool) -> Reply:
    """What the model called `name` said."""
    metadata, found = message.response_metadata, found_in(message)
    thought, text = split_reasoning(mend_halves(answer_in(message)))
    text, written = split_calls(text) if calls_in_text else (text, [])
    calls = [read_call(*raw) for raw in _raw_calls(message)]
    parsed = [(call.tool, call.args) for call in calls]
    calls += [call for call in written if (call.tool, call.args) not in parsed]
    if cut_off and calls:
        # Some servers close the brackets of a call that was cut off, so parsing proves nothing.
        why = "The reply was cut off before the arguments ended."
        calls[-1] = calls[-1].model_copy(update={"args": {}, "broken": why})
    return Reply(
        text=text,
        reasoning=mend_halves(_reasoning(message)) or thought,
        calls=tuple(calls),
        cut_off=cut_off,
        carry=carry_of(message, [call.id for call in calls]),
        found=found and mend_halves(found),
        model=metadata.get("model_name") or metadata.get("model") or name,
    )


def with_distinct_ids(reply: Reply, history: Sequence[BaseMessage]) -> Reply:
    """Gives new ids to calls whose own are empty or repeated, which providers would refuse."""
    if not reply.calls:
        return reply
    earlier = (message for message in history if isinstance(message, AIMessage))
    taken = {"", *(call["id"] for message in earlier for call in message.tool_calls)}
    calls = []
    for call in reply.calls:
        if call.id in taken:
            call = call.model_copy(update={"id": f"call_{secrets.token_hex(8)}"})
        taken.add(call.id)
        calls.append(call)
    return reply.model_copy(update={"calls": tuple(calls)})


def as_message(reply: Reply) -> AIMessage:
    """The reply as history for later calls. A broken call stays, to pair with its result."""
    extra = {"reasoning_content": reply.reasoning, "carry": reply.carry}
    return AIMessage(
        reply.text,
        tool_calls=[tool_call(name=call.tool, args=call.args, id=call.id) for call in reply.calls],
        additional_kwargs={key: value for key, value in extra.items() if value},
    )


def as_chunk(message: AIMessage) -> AIMessageChunk:
    """All of a message but its text, as the chunk that ends a stream."""
    calls = [
        tool_call_chunk(name=name, args=args if isinstance(args, str) else to_json(args), id=key)
        for name, args, key in _raw_calls(message)
    ]
    return AIMessageChunk(
        content="",
        tool_call_chunks=calls,
        additional_kwargs=message.additional_kwargs,
        response_metadata=message.response_metadata,
        usage_metadata=message.usage_metadata,
        chunk_position="last",
    )


def estimate_usage(
    messages: Sequence[BaseMessage], tools: Sequence[dict[str, Any]], reply: AIMessage
) -> UsageMetadata:
    """Estimates the tokens of a model that reports none, so that a token budget still holds."""
    read = sum(map(message_tokens, messages)) + (count_tokens(to_json(tools)) if tools else 0)
    written = message_tokens(reply) + count_tokens(_reasoning(reply))
    return UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)


def message_tokens(message: BaseMessage) -> int:
    calls = _raw_calls(message) if isinstance(message, AIMessage) else None
    around = _TOKENS_AROUND_A_MESSAGE + TOKENS_AN_ATTACHMENT * len(attachments_of(message))
    return around + count_tokens(message.text + (to_json(calls) if calls else ""))


def _raw_calls(message: AIMessage) -> list[tuple[str | None, Any, str | None]]:
    """Calls as the model wrote them. A chunk's `tool_calls` would complete cut-off arguments."""
    calls: Sequence[Any] = (
        message.additional_kwargs.get("raw_calls")
        or vars(message).get("tool_call_chunks")
        or [*message.tool_calls, *message.invalid_tool_calls]
    )
    return [(call.get("name"), call.get("args"), call.get("id")) for call in calls]


def _reasoning(message: AIMessage) -> str:
    if isinstance(message.content, str):
        return str(message.additional_kwargs.get("reasoning_content") or "")
    blocks = message.content_blocks
    return "".join(block.get("reasoning", "") for block in blocks if block["type"] == "reasoning")


class Ending(NamedTuple):
    kind: Kind
    """`paused`: the model goes on if it is sent its own reply. `broken`: any unknown ending."""
    words: str = ""
    """The provider's name for it, or the model's own words if it refused."""


def ending_of(message: AIMessage, always_stated: bool) -> Ending:
    """How a reply ended. `always_stated`: this API names an ending for every finished one."""
    metadata, stated = message.response_metadata, _stated(message)
    if words := _refusal(message):
        return Ending("refused", words)
    if not stated and always_stated:
        return Ending("broken", "no ending was sent")
    known = (kind for kind, sign in _KINDS.items() if re.search(sign, stated.lower()))
    normalized = metadata.get("normalized_finish_reason")
    is_normal = not stated or normalized in ("stop", "tool_call")
    kind: Kind = next(known, "whole" if is_normal else "broken")
    if kind == "refused" or (kind == "whole" and normalized == "refusal"):
        return Ending("refused", message.text or "it gave no reason")
    if kind == "whole" and _is_only_commentary(message):
        return Ending("paused")
    return Ending(kind, ": ".join(filter(None, [stated, metadata.get("finish_message")])))


def _stated(message: AIMessage) -> str:
    metadata = message.response_metadata
    if blocked := (metadata.get("prompt_feedback") or {}).get("block_reason"):
        return f"prompt blocked, {getattr(blocked, 'name', blocked)}"
    why_incomplete = (metadata.get("incomplete_details") or {}).get("reason")
    stated = str(why_incomplete or next(filter(None, map(metadata.get, _FIELDS)), ""))
    return "" if stated.lower() in ("null", "none") else stated


def _refusal(message: AIMessage) -> str:
    details = message.response_metadata.get("stop_details") or {}
    parts = [
        message.additional_kwargs.get("refusal"),
        details.get("type") == "refusal" and details.get("explanation"),
        *(block.get("refusal") for block in blocks_of(message)),
    ]
    return " ".join(str(part) for part in parts if part)


def _is_only_commentary(message: AIMessage) -> bool:
    """Whether all of its text is marked as said on the way, and so is not the answer."""
    phases = {block.get("phase") for block in blocks_of(message) if block.get("text")}
    return phases == {"commentary"} and not (message.tool_calls or message.invalid_tool_calls)
