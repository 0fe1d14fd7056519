"""Other hashes by which a write is found: under another spelling, or after a deploy."""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, bindparam, select

from surestep.state.writes import Write, WriteIdentity
from surestep.storage.database import Database, insert_if_new
from surestep.storage.seals import Seal
from surestep.storage.tables import aliases, ledger, meta

_BATCH = 200
_MATCHING = (
    select(aliases.c.alias, ledger.c.write)
    .join_from(aliases, ledger, aliases.c.key == ledger.c.key)
    .where(aliases.c.alias.in_(bindparam("wanted", expanding=True)))
)
_indexed: WeakKeyDictionary[Database, set[str]] = WeakKeyDictionary()


def add(connection: Connection, key: str, identity: WriteIdentity) -> None:
    for alias in sorted(identity.aliases | identity.once_aliases):
        insert_if_new(connection, aliases, alias=alias, key=key)


def move(connection: Connection, key: str, to: str | None, seal: Seal) -> None:
    """A purged write's aliases go, sealed, to its new key. With none they are deleted."""
    taken = aliases.delete().where(aliases.c.key == key).returning(aliases.c.alias)
    for alias in connection.scalars(taken).all():
        if to:
            insert_if_new(connection, aliases, alias=seal(alias), key=to)


def with_aliased(
    connection: Connection, root: str, found: list[Write], identity: WriteIdentity, seal: Seal
) -> list[Write]:
    """The writes found by their own hashes and those that share an alias, oldest first.

    The identity of one that shares an alias is restated, so that it compares as it matched.
    """
    writes = {write.key: write for write in found}
    own = identity.aliases | identity.once_aliases
    plain = {alias: alias for alias in own} | {seal(alias): alias for alias in own}
    for alias, stored in connection.execute(_MATCHING, {"wanted": sorted(plain)}):
        write = Write.model_validate_json(stored)
        write = writes.get(write.key, write)
        if (
            plain[alias] in identity.aliases
        ):  # It is this thread's, even if a purge has hidden its root.
            write = write.model_copy(update={"root": root}).known_as(gist=identity.gist)
        else:
            write = write.known_as(once_aliases=identity.once_aliases)
        writes[write.key] = write
    return sorted(writes.values(), key=lambda write: (write.at, write.key))


async def index(
    database: Database,
    tool: str,
    declaration: str,
    identify: Callable[[Write], WriteIdentity | None],
) -> None:
    """Add aliases for all of a tool's writes, unless that was done for this declaration of it."""
    if declaration not in (done := _indexed.setdefault(database, set())):
        await asyncio.to_thread(_index, database, tool, f"aliases {declaration}", identify)
        done.add(declaration)


def _index(
    database: Database, tool: str, mark: str, identify: Callable[[Write], WriteIdentity | None]
) -> None:
    """In batches, and with users' validators run outside any transaction."""
    if database.read(lambda c: c.scalar(select(meta.c.name).where(meta.c.name == mark))):
        return
    after = ""
    while writes := database.read(_batch, tool, after):
        identities = {write.key: identify(write) for write in writes if write.thread_id}
        with database.transaction() as connection:
            for key, identity in identities.items():
                if identity:
                    add(connection, key, identity)
        after = writes[-1].key
    with database.transaction(flush=False) as connection:
        insert_if_new(connection, meta, name=mark, value="")


def _batch(connection: Connection, tool: str, after: str) -> list[Write]:
    query = select(ledger.c.write).where(ledger.c.tool == tool, ledger.c.key > after)
    rows = connection.scalars(query.order_by(ledger.c.key).limit(_BATCH))
    return list(map(Write.model_validate_json, rows))
