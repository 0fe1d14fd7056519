"""Lessons: a call that failed for a lasting reason, what made it work, and whether that helps."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection

from surestep.memory import saving
from surestep.state.base import shorten, to_json
from surestep.state.memories import Memory
from surestep.state.record import CallState, Record, RunState
from surestep.storage import lesson_trials
from surestep.storage import memories as stored

LASTING = ("arguments", "business")
_MOST = 3
TRIALS = 5
"""A lesson is judged once it has had this many."""


def learned(record: Record, summaries: Mapping[str, str], exposed: bool) -> list[Memory]:
    """The run's lessons. With no user they are shared, so they tell only the form of values.

    Args:
        summaries: What each tool is for.
        exposed: Free text was read on the thread.
    """
    run, user = record.run, record.run.started.user
    found = {
        failed.call.tool: f"{_account(failed, user is not None)} It worked {fix}."
        for failed, fix in _fixed(run.calls, user is not None)
        if failed.call.tool in summaries
    }
    return [
        Memory(
            kind="lesson",
            text=shorten(text, 800),
            cue=f"{summaries[tool]} {shorten(run.goal.task, 200) if user else ''}",
            owner=user,
            tenant=run.started.tenant,
            source="run",
            tool=tool,
            free_text=exposed,
            status="review" if exposed else "active",
            thread_id=record.thread_id,
            run=run.number,
            confidence=0.7,
            expires=datetime.now(UTC) + saving.LIFETIME["lesson"],
        )
        for tool, text in list(found.items())[:_MOST]
    ]


def has_failed_for_good(state: CallState) -> bool:
    """Whether a call ran and failed on its arguments or on a business rule."""
    error = state.result and state.result.error
    return bool(state.ran and error and error.kind in LASTING)


def verdicts(run: RunState) -> dict[str, bool | None]:
    """Whether each lesson that a run was shown helped: its tool worked, and never failed for good.

    One whose tool only met an outage is left out. If it has no tool or that was never called, which
    a bad lesson may be the cause of, it awaits the run's rating.
    """
    found: dict[str, bool | None] = {}
    for lesson in (memory for memory in run.recalled if memory.kind == "lesson"):
        calls = [state for state in run.calls if state.call.tool == lesson.tool]
        if not calls:
            found[lesson.id] = None
        elif (failed := any(map(has_failed_for_good, calls))) or run.succeeded(lesson.tool):
            found[lesson.id] = not failed
    return found


def score(
    connection: Connection, thread_id: str, run: int, helped: Mapping[str, bool | None]
) -> list[Memory]:
    """Count a run's verdicts. Returns the learned lessons that are now retired, for failing more
    often than they helped. One that helps is kept from expiring."""
    for id, verdict in helped.items():
        lesson_trials.add(connection, id, thread_id, run, verdict)
    retired, renewal = [], datetime.now(UTC) + (lifetime := saving.LIFETIME["lesson"])
    for id, count in lesson_trials.scores(connection, helped).items():
        lesson = stored.get(connection, id)
        if not (lesson and lesson.status == "active" and lesson.source in ("run", "distilled")):
            continue
        is_ageing = lesson.expires and lesson.expires < renewal - lifetime / 2
        if sum(count) >= TRIALS and count.failed > count.helped:
            retired += saving.update(connection, [lesson.model_copy(update={"status": "retired"})])
        elif is_ageing and count.helped > count.failed:
            saving.update(connection, [lesson.model_copy(update={"expires": renewal})])
    return retired


def _fixed(calls: list[CallState], personal: bool) -> Iterator[tuple[CallState, str]]:
    """Each failed call with what made it work. One that worked unchanged met a passing fault."""
    for place, failed in enumerate(calls):
        if not has_failed_for_good(failed):
            continue
        later = [state for state in calls[place:][:20] if state.ok and state.turn > failed.turn]
        if not (worked := next((s for s in later if s.call.tool == failed.call.tool), None)):
            continue
        before, after = failed.call.args, worked.call.args
        changes = [
            f"{name} {_shown(value, personal)}, not {_shown(before.get(name), personal)}"
            for name, value in after.items()
            if form_of(value) != form_of(before.get(name))
            or (personal and _is_word(value, before, name))
        ]
        writes = [s.call.tool for s in later if s.write and s.turn < worked.turn]
        if changes:
            yield failed, f"with {'; '.join(changes[:4])}"
        elif writes and before == after:
            yield failed, f"after {writes[-1]}"


def _account(failed: CallState, personal: bool) -> str:
    assert failed.result and failed.result.error
    said = f": {to_json(shorten(failed.result.error.message, 200))}" if personal else ""
    return f"{failed.call.tool} failed{said}."


def _is_word(value: Any, before: Mapping[str, Any], name: str) -> bool:
    """Whether a value changed to another word. Another id or amount is only another case."""
    return value != before.get(name) and not re.search(r"\d", to_json(value))


def _shown(value: Any, personal: bool) -> str:
    if value is None:
        return "left out"
    return shorten(to_json(value), 80) if personal else f"in the form {form_of(value)}"


def form_of(value: Any) -> str:
    """`"A-1042"` is `"A-9999"`. Any number is `9`, and any word is `a` or `A`."""
    if value is None or isinstance(value, int | float):
        return "" if value is None else "9"
    text = re.sub(r"[^\W\d_A-Z]+", "a", shorten(to_json(value), 200))
    return shorten(re.sub(r"\d", "9", re.sub("[A-Z]+", "A", text)), 40)
