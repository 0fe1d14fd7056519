"""What a reply carries back to the model that wrote it: reasoning, signatures and phases.

The keys of `Reply.carry`:

    for         The model that wrote it. No other is sent any of this.
    blocks      The content, in order.
    signatures  Gemini's, by the place of the call.
    reasoning   The reasoning goes back as text, in `field` or else in `reasoning_content`.
    message     Fields of a Chat Completions message, and in `calls` those of its calls.
    after       A digest of the prompt that it answered.
    first       Why earlier replies went without their carry. They go without it from then on.
"""

from collections.abc import Iterator, Sequence, Set
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from pydantic_core import to_jsonable_python

from surestep.models.blocks import CALLS, Json, blocks_of
from surestep.state.base import digest, to_json

_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_OF_A_CALL = ("name", "call_id", "input", "partial_json", "arguments")


class Trail(NamedTuple):
    """The replies in a prompt that carry something for one model."""

    carries: dict[int, Json]
    """By place in the prompt. Those that were given up earlier are left out."""
    changed: bool
    """The system text, the tools or a message has changed since the last of them."""

    @property
    def has_blocks(self) -> bool:
        return any("blocks" in carry for carry in self.carries.values())

    @property
    def follows_a_refusal(self) -> bool:
        """It is only the reply that came once the earlier ones had been refused."""
        return [carry.get("first") for carry in self.carries.values()] == ["refused"]

    def withheld(self, quirks: Set[str]) -> str:
        """Why none of it goes back, if that is so."""
        if self.carries and quirks & {"afresh", "no_carry"}:
            return "refused"
        return "changed" if self.changed and "binds_reasoning" in quirks else ""


def trail_in(messages: Sequence[BaseMessage], tools: Sequence[Json], name: str) -> Trail:
    carries: dict[int, Json] = {}
    for place, message in enumerate(messages):
        if (carry := message.additional_kwargs.get("carry", {})).get("for") == name:
            if "first" in carry:
                carries.clear()
            carries[place] = carry
    last = max(carries, default=0)
    after = carries.get(last, {}).get("after")
    return Trail(carries, changed=bool(after) and after != prompt_digest(messages[:last], tools))


def prompt_digest(messages: Sequence[BaseMessage], tools: Sequence[Json]) -> str:
    said = [(each.type, each.content, getattr(each, "tool_calls", None)) for each in messages]
    return digest(to_json([tools, said]))


def carry_of(message: AIMessage, call_ids: Sequence[str]) -> Json:
    """What has to be kept of a message, beside its text and calls."""
    extra, blocks = message.additional_kwargs, blocks_of(message)
    carry = dict(extra.get("carry", {}))
    if not all(map(_is_plain, blocks)):
        carry["blocks"] = [_stored(block) for block in blocks]
    if signed := extra.get(_GEMINI_SIGNATURES):
        carry["signatures"] = [signed.get(call_id) for call_id in call_ids]
    if extra.get("reasoning_content") and "model_provider" in message.response_metadata:
        carry["reasoning"] = True
    return carry


def with_carry(message: AIMessage, name: str, sent: bool, needs_reasoning: bool) -> AIMessage:
    """A past reply for the model called `name`: as it wrote it if `sent`, else text and calls."""
    extra = message.additional_kwargs
    own = extra["carry"] if extra.get("carry", {}).get("for") == name else {}
    carry = own if sent else {}
    kept: Json = {"carry": carry} if carry else {}
    if carry.get("reasoning") or needs_reasoning:
        kept["reasoning_content"] = extra.get("reasoning_content", "") if own else ""
    if signatures := carry.get("signatures"):
        signed = zip(message.tool_calls, signatures, strict=False)
        kept[_GEMINI_SIGNATURES] = {call["id"]: each for call, each in signed if each}
    blocks = carry.get("blocks") or list(_phases(own))
    if not blocks and kept == extra:
        return message
    content = list(_content(blocks, message)) if blocks else message.content
    return message.model_copy(update={"content": content, "additional_kwargs": kept})


def _is_plain(block: Json) -> bool:
    marked = any(map(block.get, ("phase", "extras", "citations")))
    return block.get("type") in {"text", *CALLS} and not marked


def _stored(block: Json) -> Any:
    """A block as it is stored. Of a call only its place is kept, since the reply has the rest."""
    left_out = {"index", *(_OF_A_CALL if block.get("type") in CALLS else ())}
    kept = {key: value for key, value in block.items() if key not in left_out}
    return to_jsonable_python(kept, bytes_mode="base64", fallback=str)


def _phases(carry: Json) -> Iterator[Json]:
    """The texts that have a phase. It is not signed, so it goes back where reasoning cannot."""
    for block in carry.get("blocks", ()):
        if block.get("type") == "text" and "phase" in block:
            yield {key: block[key] for key in ("type", "text", "phase")}


def _content(blocks: Sequence[Json], message: AIMessage) -> Iterator[Json]:
    calls = iter(message.tool_calls)
    for block in blocks:
        if block.get("type") not in CALLS:
            yield dict(block)
        elif (call := next(calls, None)) and block["type"] == "tool_use":
            yield block | {"id": call["id"], "name": call["name"], "input": call["args"]}
        elif call:
            written = to_json(call["args"])
            yield block | {"call_id": call["id"], "name": call["name"], "arguments": written}
    if message.text and not any(block.get("type") == "text" for block in blocks):
        yield {"type": "text", "text": message.text}
