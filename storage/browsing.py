"""The console's lists. Each is bounded, and holds everyone's rows, a tenant's or a user's."""

import time
from collections.abc import Sequence
from itertools import islice

from sqlalchemy import ColumnElement, Connection, select

from surestep.state.base import to_json
from surestep.state.memories import Memory
from surestep.state.owners import Owner
from surestep.storage import tables

PAGE = 200


def memory_owners(connection: Connection, limit: int) -> list[Owner]:
    owner = tables.memories.c.owner
    keys = connection.scalars(select(owner).distinct().order_by(owner).limit(limit))
    return list(map(Owner.of_key, keys))


def latest_memories(
    connection: Connection, owners: Sequence[Owner] | None, statuses: Sequence[str], words: str
) -> list[Memory]:
    """Those whose text or owner holds every word. Recipes and documents, being many, come last."""
    c, wanted = tables.memories.c, words.casefold().split()[:10]
    conditions: list[ColumnElement[bool]] = [c.status.in_(statuses)]
    conditions += [c.expires.is_(None) | (c.expires > time.time())]
    conditions += [] if owners is None else [c.owner.in_([owner.key for owner in owners])]
    conditions += [
        c.memory.icontains(to_json(word)[1:-1], autoescape=True)
        for word in wanted
        if word.isascii() or word == word.upper()  # SQLite knows no other letters' cases.
    ]
    order = c.kind.in_(["recipe", "knowledge"]), c.at.desc()
    rows = connection.scalars(select(c.memory).where(*conditions).order_by(*order))
    with rows:
        found = map(Memory.model_validate_json, rows)
        fitting = (m for m in found if all(w in f"{m} {m.owner or ''}".casefold() for w in wanted))
        return list(islice(fitting, PAGE))
