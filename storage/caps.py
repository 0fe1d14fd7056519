"""Caps on a count or a sum of writes. They are counted from the ledger, so each write counts.

What a write adds to a cap is kept in a table of its own, which a purge leaves, under a keyed hash.
"""

import time
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, case, func, select

from surestep.state.base import as_number, digest, to_json
from surestep.state.writes import Write
from surestep.storage.seals import Seal
from surestep.storage.tables import counts, ledger

OF_THE_CALLER = ("user", "tenant")
_COUNTS = ledger.c.state.not_in(["failed", "undone"])


@dataclass(frozen=True)
class Cap:
    tools: tuple[str, ...]
    at_most: Decimal
    total: str | None
    per: tuple[str, ...]
    within: timedelta | None

    def __str__(self) -> str:
        what = f"in {self.total} for" if self.total else "calls of"
        per = f" per {' and '.join(self.per)}" if self.per else ""
        within = f" within {str(self.within).removesuffix(', 0:00:00')}" if self.within else ""
        return f"{self.at_most:f} {what} {' and '.join(self.tools)}{per}{within}"

    @cached_property
    def id(self) -> str:
        """It stays the same when only the limit changes."""
        return digest(sorted(self.tools), self.total, sorted(self.per), str(self.within))

    def bucket(self, write: Write) -> str:
        """The same for the writes that are counted together. Spellings of a value are one."""
        values = {"user": write.user, "tenant": write.tenant} | (write.complete or write.args)
        own = [_spelled(values.get(name)) for name in sorted(self.per)]
        return digest(self.id, write.tenant if own else None, own)

    def amount(self, write: Write) -> Decimal | None:
        """What a write adds, if that can be told. A negative one makes no room."""
        number = as_number((write.complete or write.args).get(self.total)) if self.total else 1
        return None if number is None else abs(Decimal(number))

    def since(self, moment: float) -> float:
        return moment - self.within.total_seconds() if self.within else 0.0


def used(connection: Connection, cap: Cap, write: Write) -> Decimal:
    """How much of a cap the other writes of this one's bucket have taken. One in doubt counts."""
    since, bucket = cap.since(time.time()), cap.bucket(write)
    counted_to = _counted_to(connection, cap)
    new = {
        each.key: cap.amount(each) or Decimal()
        for each in _writes_after(connection, cap, counted_to)
        if cap.bucket(each) == bucket and each.state not in ("failed", "undone")
    }
    new.pop(write.key, None)
    # Like amounts come as one row. A write that may also be among the new comes with its key.
    late = case((ledger.c.at > counted_to, counts.c.key)).label("late")
    query = select(late, counts.c.amount).join(ledger, ledger.c.key == counts.c.key)
    query = query.where(counts.c.bucket == Seal(connection)(bucket), counts.c.at >= since, _COUNTS)
    stored = query.where(counts.c.key != write.key).subquery()
    rows = connection.execute(select(stored, func.count().label("times")).group_by(*stored.c))
    old = (Decimal(row.amount) * row.times for row in rows if row.late not in new)
    return sum((*old, *new.values()), Decimal())


def lock(connection: Connection, caps: Sequence[Cap]) -> None:
    """Keep rivals from claiming under these caps until this transaction has ended."""
    for cap in sorted(caps, key=lambda cap: cap.id):
        if connection.dialect.name != "sqlite":
            connection.execute(select(func.pg_advisory_xact_lock(1, func.hashtext(cap.id))))


def have_room(connection: Connection, caps: Sequence[Cap], write: Write) -> bool:
    """Whether a write fits its caps, which must be locked."""
    return all(used(connection, c, write) + (c.amount(write) or 0) <= c.at_most for c in caps)


def count(connection: Connection, caps: Sequence[Cap]) -> None:
    """Store what the latest writes add, the one just claimed among them, to locked caps."""
    for cap in caps:
        seal = Seal(connection)
        for write in list(_writes_after(connection, cap, _counted_to(connection, cap))):
            connection.execute(counts.delete().filter_by(cap=cap.id, key=write.key))
            row = {"bucket": seal(cap.bucket(write)), "amount": str(cap.amount(write) or 0)}
            connection.execute(
                counts.insert().values(cap=cap.id, key=write.key, at=write.at, **row)
            )


def _counted_to(connection: Connection, cap: Cap) -> float:
    """Later writes are not counted yet: they came before the cap, or from an agent without it."""
    last: float = connection.scalar(select(func.max(counts.c.at)).filter_by(cap=cap.id)) or 0
    return max(last, cap.since(time.time()))


def _writes_after(connection: Connection, cap: Cap, moment: float) -> Iterator[Write]:
    after = ledger.c.at > moment
    stored = connection.scalars(select(ledger.c.write).where(after, ledger.c.tool.in_(cap.tools)))
    return map(Write.model_validate_json, stored)


def _spelled(value: Any) -> str:
    text = value if isinstance(value, str) else to_json(value)
    bare = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold())) or text
    # Digits in groups are one number too: `0171 234` is `0171234`.
    for spelling in (value, bare):
        if (number := as_number(spelling)) is not None:
            plain = f"{number.copy_abs():f}"
            return plain.rstrip("0").rstrip(".") if "." in plain else plain
    return bare
