"""Requests and their outcomes. Anyone may decide without the lease; the first decision stands."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, select, true

from surestep.state.approvers import Approver
from surestep.state.batches import FEWEST, PREFIX, batch_key, batches_of
from surestep.state.errors import DecisionError
from surestep.state.requests import Decision, Outcome, Request
from surestep.state.search import spelt, words_in
from surestep.storage import tables, threads
from surestep.storage.database import insert_if_new
from surestep.storage.tables import requests

_OPEN = requests.c.outcome.is_(None)
_IDS_A_QUERY = 5_000
BY_URGENCY = (requests.c.kind != "doubt", requests.c.at, requests.c.id)


def add(connection: Connection, request: Request) -> None:
    """Store a request. A doubt may be there already, from a dead claim, and keeps its outcome."""
    if request.kind != "doubt":
        connection.execute(requests.insert(), row_of(request))
        return
    connection.execute(requests.delete().where(requests.c.id == request.id, _OPEN))
    insert_if_new(connection, requests, **row_of(request))


def row_of(request: Request) -> dict[str, Any]:
    """A request with the columns by which it is filtered and searched."""
    shown = spelt([request.id, request.tool, request.args, request.why, request.preview])
    return request.model_dump(include={"id", "thread_id", "kind", "tool", "attempt"}) | {
        "at": request.at.timestamp(),
        "expires": request.expires and request.expires.timestamp(),
        "claim": request.subject if request.kind == "doubt" else None,
        "words": " ".join(words_in(shown)),
        "request": request.model_dump_json(),
    }


def is_waiting() -> ColumnElement[bool]:
    """Matches the requests that can still be decided."""
    return _OPEN & (requests.c.expires.is_(None) | (requests.c.expires > _now().timestamp()))


def get(connection: Connection, request_id: str) -> Request | None:
    stored = connection.scalar(select(requests.c.request).where(requests.c.id == request_id))
    return Request.model_validate_json(stored) if stored else None


def pending(connection: Connection, thread_id: str | None = None) -> list[Request]:
    """What can still be decided: doubts first, and then the oldest."""
    return _matching(connection, is_waiting(), _on(thread_id))


def count_pending(connection: Connection, thread_id: str) -> int:
    return connection.execute(select(func.count()).where(is_waiting(), _on(thread_id))).scalar_one()


def get_many(connection: Connection, ids: Iterable[str]) -> list[Request]:
    """Those of the ids that are known."""
    return _matching(connection, requests.c.id.in_(list(ids)))


def with_their_like(connection: Connection, leaders: Sequence[Request]) -> list[Request]:
    """These requests, each approval with the others of its tool that it stands for in a list."""
    ids = sorted({request.thread_id for request in leaders if request.kind == "approval"})
    like, found = defaultdict[tuple[str, str | None], list[Request]](list), dict[str, Request]()
    for at in range(0, len(ids), _IDS_A_QUERY):
        for request in pending_on(connection, ids[at : at + _IDS_A_QUERY]):
            if request.kind == "approval" and request.tool:
                like[request.thread_id, request.tool].append(request)
    for request in leaders:
        others = (
            like.pop((request.thread_id, request.tool), []) if request.kind == "approval" else []
        )
        found |= {each.id: each for each in (others if len(others) >= FEWEST else [request])}
    return list(found.values())


def like_between(connection: Connection, first: Request, last: Request) -> list[Request]:
    """The requests of a batch, by its first and its last, whether or not they still wait."""
    found = _matching(connection, *_between(first, last))
    return [request for request in found if batch_key(request) == batch_key(first)]


def ended_between(connection: Connection, first: Request, last: Request) -> int:
    """How many of a thread's requests, from one to another, no longer wait."""
    ended = select(func.count()).where(*_between(first, last), ~is_waiting())
    return connection.execute(ended).scalar_one()


def pending_on(connection: Connection, thread_ids: Iterable[str]) -> list[Request]:
    """What can still be decided on these very threads, without their lanes."""
    return _matching(connection, is_waiting(), requests.c.thread_id.in_(list(thread_ids)))


def pending_for(
    connection: Connection, agent_name: str, thread_id: str | None, tenant: str | None
) -> list[Request]:
    """Those on one agent's threads, and on one tenant's if it is named."""
    found = pending(connection, thread_id)
    waiting = select(requests.c.thread_id).where(_OPEN, _on(thread_id))
    among = threads.matching(connection, tables.threads.c.id.in_(waiting))
    own = {
        thread.id
        for thread in among
        if thread.belongs_to(agent_name) and tenant in (None, thread.tenant)
    }
    return [request for request in found if request.thread_id in own]


def outcomes(connection: Connection, ids: Iterable[str]) -> dict[str, Outcome]:
    query = select(requests.c.id, requests.c.outcome).where(requests.c.id.in_(list(ids)), ~_OPEN)
    return {row.id: Outcome.model_validate_json(row.outcome) for row in connection.execute(query)}


def ended(connection: Connection, thread_id: str) -> list[Outcome]:
    """How the requests of a thread and its lanes have ended."""
    query = select(requests.c.outcome).where(~_OPEN, _on(thread_id))
    return [Outcome.model_validate_json(stored) for stored in connection.scalars(query)]


def with_batches(
    connection: Connection, thread_id: str, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Decisions with a batch's put to each of its requests, unless that has one of its own."""
    named = [key for key in given if str(key).startswith(PREFIX)]
    known = {
        batch.id: batch for batch in batches_of(pending(connection, thread_id) if named else ())
    }
    spread: dict[str, Any] = {}
    for key in named:
        if not (batch := known.get(key)):
            raise DecisionError(f"No batch {key} waits. One of its requests may have been decided.")
        if (decision := batch.requests[0].read(given[key])).type == "edit" or decision.grant:
            raise DecisionError(f"Batch {key} can only be approved or rejected.")
        spread |= {request.id: decision for request in batch.requests}
    return spread | {key: decision for key, decision in given.items() if key not in named}


def decide(
    connection: Connection,
    decisions: Mapping[str, Decision],
    by: str | None,
    roles: Iterable[str] = (),
) -> None:
    """Record every decision or, if any comes too late or from the wrong person, none.

    A request that needs several people stays open until the last has approved, or one rejects it.
    """
    approver = Approver(name=by, roles=tuple(roles))
    for request_id, decision in sorted(decisions.items()):
        row = connection.execute(
            select(requests).filter_by(id=request_id).with_for_update()
        ).first()
        if row is None:
            raise DecisionError(f"There is no request {request_id}.")
        request, deciders = Request.model_validate_json(row.request), by
        if is_expired(request):
            _lapse(connection, request, "expired", "")
        elif request.quorums and not row.outcome and decision.type != "reject":
            approved_by = (*request.approved_by, approver)
            if not request.is_approved_with(approver) and decision.type == "approve":
                stored = request.model_copy(update={"approved_by": approved_by}).model_dump_json()
                connection.execute(
                    requests.update().filter_by(id=request_id).values(request=stored)
                )
                continue
            if request.approved_by and decision.type == "approve":
                deciders = " and ".join(str(each.name) for each in approved_by)
        if not close(connection, request_id, Outcome(decision=decision, by=deciders, at=_now())):
            first = outcomes(connection, [request_id])[request_id]
            raise DecisionError(
                f"Request {request_id} was already {first}, so this decision was not taken."
            )


def expire(connection: Connection, pending: Iterable[Request]) -> None:
    for request in filter(is_expired, pending):
        _lapse(connection, request, "expired", "Nobody decided in time.")


def withdraw(connection: Connection, pending: Iterable[Request], reason: str) -> None:
    """Close all that are still open but doubts, which only an answer settles."""
    for request in pending:
        if request.kind != "doubt":
            _lapse(connection, request, "withdrawn", reason)


def close(connection: Connection, request_id: str, outcome: Outcome) -> bool:
    statement = requests.update().where(requests.c.id == request_id, _OPEN)
    return connection.execute(statement.values(outcome=outcome.model_dump_json())).rowcount == 1


def _lapse(
    connection: Connection, request: Request, how: Literal["expired", "withdrawn"], reason: str
) -> None:
    at = request.expires if how == "expired" and request.expires else _now()
    rejection = Decision(type="reject", message=reason)
    close(connection, request.id, Outcome(decision=rejection, by=None, at=at, lapsed=how))


def _between(first: Request, last: Request) -> list[ColumnElement[bool]]:
    within = requests.c.at.between(first.at.timestamp(), last.at.timestamp())
    return [requests.c.thread_id == first.thread_id, within]


def _matching(connection: Connection, *where: ColumnElement[bool]) -> list[Request]:
    query = select(requests.c.request).where(*where).order_by(*BY_URGENCY)
    return [Request.model_validate_json(stored) for stored in connection.scalars(query)]


def _on(thread_id: str | None) -> ColumnElement[bool]:
    if thread_id is None:
        return true()
    return requests.c.thread_id.in_(select(tables.threads.c.id).where(threads.in_lanes(thread_id)))


def is_expired(request: Request) -> bool:
    return request.expires is not None and request.expires <= _now()


def _now() -> datetime:
    return datetime.now(UTC)
