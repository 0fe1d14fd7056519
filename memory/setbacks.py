"""What went wrong in past runs, sorted into groups from each of which one lesson may follow."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from surestep.memory.lessons import form_of, has_failed_for_good
from surestep.state.base import shorten, to_json
from surestep.state.mask import Mask, leaves
from surestep.state.memories import LessonEvidence, Memory
from surestep.state.personal import MASKED
from surestep.state.record import CallState, Record, RunState
from surestep.storage.ratings import Rating

LIKE_FAILURES = 3
"""In how many threads a call must have failed alike."""
_MOST_CASES = 6
_PART_CHARS = 300
_CODE = re.compile(r"[a-z0-9_.@/-]*[0-9@][a-z0-9_.@/-]*(?<!\.)", re.I)


class ThreadFacts(NamedTuple):
    at: datetime
    is_exposed: bool
    mask: Mask


class Setback(NamedTuple):
    """A call that failed for a lasting reason, or a run that was rated bad."""

    tenant: str | None
    evidence: LessonEvidence
    at: datetime
    is_exposed: bool
    tool: str
    """The tool that failed. Empty for a rating."""
    tools: tuple[str, ...]
    likeness: str
    """The same for setbacks of one kind."""
    account: str
    """What a model is told of it, with personal data masked."""
    values: frozenset[str]
    """Its user's name, its arguments, and the ids in its task."""


def in_thread(record: Record, ratings: Sequence[Rating], about: ThreadFacts) -> Iterator[Setback]:
    for run in record.runs:
        for state in filter(has_failed_for_good, run.calls):
            yield _failure(record, run, state, about)
        if bad := [rating for rating in ratings if rating.run == run.number and not rating.good]:
            yield _bad_rating(record, run, bad, about)


def groups(setbacks: Sequence[Setback], lessons: Sequence[Memory]) -> list[list[Setback]]:
    """The latest like setbacks that no lesson covers yet, the most frequent kind first."""
    cited = {(m.tenant, case): m for m in lessons for case in m.evidence}
    alike: dict[tuple[str | None, str, str], list[Setback]] = defaultdict(list)
    for each in sorted(setbacks, key=lambda setback: setback.at, reverse=True):
        alike[each.tenant, each.tool, each.likeness].append(each)
    found: list[list[Setback]] = []
    for (tenant, tool, _), group in alike.items():
        drawn = [cited[tenant, s.evidence] for s in group if (tenant, s.evidence) in cited]
        if not tool:
            found.append([each for each in group if (tenant, each.evidence) not in cited])
        elif all(lesson.status == "retired" for lesson in drawn):
            later = (each for each in group if all(each.at > lesson.at for lesson in drawn))
            by_thread = {each.evidence.thread_id: each for each in later}
            found.append(list(by_thread.values()) if len(by_thread) >= LIKE_FAILURES else [])
    return [group[:_MOST_CASES] for group in sorted(found, key=len, reverse=True) if group]


def without_values(lesson: str, group: Sequence[Setback]) -> str:
    """The lesson with only the form of each value that a single case had. All users will see it."""
    counts = Counter(value for setback in group for value in setback.values)
    lesson = MASKED.sub("…", lesson)
    for value in sorted((v for v, count in counts.items() if count == 1), key=len, reverse=True):
        form = form_of(value).strip('"') if _CODE.fullmatch(value) else "…"
        lesson = _whole(value).sub(form.replace("\\", ""), lesson)
    return lesson


def _failure(record: Record, run: RunState, state: CallState, about: ThreadFacts) -> Setback:
    assert state.result and state.result.error
    tool, error = state.call.tool, state.result.error
    later = run.calls[run.calls.index(state) :]
    worked = next((each for each in later if each.ok and each.call.tool == tool), None)
    parts: dict[str, Any] = {"task": run.goal.task, "arguments": state.call.args}
    parts |= {"error": f"{error.message} {error.hint}".strip()}
    if worked:
        between = [each.call.tool for each in later[: later.index(worked)] if each.ok]
        parts |= {"then ran": between, "then it worked with": worked.call.args}
    message = error.message
    for _, value in leaves(state.call.args):
        message = _whole(str(value)).sub("0", message) if str(value).strip() else message
    likeness = f"{error.kind} {_CODE.sub('0', message).casefold()}"
    what = f"{tool} failed ({error.kind})"
    return _setback(record, run, about, what, parts, tool, (tool,), likeness)


def _bad_rating(record: Record, run: RunState, bad: list[Rating], about: ThreadFacts) -> Setback:
    tools = tuple(sorted({state.call.tool for state in run.calls if state.ran}))
    parts = {
        "task": run.goal.task,
        "calls": [state.call.tool for state in run.calls if state.ran],
        "answer": run.finished and (run.finished.answer or run.finished.reason),
        "rated bad": " ".join(rating.note for rating in bad).strip() or "with no reason given",
    }
    return _setback(record, run, about, "rated bad", parts, "", tools, " ".join(tools))


def _setback(
    record: Record,
    run: RunState,
    about: ThreadFacts,
    what: str,
    parts: dict[str, Any],
    tool: str,
    tools: tuple[str, ...],
    likeness: str,
) -> Setback:
    told = about.mask({name: part for name, part in parts.items() if part})
    account = "; ".join(f"{name}: {shorten(to_json(p), _PART_CHARS)}" for name, p in told.items())
    given = (str(value) for state in run.calls for _, value in leaves(state.call.args))
    values = {*given, *_CODE.findall(run.goal.task[:4_000])}
    return Setback(
        tenant=run.started.tenant,
        evidence=LessonEvidence(thread_id=record.thread_id, run=run.number, what=what),
        at=about.at,
        is_exposed=about.is_exposed,
        tool=tool,
        tools=tools,
        likeness=likeness,
        account=account,
        values=frozenset(filter(None, [run.started.user, *(v for v in values if len(v) > 2)])),
    )


def _whole(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9]){re.escape(value[:200])}(?![a-z0-9])", re.I)
