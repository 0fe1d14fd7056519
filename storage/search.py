"""The queries behind search: a page of threads, and a page of requests.

A word is looked for as a substring of a thread's distinct words. That needs no tokenizer, so it
finds Chinese and parts of ids alike on both databases, and a deleted row leaves no term behind.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import (
    CTE,
    Column,
    ColumnElement,
    Connection,
    Select,
    and_,
    case,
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
    page = _paged(connection, listed, listed, search)
    rows = _threads(connection, page.items)
    return _with_items(page, [rows[id] for id in page.items if id in rows])


def page_of_requests(
    connection: Connection, owner: Owner | None, search: Search, fewest_alike: int | None
) -> Page[tuple[Request, ThreadRow]]:
    """Those that wait, most urgent first, or those that have ended, latest first.

    Of `fewest_alike` or more approvals of one tool on one thread, only the oldest is listed.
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
    listed = meant = select(c.id).where(*[_is_meant(found)] * bool(terms)).order_by(*order)
    if fewest_alike and not has_ended:
        listed = listed.where(~_follows_like_ones(found, fewest_alike))
    page = _paged(connection, listed, meant, search)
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


def _follows_like_ones(found: CTE, fewest: int) -> Condition:
    """Matches all but the oldest of each group of like approvals."""
    other, c = found.alias().c, found.c
    groups = select(other.thread_id, other.tool, func.min(other.at).label("first"))
    groups = groups.where(other.kind == "approval").group_by(other.thread_id, other.tool)
    crowd = _once(groups.having(func.count() >= fewest)).c
    follows = select(crowd.first).where(crowd.thread_id == c.thread_id, crowd.tool == c.tool)
    return follows.where(c.kind == "approval", c.at > crowd.first).exists()


def _holds(connection: Connection, text: ColumnElement[str], term: str) -> Condition:
    """Whether folded text has a term, in each database's quickest way."""
    if connection.dialect.name == "sqlite":
        return text.bool_op("GLOB")("*" + re.sub(r"[*?[]", r"[\g<0>]", term) + "*")
    return func.strpos(text, term) > 0


def _once(query: Select[*tuple[Any, ...]]) -> CTE:
    """A costly query, which is run once however often a statement refers to it."""
    return query.cte().prefix_with("MATERIALIZED")


def _paged(
    connection: Connection, listed: Select[Any], counted: Select[Any], search: Search
) -> Page[str]:
    """A page of the ids that are `listed`, from one statement. The total is of those `counted`."""

    def count(query: Select[Any]) -> ColumnElement[int]:
        return select(func.count()).select_from(query.order_by(None).subquery()).scalar_subquery()

    if connection.dialect.name != "sqlite":  # Compiling the statement takes longer than running it.
        connection.exec_driver_sql("SET LOCAL jit = off")
    length, size = _once(select(count(listed))).select().scalar_subquery(), search.size
    total = length if counted is listed else count(counted)
    last = case((length == 0, 0), else_=(length - 1) // size)
    before = case((last < search.page - 1, last), else_=search.page - 1)
    query = listed.add_columns(length, total).offset(before * size).limit(size)
    rows = connection.execute(query).all()
    pages = math.ceil(rows[0][1] / size) if rows else 1
    return Page([row[0] for row in rows], rows[0][2] if rows else 0, min(search.page, pages), pages)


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
