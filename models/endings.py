"""How a reply ended. Only an ending that is known to be normal makes it an answer."""

import re
from typing import Literal, NamedTuple

from langchain_core.messages import AIMessage

from surestep.models.blocks import blocks_of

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
