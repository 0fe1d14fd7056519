"""A thread's journal with its content masked, so that all that is told from it is masked too."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any, TypeVar

from pydantic import BaseModel

from surestep.state.calls import Origin
from surestep.state.errors import UsageError
from surestep.state.events import Delegated, ModelCalled
from surestep.state.mask import Mask
from surestep.state.record import Record
from surestep.storage import journal
from surestep.storage.database import Database
from surestep.storage.journal import Entry
from surestep.storage.threads import Thread

T = TypeVar("T")
Family = Sequence[tuple[Record, list[Entry]]]
"""A thread, and then its workers' threads."""
_LINKS = {"kind", "id", "call", "request", "write", "subject", "heard", "thread", "child"}
_LINKS |= {"trace_id", "thread_id"}
"""Fields whose text is made by code, and by which events find each other."""
_DATA = {"data", "shown", "output"}
_CUT_VALUE = re.compile(r"[0-9 ()+-]*[!-~]*…$")


def read_family(database: Database, thread_id: str, unmasked: bool = False) -> Family:
    """Masked together."""
    own = database.read(journal.entries, thread_id)
    if not own:
        raise UsageError(f"There is no thread {thread_id}. `surestep runs` lists them.")
    children = dict.fromkeys(event.thread for *_, event in own if isinstance(event, Delegated))
    journals = {thread_id: own} | {id: database.read(journal.entries, id) for id in children}
    together = list(chain(*journals.values()))
    hidden = iter(together if unmasked else _masked_entries(together, database.mask))
    family = [(Record(id), list(islice(hidden, len(found)))) for id, found in journals.items()]
    for record, entries in family:
        for entry in entries:
            record.add(entry.event)
    return family


def _masked_entries(entries: Sequence[Entry], mask: Mask) -> list[Entry]:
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
