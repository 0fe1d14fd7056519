"""Which requests each target of notices has been told of, and when to try the others again."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from surestep.state.requests import Request
from surestep.storage.database import insert_if_new
from surestep.storage.requests import BY_URGENCY, is_waiting
from surestep.storage.tables import notices, requests, threads

AT_ONCE = 500
_SENT = 1e18


def due(connection: Connection, target: str) -> list[str]:
    """The ids of waiting requests that a target is to be told of now.

    New ones come first, by urgency, so some that it always refuses cannot keep the others back.
    """
    c = notices.c
    tried = requests.outerjoin(notices, (c.request == requests.c.id) & (c.target == target))
    when = func.coalesce(c.due, 0)
    query = select(requests.c.id).select_from(tried).where(is_waiting(), when <= time.time())
    query = query.order_by(when, *BY_URGENCY)
    return list(connection.scalars(query.limit(AT_ONCE)))


def claim(
    connection: Connection, target: str, ids: Sequence[str], seconds: float
) -> list[tuple[Request, str | None]]:
    """Take those that no other process has, for so many seconds. Gives each with its tenant."""
    r, now = requests.c, time.time()
    query = select(r.id, r.thread_id, r.request, threads.c.tenant).where(
        r.id.in_(ids), is_waiting()
    )
    query = query.where(threads.c.id == r.thread_id).order_by(*BY_URGENCY)
    # The lock keeps a purge from coming in between, which would leave a row behind.
    rows = connection.execute(query.with_for_update(of=requests, skip_locked=True)).all()
    for row in rows:
        about = {"request": row.id, "target": target, "thread_id": row.thread_id}
        insert_if_new(connection, notices, **about, due=0)
    c = notices.c
    free = c.target == target, c.request.in_([row.id for row in rows]), c.due <= now
    taking = notices.update().where(*free).values(due=now + seconds).returning(c.request)
    taken = set(connection.scalars(taking))
    return [(Request.model_validate_json(r.request), r.tenant) for r in rows if r.id in taken]


def mark_sent(connection: Connection, target: str, ids: Sequence[str]) -> None:
    sent = notices.update().where(notices.c.target == target, notices.c.request.in_(ids))
    connection.execute(sent.values(due=_SENT))
