"""Ends a run short of its goal, leaving no call, request or worker open."""

from surestep.kernel.decisions import close_calls
from surestep.kernel.screening import Tools
from surestep.kernel.workers import held_child, report
from surestep.state.base import shorten
from surestep.state.delegation import Child
from surestep.state.events import Finished, Halted
from surestep.state.record import Record
from surestep.state.run import run_of
from surestep.storage.session import Session


async def halt(session: Session, tools: Tools, halted: Halted, answer: str = "") -> None:
    """End the run. The first reason given stands, and with no `answer` code writes a report."""
    run = session.record.run
    if not run.halted:
        session.add(halted)
    halted = run.halted or halted
    await close_work(session, tools, halted)
    answer = answer or _report(session.record, halted)
    session.add(Finished(status=halted.status, answer=answer, reason=halted.reason))


async def close_work(session: Session, tools: Tools, halted: Halted) -> None:
    for child in session.record.run.open_children:
        await halt_child(session, child, tools, halted)
    await close_calls(session, tools, halted.reason)


async def halt_child(session: Session, child: Child, tools: Tools, halted: Halted) -> None:
    async with held_child(session, child.thread) as held:
        if held.record.runs and not held.record.run.finished:
            await halt(held, tools, halted)
            await held.commit()
        report(session, held, tools)


def _report(record: Record, halted: Halted) -> str:
    done = (child for child in record.run.children.values() if child.status == "done")
    reports = [f"{child.worker} reported: {shorten(child.answer, 1500)}" for child in done]
    return "\n".join([run_of(record).model_copy(update={"reason": halted.reason}).report, *reports])
