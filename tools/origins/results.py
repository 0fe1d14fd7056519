"""Which parts of a tool's result are records, and which are free text."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from surestep.tools.contract import Tool
from surestep.tools.origins import names, text
from surestep.tools.origins.arguments import leaves, parsed, sends_out

_ADDRESS_CHARS = 120


class Field(NamedTuple):
    path: str
    """Without positions, so the items of a list share it."""
    name: str
    value: str
    """Folded."""
    free: bool


def fields(tool: Tool, args: dict[str, Any], data: Any) -> Iterator[Field]:
    """Each key and value of a result."""
    content = tool.returns == "free_text" or (
        tool.returns == "auto" and _is_content(tool, args, data)
    )
    for field in _walk(data, tool.name, "", content):
        yield field._replace(free=False) if tool.returns == "records" else field


def inputs(tool: Tool, args: dict[str, Any]) -> list[str] | None:
    """The folded text that a result was computed from, or `None` if it was looked up."""
    given = [(leaf.name, text.fold(str(leaf.value))) for leaf in leaves(args)]
    if tool.returns != "auto":
        return [value for _, value in given] if tool.returns == "derived" else None
    if queries := [value for _, value in given if re.match(r"select\b", value)]:
        # What follows FROM picks rows. What stands before it can make values up.
        return [re.split(r"\bfrom\b", query, maxsplit=1)[0] for query in queries]
    calculates = names.calculates(tool.name) or any(names.meaning(n) == "formula" for n, _ in given)
    return [value for _, value in given] if calculates else None


def _is_content(tool: Tool, args: dict[str, Any], data: Any) -> bool:
    """It is a file, a page or a mail, whatever shape its author gave it."""
    if tool.writes:
        return False
    if sends_out(tool, args) or any(names.meaning(leaf.name) == "path" for leaf in leaves(args)):
        return True
    items = data if isinstance(data, list) else [data]
    return names.gives_content(tool.name) and all(isinstance(item, str) for item in items)


def _walk(value: Any, path: str, name: str, free: bool) -> Iterator[Field]:
    prose = names.meaning(name) == "prose"
    if isinstance(value, str):
        free, value = free or prose, parsed(value)
    if isinstance(value, dict):
        for key, item in value.items():
            folded = text.fold(str(key))
            yield Field(path, "", folded, free or _reads_freely("", folded))
            inner = f"{path}.{key}" if len(folded) <= 40 and len(path) < 200 else path
            yield from _walk(item, inner, str(key), free)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _walk(item, path, name, free)
    elif value is not None and not isinstance(value, bool) and (folded := text.fold(str(value))):
        yield Field(path, name, folded, free or _reads_freely(name, folded))


def _reads_freely(name: str, value: str) -> bool:
    if value.isascii() and value.isalnum():
        return False
    if names.meaning(name) == "address" and len(value) <= _ADDRESS_CHARS:
        return text.is_sentence(value) and any(text.addresses(value))
    if text.is_link(value) or text.EMAIL.fullmatch(value):
        return False
    return (
        text.is_sentence(value) or "@" in value or any(map(text.is_plain_link, text.links(value)))
    )
