"""The cache of answers. A row only points to the thread whose first run gave the answer."""

import time

from sqlalchemy import Connection, bindparam, select

from surestep.storage.database import insert_if_new
from surestep.storage.tables import answers, ratings

_LIVE = answers.c.question == bindparam("question"), answers.c.expires > bindparam("now")
_RATED_BAD = (
    select(ratings.c.run)
    .join(answers, answers.c.thread_id == ratings.c.thread_id)
    .where(*_LIVE, ratings.c.run == 1, ~ratings.c.good)
    .correlate(None)
)
_LATEST = (
    select(answers.c.thread_id, answers.c.expires)
    .where(*_LIVE, ~_RATED_BAD.exists())
    .order_by(answers.c.expires.desc())
    .limit(1)
)


def find(connection: Connection, question: str) -> tuple[str, float] | None:
    """The thread with the freshest answer, and when that expires. A bad rating rules out all."""
    row = connection.execute(_LATEST, {"question": question, "now": time.time()}).first()
    return row and (row.thread_id, row.expires)


def keep(connection: Connection, question: str, thread_id: str, expires: float) -> None:
    connection.execute(answers.delete().where(answers.c.expires <= time.time()))
    insert_if_new(connection, answers, thread_id=thread_id, question=question, expires=expires)
