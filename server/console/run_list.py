"""The list of runs, and the count of waiting requests that every page shows."""

from dataclasses import replace
from typing import Any

from surestep.explain.search import INDEX, count_waiting, find_threads
from surestep.server.console.backend import Backend, Identity
from surestep.state.errors import UsageError
from surestep.state.search import Page, Search
from surestep.storage.measures import MEASURES

LARGEST_PAGE = 200


def runs(backend: Backend, who: Identity, /, **fields: str) -> Page[dict[str, Any]]:
    """A page of threads, for the fields of a `Search`."""
    if (search := Search.model_validate(fields)).size > LARGEST_PAGE:
        raise UsageError(f"A page may have {LARGEST_PAGE} runs at most.")
    found: Page[Any] = find_threads(backend.database, who.only, search)
    rows = [
        each.thread.model_dump(exclude={"agent"}) | each.model_dump(exclude={"thread"})
        for each in found.items
    ]
    return replace(found, items=rows)


def waiting(backend: Backend, who: Identity, /) -> dict[str, int]:
    """Every open page asks for this, which also keeps search and metrics ready."""
    for index in (MEASURES, INDEX):
        index.keep_up(backend.database)
    return {"total": count_waiting(backend.database, who.only)}
