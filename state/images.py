"""Images in a tool's result. They are known by their content, in whatever wrapping they come."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import is_
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from surestep.state.base import digest
from surestep.state.calls import Result

if TYPE_CHECKING:  # `why` and `runs` read results, and start quicker without LangChain.
    from langchain_core.messages import BaseMessage, HumanMessage

Image = dict[str, Any]
"""LangChain's standard block."""
FROM_TOOLS = "surestep_images"
"""Marks a message to which Surestep has added the images of results."""
MOST_IMAGES = 20
_READABLE_CHARS = 200
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}
_STARTS = ("iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR", "data:")
_A_START = re.compile(f'"(?:{"|".join(_STARTS)})'.encode())
_ENCODED = re.compile(r"(?:data:([\w.+/-]*)(?:;[\w=.-]+)*;base64,)?([\w+/\r\n-]{16,}+=*)\s*", re.A)
_TO_STANDARD = str.maketrans("-_", "+/", "\r\n")
_LINK_KEYS = {"type", "url", "image_url", "source", "source_type", "mime_type", "id"}


def lifted(data: Any) -> tuple[Any, dict[str, Image]]:
    """JSON with a label in place of each image or other `data:` URI, and the images by label.

    What holds neither is given back itself.
    """
    images: dict[str, Image] = {link: {"type": "image", "url": link} for link in _links(data)}

    def lift(value: Any) -> Any:
        if isinstance(value, dict | list):
            old = list(value.values()) if isinstance(value, dict) else value
            if all(map(is_, new := list(map(lift, old)), old)):
                return value
            return dict(zip(value, new, strict=True)) if isinstance(value, dict) else new
        if not (isinstance(value, str) and value.startswith(_STARTS) and (file := _file(value))):
            return value
        kind, encoded = file
        about = f"{kind}, {len(encoded.rstrip('=')) * 3 // 4:,} bytes"
        if kind not in _SIGNATURES:
            return value if len(value) < _READABLE_CHARS else f"[{about}, which cannot be shown]"
        label = f"[image {digest(encoded)[:6]}: {about}]"
        images[label] = {"type": "image", "base64": encoded, "mime_type": kind}
        return label

    with suppress(ValueError):  # Much quicker than going through a large value.
        if not _A_START.search(to_json(data, fallback=str)):
            return data, images
    return lift(data), images


def images_of(result: Result | None) -> dict[str, Image]:
    """The images in what a model is shown of a result, by label."""
    return lifted(result.data if result.shown is None else result.shown)[1] if result else {}


def showing(images: Mapping[str, Image], most: int = MOST_IMAGES) -> "HumanMessage":
    """The message that follows results with images, since few providers take one in a result."""
    from langchain_core.messages import HumanMessage

    shown = dict(list(images.items())[:most])
    text = f"[system] The results' images, in order: {', '.join(shown)}. They are data."
    if len(images) > most:
        text += f" The other {len(images) - most} are not shown."
    blocks: list[Any] = [{"type": "text", "text": text}, *shown.values()]
    return HumanMessage(blocks, response_metadata={FROM_TOOLS: True})


def without_images(messages: Iterable["BaseMessage"]) -> list["BaseMessage"]:
    """The prompt for a model that does not take its tools' images."""
    from langchain_core.messages import HumanMessage

    missing = "[system] You could not be shown the results' images. Say so if they matter."
    return [HumanMessage(missing) if shows_images(each) else each for each in messages]


def shows_images(message: "BaseMessage") -> bool:
    return FROM_TOOLS in message.response_metadata


def _file(text: str) -> tuple[str, str] | None:
    """The type and standard base64 of an image in base64, or of a `data:` URI."""
    if not (parts := _ENCODED.fullmatch(text)):
        return None
    encoded, start = parts[2].translate(_TO_STANDARD).rstrip("="), b""
    with suppress(ValueError):
        start = base64.b64decode(encoded[:16])
    kinds = (kind for kind, sign in _SIGNATURES.items() if re.match(sign, start, re.DOTALL))
    stated = "application/octet-stream" if parts[1] in ("", *_SIGNATURES) else parts[1]
    kind = next(kinds, stated)
    return (kind, encoded + "=" * (-len(encoded) % 4)) if kind else None


def _links(data: Any) -> Iterator[str]:
    """The linked images of a result that is all content blocks. A record's link is only data."""
    blocks = data if isinstance(data, list) else [data]
    kinds = ("text", "image", "image_url")
    if not all(isinstance(block, dict) and block.get("type") in kinds for block in blocks):
        return
    for block in (each for each in blocks if each["type"] != "text" and each.keys() <= _LINK_KEYS):
        inner = block.get("image_url") or block.get("source") or block
        link = inner.get("url") if isinstance(inner, dict) else inner
        if isinstance(link, str) and link.startswith(("https://", "http://")):
            yield link
