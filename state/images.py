"""Images in a tool's result. They are known by their content, in whatever wrapping they come."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}
_STARTS = ("iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR", "data:")
_ENCODED = re.compile(r"(?:data:([\w.+/-]*)(?:;[\w=.-]+)*;base64,)?([\w+/\r\n-]{32,}+=*)\s*", re.A)
_TO_STANDARD = str.maketrans("-_", "+/", "\r\n")
_LINK_KEYS = {"type", "url", "image_url", "source", "source_type", "mime_type", "id"}


def lifted(data: Any) -> tuple[Any, dict[str, str]]:
    """JSON with a label in place of each image or other `data:` URI, and those by label."""
    found: dict[str, str] = {}

    def lift(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: lift(item) for key, item in value.items()}
        if isinstance(value, list):
            return [lift(item) for item in value]
        if not (isinstance(value, str) and value.startswith(_STARTS) and (file := _file(value))):
            return value
        kind, size = file[0], len(file[1].rstrip("=")) * 3 // 4
        remark = "" if kind in _SIGNATURES else ", which cannot be shown"
        found[label := f"[attachment {len(found) + 1}: {kind}, {size:,} bytes{remark}]"] = value
        return label

    return lift(data), found | {link: link for link in _links(data)}


def restored(data: Any, attached: Mapping[str, str]) -> Any:
    """JSON as it was before it was `lifted`."""
    if attached and isinstance(data, dict):
        return {key: restored(item, attached) for key, item in data.items()}
    if attached and isinstance(data, list):
        return [restored(item, attached) for item in data]
    return attached.get(data, data) if isinstance(data, str) else data


def images_in(attached: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Those that a model can be shown, as LangChain's standard blocks."""
    for label, value in attached.items():
        if label == value:
            yield {"type": "image", "url": value}
        elif (file := _file(value)) and file[0] in _SIGNATURES:
            yield {"type": "image", "base64": file[1], "mime_type": file[0]}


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
