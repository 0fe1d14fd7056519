"""The queries behind search: a page of threads, and a page of requests.

A word is looked for as a substring of a thread's distinct words. That needs no tokenizer, so it
finds Chinese and parts of ids alike on both databases, and a deleted row leaves no term behind.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import (
    CTE,
    Column,
    ColumnElement,
    Connection,
    Integer,
    Select,
    and_,
    case,
    cast,
    func,
    literal,
    or_,
    select,
)

from surestep.state.owners import Owner
from surestep.state.requests import Request
from surestep.state.search import Page, Search
from surestep.storage import tables, threads
from surestep.storage.ratings import TO_REVIEW
from surestep.storage.requests import is_waiting
from surestep.storage.tables import owned_by
from surestep.storage.threads import ThreadRow

T = TypeVar("T")
_T, _S, _R = tables.threads.c, tables.search.c, tables.requests.c
_RATED = tables.ratings.c
_IDS_A_QUERY = 5_000
_ALIKE_A_PLACE = 100
Condition = ColumnElement[bool]


def page_of_threads(connection: Connection, owner: Owner | None, search: Search) -> Page[ThreadRow]:
    """Latest first. A worker's thread is found as the one that it worked for."""
    where = [_T.parent.is_(None), _T.status != "new", *_of_thread(owner, search)]
    where += _active_within(search) + _by_status(connection, search.status.split())
    indexed = [_in_thread(connection, term, search) for term in search.terms]
    if search.user:  # Or a guess at a name that is masked could be tested.
        (where if search.unmasked else indexed).append(_has_user(search))
    query = select(_T.id, _T.updated).where(*where)
    found = _once(query.where(_T.id == _S.thread_id, *indexed) if indexed else query)
    listed = select(found.c.id).order_by(found.c.updated.desc(), found.c.id)
    page = _paged(connection, listed, search)
    rows = _threads(connection, page.items)
    return _with_items(page, [rows[id] for id in page.items if id in rows])


def page_of_requests(
    connection: Connection, owner: Owner | None, search: Search, fewest_alike: int | None
) -> Page[tuple[Request, ThreadRow]]:
    """Those that wait, most urgent first, or those that have ended, latest first.

    Of `fewest_alike` or more approvals of one tool on one thread, only the oldest is listed.
    Whoever sums them up must read them all, so they take a place on the page for each hundred.
    """
    has_ended = "decided" in search.status.split()
    where = [_R.outcome.is_not(None) if has_ended else is_waiting(), *_within(_R.at, search)]
    where += [_R.kind == search.kind] if search.kind else []
    where += [_R.tool == search.tool] if search.tool else []
    if about := _of_thread(owner, search) + ([_T.owner == search.user] if search.user else []):
        where.append(_has_thread(*about))
    score, terms = _score(connection, search)
    query = select(_R.id, _R.thread_id, _R.kind, _R.tool, _R.at, score).where(*where, *terms)
    found = _once(query)
    c = found.c
    order = (c.at.desc(), c.id) if has_ended else (c.kind != "doubt", c.at, c.id)
    meant = select(c.id).where(*[_is_meant(found)] * bool(terms)).order_by(*order)
    if fewest_alike and not has_ended:
        listed = _leaders(meant, found, order, fewest_alike, search.size)
        page = _paged_by_places(connection, listed, meant, search)
    else:
        page = _paged(connection, meant, search)
    stored = dict(_among(connection, select(_R.id, _R.request), _R.id, page.items))
    own = [Request.model_validate_json(stored[id]) for id in page.items if id in stored]
    rows = _threads(connection, [request.thread_id for request in own])
    return _with_items(page, [(r, rows[r.thread_id]) for r in own if r.thread_id in rows])


def count_waiting(connection: Connection, owner: Owner | None) -> int:
    own = [_has_thread(*owned_by(owner))] if owner else []
    return connection.execute(select(func.count()).where(is_waiting(), *own)).scalar_one()


def sizes(connection: Connection, ids: Sequence[str]) -> dict[str, int]:
    """How many characters each thread's text has."""
    return dict(_among(connection, select(_S.thread_id, _S.size), _S.thread_id, ids))


def runs_to_review(connection: Connection, ids: Sequence[str]) -> dict[str, int]:
    """For each thread in the review queue, its first run there."""
    query = select(_RATED.thread_id, func.min(_RATED.run)).where(*TO_REVIEW)
    return dict(_among(connection, query.group_by(_RATED.thread_id), _RATED.thread_id, ids))


def _of_thread(owner: Owner | None, search: Search) -> list[Condition]:
    where = owned_by(owner) + ([_T.tenant == search.tenant] if search.tenant else [])
    where += [threads.in_lanes(search.thread)] if search.thread else []
    if search.agent:  # Format version 1 has the name only at the end of the source.
        unnamed = _T.agent_name.is_(None) & _T.agent.endswith(f"#{search.agent}", autoescape=True)
        where.append((_T.agent_name == search.agent) | unnamed)
    return where


def _has_user(search: Search) -> Condition:
    return (_T.owner if search.unmasked else _S.owner) == search.user


def _within(at: ColumnElement[float], search: Search) -> list[Condition]:
    since = [at >= search.since.timestamp()] if search.since else []
    return since + ([at < search.until.timestamp()] if search.until else [])


def _active_within(search: Search) -> list[Condition]:
    """A thread's last event is within the dates, or else the start of one of its runs."""
    if not search.until:
        return _within(_T.updated, search)
    runs = tables.run_measures.c
    started = select(runs.thread_id).where(*_within(runs.at, search))
    went_on = (_T.updated >= search.until.timestamp()) & _T.id.in_(started)
    return [and_(*_within(_T.updated, search)) | went_on]


def _by_status(connection: Connection, wanted: list[str]) -> list[Condition]:
    options: list[Condition] = [_T.standing.in_(wanted)]
    if ("running" in wanted) != ("interrupted" in wanted):
        died = _T.id.in_(threads.interrupted(connection))
        options = [options[0] & ~died] if "running" in wanted else [*options, died]
    if "review" in wanted:
        options.append(_T.id.in_(select(_RATED.thread_id).where(*TO_REVIEW)))
    return [or_(*options)] if wanted else []


def _in_thread(connection: Connection, term: str, search: Search) -> Condition:
    columns = (_S.words, _S.hidden) if search.unmasked else (_S.words,)
    return or_(*(_holds(connection, column, term) for column in columns))


def _has_thread(*conditions: Condition) -> Condition:
    return select(_T.id).where(_T.id == _R.thread_id, *conditions).exists()


def _score(connection: Connection, search: Search) -> tuple[ColumnElement[int], list[Condition]]:
    """How many terms a request has itself, and for each term that it or its thread has it.

    Its card shows real values and its thread's task and user, so those are searched as they are.
    """
    heading = func.lower(_T.task + " " + func.coalesce(_T.owner, ""))
    score: ColumnElement[int] = literal(0)
    conditions: list[Condition] = []
    for term in search.terms:
        own, elsewhere = _holds(connection, _R.words, term), _in_thread(connection, term, search)
        in_thread = select(_S.thread_id).where(_S.thread_id == _R.thread_id, elsewhere).exists()
        conditions.append(own | in_thread | _has_thread(_holds(connection, heading, term)))
        score += case((own, 1), else_=0)
    return score.label("score"), conditions


def _is_meant(found: CTE) -> Condition:
    """Of a thread's requests, which may be hundreds, those with the most terms themselves."""
    other, c = found.alias().c, found.c
    scores = select(other.thread_id, func.max(other.score).label("score")).where(other.score > 0)
    best = _once(scores.group_by(other.thread_id)).c
    return ~select(best.score).where(best.thread_id == c.thread_id, best.score > c.score).exists()


def _leaders(
    meant: Select[Any], found: CTE, order: Sequence[ColumnElement[Any]], fewest: int, most: int
) -> CTE:
    """Without all but the oldest of each group of like approvals, and with the `place` of each."""
    c = found.c
    group = c.thread_id, c.kind, c.tool
    alike = func.count().over(partition_by=group).label("alike")
    rank = func.row_number().over(partition_by=group, order_by=order).label("rank")
    keys = [key.label(f"key_{n}") for n, key in enumerate(order)]
    is_call = ((c.kind == "approval") & c.tool.is_not(None)).label("is_call")
    r = meant.order_by(None).add_columns(is_call, alike, rank, *keys).subquery().c
    is_single = ~r.is_call | (r.alike < fewest)
    hundreds = (r.alike - 1) // _ALIKE_A_PLACE + 1
    places = case((is_single, 1), (hundreds > most, most), else_=hundreds)
    so_far = func.sum(places).over(order_by=[r[key.name] for key in keys])
    place = cast(so_far - places, Integer).label("place")
    return _once(select(r.id, place).where(is_single | (r.rank == 1)))


def _holds(connection: Connection, text: ColumnElement[str], term: str) -> Condition:
    """Whether folded text has a term, in each database's quickest way."""
    if connection.dialect.name == "sqlite":
        return text.bool_op("GLOB")("*" + re.sub(r"[*?[]", r"[\g<0>]", term) + "*")
    return func.strpos(text, term) > 0


def _once(query: Select[*tuple[Any, ...]]) -> CTE:
    """A costly query, which is run once however often a statement refers to it."""
    return query.cte().prefix_with("MATERIALIZED")


def _paged(connection: Connection, listed: Select[Any], search: Search) -> Page[str]:
    """A page of the ids that are `listed`, from one statement."""
    total = _once(select(_count(listed))).select().scalar_subquery()
    last = case((total == 0, 0), else_=(total - 1) // search.size)
    query = listed.add_columns(last, total).offset(_pages_before(last, search) * search.size)
    return _page(connection, query.limit(search.size), search)


def _paged_by_places(
    connection: Connection, placed: CTE, counted: Select[Any], search: Search
) -> Page[str]:
    """A page of ids that may each take several places. The total is of those `counted`."""
    last = select(func.max(placed.alias().c.place) // search.size).scalar_subquery()
    query = select(placed.c.id, last, _count(counted)).order_by(placed.c.place)
    is_on_it = placed.c.place // search.size == _pages_before(last, search)
    return _page(connection, query.where(is_on_it), search)


def _count(query: Select[Any]) -> ColumnElement[int]:
    return select(func.count()).select_from(query.order_by(None).subquery()).scalar_subquery()


def _pages_before(last: ColumnElement[int], search: Search) -> ColumnElement[int]:
    """A page after the last is the last."""
    return case((last < search.page - 1, last), else_=search.page - 1)


def _page(connection: Connection, query: Select[*tuple[Any, ...]], search: Search) -> Page[str]:
    """Each row has an id, how many pages come before the last, and the total."""
    if connection.dialect.name != "sqlite":  # Compiling the statement takes longer than running it.
        connection.exec_driver_sql("SET LOCAL jit = off")
    rows = connection.execute(query).all()
    pages, total = (rows[0][1] + 1, rows[0][2]) if rows else (1, 0)
    return Page([row[0] for row in rows], total, min(search.page, pages), pages)


def _with_items(page: Page[str], items: Sequence[T]) -> Page[T]:
    return Page(items, page.total, page.page, page.pages)


def _in_parts(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[at : at + _IDS_A_QUERY] for at in range(0, len(ids), _IDS_A_QUERY))


def _among(
    connection: Connection, query: Select[Any, Any], column: Column[str], ids: Sequence[str]
) -> list[Any]:
    return [
        row for some in _in_parts(ids) for row in connection.execute(query.where(column.in_(some)))
    ]


def _threads(connection: Connection, ids: Sequence[str]) -> dict[str, ThreadRow]:
    found = (threads.matching(connection, _T.id.in_(some)) for some in _in_parts(ids))
    return {row.id: row for rows in found for row in rows}
