"""A run's child threads: holding one, hearing back from it, and the budget that they share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from surestep.kernel.origins.sharing import news
from surestep.kernel.screening import Tools
from surestep.state.events import EvidenceShared, Returned
from surestep.state.record import Record
from surestep.state.run import output_of
from surestep.state.usage import Usage
from surestep.storage import journal
from surestep.storage.session import Session, hold


@asynccontextmanager
async def held_child(parent: Session, thread_id: str, **lease: Any) -> AsyncIterator[Session]:
    await _count_unreported(parent)
    async with hold(parent.database, thread_id, agent=parent.agent, **lease) as child:
        child.parent, parent.children[thread_id] = parent, child
        child.context, child.on_progress = parent.context, parent.on_progress
        yield child


def report(parent: Session, child: Session, tools: Tools) -> None:
    """Put on the parent's record how far a child has got, what it spent and what it read."""
    record = child.record
    if not record.runs:
        return parent.add(Returned(thread=child.thread_id, status="stopped"))
    finished = record.run.finished
    return parent.add(
        Returned(
            thread=child.thread_id,
            status=record.status,
            answer=finished.answer if finished else "",
            reason=finished.reason if finished else "",
            rule=record.run.halted.rule if record.run.halted else "",
            output=output_of(record, record.run),
            spent=tuple(record.run.spent),
            usage=record.run.usage,
            pending=tuple(record.pending.values()),
            known=news(record, parent.record, tools),
        )
    )


def share(child: Session, teller: Record, tools: Tools) -> None:
    """Give a child what its parent or a peer has read since, and the calls rejected so far."""
    known = news(teller, child.record, tools)
    had = [state.call for state in child.record.run.rejected]
    rejected = tuple(s.call for s in teller.run.rejected if s.call not in had)
    if known or rejected:
        child.add(EvidenceShared(known=known, rejected=rejected))


def family_usage(parent: Session) -> Usage:
    """What a run has spent, with what its children have not yet reported. Turns begun count."""
    run = parent.record.run
    usage = run.usage
    for child in run.open_children:
        if (session := parent.children.get(child.thread)) and session.record.runs:
            own = session.record.run.usage
            own = own.model_copy(update={"steps": max(own.steps, session.turn)})
            usage += own.since(child.usage)
    return usage


async def _count_unreported(parent: Session) -> None:
    """Load what open children spent before a crash, so that it counts before more is spent."""
    for child in parent.record.run.open_children:
        if child.thread not in parent.children:
            record = await parent.database.aread(journal.catch_up, Record(child.thread))
            parent.children.setdefault(child.thread, Session(parent.database, record))
