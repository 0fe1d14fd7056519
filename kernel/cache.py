"""Results of reads, kept in this process for the time that their tool declares."""

import threading
import time
from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary

from sqlalchemy import Connection

from surestep.kernel.gate import GateCase
from surestep.kernel.readings import values_in
from surestep.state.base import digest
from surestep.state.calls import Result
from surestep.state.record import Record
from surestep.storage import ledger
from surestep.storage.database import Database
from surestep.storage.session import Session
from surestep.tools.contract import Tool

_KEPT = 1_000
_Results = dict[tuple[Tool, str], tuple[float, object, Result]]
_caches: WeakKeyDictionary[Database, _Results] = WeakKeyDictionary()
_lock = threading.Lock()


async def through_cache(
    session: Session, case: GateCase, read: Callable[[], Awaitable[Result]]
) -> Result:
    """Give a read's kept result, or read afresh. Any write in the ledger makes all kept stale."""
    if not case.tool.cache:
        return await read()
    started, now = session.record.run.started, time.monotonic()
    reader = started.tenant, started.user, sorted(started.roles)
    key = case.tool, digest(case.arguments.canonical, reader)
    revision = await session.database.aread(ledger.revision)
    with _lock:
        kept = _caches.setdefault(session.database, {})
    at, seen, result = kept.get(key, (now, None, Result()))
    if seen == revision and now - at < case.tool.cache:
        return result.model_copy(update={"note": f"{result.note} From the cache.".strip()})
    if not (result := await read()).error:
        with _lock:
            kept.pop(key, None)
            kept[key] = now, revision, result
            if len(kept) > _KEPT:
                del kept[next(iter(kept))]
    return result


def has_write_since(connection: Connection, record: Record) -> bool:
    """Whether a write since a thread began was its user's, or named what one of its calls named."""
    started, named = record.run.started, values_in([s.call.args for s in record.run.calls])
    return any(
        write.tenant == started.tenant
        and (write.user == started.user or named & values_in(write.args))
        for write in ledger.since_event(connection, record.thread_id, 0, 0, ())
    )
