"""Which parts of a tool's result are records, and which are free text."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.arguments import is_formula, leaves, parsed, sends_out
from surestep.tools.values.numbers import DATE

_ADDRESS_CHARS = 120
_TOKEN = re.compile(r"[a-z0-9_#-]{1,64}|[0-9.]{1,40}")
_PROGRAMS = ("code", "script", "command", "cmd")
_WRAPPERS = ("data", "value", "result", "output", "payload", "raw")
_QUERY = re.compile(r"[(\s]*+(?:select\s|values\s*\(|with\s+(?:recursive\s+)?\w+\s*(?:as\b|\())")
# What follows FROM picks rows. What follows SELECT or VALUES can make values up.
_SELECTED = re.compile(r"\b(?:select|values)\b(.*?)(?:\bfrom\b|\Z)", re.DOTALL)


class Field(NamedTuple):
    path: str
    """Without positions, so the items of a list share it."""
    name: str
    value: str
    """Folded."""
    free: bool


def fields(tool: Tool, args: dict[str, Any], data: Any) -> Iterator[Field]:
    """Each key and value of a result."""
    if tool.returns in ("records", "free_text"):
        free = tool.returns == "free_text"
        return (field._replace(free=free) for field in _walk(data, tool.name, "", True))
    found = _walk(data, tool.name, "", _is_content(tool, args, data))
    if tool.writes or not names.gives_content(tool.name):
        return found
    return (field._replace(free=field.free or _is_enclosed(field)) for field in found)


def inputs(tool: Tool, args: dict[str, Any]) -> list[str] | None:
    """The folded text that a result was computed from, or `None` if it was looked up."""
    given = [(leaf.name, text.fold(str(leaf.value))) for leaf in leaves(args)]
    if tool.returns in ("records", "free_text"):
        return None
    if queries := [value for _, value in given if _QUERY.match(value)]:
        return [made for query in queries for made in _SELECTED.findall(query)]
    derived = tool.returns == "derived" or names.calculates(tool.name)
    return [v for _, v in given] if derived or any(is_formula(*pair) for pair in given) else None


def _is_content(tool: Tool, args: dict[str, Any], data: Any) -> bool:
    """Whether all of a result is a file, a page, a mail or a program's output."""
    given = [(leaf.name, text.fold(str(leaf.value))) for leaf in leaves(args)]
    if any(_reads_anything(*pair) for pair in given):
        return True
    if tool.writes:
        return False
    opens = not names.lists(tool.name) and any(names.meaning(name) == "path" for name, _ in given)
    items = data if isinstance(data, list) else [data]
    plain = names.gives_content(tool.name) and all(isinstance(item, str) for item in items)
    return opens or plain or sends_out(tool, args)


def _reads_anything(name: str, value: str) -> bool:
    if _QUERY.match(value):
        return bool(re.search(r"\bfrom\s+(?:'|read_)", value))
    return is_formula(name, value) and names.phrase(name).endswith(_PROGRAMS)


def _is_enclosed(field: Field) -> bool:
    """Whether a field is a mail's or ticket's content, and not its sender, status or number."""
    worded = names.meaning(field.name) is None and not DATE.fullmatch(field.value)
    return field.name in _WRAPPERS or (worded and not re.fullmatch(r"[!-~]+", field.value))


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
    if _TOKEN.fullmatch(value):
        return False
    if names.meaning(name) == "address" and len(value) <= _ADDRESS_CHARS:
        return text.is_sentence(value) and any(text.addresses(value))
    if text.is_link(value) or text.EMAIL.fullmatch(value):
        return False
    return (
        text.is_sentence(value) or "@" in value or any(map(text.is_plain_link, text.links(value)))
    )
