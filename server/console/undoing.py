"""A run's writes as the ledger has them, what an undo would do to each, and the undo itself."""

import asyncio
from typing import Any

from starlette.exceptions import HTTPException

from surestep.explain.masking import Family
from surestep.explain.reasons import retold
from surestep.kernel import Tools, obstacles_to_undo, writes_for
from surestep.server.console.backend import Backend, Identity
from surestep.state.events import NotUndone, WriteSettled
from surestep.state.run import describe_call
from surestep.storage import ledger
from surestep.storage.database import Database


def writes_of(database: Database, family: Family, run: int, tools: Tools) -> list[dict[str, Any]]:
    """Newest first, each with the last try at undoing it and any obstacle to another."""
    record, entries = family[0]
    stored = writes_for(record.thread_id, database.read(ledger.of_root, record.root))
    writes = [write for write in stored if write.made_for.run == run]
    calls = {(r.thread_id, id): state.call for r, _ in family for id, state in r.calls.items()}
    tries: dict[str, dict[str, Any]] = {}
    for *_, at, event in entries:
        if isinstance(event, NotUndone):
            tries[event.write] = {"at": at, "by": event.by, "why": retold(event.why)}
        elif isinstance(event, WriteSettled) and event.state == "undone":
            tries[event.write] = {"at": at, "by": event.by}
    obstacles = obstacles_to_undo(writes, tools)
    return [
        {
            "call": describe_call(write.tool, call.args if call else {}),
            "thread": write.thread_id,
            "state": write.state,
            "tried": tries.get(write.key),
            "obstacle": retold(obstacles.get(write.key, "")),
        }
        for write in reversed(writes)
        for call in [calls.get((write.thread_id, write.call))]
    ]


async def undo(backend: Backend, who: Identity, /, thread: str, number: int) -> None:
    """What became of each write is in the journal, from where the page shows it."""
    about = await asyncio.to_thread(backend.thread, who, thread)
    if not who.may_approve:
        raise HTTPException(403, "An undo is a write, so it takes someone who may approve.")
    if backend.is_at_work(about):
        raise HTTPException(409, "The thread is at work. Stop it, or wait for it to end.")
    runner = await asyncio.to_thread(backend.runner, about)
    await runner.aundo(thread, run=number, by=who.user)
