"""A thread's journal with its content masked, so that all that is told from it is masked too."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel

from surestep.state.calls import Origin
from surestep.state.events import ModelCalled
from surestep.state.mask import Mask
from surestep.storage.journal import Entry
from surestep.storage.threads import Thread

T = TypeVar("T")
_LINKS = {"kind", "id", "call", "request", "write", "subject", "trace_id", "thread_id", "heard"}
"""Fields whose text is made by code, and by which events find each other."""
_DATA = {"data", "shown", "output"}
_CUT_VALUE = re.compile(r"[0-9 ()+-]*[!-~]*…$")


def masked_entries(entries: Sequence[Entry], mask: Mask) -> list[Entry]:
    """Masked as one value, so what a label gives away in one event is masked in all of them.

    Prompts are left out: they only repeat the other events.
    """
    events = [
        event.model_copy(update={"added": ()}) if isinstance(event, ModelCalled) else event
        for *_, event in entries
    ]
    hidden = masked(tuple(events), mask)
    return [entry._replace(event=event) for entry, event in zip(entries, hidden, strict=True)]


def masked(value: T, mask: Mask) -> T:
    """A model, or a tuple of them, with its shape and its counts as they were."""
    leaves: list[Any] = []
    _each(value, leaves.append)
    hidden = iter(mask(leaves))
    found: T = _each(value, lambda leaf: next(hidden))
    return found


def masked_thread(thread: Thread, mask: Mask) -> Thread:
    """Its task was cut short when it was stored, and half a number is not recognised."""
    task, owner = mask([_CUT_VALUE.sub("…", thread.task), thread.owner])
    return thread.model_copy(update={"task": task, "owner": owner})


def _each(value: Any, leaf: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        return tuple(_each(item, leaf) for item in value)
    if not isinstance(value, BaseModel):
        return leaf(value)
    changes = {}
    for name, part in value:
        if isinstance(value, Origin) and name == "value":  # Its argument may be its label.
            label = re.sub(r"(\.\d+)+$", "", value.argument).rpartition(".")[2]
            changes[name] = next(iter((leaf({label: part}) or {label: part}).values()))
        elif name in _LINKS and not isinstance(part, BaseModel):
            continue
        elif part and (name in _DATA or not isinstance(part, int | float | datetime)):
            changes[name] = _each(part, leaf)
    return value.model_copy(update=changes)
