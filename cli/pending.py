"""The `pending` command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from surestep.cli import options as o
from surestep.cli import searching as s

if TYPE_CHECKING:
    from surestep.state.batches import Batch
    from surestep.state.requests import Request
    from surestep.state.search import Page, Search
    from surestep.storage.database import Database

_SHOWN = 20
_ALL = 10**9


def pending(
    common: o.Common,
    thread: o.AnyThread = None,
    each: Annotated[bool, typer.Option("--each", help="Show like requests one by one.")] = False,
    words: s.Words = "",
    since: s.Since = "",
    until: s.Until = "",
    kind: Annotated[str, typer.Option(help="approval, question, doubt or plan.")] = "",
    tool: Annotated[str, typer.Option(metavar="NAME", help="Only those about this tool.")] = "",
    user: s.User = "",
    tenant: s.Tenant = "",
    unmasked: s.Unmasked = False,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=_ALL, metavar="N", help=f"N to a page: {_SHOWN}, or all as JSON."),
    ] = None,
    page: s.PageNumber = 1,
) -> None:
    """List or search the requests that wait for a person."""
    from surestep.cli import asking, locating, terminal

    filters = {"words": words, "kind": kind, "tool": tool, "user": user, "tenant": tenant}
    size = limit or (_ALL if common.as_json or thread else _SHOWN)
    search = s.read_search(since, until, **filters, unmasked=unmasked, size=size, page=page)
    database, out, source = common.database(thread), terminal.console(), common.agent or ""
    singly = each or search.is_narrowed
    found, waiting = _find(database, search, thread, collapse=not (singly or common.as_json))
    if common.as_json:
        batch = {r.id: alike.id for alike in _batches(database, waiting) for r in alike.requests}
        terminal.print_json(
            [r.model_dump() | {"choices": r.choices, "batch": batch.get(r.id)} for r in waiting]
        )
        return
    asking.show_all(out, waiting, database, source, each=singly)
    if waiting:
        s.tell_of_more(found, "requests")
    elif found.total:
        terminal.tell(f"The last page is {found.pages:,}.")
    elif search.is_narrowed:
        terminal.tell("No waiting request fits.")
    else:
        terminal.tell(f"Nothing is waiting{locating.where(database)}.")
    if not search.is_narrowed:
        _tell_of_interrupted(database, source, thread)


def _find(
    database: "Database", search: "Search", thread: str | None, collapse: bool
) -> tuple["Page[Any]", list["Request"]]:
    """A page, and its requests. With `collapse`, a batch is listed once."""
    from surestep.cli import locating
    from surestep.explain.search import find_requests
    from surestep.state.search import Page
    from surestep.storage import requests

    if not locating.exists(database):
        return Page([], 0, 1, 1), []
    s.warn_of_indexing(database, search)
    search = search.model_copy(update={"thread": thread or ""})
    found = find_requests(database, None, search, patience=None, collapse=collapse)
    listed = [request for request, _ in found.items if search.page == found.page]
    return found, database.read(requests.with_their_like, listed) if collapse else listed


def _batches(database: "Database", listed: list["Request"]) -> list["Batch"]:
    """The whole batches of these requests, since only a whole one has an id."""
    from surestep.cli import locating
    from surestep.state.batches import batches_of
    from surestep.storage import requests

    return batches_of(locating.rows(database, requests.with_their_like, listed))


def _tell_of_interrupted(database: "Database", source: str, thread: str | None) -> None:
    from surestep.cli import locating, terminal
    from surestep.storage import tables, threads

    where = [tables.threads.c.parent.is_(None), *([threads.in_lanes(thread)] if thread else [])]
    interrupted = locating.rows(database, threads.interrupted, *where)
    for id in interrupted[:_SHOWN]:
        resume = locating.command(database, source, "resume", id)
        terminal.console().print(f"A run was interrupted. Carry on with: {resume}", soft_wrap=True)
    if len(interrupted) > _SHOWN:
        terminal.tell(f"`surestep runs --status interrupted` lists all {len(interrupted):,}.")
