"""Threads and their leases. A thread runs only where its lease is held."""

import re
import time
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Text, bindparam, literal, select, text

from surestep.state.base import Frozen
from surestep.state.errors import UsageError
from surestep.state.record import Record
from surestep.state.standing import RunStanding, standing_of
from surestep.storage import processes
from surestep.storage.database import insert_if_new
from surestep.storage.tables import threads

LEASE_SECONDS = 10.0
UNFINISHED = ("running", "paused")
_NAMED_SOURCE = re.compile(r"(?:[^#]*\.py)?#([^#]+?)(?: --model .*)?")

_RENEW = (
    threads.update()
    .where(threads.c.id == bindparam("thread"), threads.c.holder == bindparam("held_by"))
    .returning(threads.c.stop)
)
_CLOCK = "extract(epoch FROM clock_timestamp())"
_RENEW_BY_THE_CLOCK = _RENEW.values(held_until=text(f"{_CLOCK} + :seconds"))


class ThreadRow(Frozen):
    id: str
    agent: str
    """Where the agent that ran it can be loaded from, or else its name."""
    agent_name: str | None = None
    """The agent that it belongs to. Format version 1 did not record this."""
    tenant: str | None = None
    owner: str | None
    status: str
    """A run's status, or `interrupted` for one whose process went away."""
    standing: RunStanding = "running"
    """The same, but with `partial` and `undone` told from `done`."""
    task: str
    updated: datetime

    def require_tenant(self, tenant: str | None) -> None:
        """A caller that names no tenant is the application itself, which may reach all."""
        if tenant not in (None, self.tenant):
            raise UsageError(f"Thread {self.id} belongs to another tenant.")

    def require_agent(self, name: str) -> None:
        if not self.belongs_to(name):
            raise UsageError(
                f"Thread {self.id} belongs to the agent named {self._known_name}, not to {name}."
            )

    def belongs_to(self, name: str) -> bool:
        """One whose agent is not known goes to the first that carries it on."""
        return self._known_name in (None, name)

    @property
    def _known_name(self) -> str | None:
        named = _NAMED_SOURCE.fullmatch(self.agent)
        return self.agent_name or (named[1] if named else None)


class Lane(Frozen):
    """Where in another graph an agent is at work."""

    path: str
    """The names of the nodes that lead to it."""
    step: str
    task: str
    """Tasks of one step run side by side, as after several `Send`s to one node."""


def place_and_standing(record: Record) -> dict[str, str | None]:
    """The columns by which a thread's workers, copies and standing are found with no journal."""
    first = record.runs[0].started
    parent = first.parent.thread if first.parent else None
    return {"parent": parent, "root": first.root, "standing": standing_of(record)}


def in_lanes(thread_id: str) -> ColumnElement[bool]:
    """Matches a thread and its lanes."""
    c = threads.alias().c
    own = select((other := threads.alias()).c.tenant).where(other.c.id == thread_id)
    is_lane = c.lane.is_not(None) & c.id.startswith(f"{thread_id}/", autoescape=True)
    lanes = select(c.id).where(is_lane, c.tenant.is_not_distinct_from(own.scalar_subquery()))
    return threads.c.id.in_(lanes.union_all(select(literal(thread_id, Text))))


def claim_lane(connection: Connection, thread_id: str, agent: str, lane: Lane) -> str:
    """The thread itself if no other lane has it, or else one that is named after the lane."""
    for id in (thread_id, f"{thread_id}/{lane.path}"):
        insert_if_new(connection, threads, id=id)
        row = connection.execute(select(threads).where(threads.c.id == id).with_for_update()).one()
        if row.lane:
            had = Lane.model_validate_json(row.lane)
            is_free = had.path == lane.path and (had.step != lane.step or had.task == lane.task)
        else:  # Format version 1 knew no lanes.
            found = get(connection, id)
            is_free = not (row.agent_name or row.holder) and (not found or found.belongs_to(agent))
        if is_free:
            claim = threads.update().where(threads.c.id == id)
            connection.execute(claim.values(lane=lane.model_dump_json()))
            return id
    return f"{thread_id}/{lane.path}-{lane.task[:8]}"


def acquire(connection: Connection, thread_id: str, holder: str) -> bool | None:
    """Take a lease that is free, has run out, or belongs to a process known to be dead.

    Returns whether a stop was asked for, or `None` if another has the lease.
    """
    insert_if_new(connection, threads, id=thread_id)
    this = threads.c.id == thread_id
    row = connection.execute(select(threads).where(this).with_for_update()).one()
    now = _now(connection)
    if _is_held(row, now):
        if row.held_until > now + LEASE_SECONDS:  # The clock was set back.
            connection.execute(threads.update().where(this).values(held_until=now + LEASE_SECONDS))
        return None
    lease = {"holder": holder, "held_until": now + LEASE_SECONDS}
    connection.execute(threads.update().where(this).values(lease))
    return bool(row.stop)


def renew(connection: Connection, thread_id: str, held_by: str, /, **changes: Any) -> bool | None:
    """Extend a lease. Returns whether a stop was asked for, or `None` if the lease is lost."""
    values = {"thread": thread_id, "held_by": held_by, **changes}
    if connection.dialect.name == "sqlite":
        stop = connection.scalar(_RENEW, values | {"held_until": time.time() + LEASE_SECONDS})
    else:
        stop = connection.scalar(_RENEW_BY_THE_CLOCK, values | {"seconds": LEASE_SECONDS})
    return None if stop is None else bool(stop)


def must_stop(connection: Connection, thread_id: str, held_by: str) -> bool | None:
    """As `renew`, but it changes and locks nothing."""
    held = select(threads.c.stop).where(threads.c.id == thread_id, threads.c.holder == held_by)
    stop: bool | None = connection.scalar(held)
    return stop


def is_held(connection: Connection, thread_id: str) -> bool:
    row = connection.execute(select(threads).where(threads.c.id == thread_id)).one_or_none()
    return row is not None and _is_held(row, _now(connection))


def is_asked_to_stop(connection: Connection, thread_id: str) -> bool:
    return bool(connection.scalar(select(threads.c.stop).where(threads.c.id == thread_id)))


def ask_to_stop(connection: Connection, thread_id: str | None) -> list[str]:
    """Flag an unfinished thread with its lanes, or all threads. Returns those flagged."""
    statement = threads.update().where(threads.c.status.in_(UNFINISHED))
    if thread_id is not None:
        statement = statement.where(in_lanes(thread_id))
    return list(connection.scalars(statement.values(stop=True).returning(threads.c.id)))


def get(connection: Connection, thread_id: str) -> ThreadRow | None:
    return next(iter(matching(connection, threads.c.id == thread_id)), None)


def latest(connection: Connection, limit: int | None = None) -> list[ThreadRow]:
    return matching(connection, limit=limit)


def matching(connection: Connection, *where: Any, limit: int | None = None) -> list[ThreadRow]:
    query = select(threads).where(*where, threads.c.status != "new")
    rows = connection.execute(query.order_by(threads.c.updated.desc()).limit(limit))
    now = _now(connection)
    return [
        ThreadRow(
            id=row.id,
            agent=row.agent,
            agent_name=row.agent_name,
            tenant=row.tenant,
            owner=row.owner,
            status="interrupted" if _is_abandoned(row, now) else row.status,
            standing="interrupted" if _is_abandoned(row, now) else row.standing or row.status,
            task=row.task,
            updated=datetime.fromtimestamp(row.updated, UTC),
        )
        for row in rows.all()
    ]


def interrupted(connection: Connection, *where: Any) -> list[str]:
    """The threads that were at work when their process went away."""
    c = threads.c
    query = select(c.id, c.status, c.holder, c.held_until).where(c.status == "running", *where)
    rows, now = connection.execute(query).all(), _now(connection)
    return [row.id for row in rows if _is_abandoned(row, now)]


def _is_abandoned(row: Row[*tuple[Any, ...]], now: float) -> bool:
    """On a server the lease is given up for a moment between nodes."""
    just_released = row.holder is None and now < row.held_until - LEASE_SECONDS + 1
    return row.status == "running" and not _is_held(row, now) and not just_released


def _is_held(row: Row[*tuple[Any, ...]], now: float) -> bool:
    return row.held_until > now and processes.is_alive(row.holder) is not False


def _now(connection: Connection) -> float:
    """The database's clock, since those of the machines that share it may differ."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.scalar(text(f"SELECT {_CLOCK}")))
