"""YAML and JSON that people write by hand, as plain values that remember their lines."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from surestep.state import limits
from surestep.state.base import clean, depth
from surestep.state.errors import UsageError

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_COMMENT = re.compile(r"[ \t]+#[^\s#]")
_TOO_DEEP = "it is nested too deeply"


class Mistake(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


class Lines(dict[tuple[str | int, ...], int]):
    """The line of each value, by its path."""

    def of(self, path: Sequence[str | int]) -> int:
        paths = (tuple(path[:length]) for length in range(len(path), -1, -1))
        return next((self[each] for each in paths if each in self), 1)


def read_text(path: str | Path, limit: int = limits.ARGUMENT_CHARS) -> str:
    not_text = UsageError(f"Cannot read {path}: save it as plain text, in UTF-8.")
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    if len(text) > limit:
        raise UsageError(f"{path} is longer than {limit:,} characters.")
    return text


def load_document(path: str | Path) -> Any:
    """The value in a file: JSON if its name says so, else YAML."""
    text = read_text(path)
    try:
        if Path(path).suffix.lower() == ".json":
            return json.loads(text, object_pairs_hook=_once_each)
        return read_yaml(text)[0]
    except Mistake as mistake:
        raise UsageError(f"{path}, line {mistake.line}: {mistake.problem}") from None
    except (ValueError, RecursionError) as error:
        problem = error if isinstance(error, ValueError) else _TOO_DEEP
        raise UsageError(f"{path}: {problem}") from None


def read_yaml(text: str) -> tuple[Any, Lines]:
    """Only JSON's numbers and words are not text, so `no`, `007` and `12:30` stay as typed."""
    lines = Lines()
    events: Iterator[Any] = yaml.parse(text, yaml.SafeLoader)

    def value(event: Any, path: tuple[str | int, ...]) -> Any:
        line = event.start_mark.line + 1
        lines.setdefault(path, line)
        if len(path) > limits.NESTING:
            raise Mistake(line, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            raise Mistake(line, "aliases (*name) are not supported")
        if isinstance(event, yaml.ScalarEvent):
            return _scalar(event, text)
        if isinstance(event, yaml.SequenceStartEvent):
            return [value(item, (*path, number)) for number, item in enumerate(members())]
        found: dict[str, Any] = {}
        for key in members():
            line, item = key.start_mark.line + 1, next(events)
            if not isinstance(key, yaml.ScalarEvent):
                raise Mistake(line, "a key must be text")
            if key.value in found:
                raise Mistake(line, f"the key {key.value} is given twice")
            if event.flow_style and item.start_mark.index == item.end_mark.index:
                raise Mistake(line, f"{key.value} has no value. Put text with commas in quotes")
            lines[(*path, key.value)] = line
            found[key.value] = value(item, (*path, key.value))
        return found

    def members() -> Iterator[Any]:
        while not isinstance(event := next(events), yaml.CollectionEndEvent):
            yield event

    try:
        roots = (event for event in events if isinstance(event, yaml.NodeEvent))
        found = next((value(root, ()) for root in roots), None)
        more: Any = next((root for root in roots if getattr(root, "value", True)), None)
        if more:
            raise Mistake(more.start_mark.line + 1, "a file holds one document: remove the ---")
    except yaml.MarkedYAMLError as error:
        line = getattr(error.problem_mark, "line", 0) + 1
        raise Mistake(line, f"not YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Mistake(line, "it holds a control character. Save it as UTF-8 text") from None
    return found, lines


def _scalar(event: Any, text: str) -> Any:
    written, end = event.value, event.end_mark
    if event.style or event.tag:
        return clean(written.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if _COMMENT.match(text, end.index):
        raise Mistake(end.line + 1, "the text after # would be lost. Put the value in quotes")
    if _NUMBER.fullmatch(written):
        return float(written) if "." in written else int(written)
    return _WORDS.get(written.lower(), written)


def read_json_lines(text: str) -> Iterator[tuple[int, Any]]:
    for line, row in enumerate(text.split("\n"), 1):
        if not row.strip():
            continue
        try:
            value = json.loads(row, object_pairs_hook=_once_each)
            json.dumps(
                value, ensure_ascii=False, allow_nan=False
            ).encode()  # NaN, half a character.
        except RecursionError:
            raise Mistake(line, _TOO_DEEP) from None
        except ValueError as error:
            raise Mistake(line, f"not one JSON value: {getattr(error, 'msg', error)}") from None
        if depth(value, limits.NESTING) > limits.NESTING:
            raise Mistake(line, _TOO_DEEP)
        yield line, value


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found
