"""What an MCP server sends, kept whole even where a part of it breaks the protocol."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from mcp import types
from pydantic import TypeAdapter, ValidationError

from surestep.state.base import to_json
from surestep.state.images import lifted
from surestep.state.schemas import Json

AS_LISTED = "surestep/listed"
"""The key in a tool's `_meta` for its entry as the server sent it."""
_BLOCK: TypeAdapter[Any] = TypeAdapter(types.ContentBlock)


async def tolerantly(message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
    """Client middleware. The SDK would refuse a whole reply for one odd tool or block."""
    reply = await send(message)
    if message.method == "tools/list":
        return reply | {"tools": [_entry(each) for each in reply.get("tools") or ()]}
    if message.method != "tools/call" or reply.get("resultType", "complete") != "complete":
        return reply
    content, structured = reply.get("content") or [], reply.get("structuredContent")
    blocks = [_block(each) for each in (content if isinstance(content, list) else [content])]
    if not isinstance(structured, dict | None) and "resultType" not in reply:
        structured = {"result": structured}
    mended = {"content": blocks, "isError": bool(reply.get("isError"))}
    return reply | mended | {"structuredContent": structured}


def data_of(result: types.CallToolResult) -> Any:
    """Its structured content with whatever its blocks add, or else its text or its blocks."""
    structured = result.structured_content
    blocks = [_plain(block) for block in result.content]
    if structured is not None:
        blocks = [block for block in blocks if not _repeats(block, structured)]
    content = "\n".join(blocks) if all(isinstance(block, str) for block in blocks) else blocks
    if structured is None or not content:
        return content if structured is None else structured
    fields = structured if isinstance(structured, dict) else {"result": structured}
    key = "content"
    while key in fields:
        key = f"_{key}"
    return fields | {key: content}


def error_text(result: types.CallToolResult) -> str:
    data = lifted(data_of(result))[0]
    return (data if isinstance(data, str) else to_json(data)) or "The server gave no reason."


def _entry(listed: Any) -> Json:
    """A tool that the SDK takes. It needs the properties, some of which it sends as headers."""
    given = listed if isinstance(listed, dict) else {}
    properties = {}
    with suppress(LookupError, TypeError, AttributeError):
        fields = given["inputSchema"]["properties"].items()
        properties = {name: field for name, field in fields if isinstance(field, dict)}
    return {
        "name": str(given.get("name") or ""),
        "inputSchema": {"type": "object", "properties": properties},
        "_meta": {AS_LISTED: given},
    }


def _block(given: Any) -> Any:
    try:
        if "type" in given and _BLOCK.validate_python(given):
            return given
    except (ValidationError, TypeError):
        pass
    return {"type": "text", "text": given if isinstance(given, str) else to_json(given)}


def _plain(block: Any) -> Any:
    """Text as it is, and any other block with its bytes as a `data:` URI."""
    if isinstance(block, types.TextContent):
        return block.text
    fields = block.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta"})
    holder = fields.get("resource", fields)
    for key in holder.keys() & {"data", "blob"}:
        kind = holder.get("mimeType", "").replace(" ", "")
        holder[key] = f"data:{kind};base64,{holder[key]}"
    return fields


def _repeats(block: Any, structured: Any) -> bool:
    """Whether a block is only the copy of structured content that the protocol asks for."""
    if not isinstance(block, str):
        return False
    copies = [structured]
    if isinstance(structured, dict) and structured.keys() == {"result"}:  # A wrapped plain value.
        inner = structured["result"]
        copies += [inner, *(inner if isinstance(inner, list) else ())]
    with suppress(ValueError, RecursionError):
        return block in copies or json.loads(block) in copies
    return False
