"""Search over all that was said and done in threads. A masked search finds no masked value."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from surestep.explain.masking import masked_entries, masked_thread, read_family
from surestep.state import events as e
from surestep.state import marks
from surestep.state.base import Frozen
from surestep.state.batches import FEWEST
from surestep.state.errors import UsageError
from surestep.state.flow import Stepped
from surestep.state.mask import Mask
from surestep.state.messages import Sent
from surestep.state.owners import Owner
from surestep.state.requests import Request
from surestep.state.search import Page, Search, fold, spelt, words_in
from surestep.storage import dead_claims, tables
from surestep.storage import search as queries
from surestep.storage.database import Database
from surestep.storage.indexing import Index, Member, Rows
from surestep.storage.journal import Entry
from surestep.storage.measures import MEASURES
from surestep.storage.threads import ThreadRow

PATIENCE = 0.3
"""How many seconds a page waits for the index to catch up."""
_EXCERPTS_UP_TO = 20_000
"""Characters of a thread. A larger one would take too long to read for a list."""
_EXCERPT_CHARS = 120


class FoundThread(Frozen):
    thread: ThreadRow
    excerpt: str = ""
    """Text around a word of the search, unless the thread's task has them all."""
    to_review: int | None = None
    """In the review queue, the number of the run that was rated bad."""


def find_threads(
    database: Database, owner: Owner | None, search: Search, patience: float | None = PATIENCE
) -> Page[FoundThread]:
    """A page of everyone's threads, a tenant's or a user's. With no `patience`, none is missed."""
    search = _as_shown(database, search)
    needs_index = search.terms or (search.user and not search.unmasked)
    behind = INDEX.catch_up(database, owner, patience) if needs_index else 0
    if search.until:
        behind = max(behind, MEASURES.catch_up(database, owner, patience))
    found = database.read(queries.page_of_threads, owner, search)
    ids, deadline = [row.id for row in found.items], time.monotonic() + (patience or math.inf)
    sizes = database.read(queries.sizes, ids) if search.terms else {}
    rated = database.read(queries.runs_to_review, ids) if "review" in search.status else {}
    items = []
    for row in found.items:
        shown = row if search.unmasked else masked_thread(row, database)
        missing = [term for term in search.terms if term not in fold(shown.task)]
        has_time = sizes.get(row.id, 0) <= _EXCERPTS_UP_TO and time.monotonic() < deadline
        lines = _lines_of(database, row, search.unmasked) if missing and has_time else []
        excerpt = _excerpt(lines, missing)
        items.append(FoundThread(thread=shown, excerpt=excerpt, to_review=rated.get(row.id)))
    return Page(items, found.total, found.page, found.pages, behind)


def find_requests(
    database: Database,
    owner: Owner | None,
    search: Search,
    patience: float | None = PATIENCE,
    *,
    collapse: bool = False,
) -> Page[tuple[Request, ThreadRow]]:
    """A page of the requests that wait, doubts first and then the oldest, with real values.

    With `collapse`, a batch is listed as its oldest request. `total` still counts all.
    """
    dead_claims.surface(database)
    search = _as_shown(database, search)
    behind = INDEX.catch_up(database, owner, patience) if search.terms else 0
    found = database.read(queries.page_of_requests, owner, search, FEWEST if collapse else None)
    return replace(found, behind=behind)


def count_waiting(database: Database, owner: Owner | None) -> int:
    dead_claims.surface(database)
    return database.read(queries.count_waiting, owner)


def _as_shown(database: Database, search: Search) -> Search:
    return search if database.mask.is_on else search.model_copy(update={"unmasked": True})


def _rows(database: Database, family: Sequence[Member]) -> Rows:
    """The words of a thread as it is shown, and apart from them those that the mask hides."""
    top, entries = family[0], [entry for member in family for entry in member.entries]
    mask = _mask_of(database).knowing(marks.Learner(entry.event for entry in entries).values)
    real, owner = "\n".join(_lines(entries)), mask(top.owner)
    shown = "\n".join([top.id, top.tenant or "", *_lines(masked_entries(entries, mask))])
    words = words_in(shown)
    hidden = set(words_in(real)).difference(words)
    texts = {"words": " ".join(words), "hidden": " ".join(sorted(hidden))}
    yield tables.search, {"thread_id": top.id, "owner": owner, "size": len(real)} | texts


INDEX = Index((tables.search,), tables.threads.c.indexed, _rows)


@lru_cache(maxsize=8)
def _mask_of(database: Database) -> Mask:
    """Even where the mask is switched off, since the index serves every process."""
    if database.mask.is_on:
        return database.mask
    return Mask(database.write(tables.random_key, "mask_key"))


@lru_cache(maxsize=256)  # The console asks again and again.
def _lines_of(database: Database, thread: ThreadRow, unmasked: bool) -> list[str]:
    try:
        family = read_family(database, thread.id, unmasked)
    except UsageError:  # It has just been purged.
        return []
    return _lines([entry for _, entries in family for entry in entries])


def _lines(entries: Sequence[Entry]) -> list[str]:
    said = (spelt(part) for entry in entries for part in _searched(entry.event))
    return list(dict.fromkeys(filter(None, said)))


def _searched(event: e.Event) -> Iterator[Any]:
    """What people, models and tools said in an event. Prompts and memories are left out."""
    match event:
        case e.Started(goal=goal):
            yield from (goal.task, goal.scope, goal.criteria, event.occasion.text, event.user)
        case e.Seen():
            yield event.text
        case e.Planned():
            yield from ({step.tool: step.purpose} for step in event.steps)
        case e.Proposed(reply=reply):
            yield from (reply.text, *({call.tool: call.args} for call in reply.calls))
        case e.Requested(request=request):
            yield from ({request.tool: request.args} if request.tool else request.args, request.id)
            yield from (request.why, request.preview)
        case e.Decided(outcome=outcome):
            yield [outcome.by, outcome.decision.message, outcome.decision.args]
        case e.Endorsed():
            yield event.by.name
        case e.Answered(result=result):
            yield from (result.data, result.error and result.error.message)
        case e.WriteSettled() | e.NotUndone():
            yield event.by
        case Stepped():
            yield from (event.update, event.error)
        case Sent():
            yield {event.message.receiver: event.message.instruction}
        case e.Finished():
            yield from (event.answer, event.reason)


def _excerpt(lines: list[str], terms: list[str]) -> str:
    for line in (" ".join(line.split()) for line in lines):
        folded = fold(line)
        if places := [folded.index(term) for term in terms if term in folded]:
            # Folding may change a text's length, so the place is found again in the text itself.
            at = bisect_left(range(len(line)), places[0], key=lambda end: len(fold(line[:end])))
            start = max(at - _EXCERPT_CHARS // 4, 0)
            end = start + _EXCERPT_CHARS
            return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
    return ""
