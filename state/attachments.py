"""Images and files in messages."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage

from surestep.state import limits
from surestep.state.base import require_storable, shorten, to_json
from surestep.state.errors import UsageError

KINDS = ("image", "file", "audio", "video", "text-plain")
_SOURCES = ("url", "base64", "file_id", "text")


def attachments_of(message: BaseMessage) -> tuple[dict[str, Any], ...]:
    """A message's images and files as LangChain's standard blocks, whatever form they came in."""
    if isinstance(message.content, str) or message.type == "ai":
        return ()
    return tuple(dict(block) for block in message.content_blocks if block["type"] != "text")


def require_usable(messages: Iterable[BaseMessage]) -> None:
    """Raises `UsageError` for content that no model could be sent."""
    for message in messages:
        try:
            blocks = attachments_of(message)
            require_storable(blocks)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UsageError(f"A message's content cannot be read: {error}") from None
        for block in blocks:
            if block["type"] not in KINDS or not any(map(block.get, _SOURCES)):
                what = shorten(to_json(block.get("value", block)), 80)
                raise UsageError(f"A message can hold text, images and files, not {what}.")
        if len(to_json(blocks)) > limits.ATTACHMENT_CHARS:
            most = limits.ATTACHMENT_CHARS // 10**6
            raise UsageError(f"A message's images and files may take {most} MB at most.")
