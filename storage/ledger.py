"""The ledger: each write is claimed before it runs, and its outcome recorded before it is seen."""

import time
from collections.abc import Container, Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, union

from surestep.state.base import digest
from surestep.state.calls import Result
from surestep.state.questions import Question
from surestep.state.writes import Write, WriteIdentity, WriteState
from surestep.storage import aliases, processes
from surestep.storage.database import insert_if_new
from surestep.storage.seals import HASHES, Seal
from surestep.storage.tables import journal, ledger


def _is(name: str) -> ColumnElement[bool]:
    return ledger.c[name].in_([bindparam(name), bindparam(f"sealed_{name}")])


_UNSETTLED = ledger.c.state.in_(["claimed", "unknown"])
_WRITES = select(ledger.c.write)
_ON_ROOT = _is("root")
_RELATED = union(
    _WRITES.where(_ON_ROOT, _is("exact")),
    _WRITES.where(_ON_ROOT, _is("gist")),
    _WRITES.where(_ON_ROOT, _UNSETTLED, ledger.c.tool == bindparam("tool")),
    _WRITES.where(_is("once")),
)
_NEWEST = select(func.max(ledger.c.at))
_BY_KEY = _WRITES.where(ledger.c.key == bindparam("key"))


def get(connection: Connection, key: str) -> Write | None:
    return next(iter(_parse(connection.scalars(_BY_KEY, {"key": key}))), None)


def current(connection: Connection, key: str) -> Write:
    """A write that is known to have been claimed."""
    return Write.model_validate_json(connection.execute(_BY_KEY, {"key": key}).scalar_one())


def related(connection: Connection, root: str, tool: str, identity: WriteIdentity) -> list[Write]:
    """All that bears on a new write: like ones, unsettled ones, and the holder of its `once`."""
    seal, former = Seal(connection), identity.former or identity
    known = (getattr(each, name) for each in (identity, former) for name in HASHES)
    plain = {seal(each): each for each in known if each} | {seal(hashed(root)): root}

    def unsealed(write: Write) -> Write:
        """A purged write, with those of its hashes in the plain that are also this call's."""
        hashes = {n: plain[h] for n in HASHES if (h := getattr(write.identity, n)) in plain}
        on_root = {"root": plain.get(write.root, write.root)}
        return write if write.thread_id else write.known_as(**hashes).model_copy(update=on_root)

    def by_hashes(of: WriteIdentity) -> Iterable[Write]:
        values = {"root": root, "tool": tool, "sealed_root": seal(hashed(root))}
        for name in HASHES:
            values |= {name: (h := getattr(of, name)), f"sealed_{name}": h and seal(h)}
        return map(unsealed, _parse(connection.scalars(_RELATED, values)))

    found = {write.key: write for write in by_hashes(identity)}
    names = [name for name in HASHES if getattr(former, name) != getattr(identity, name)]
    for write in by_hashes(former) if names else ():
        same = [n for n in names if getattr(write.identity, n) == getattr(former, n)]
        if not write.identity.with_defaults:
            found[write.key] = write.known_as(**{n: getattr(identity, n) for n in same})
    aliased = aliases.with_aliased(connection, root, list(found.values()), identity, seal)
    return list(map(unsealed, aliased))


def has_successor(connection: Connection, write: Write, item: Any) -> bool:
    """Whether a later write may have changed what this one did.

    Any on its own thread may. On another of its tenant, one by this tool on the same `item` may.
    """
    later = _WRITES.where(ledger.c.at > write.at, ledger.c.state != "failed")
    if connection.scalar(later.where(ledger.c.root == write.root).limit(1)):
        return True
    differs = ledger.c.tool == write.tool, ledger.c.exact != write.identity.exact
    others = (
        w for w in _parse(connection.scalars(later.where(*differs))) if w.tenant == write.tenant
    )
    return item is not None and any(item in other.args.values() for other in others)


def hashed(root: str) -> str:
    """The root of a purged write. It still counts if its thread's id is used again."""
    return digest("purged", root)


def of_root(connection: Connection, root: str) -> list[Write]:
    """A thread's writes, oldest first."""
    return _parse(connection.scalars(_WRITES.where(ledger.c.root == root)))


def since_event(
    connection: Connection, thread_id: str, seq: int, lead: float, but: Container[str]
) -> list[Write]:
    """The writes that may have taken effect since `lead` seconds before an event, but some keys."""
    then = select(journal.c.at - lead).filter_by(thread_id=thread_id, seq=seq).scalar_subquery()
    query = select(ledger.c.key, ledger.c.write).where(
        ledger.c.at > then, ledger.c.state != "failed"
    )
    return _parse(row.write for row in connection.execute(query) if row.key not in but)


def revision(connection: Connection) -> tuple[Any, ...]:
    """Differs whenever a write has begun or ended."""
    unsettled = select(func.count()).where(_UNSETTLED).scalar_subquery()
    return tuple(connection.execute(select(_NEWEST.scalar_subquery(), unsettled)).one())


def claim(connection: Connection, write: Write, seen: Iterable[Write] | None) -> Write | None:
    """Claim a write that is new or has failed, unless a rival got in first.

    `seen` is what the gate took to be `related`. Its verdict counts only while that is so.
    """
    _lock_root(connection, write.root)
    if write.identity.once and connection.dialect.name != "sqlite":
        # No unique column keeps two spellings of one value apart.
        connection.execute(select(func.pg_advisory_xact_lock(0, func.hashtext(write.tool))))
    if seen is not None and related(connection, write.root, write.tool, write.identity) != [*seen]:
        return None
    if once := write.identity.once:
        # The gate has put an abandoned holder to a person before any claim can get here.
        given_up = ledger.update().where(ledger.c.once == once, ledger.c.state == "abandoned")
        connection.execute(given_up.values(once=None))
    newest = connection.scalar(_NEWEST)
    failed = ledger.delete().where(ledger.c.key == write.key, ledger.c.state == "failed")
    before = next(iter(_parse(connection.scalars(failed.returning(ledger.c.write)))), None)
    number = before.attempt + 1 if before else 1
    at = max(time.time(), (newest or 0) + 1e-5)
    claimed = _attempt(write, number).model_copy(update={"at": at})
    if insert_if_new(connection, ledger, **_row(claimed)):
        aliases.add(connection, write.key, write.identity)
        return claimed
    if before:
        insert_if_new(connection, ledger, **_row(before) | {"once": None})
    return None


def claim_again(connection: Connection, write: Write) -> Write | None:
    """Claim another attempt at an unsettled write. `None` if a rival got in first."""
    stored = _lock(connection, write.key)
    if not stored.unsettled or (stored.attempt, stored.question) != (write.attempt, write.question):
        return None
    return _save(connection, _attempt(write, write.attempt + 1))


def release(connection: Connection, claimed: Write, state: WriteState, result: Result) -> None:
    """Take back a claim whose tool was never called, if its commit went through."""
    _lock_root(connection, claimed.root)  # Waits for a commit that is still under way.
    stored = _parse(connection.scalars(_BY_KEY.with_for_update(), {"key": claimed.key}))
    marks = {"attempt", "running_in", "lands_by"}
    if stored and stored[0].model_dump(include=marks) == claimed.model_dump(include=marks):
        elsewhere = processes.UNTRACEABLE if state == "unknown" else None
        end_attempt(connection, claimed, state, result, elsewhere)


def beat(connection: Connection, key: str) -> bool:
    """Show that an attempt at a write is still running. False once the write is settled."""
    for stored in _parse(connection.scalars(_BY_KEY.with_for_update(), {"key": key})):
        if stored.unsettled:
            _save(connection, stored.model_copy(update={"beats": stored.beats + 1}))
            return True
    return False


def pause(connection: Connection, claimed: Write, question: Question, result: Result) -> Write:
    """Record that an attempt, which goes on running, waits for an answer."""
    stored = _lock(connection, claimed.key)
    if not stored.unsettled or stored.attempt != claimed.attempt:
        return stored
    changes = {"state": "unknown", "result": result, "question": question}
    return _save(connection, stored.model_copy(update=changes))


def end_attempt(
    connection: Connection, write: Write, state: WriteState, result: Result, running_in: str | None
) -> Write:
    """Record how an attempt ended, or that it is overdue. Success counts however late it comes."""
    stored = _lock(connection, write.key)
    if state == "done" and stored.state not in ("done", "undone"):
        return _settle(connection, stored, "done", result)
    overdue = running_in == write.running_in
    still_open = stored.state == "claimed" or (stored.state == "unknown" and not overdue)
    if stored.attempt != write.attempt or not still_open:
        return stored
    changes = {
        "state": state,
        "result": result,
        "running_in": running_in,
        "lands_by": write.lands_by,
        "question": write.question,
    }
    return _save(connection, stored.model_copy(update=changes))


def settle(connection: Connection, write: Write, state: WriteState, result: Result | None) -> Write:
    """Record what was learned of an unsettled write. An outcome already recorded stands.

    That one attempt did not take effect says nothing of a later one.
    """
    stored = _lock(connection, write.key)
    if stored.unsettled and (state == "done" or stored.attempt == write.attempt):
        return _settle(connection, stored, state, result)
    return stored


def _settle(
    connection: Connection, write: Write, state: WriteState, result: Result | None
) -> Write:
    if state == "done" and write.undoes:
        _save(connection, _lock(connection, write.undoes).model_copy(update={"state": "undone"}))
    if state == "done" and not write.unsettled and (once := write.identity.once):
        is_free = ~select(ledger.alias()).filter_by(once=once).exists()
        connection.execute(
            ledger.update().where(ledger.c.key == write.key, is_free), {"once": once}
        )
    changes = {"state": state, "result": result or write.result, "question": None}
    return _save(connection, write.model_copy(update=changes))


def _attempt(write: Write, number: int) -> Write:
    running = {"state": "claimed", "attempt": number, "running_in": processes.this_process()}
    return write.model_copy(update=running | {"question": None})


def _lock_root(connection: Connection, root: str) -> None:
    """Threads that share a root have separate leases. SQLite has one writer at a time anyway."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(root))))


def _lock(connection: Connection, key: str) -> Write:
    row = connection.execute(_BY_KEY.with_for_update(), {"key": key}).scalar_one()
    return Write.model_validate_json(row)


def _save(connection: Connection, write: Write) -> Write:
    changes = {"state": write.state, "attempt": write.attempt, "write": write.model_dump_json()}
    freed = {"once": None} if write.state in ("failed", "undone") else {}
    connection.execute(ledger.update().where(ledger.c.key == write.key), changes | freed)
    return write


def _row(write: Write) -> dict[str, Any]:
    columns = write.model_dump(include={"key", "root", "tool", "state", "attempt", "at"})
    hashes = write.identity.model_dump(include={"exact", "gist", "once"})
    return columns | hashes | {"write": write.model_dump_json()}


def _parse(rows: Iterable[str]) -> list[Write]:
    return sorted(map(Write.model_validate_json, rows), key=lambda write: (write.at, write.key))
