"""The inbox: the requests that wait, what became of those on a page, and taking a decision."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json
from sqlalchemy import Connection
from starlette.exceptions import HTTPException

from surestep.explain.language import t
from surestep.explain.reasons import retold
from surestep.explain.search import find_requests
from surestep.runtime.control import valid_name
from surestep.runtime.runner import Runner
from surestep.server.console.backend import Backend, Identity
from surestep.server.console.cards import Card, Cards
from surestep.server.console.edits import read_answer, read_edit
from surestep.server.console.tallies import Span
from surestep.state.approvers import Grant
from surestep.state.base import digest
from surestep.state.batches import Batch, batches_of
from surestep.state.errors import DecisionError, UsageError
from surestep.state.owners import Owner
from surestep.state.requests import Choice, Decision, Request
from surestep.state.search import Search
from surestep.storage import requests, tables, threads
from surestep.storage.threads import ThreadRow

Found = list[tuple[Request, ThreadRow]]
_PAGE = 25
_MOST_SINGLY = 100
"""Of one thread's requests, or of one batch's outliers. The rest follow as these are decided."""


async def inbox(
    backend: Backend,
    who: Identity,
    /,
    thread: str = "",
    keep: Annotated[str, Field(max_length=8_000)] = "",
    seen: str = "",
    **filters: str,
) -> dict[str, Any] | None:
    """A page of what waits, or what waits on one `thread`. `None` if that version was `seen`.

    `keep` names what the page shows already: requests by id, and batches by their `span`. Each of
    those requests is among the cards, in `kept` if not in `requests`, with what has come of it.
    """
    cards, search = Cards(backend, who), Search.model_validate(filters | {"size": _PAGE})
    page = await asyncio.to_thread(_page, cards, thread, keep.split(), search)
    page["standstills"] = [] if thread else await cards.standstills()  # A run's page says it.
    version = digest(to_json(page, fallback=str).decode())
    return None if version == seen else page | {"version": version}


def _page(cards: Cards, thread: str, keep: list[str], search: Search) -> dict[str, Any]:
    backend, who = cards.backend, cards.who
    in_batches = not (search.words or search.status)
    if thread:
        row = backend.thread(who, thread)
        found = _with_threads(backend, who, backend.database.read(requests.pending, row.id))
        page: dict[str, Any] = {"total": len(found)}
    else:
        matches = find_requests(backend.database, who.only, search, collapse=in_batches)
        page = {name: getattr(matches, name) for name in ("total", "page", "pages", "behind")}
        found = _with_their_like(backend, matches.items) if in_batches else list(matches.items)
    batches = batches_of(request for request, _ in found) if in_batches else []
    order = _in_order(found, batches)
    singly = {request.id: (request, row) for request, row in found}
    listed = [singly[id] for id in order if id in singly]
    spans = _spans(backend, who, [name for name in keep if ":" in name])
    tallies = {span.name: tally for span in spans if (tally := cards.tally(span))}
    # A batch that more urgent requests have pushed off the page stays where it was.
    pushed = [(s.first, s.thread) for s in spans if not (s.name in tallies or s.first.id in singly)]
    batches += batches_of(request for request, _ in _with_their_like(backend, pushed))
    rows = {row.id: row for _, row in [*found, *pushed]}
    return page | {
        "order": order,
        "requests": cards.of_requests(listed),
        "batches": [cards.of_batch(batch, rows[batch.thread_id]) for batch in batches],
        "kept": _kept(cards, [id for id in keep if ":" not in id], set(order)),
        "tallies": tallies,
    }


async def decide(
    backend: Backend,
    who: Identity,
    /,
    id: str,
    choice: Choice,
    message: str = "",
    typed: dict[str, Any] | None = None,
    grant: Grant | None = None,
    thread: str = "",
    but: tuple[str, ...] = (),
) -> dict[str, Any]:
    """Record a decision and carry on. The `note` says why the run does not go on, if it does not.

    `typed` has the drafts of the form's fields that were changed. The id of a batch comes with
    its `thread`, and stands for all of its requests `but` some.
    """
    database, ids = backend.database, [valid_name(id, "A request's id")]
    given = {"type": choice, "message": message, "grant": grant}
    if thread:
        await asyncio.to_thread(backend.thread, who, thread)
        members = await database.aread(requests.with_batches, thread, {id: given})
        ids = [member for member in members if member not in but]
    if not ids or (request := await database.aread(requests.get, ids[0])) is None:
        raise HTTPException(404, "There is no such thread.")
    row, cards = (
        await asyncio.to_thread(backend.thread, who, request.thread_id),
        Cards(backend, who),
    )
    if not cards.may_decide(request, row):
        raise HTTPException(403, t("{user} may not decide this request.", user=who.user))
    runner = await asyncio.to_thread(backend.runner_if_any, row)
    if choice == "edit":
        decision = await asyncio.to_thread(_edit, runner, request, typed or {})
        decision = request.read(decision.model_dump() | {"message": message})
    elif choice == "answer" and request.form is not None and typed is not None:
        decision = request.read(read_answer(request.form, typed))
    else:
        decision = request.read(given)
    decisions = dict.fromkeys(ids, decision)
    if runner:
        await runner.adecide(row.id, decisions, by=who.user, roles=who.roles)
    else:
        await database.awrite(requests.decide, decisions, who.user, who.roles)
    waiting = await database.aread(requests.pending, row.id)
    try:
        if not any(request.id in decisions for request in waiting):  # More must approve.
            await backend.carry_on(row)
    except UsageError as error:
        return {"note": retold(t(str(error)))}
    return {"note": ""}


def _edit(runner: Runner | None, request: Request, typed: dict[str, Any]) -> Decision:
    if "edit" not in request.choices:
        raise DecisionError("Only a call can be edited.")
    if not (tool := runner and runner.setup.tools.get(request.tool or "")):
        raise DecisionError("An edit is checked by the agent, which is not to be had here.")
    return read_edit(tool.parameters, request, typed)


def _with_their_like(backend: Backend, leaders: Sequence[tuple[Request, ThreadRow]]) -> Found:
    rows = {row.id: row for _, row in leaders}
    found = backend.database.read(requests.with_their_like, [request for request, _ in leaders])
    return [(request, rows[request.thread_id]) for request in found]


def _in_order(found: Found, batches: list[Batch]) -> list[str]:
    """The ids of the cards. A batch stands where its first request would, above its outliers."""
    batch_of = {request.id: batch for batch in batches for request in batch.requests}
    order, singly = dict[str, None](), Counter[str]()
    for request, _ in found:
        if not (batch := batch_of.get(request.id)):
            singly[request.thread_id] += 1
            order |= {request.id: None} if singly[request.thread_id] <= _MOST_SINGLY else {}
        elif batch.id not in order:
            order |= dict.fromkeys([batch.id, *list(batch.outliers)[:_MOST_SINGLY]])
    return list(order)


def _kept(cards: Cards, ids: list[str], listed: set[str]) -> list[Card]:
    """The cards of these requests and of those that came of them, unless they are `listed`."""
    kept: list[Card] = []
    for _ in ("these", "what came of them"):
        wanted = set(ids) - listed - {card["id"] for card in kept}
        stored = cards.backend.database.read(requests.get_many, wanted)
        kept += cards.of_requests(_with_threads(cards.backend, cards.who, stored))
        ids = [card["fate"]["next"] for card in kept if card.get("fate", {}).get("next")]
    return kept


def _spans(backend: Backend, who: Identity, names: list[str]) -> list[Span]:
    """The batches of these names, but for those that this person may not see."""
    ends = {name: name.split(":", 1) for name in names}
    stored = backend.database.read(requests.get_many, [id for ids in ends.values() for id in ids])
    known = {request.id: (request, row) for request, row in _with_threads(backend, who, stored)}
    return [
        Span(name, known[first][0], known[last][0], known[first][1])
        for name, (first, last) in ends.items()
        if first in known and last in known
    ]


def _with_threads(backend: Backend, who: Identity, stored: list[Request]) -> Found:
    """Each request with its thread, but for those that this person may not see."""

    def rows(connection: Connection) -> list[ThreadRow]:
        ids = {request.thread_id for request in stored}
        return threads.matching(connection, tables.threads.c.id.in_(ids)) if ids else []

    found = backend.database.read(rows)
    own = {r.id: r for r in found if not who.only or who.only.covers(Owner(r.tenant, r.owner))}
    return [(request, own[request.thread_id]) for request in stored if request.thread_id in own]
