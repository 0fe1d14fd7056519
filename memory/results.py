"""A large value in a small space: a sample of it, or one page, or the parts that match."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from surestep.state.base import clean, to_json
from surestep.state.calls import SAMPLED, Result
from surestep.state.cuts import start_of
from surestep.state.images import lifted
from surestep.state.tokens import count_tokens

_LEAST_TOKENS = 12
_LINE_CHARS = 400
_FEW_FIELDS = 20
_PIECE = re.compile(rf"[^\n]{{1,{_LINE_CHARS}}}(?=\s|$)|[^\n]{{1,{_LINE_CHARS}}}")
_JSON_PIECE = re.compile(r'"(?:[^"\\]++|\\.)*+"|\s+')
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def size(value: Any) -> int:
    return count_tokens(to_json(value))


def _start(value: Any, tokens: int) -> Any:
    """Enough of a value to tell whether it passes so many tokens: no item takes less than one."""
    if isinstance(value, list) and len(value) > tokens:
        return value[: tokens + 1]
    if isinstance(value, dict) and len(value) <= _FEW_FIELDS:
        return {name: _start(inner, tokens) for name, inner in value.items()}
    return value


def render(result: Result, tokens: int = 2_000, reference: str = "") -> str:
    """A result inside a JSON envelope, which marks it as data and which it cannot break out of."""
    data, notes = result.shown if result.shown is not None else result.data, [result.note]
    data = lifted(data)[0]
    if count_tokens(text := _compact(_start(data, tokens))) > tokens:
        data = sample(data, tokens)
        text = _compact(data)
        notes.append(SAMPLED)
    if reference and data is not result.data:
        notes.append(f"The whole is {reference}: use read_result, or give that as an argument.")
    parts = {
        "error": result.error.model_dump(exclude_defaults=True) if result.error else None,
        "facts": result.facts,
        "note": " ".join(filter(None, notes)),
    }
    fields = [f'"status":"{result.status}"', *([] if data is None else [f'"data":{text}'])]
    fields += [f'"{name}":{_dumps(part)}' for name, part in parts.items() if part]
    return f"{{{','.join(fields)}}}"


def _compact(value: Any) -> str:
    """JSON that came as text is not quoted again, and its numbers stay as they were written."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            json.loads(value)
            return clean(_JSON_PIECE.sub(lambda found: _respelled(found[0]), value))
    return _dumps(value)


def _respelled(piece: str) -> str:
    return "" if piece.isspace() else _dumps(json.loads(piece)) if "\\u" in piece else piece


def sample(value: Any, tokens: int) -> Any:
    """The start of a value in its own shape, with a count wherever something is left out."""
    if (whole := size(_start(value, tokens))) <= tokens:
        return value
    tokens = max(tokens - _LEAST_TOKENS, 0)
    if isinstance(value, str):
        return f"{head(value, tokens * count_tokens(value) // whole)}… ({len(value):,} characters)"
    if isinstance(value, list):
        first = _fitting(value, tokens) or [sample(value[0], tokens)]
        return [*first, f"… ({len(value):,} items)"] if value[1:] else first
    if not isinstance(value, dict):
        return value
    room = tokens - size(list(value))
    if room < 3 * len(value):
        fields = dict(_fitting(value.items(), tokens))
        return fields | {"…": f"({len(value):,} fields)"}
    shares: dict[str, int] = {}
    for wanted, name in sorted(
        (size(_start(inner, tokens)), name) for name, inner in value.items()
    ):
        shares[name] = min(wanted, max(room // (len(value) - len(shares)), _LEAST_TOKENS))
        room -= shares[name]
    return {name: sample(inner, shares[name]) for name, inner in value.items()}


def head(text: str, tokens: int) -> str:
    start = text[: tokens * 6]
    while (found := count_tokens(start)) > tokens:
        start = start[: min(len(start) * tokens // found, len(start) - 1)]
    return start_of(text, len(start))


def page_of(value: Any, search: str, page: int, tokens: int) -> dict[str, Any]:
    """One page of a value's lines, or of those that hold every word of `search`."""
    words, pages, room = search.casefold().split(), list[list[str]](), 0
    for line in _lines(value, ""):
        if all(word in line.casefold() for word in words):
            if (room := room - size(line) - 1) < 0:
                pages.append([])
                room = tokens - size(line)
            pages[-1].append(line)
    counts = {"page": page, "pages": len(pages), "matches": sum(map(len, pages))}
    return counts | {"lines": pages[page - 1] if page <= len(pages) else []}


def part_of(value: Any, path: Iterable[str]) -> Any:
    """Raises `LookupError` for a path that leads nowhere."""
    for name in path:
        if not isinstance(value, dict) and not (isinstance(value, list) and name.isdecimal()):
            raise KeyError(name)
        value = value[name] if isinstance(value, dict) else value[int(name)]
    return value


def _fitting(items: Iterable[Any], tokens: int) -> list[Any]:
    kept = []
    for item in items:
        if (tokens := tokens - size(item) - 1) < 0:
            break
        kept.append(item)
    return kept


def _pieces(text: str) -> Iterator[str]:
    for line in text.split("\n"):
        while fitting := _PIECE.match(line):
            yield (piece := start_of(line, fitting.end()) or fitting[0])
            line = line[len(piece) :]


def _lines(value: Any, path: str) -> Iterator[str]:
    label = f"{path}: " if path else ""
    if isinstance(value, str):
        yield from (label + piece.strip() for piece in _pieces(value) if piece.strip())
    elif len(text := to_json(value)) <= _LINE_CHARS or not isinstance(value, dict | list):
        yield label + text
    else:
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _lines(inner, f"{path}.{name}" if path else str(name))
