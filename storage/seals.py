"""Keyed hashes for what a purge leaves behind, which says only whether a thing was done before.

A write's own hashes are plain, and anyone could test a guess at its arguments against them.
"""

import hmac
import json
import os
from typing import Any

from sqlalchemy import Connection, inspect, select, text

from surestep.storage.tables import ledger, occasions, random_key

HASHES = ("exact", "gist", "once")


class Seal:
    """`seal(hash)` is that hash under the database's key, which is made when it is first opened."""

    def __init__(self, connection: Connection) -> None:
        self._key = random_key(connection, "purge_key")

    def __call__(self, plain: str) -> str:
        return hmac.digest(self._key, plain.encode(), "sha256").hex()[:32]


def seal_write(connection: Connection, seal: Seal, write: dict[str, Any]) -> str:
    """Store a stripped write, given as JSON data, with no plain hash. Gives its new key."""
    this, key = ledger.c.key == write["key"], os.urandom(16).hex()
    hashes = {name: seal(plain) for name in HASHES if (plain := write["identity"][name])}
    changes = {"key": key, "root": seal(write["root"])}
    stored = write | changes | {"identity": write["identity"] | hashes, "undoes": None}
    if once := connection.scalar(select(ledger.c.once).where(this)):
        # An earlier holder of the same values was given up on, or this one could not have run.
        connection.execute(ledger.update().where(ledger.c.once == seal(once)).values(once=None))
    changes |= hashes | {"once": once and seal(once), "state": write["state"]}
    connection.execute(ledger.update().where(this).values(write=json.dumps(stored), **changes))
    return key


def seal_what_version_1_purged(connection: Connection) -> None:
    seal = Seal(connection)
    stripped = select(ledger.c.write).where(ledger.c.write.contains('"thread_id":""'))
    for write in map(json.loads, connection.scalars(stripped).all()):
        if not write["thread_id"]:
            seal_write(connection, seal, write)
    if all(map(inspect(connection).has_table, (occasions.name, "thread"))):
        gone = "thread NOT IN (SELECT id FROM surestep_threads UNION SELECT thread_id FROM thread)"
        seal_occasions(connection, seal, text(gone))


def seal_occasions(connection: Connection, seal: Seal, which: Any) -> None:
    """Their ticks and events still start nothing a second time."""
    for key in connection.scalars(select(occasions.c.key).where(which)).all():
        this = occasions.update().where(occasions.c.key == key)
        connection.execute(this.values(key=seal(key), thread=""))
