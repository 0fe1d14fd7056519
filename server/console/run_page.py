"""All that a run's page shows. It is masked unless the page asks otherwise."""

import asyncio
import json
from datetime import datetime
from typing import Any

from starlette.exceptions import HTTPException

from surestep.explain.language import t
from surestep.explain.masking import Family, masked, read_family, thread_mask
from surestep.explain.reasons import retold
from surestep.explain.why import Point, explain_family
from surestep.nodes.workflow.ends import ROLLED_BACK, is_rolled_back
from surestep.runtime.runner import Runner
from surestep.server.console.backend import Backend, Identity
from surestep.server.console.markdown import Node, markdown_tree
from surestep.server.console.path import path_of
from surestep.server.console.runs import may_speak_in
from surestep.server.console.timeline import timeline
from surestep.server.console.undoing import writes_of
from surestep.state import events as e
from surestep.state.base import digest, shorten
from surestep.state.messages import Sent
from surestep.state.record import Record, RunState
from surestep.state.standing import RunStanding, standing_of
from surestep.storage import ratings, requests, threads
from surestep.storage.threads import ThreadRow

_TITLE_CHARS = 200
_ALL = 10**9


async def run(
    backend: Backend,
    who: Identity,
    /,
    thread: str,
    number: int | None = None,
    unmasked: bool = False,
    seen: str = "",
) -> dict[str, Any] | None:
    """A thread's last run, or a given one. `None` if it is still the version that was `seen`."""
    database = backend.database
    try:
        about = await asyncio.to_thread(backend.thread, who, thread)
    except HTTPException:
        if why := await backend.setback(who, thread):
            raise HTTPException(422, t("The run could not start. {why}", why=why)) from None
        raise
    now = {
        "at_work": backend.is_at_work(about),
        "stopping": await database.aread(threads.is_asked_to_stop, thread),
        "waiting": await database.aread(requests.count_pending, thread),
        "hindrance": await backend.hindrance(about),
        "setback": await backend.setback(who, thread, about),
    }
    rated = tuple(await database.aread(ratings.of_thread, thread))
    version = digest(str([about, now, rated, number, unmasked]))
    if version == seen and about.status != "running":
        return None

    def page() -> dict[str, Any]:
        family = read_family(database, thread, unmasked)
        shown = rated if unmasked or not rated else masked(rated, thread_mask(database, thread))
        told = _told(backend, about, family, number)
        told["ratings"] = [
            hidden.model_dump() | {"own": real.rater == who.user}
            for real, hidden in zip(rated, shown, strict=True)
        ]
        return told | now | _offers(backend, who, about, family, told | now)

    return await asyncio.to_thread(page) | {"version": version, "unmasked": unmasked}


def point(
    backend: Backend, who: Identity, /, thread: str, number: int, place: int, unmasked: bool = False
) -> Point:
    """One point of Why, with none of its facts cut short."""
    backend.thread(who, thread)
    points = explain_family(read_family(backend.database, thread, unmasked), number, _ALL).points
    if not 0 <= place < len(points):
        raise HTTPException(404, "There is no such call.")
    return points[place]


def _told(backend: Backend, about: ThreadRow, family: Family, number: int | None) -> dict[str, Any]:
    record, entries = family[0]
    told, runner = explain_family(family, number), backend.runner_if_any(about)
    state = record.runs[told.run - 1]
    own = [entry for entry in entries if entry.run == told.run]
    is_cut_off = state is record.run and about.status == "interrupted"
    ends = [entry.at for entry in own if state.finished and isinstance(entry.event, e.Finished)]
    writes = writes_of(backend.database, family, told.run, runner.setup.tools if runner else {})
    return told.model_dump() | {
        "standing": "interrupted" if is_cut_off else standing_of(record, state),
        "reason": retold(told.reason),
        "answer": told.answer if told.status == "done" else _report(told.answer),
        "rich_answer": _rich_answer(state),
        "is_input": state.by_code,
        "is_guarded": state.started.guarded,
        "tenant": about.tenant,
        "began": own[0].at,
        "ended": ends[-1] if ends else None,
        "runs": [shorten(each.goal.task, _TITLE_CHARS) for each in record.runs],
        "agent": runner.name if runner else about.agent_name,
        "works_for": state.started.parent,
        "workers": _workers(family, state, writes, is_cut_off),
        "writes": writes,
        "graph": path_of(runner, own),
        "timeline": timeline(backend.database, family, state),
        "decided_at": _decided_at(family),
    }


def _offers(
    backend: Backend, who: Identity, about: ThreadRow, family: Family, page: dict[str, Any]
) -> dict[str, Any]:
    """What this person can do to the run now."""
    record, runner = family[0][0], backend.runner_if_any(about)
    is_latest, is_own_work = page["run"] == len(record.runs), not page["works_for"]
    is_able = is_own_work and not (page["at_work"] or page["hindrance"])
    is_stalled = about.status in ("failed", "interrupted") or (
        about.status == "paused" and not page["waiting"]
    )
    is_over = is_latest and _is_over(runner, family)
    undoable = (w for w in page["writes"] if w["state"] != "undone" and not w["obstacle"])
    takes_words = bool(record.run.finished) and not record.run.by_code
    return {
        "dead_end": t(ROLLED_BACK) if is_over else "",
        "may_stop": is_latest and is_own_work and not record.run.finished,
        "may_resume": is_latest and is_able and is_stalled and not is_over,
        "may_undo": who.may_approve and is_own_work and not page["at_work"] and any(undoable),
        "may_reply": is_latest and is_own_work and takes_words and may_speak_in(who, about),
    }


def _is_over(runner: Runner | None, family: Family) -> bool:
    return runner is not None and is_rolled_back(family[0][0], runner.setup.tools)


def _report(text: str) -> str:
    """What code wrote of a run that is not done, in the reader's language."""
    return "\n".join(map(retold, text.split("\n")))


def _rich_answer(run: RunState) -> list[Node] | None:
    """A model's answer as Markdown. Code's report, and an answer that is JSON, are not that."""
    if not (run.finished and run.finished.status == "done"):
        return None
    try:
        is_data = isinstance(json.loads(run.finished.answer), dict | list)
    except (ValueError, RecursionError):
        is_data = False
    answer = run.finished.answer
    return [{"tag": "pre", "children": [answer]}] if is_data else markdown_tree(answer)


def _workers(
    family: Family, run: RunState, writes: list[dict[str, Any]], is_cut_off: bool
) -> list[dict[str, Any]]:
    """Each as its own journal has it, which is ahead of what it has reported, but for an undo."""
    sent = (event.message for event in family[0][0].events if isinstance(event, Sent))
    instructions = {message.id: message.instruction for message in sent}
    children = {child.thread: (key, child.worker) for key, child in run.children.items()}
    undone = {write["thread"] for write in writes if write["state"] == "undone"}

    def standing(record: Record) -> RunStanding:
        if record.status == "done" and record.thread_id in undone:
            return "undone"
        return "interrupted" if is_cut_off and record.status == "running" else standing_of(record)

    return [
        {
            "thread": record.thread_id,
            "name": name,
            "task": shorten(instructions.get(key, record.run.goal.task), _TITLE_CHARS),
            "status": standing(record),
            "usage": record.run.usage,
        }
        for record, _ in family[1:]
        if record.thread_id in children and record.runs
        for key, name in [children[record.thread_id]]
    ]


def _decided_at(family: Family) -> list[datetime]:
    """When each request ended. Why gives these in UTC, and the page in local time."""
    events = (event for record, _ in family for event in record.events)
    return [event.outcome.at for event in events if isinstance(event, e.Decided)]
