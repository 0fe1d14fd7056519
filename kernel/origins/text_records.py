"""Records that a tool gives as text: `key: value` lines, or YAML."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from surestep.state import limits

_LINE = re.compile(r"([^\s:：\"'{\[#-][^:：\n]{0,39}?) ?(?::[ \t]+|：|:$)(.*)")
_KEY_WORDS = 3
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def records_in(text: str) -> Any:
    """The record or the list of records that all of a text is, or else `None`.

    A key that comes twice makes it none, since a line break in a value may have forged it.
    """
    if not re.search(r"[:：]|^[-\[]", text):
        return None
    try:
        found = _lines(text.strip()) or _yaml(text)
    except (yaml.YAMLError, ValueError):
        return None
    return found if isinstance(found, dict | list) else None


def _lines(text: str) -> Any:
    """Flat lines, which need not be valid YAML. Blank lines part records with the same keys."""
    records = []
    for block in re.split(r"\n\s*\n", text):
        lines = [_LINE.fullmatch(line.rstrip()) for line in block.split("\n")]
        if not all(lines):
            return None
        records.append(_record([(line[1], line[2].strip("'\" ")) for line in lines if line]))
    if any(record.keys() != records[0].keys() for record in records):
        return None
    return records if records[1:] else records[0]


def _yaml(text: str) -> Any:
    """Every scalar stays text. Comments, tags and anchors could hide words, so none is allowed."""
    events = yaml.parse(text, _Loader)
    scalars: list[str] = []
    documents = [
        _node(next(events), events, scalars, 0)
        for event in events
        if isinstance(event, yaml.DocumentStartEvent)
    ]
    if text.count("#") != sum(scalar.count("#") for scalar in scalars) or text.startswith("%"):
        return None
    return documents[0] if len(documents) == 1 else documents or None


def _node(event: Any, events: Iterator[Any], scalars: list[str], depth: int) -> Any:
    if event.anchor or event.tag or depth > limits.NESTING:
        raise ValueError("not plain data")
    if isinstance(event, yaml.ScalarEvent):
        scalars.append(event.value)
        return event.value
    items = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        items.append(_node(inner, events, scalars, depth + 1))
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    return _record(list(zip(items[::2], items[1::2], strict=True)), is_nested=depth > 0)


def _record(pairs: list[tuple[Any, Any]], is_nested: bool = False) -> dict[str, Any]:
    keys = [key.casefold() for key, _ in pairs if isinstance(key, str)]
    is_wordy = not is_nested and any(len(key.split()) > _KEY_WORDS for key in keys)
    if is_wordy or len(set(keys)) < len(pairs):
        raise ValueError("not a record")
    return dict(pairs)
