"""Lessons: a call that failed for a lasting reason, and what made it work."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from surestep.state.base import shorten, to_json
from surestep.state.memories import Memory
from surestep.state.record import CallState, Record

TTL = timedelta(days=90)
_LASTING = ("arguments", "business")
_MOST = 3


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
            free_text=exposed,
            status="review" if exposed else "active",
            thread_id=record.thread_id,
            run=run.number,
            confidence=0.7,
            expires=datetime.now(UTC) + TTL,
        )
        for tool, text in list(found.items())[:_MOST]
    ]


def _fixed(calls: list[CallState], personal: bool) -> Iterator[tuple[CallState, str]]:
    """Each failed call with what made it work. One that worked unchanged met a passing fault."""
    for place, failed in enumerate(calls):
        error = failed.result and failed.result.error
        if not (failed.ran and error and error.kind in _LASTING):
            continue
        later = [state for state in calls[place:][:20] if state.ok and state.turn > failed.turn]
        if not (worked := next((s for s in later if s.call.tool == failed.call.tool), None)):
            continue
        before, after = failed.call.args, worked.call.args
        changes = [
            f"{name} {_shown(value, personal)}, not {_shown(before.get(name), personal)}"
            for name, value in after.items()
            if _form(value) != _form(before.get(name))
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
    return shorten(to_json(value), 80) if personal else f"in the form {_form(value)}"


def _form(value: Any) -> str:
    """`"A-1042"` is `"A-9999"`. Any number is `9`, and any word is `a` or `A`."""
    if value is None or isinstance(value, int | float):
        return "" if value is None else "9"
    text = re.sub(r"[^\W\d_A-Z]+", "a", shorten(to_json(value), 200))
    return shorten(re.sub(r"\d", "9", re.sub("[A-Z]+", "A", text)), 40)
