"""The options by which `runs` and `pending` are searched, and what both say of a page."""

import sys
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.state.owners import Owner
    from surestep.state.search import Page, Search
    from surestep.storage.database import Database
    from surestep.storage.indexing import Index

Words = Annotated[
    str, Option("--search", "-s", metavar="WORDS", help="Each is somewhere in the thread.")
]
Since = Annotated[str, Option(metavar="DATE", help="From this day or time, as 2027-01-31.")]
Until = Annotated[str, Option(metavar="DATE", help="Up to this time, or to the end of this day.")]
User = Annotated[str, Option("--user", "-u", metavar="NAME", help="Only this user's.")]
Tenant = Annotated[str, Option("--tenant", metavar="NAME", help="Only this tenant's.")]
Unmasked = Annotated[bool, Option("--unmasked", help="Search and show personal data too.")]
PageNumber = Annotated[int, Option("--page", min=1, max=10**9, metavar="N", help="Which page.")]
_WORTH_A_WORD = 500
"""Threads to index, which take some seconds."""


def read_search(since: str, until: str, **fields: Any) -> "Search":
    from surestep.state.base import as_usage_error
    from surestep.state.search import Search

    dates = {"since": _moment("--since", since, 0), "until": _moment("--until", until, 1)}
    with as_usage_error("Bad search"):
        return Search(**dates, **fields)


def warn_of_indexing(database: "Database", search: "Search") -> None:
    """A first search may have many threads to take in."""
    from surestep.explain.search import INDEX

    if search.terms or search.user:
        warn_if_behind(database, INDEX)


def warn_if_behind(database: "Database", index: "Index", owner: "Owner | None" = None) -> None:
    if (behind := database.read(index.behind, owner)) >= _WORTH_A_WORD:
        print(f"Reading {behind:,} threads first, which is done only once.", file=sys.stderr)


def tell_of_more(found: "Page[Any]", noun: str) -> None:
    if found.pages > 1:
        more = f" Add --page {found.page + 1} for the next." * (found.page < found.pages)
        where = f"Page {found.page:,} of {found.pages:,}, with {found.total:,} {noun} in all."
        print(where + more, file=sys.stderr)


def _moment(option: str, text: str, days_later: int) -> datetime | None:
    """A day stands for its local midnight, or for the one `days_later`."""
    try:
        if len(text) > len("2027-01-31"):
            return datetime.fromisoformat(text)
        day = date.fromisoformat(text) + timedelta(days_later) if text else None
        return datetime.combine(day, time()) if day else None
    except (ValueError, OverflowError):
        raise UsageError(f"{option} takes 2027-01-31 or 2027-01-31T09:30, not {text}.") from None
