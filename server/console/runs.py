"""Runs and their metrics. What is told of a run is masked unless the page asks otherwise."""

import asyncio
import uuid
from collections import Counter
from contextlib import suppress
from datetime import timedelta, timezone
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field
from starlette.exceptions import HTTPException

from surestep.explain.masking import masked, read_family, thread_mask
from surestep.explain.narrator import Narrator
from surestep.explain.prompts import prompts
from surestep.explain.stats import Stats, stats
from surestep.explain.why import explain_family
from surestep.kernel import Reversal
from surestep.runtime import control
from surestep.runtime.runner import Runner
from surestep.server.console.backend import Backend, Identity, Job
from surestep.state import events as e
from surestep.state.base import digest
from surestep.state.errors import UsageError
from surestep.state.flow import Stepped
from surestep.state.record import Record
from surestep.state.run import run_of
from surestep.storage import journal, ratings, requests
from surestep.storage.journal import Entry

_ENDS = ("__start__", "__end__", "")
_SPANS = {"model": "model", "result": "tool", "decision": "person"}


def me(backend: Backend, who: Identity, /) -> dict[str, Any]:
    return who.model_dump() | {"agents": list(backend.agents)}


def metrics(
    backend: Backend,
    who: Identity,
    /,
    days: Annotated[int, Field(ge=1, le=366)] = 7,
    minutes_east: Annotated[int, Field(gt=-1440, lt=1440)] = 0,
) -> Stats:
    return stats(backend.database, days, who.only, timezone(timedelta(minutes=minutes_east)))


def run(
    backend: Backend,
    who: Identity,
    /,
    thread: str,
    number: int | None = None,
    unmasked: bool = False,
    seen: str = "",
) -> dict[str, Any] | None:
    """All that a run's page shows, or `None` if it is still the version that was `seen`."""
    database, about = backend.database, backend.thread(who, thread)
    waiting, rated = (
        database.read(requests.pending, thread),
        database.read(ratings.of_thread, thread),
    )
    version = digest(str([about, waiting, rated, number, unmasked]))
    if version == seen and about.status != "running":
        return None
    family = read_family(database, thread, unmasked)
    record, told = family[0][0], explain_family(family, number)
    state, runner = record.runs[told.run - 1], None
    with suppress(UsageError):
        runner = backend.runner(about)
    latest = state is record.run
    status = about.status if latest else told.status
    stalled = status in ("failed", "interrupted") or (status == "paused" and not waiting)
    tools = runner.setup.tools if runner and who.may_approve else {}
    reversible = {name for name, tool in tools.items() if tool.undo}
    standing = [write for write in run_of(record, state).writes if write.state == "done"]
    own = [rating for rating in rated if rating.run == told.run]
    workers = {child.thread for child in state.children.values()}
    timeline = _timeline(backend, *family[0], told.run)
    timeline += [
        s for r, its in family if r.thread_id in workers for s in _timeline(backend, r, its, 1)
    ]
    return told.model_dump() | {
        "version": version,
        "status": status,
        "runs": len(record.runs),
        "agent": runner.name if runner else "",
        "requests": [request.id for request in waiting if latest],
        "graph": _path(runner, [x for x in family[0][1] if x.run == told.run]),
        "timeline": sorted(timeline, key=lambda span: span["at"]),
        "ratings": own
        if unmasked or not own
        else masked(tuple(own), thread_mask(database, thread)),
        "may_stop": status in ("running", "paused", "interrupted"),
        "may_resume": bool(runner and latest and stalled),
        "may_undo": [str(write) for write in standing if write.tool in reversible],
    }


async def start(
    backend: Backend, who: Identity, /, agent: str, goal: str, user: str = ""
) -> dict[str, str]:
    if (runner := backend.agents.get(agent)) is None:
        raise UsageError(f"The agents here are: {', '.join(backend.agents) or 'none'}.")
    if user and not who.operator:
        raise HTTPException(403, "A run is for the user whose token starts it.")
    owner = (user.strip() or None) if who.operator else who.user
    runner.check(goal, user=owner)
    job = Job(runner, str(uuid.uuid4()), owner, who.roles, goal, who.tenant)
    await backend.set_going(job)
    return {"thread": job.thread_id}


async def resume(backend: Backend, who: Identity, /, thread: str) -> None:
    about = await asyncio.to_thread(backend.thread, who, thread)
    if about.status == "running":
        raise HTTPException(409, "It is at work already.")
    await backend.carry_on(about)


async def stop(backend: Backend, who: Identity, /, thread: str) -> None:
    await asyncio.to_thread(backend.thread, who, thread)
    await control.stop(backend.database, thread)


async def undo(
    backend: Backend, who: Identity, /, thread: str, number: int
) -> list[dict[str, Any]]:
    about = await asyncio.to_thread(backend.thread, who, thread)
    if not who.may_approve:
        raise HTTPException(403, "An undo is a write, so it takes someone who may approve.")
    runner = await asyncio.to_thread(backend.runner, about)
    found: list[Reversal] = await runner.aundo(thread, run=number, by=who.user)
    mask = await asyncio.to_thread(thread_mask, backend.database, thread)
    return [{"undone": r.undone, "text": str(masked(r, mask))} for r in found]


def rate(
    backend: Backend,
    who: Identity,
    /,
    thread: str,
    number: int,
    word: Literal["good", "bad", "reviewed"],
    note: str = "",
) -> None:
    backend.thread(who, thread)
    if word != "reviewed":
        backend.database.write(ratings.rate, thread, number, who.user, word == "good", note)
    elif who.may_approve:
        backend.database.write(ratings.review, thread, number, who.user)
    else:
        raise HTTPException(403, "A review takes someone who may approve.")


def _timeline(
    backend: Backend, record: Record, entries: list[Entry], run: int
) -> list[dict[str, Any]]:
    """The run's model calls, tool calls and waits for a person, each at its end."""
    narrator, spans = Narrator(), []
    asked = prompts(backend.database.read(journal.entries, record.thread_id))
    for entry in entries:
        for told in narrator.tell(entry.event):
            if told.took and entry.run == run:
                span = {"at": entry.at, "kind": _SPANS[told.kind], "failed": told.tone == "bad"}
                span |= asked[entry.seq].model_dump() if entry.seq in asked else {}
                spans.append(span | {"name": told.took[0], "seconds": told.took[1]})
    return spans


def _path(runner: Runner | None, entries: list[Entry]) -> dict[str, Any]:
    """The graph with the times that each edge was taken. Without the agent, only those taken."""
    moves = [(event.node, event.next) for *_, event in entries if isinstance(event, e.Moved)]
    now = next((to for _, to in reversed(moves) if to not in ("finish", *_ENDS)), "plan")
    if not (moves and moves[0][0] == "intake"):
        moves.insert(0, ("intake", moves[0][0] if moves else now))
    taken = Counter(moves)
    drawn, edges = _drawn(runner) if runner and not runner.is_a_guard else ((), ())
    edges = tuple(dict.fromkeys([*edges, *taken]))
    nodes = dict.fromkeys([*drawn, *(node for edge in edges for node in edge)])
    visits = Counter(node for node, _ in moves)
    visits |= Counter(event.step for *_, event in entries if isinstance(event, Stepped))
    return {
        "nodes": [{"name": name, "visits": visits[name]} for name in nodes if name not in _ENDS],
        "edges": [[*edge, taken[edge]] for edge in edges if set(edge).isdisjoint(_ENDS)],
        "now": now,
    }


@lru_cache(64)
def _drawn(runner: Runner) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    graph = runner.graph.get_graph()
    return tuple(graph.nodes), tuple((edge.source, edge.target) for edge in graph.edges)
