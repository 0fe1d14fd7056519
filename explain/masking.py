"""A thread's journal with its content masked, so that all that is told from it is masked too."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache, lru_cache
from itertools import chain, islice
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

from surestep.state import marks
from surestep.state.base import shorten
from surestep.state.calls import Origin
from surestep.state.errors import UsageError
from surestep.state.events import Delegated, Event, Started
from surestep.state.mask import Mask
from surestep.state.record import Record
from surestep.storage import journal
from surestep.storage.database import Database
from surestep.storage.journal import Entry
from surestep.storage.threads import ThreadRow

T = TypeVar("T")
Family = Sequence[tuple[Record, list[Entry]]]
"""A thread, and then its workers' threads."""
_LINKS = {"kind", "id", "call", "request", "write", "subject", "heard", "thread", "child"}
_LINKS |= {"trace_id", "thread_id", "node", "next"}
"""Fields whose text is made by code, and by which events find each other."""
_DATA = {"data", "shown", "artifact", "output"}
_LEFT_OUT: dict[str, dict[str, Any]] = {
    "model_called": {"added": ()},
    "seen": {"message": None},
    "started": {"attachments": ()},
}
_TASK_CHARS = 200


def _mask_for(database: Database, events: Iterable[Event]) -> Mask:
    """The database's mask, which also knows what these events show to be private."""
    return database.mask.knowing(marks.Learner(events).values)


def thread_mask(database: Database, thread_id: str) -> Mask:
    """A thread's mask, for what is told of it apart from its journal."""
    return _mask_for(database, database.read(journal.events_of, thread_id, marks.KINDS))


def family_mask(database: Database, family: Family) -> Mask:
    events = [event for record, _ in family for event in record.events]
    if parent := family[0][0].runs[0].started.parent:
        events += database.read(journal.events_of, parent.thread, marks.KINDS)
    return _mask_for(database, events)


def read_family(
    database: Database, thread_id: str, unmasked: bool = False, last_run: int | None = None
) -> Family:
    """Reads a thread's journal, up to a run if one is given, and its workers', masked together."""
    own = database.read(journal.entries, thread_id)
    own = [entry for entry in own if entry.run <= last_run] if last_run else own
    if not own:
        raise UsageError(f"There is no thread {thread_id}. `surestep runs` lists them.")
    children = dict.fromkeys(event.thread for *_, event in own if isinstance(event, Delegated))
    journals = {thread_id: own} | {id: database.read(journal.entries, id) for id in children}
    family = _folded(journals)
    if unmasked:
        return family
    together = list(chain(*journals.values()))
    hidden = iter(masked_entries(together, family_mask(database, family)))
    return _folded({id: list(islice(hidden, len(found))) for id, found in journals.items()})


def _folded(journals: dict[str, list[Entry]]) -> Family:
    family = [(Record(id), entries) for id, entries in journals.items()]
    for record, entries in family:
        for entry in entries:
            record.add(entry.event)
    return family


def masked_entries(entries: Sequence[Entry], mask: Mask) -> list[Entry]:
    """Masks entries as one value, so what a label gives away in one is masked in all.

    Prompts and stored messages are left out, since they repeat other events, and so are files.
    """
    events = [event.model_copy(update=_LEFT_OUT.get(event.kind)) for *_, event in entries]
    hidden = masked(tuple(events), mask)
    return [entry._replace(event=event) for entry, event in zip(entries, hidden, strict=True)]


def masked(value: T, mask: Mask) -> T:
    """A masked copy of a model, or a tuple of them, with its shape and counts as they were."""
    leaves: list[Any] = []
    _each(value, leaves.append)
    hidden = iter(mask(leaves))
    found: T = _each(value, lambda leaf: next(hidden))
    return found


@lru_cache(maxsize=1024)  # The console asks again and again.
def masked_thread(thread: ThreadRow, database: Database) -> ThreadRow:
    events = database.read(journal.events_of, thread.id, marks.KINDS)
    tasks = [event.goal.task for event in events if isinstance(event, Started)]
    task, owner = _mask_for(database, events)([tasks[-1] if tasks else "", thread.owner])
    return thread.model_copy(update={"task": shorten(task, _TASK_CHARS), "owner": owner})


def _each(value: Any, leaf: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        return tuple(_each(item, leaf) for item in value)
    if not isinstance(value, BaseModel):
        return leaf(value)
    model: type = type(value)
    changes, kept = {}, _LINKS | _choices(model)
    for name, part in value:
        if isinstance(value, Origin) and name == "value":  # Its argument may be its label.
            label = re.sub(r"(\.\d+)+$", "", value.argument).rpartition(".")[2]
            changes[name] = next(iter((leaf({label: part}) or {label: part}).values()))
        elif name in kept and not isinstance(part, BaseModel):
            continue
        elif part and (name in _DATA or not isinstance(part, int | float | datetime)):
            changes[name] = _each(part, leaf)
    return value.model_copy(update=changes)


@cache
def _choices(model: type[BaseModel]) -> set[str]:
    """The fields that hold one of a few fixed words. A private value may be the same word."""
    hints = {name: field.annotation for name, field in model.model_fields.items()}
    return {n for n, hint in hints.items() if Literal in map(get_origin, (hint, *get_args(hint)))}
