"""The queries behind search: a page of threads, and a page of requests.

A word is looked for as a substring of a thread's distinct words. That needs no tokenizer, so it
finds Chinese and parts of ids alike on both databases, and a deleted row leaves no term behind.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, case, func, literal, or_, select

from surestep.state.owners import Owner
from surestep.state.requests import Request
from surestep.state.search import Page, Search
from surestep.storage import tables, threads
from surestep.storage.requests import BY_URGENCY, is_waiting
from surestep.storage.tables import owned_by
from surestep.storage.threads import ThreadRow

_T, _S, _R = tables.threads.c, tables.search.c, tables.requests.c
Condition = ColumnElement[bool]


def page_of_threads(connection: Connection, owner: Owner | None, search: Search) -> Page[ThreadRow]:
    """Latest first. A worker's thread is found as the one that it worked for."""
    where = [_T.parent.is_(None), _T.status != "new", *_of_thread(owner, search)]
    where += _active_within(search) + _by_status(connection, search.status.split())
    indexed = [_in_thread(connection, term, search) for term in search.terms]
    if search.user:  # Or a guess at a name that is masked could be tested.
        (where if search.unmasked else indexed).append(_has_user(search))
    if indexed:
        where.append(_T.id.in_(select(_S.thread_id).where(*indexed)))
    query = select(_T.id).where(*where).order_by(_T.updated.desc(), _T.id)
    ids, total, page = _paged(connection, query, search, is_costly=bool(indexed))
    rows = _threads(connection, ids)
    return Page([rows[id] for id in ids if id in rows], total, page, _pages(total, search))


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
    about = _of_thread(owner, search) + ([_T.owner == search.user] if search.user else [])
    if about:
        where.append(_R.thread_id.in_(select(_T.id).where(*about)))
    if search.terms:
        where.append(_has_terms(connection, search, where))
    order = (_R.at.desc(), _R.id) if has_ended else BY_URGENCY
    query = select(_R.id).where(*where).order_by(*order)
    if collapses := bool(fewest_alike and not has_ended):
        query = query.where(_R.id.not_in(_followers(where, fewest_alike or 0)))
    ids, listed, page = _paged(connection, query, search, is_costly=bool(search.terms))
    total = _count(connection, select(_R.id).where(*where)) if collapses else listed
    stored = connection.scalars(select(_R.request).where(_R.id.in_(ids)).order_by(*order))
    found = [Request.model_validate_json(each) for each in stored]
    rows = _threads(connection, [request.thread_id for request in found])
    items = [(request, rows[request.thread_id]) for request in found if request.thread_id in rows]
    return Page(items, total, page, _pages(listed, search))


def count_waiting(connection: Connection, owner: Owner | None) -> int:
    own = [select(_T.id).where(_T.id == _R.thread_id, *owned_by(owner)).exists()] if owner else []
    return _count(connection, select(_R.id).where(is_waiting(), *own))


def sizes(connection: Connection, ids: Sequence[str]) -> dict[str, int]:
    """How many characters each thread's text has."""
    query = select(_S.thread_id, _S.size).where(_S.thread_id.in_(ids))
    return dict(connection.execute(query).all())


def _of_thread(owner: Owner | None, search: Search) -> list[Condition]:
    named = {_T.id: search.thread, _T.tenant: search.tenant}
    where = [*owned_by(owner), *(column == value for column, value in named.items() if value)]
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
        r = tables.ratings.c
        options.append(_T.id.in_(select(r.thread_id).where(~r.good, r.reviewer.is_(None))))
    return [or_(*options)] if wanted else []


def _in_thread(connection: Connection, term: str, search: Search) -> Condition:
    columns = (_S.words, _S.hidden) if search.unmasked else (_S.words,)
    return or_(*(_holds(connection, column, term) for column in columns))


def _has_terms(connection: Connection, search: Search, among: list[Condition]) -> Condition:
    """Each term is on the request's card, which shows real values, or elsewhere in its thread.

    A thread may have hundreds of requests. Those that have the most terms themselves are meant.
    """
    own = [_holds(connection, _R.words, term) for term in search.terms]
    heading = func.lower(_T.task + " " + func.coalesce(_T.owner, ""))
    anywhere = [
        on_card | _holds(connection, heading, term) | _in_thread(connection, term, search)
        for term, on_card in zip(search.terms, own, strict=True)
    ]
    score = sum((case((on_card, 1), else_=0) for on_card in own), literal(0))
    rank = func.rank().over(partition_by=_R.thread_id, order_by=score.desc()).label("place")
    joined = tables.requests.join(tables.threads, _T.id == _R.thread_id)
    joined = joined.outerjoin(tables.search, _S.thread_id == _R.thread_id)
    ranked = select(_R.id, rank).select_from(joined).where(*among, and_(*anywhere)).subquery()
    return _R.id.in_(select(ranked.c.id).where(ranked.c.place == 1))


def _followers(among: list[Condition], fewest: int) -> Select[Any]:
    """All but the oldest of each group of like approvals."""
    alike = _R.thread_id, _R.tool
    place = func.row_number().over(partition_by=alike, order_by=(_R.at, _R.id)).label("place")
    size = func.count().over(partition_by=alike).label("size")
    calls = _R.kind == "approval", _R.tool.is_not(None)
    groups = select(_R.id, place, size).where(*among, *calls).subquery()
    return select(groups.c.id).where(groups.c.place > 1, groups.c.size >= fewest)


def _holds(connection: Connection, text: ColumnElement[str], term: str) -> Condition:
    """Whether folded text has a term, in each database's quickest way."""
    if connection.dialect.name == "sqlite":
        return text.bool_op("GLOB")("*" + re.sub(r"[*?[]", r"[\g<0>]", term) + "*")
    return func.strpos(text, term) > 0


def _paged(
    connection: Connection, query: Select[Any], search: Search, is_costly: bool
) -> tuple[list[str], int, int]:
    """A page's ids, the total and the page's number. A costly query is run only once."""
    everything = connection.scalars(query).all() if is_costly else []
    total = len(everything) if is_costly else _count(connection, query)
    page = min(search.page, _pages(total, search))
    start = (page - 1) * search.size
    if is_costly:
        return list(everything[start : start + search.size]), total, page
    return list(connection.scalars(query.offset(start).limit(search.size))), total, page


def _count(connection: Connection, query: Select[Any]) -> int:
    counting = select(func.count()).select_from(query.order_by(None).subquery())
    return connection.execute(counting).scalar_one()


def _pages(total: int, search: Search) -> int:
    return max(math.ceil(total / search.size), 1)


def _threads(connection: Connection, ids: Sequence[str]) -> dict[str, ThreadRow]:
    chunks = (ids[at : at + 5_000] for at in range(0, len(ids), 5_000))
    return {row.id: row for some in chunks for row in threads.matching(connection, _T.id.in_(some))}
