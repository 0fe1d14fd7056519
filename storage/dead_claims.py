"""Puts a write whose process died to a person, without waiting for someone to resume its run.

Only a request is stored. No lease is taken and no event is added, so a process that was merely out
of reach loses nothing. The run takes the request as its own when it comes to the same doubt.
"""

from sqlalchemy import Connection, Select, select

from surestep.state.doubts import doubt_about
from surestep.state.events import Gated
from surestep.state.record import Record
from surestep.state.writes import Write
from surestep.storage import journal, ledger, processes, requests, tables, threads
from surestep.storage.database import Database, insert_if_new

_L, _R = tables.ledger.c, tables.requests.c
_UNSETTLED = _L.state.in_(["claimed", "unknown"])
_IS_ASKED = (
    select(_R.id)
    .where(_R.claim == _L.key)
    .where(_R.outcome.is_(None) | _R.attempt.is_(None) | (_R.attempt == _L.attempt))
    .exists()
)
_UNASKED: Select[str] = select(_L.write).where(_UNSETTLED, ~_IS_ASKED)
_UNDECIDED = (_R.claim.is_not(None), _R.surfaced, _R.outcome.is_(None))
_IS_OVER = ~select(_L.key).where(_L.key == _R.claim, _L.attempt == _R.attempt, _UNSETTLED).exists()


def surface(database: Database) -> None:
    """Ask about each claim that nobody is seeing to, and stop asking once its outcome is known."""
    dead, any_over = database.read(_look)
    if any_over:
        database.write(Connection.execute, tables.requests.delete().where(*_UNDECIDED, _IS_OVER))
    for write in dead:
        database.write(_ask, write)


def take_back(connection: Connection, write: Write) -> bool:
    """Stop asking about a claim that its run now sees to. False if a person has already decided."""
    this = _R.claim == write.key, _R.attempt == write.attempt, _R.surfaced
    connection.execute(tables.requests.delete().where(*this, _R.outcome.is_(None)))
    return connection.scalar(select(_R.id).where(*this)) is None


def of_undos(connection: Connection, thread_id: str) -> list[Write]:
    """A thread's reversals that were asked about in this way. No call of a run waits for them."""
    asked = select(_R.claim).where(_R.thread_id == thread_id, _R.surfaced)
    stored = connection.scalars(select(_L.write).where(_L.key.in_(asked), _UNSETTLED))
    return [write for write in map(Write.model_validate_json, stored) if write.undoes]


def _look(connection: Connection) -> tuple[list[Write], bool]:
    unasked = map(Write.model_validate_json, connection.scalars(_UNASKED).all())
    dead = [
        write for write in unasked if _is_dead(connection, write) and _was_gated(connection, write)
    ]
    return dead, bool(connection.scalar(select(_R.id).where(*_UNDECIDED, _IS_OVER).limit(1)))


def _is_dead(connection: Connection, write: Write) -> bool:
    """Whether neither its process nor any holder of its thread is there to see to it."""
    if (write.state == "claimed" or write.question) and processes.is_alive(write.running_in):
        return False
    if (asked := write.question) and (asked.continuation or _waits(connection, asked.request)):
        return False
    return not any(threads.is_held(connection, id) for id in _threads_of(write))


def _was_gated(connection: Connection, write: Write) -> bool:
    """One that was only watched, in shadow mode, is never put to a person."""
    verdicts = journal.events_of(connection, write.thread_id, ["gated"])
    return any(isinstance(each, Gated) and each.call == write.call for each in verdicts)


def _waits(connection: Connection, request_id: str) -> bool:
    return bool(connection.scalar(select(_R.id).where(_R.id == request_id, requests.is_waiting())))


def _ask(connection: Connection, seen: Write) -> None:
    """Under the lock that a lease is taken with, so a run that goes on now finds the request."""
    t = tables.threads.c
    locked = select(t.id).where(t.id.in_(_threads_of(seen))).order_by(t.id).with_for_update()
    connection.execute(locked)
    is_unasked = connection.scalar(_UNASKED.where(_L.key == seen.key))
    write = ledger.current(connection, seen.key) if is_unasked else None
    if write and _is_dead(connection, write):
        asked_in = write.made_for.thread if write.undoes else write.thread_id
        if (record := journal.catch_up(connection, Record(asked_in))).runs:
            row = requests.row_of(doubt_about(record, write))
            insert_if_new(connection, tables.requests, **row, surfaced=True)


def _threads_of(write: Write) -> set[str]:
    return {write.thread_id, write.made_for.thread}
