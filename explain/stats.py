"""Metrics over recent runs, as plain data. docs/explaining.md defines each."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from statistics import fmean
from typing import Any

from sqlalchemy import Connection

from surestep.state import events as e
from surestep.state.base import Frozen, digest
from surestep.state.flow import Advanced, Stepped
from surestep.state.owners import Owner
from surestep.state.usage import Usage
from surestep.storage import journal, ratings
from surestep.storage.database import Database

_ENDED = ("done", "partial", "stopped", "failed")
_WRONG = ("arguments", "permission", "rejected")


class Tasks(Frozen):
    """The metrics of a group of runs. A share or a mean of nothing is `None`."""

    runs: int
    statuses: dict[str, int]
    completion: float | None
    step_efficiency: float | None
    call_accuracy: float | None
    stepped_in: float | None
    steps: float | None
    tokens: float | None
    cost: float | None
    seconds: float | None
    suggested_budget: int | None


class Calls(Frozen):
    calls: int
    accuracy: float | None
    errors: int
    asked: int
    seconds: float | None


class Turns(Frozen):
    runs: int
    efficiency: float | None
    tokens: float | None
    seconds: float | None


class Catches(Frozen):
    """What one rule would have done to the calls of one tool, in shadow mode."""

    rule: str
    tool: str
    """Empty if it would have ended the run."""
    action: e.Action
    times: int
    latest: str
    """The last thread on which it would have."""


class Stats(Frozen):
    days: int
    all: Tasks
    by_type: dict[str, Tasks]
    by_day: dict[str, Tasks]
    by_tool: dict[str, Calls]
    by_step: dict[int, Turns]
    shadow: list[Catches]
    rated_good: int
    rated_bad: int
    to_review: int


@dataclass(slots=True)
class _Turn:
    tokens: int
    seconds: float
    useful: bool = False


@dataclass(slots=True)
class _Call:
    tool: str
    turn: _Turn
    same: str
    right: bool | None = None
    failed: bool = False
    asked: bool = False
    seconds: float | None = None


@dataclass(slots=True)
class _Run:
    kind: str
    day: str
    parent: tuple[str, int] | None
    caught: list[tuple[str, str, e.Action]] = field(default_factory=list)
    thread_id: str = ""
    status: str = "unfinished"
    asked: bool = False
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)
    turns: list[_Turn] = field(default_factory=list)
    calls: list[_Call] = field(default_factory=list)


def stats(
    database: Database, days: int = 30, owner: Owner | None = None, zone: tzinfo | None = None
) -> Stats:
    """Measures the runs that started in the last `days`: everyone's, or one user's."""
    moment, mask = time.time() - days * 86_400, database.mask
    runs = database.read(_runs, moment, owner, zone)
    rated = Counter(rating.good for rating in database.read(ratings.since, moment, owner))
    kinds = {kind: mask(kind) or "other" for kind in {run.kind for run in runs}}
    calls = [call for run in runs for call in run.calls]
    tools = {tool: mask(tool) for tool in {call.tool for call in calls}}
    turns = [pair for run in runs if run.status in _ENDED for pair in enumerate(run.turns, 1)]
    return Stats(
        days=days,
        all=_tasks(runs),
        by_type=_by(runs, lambda run: kinds[run.kind], _tasks),
        by_day=_by(runs, lambda run: run.day, _tasks),
        by_tool=_by(calls, lambda call: tools[call.tool], _calls),
        by_step=_by(turns, lambda pair: pair[0], _turns),
        shadow=_catches(runs, mask),
        rated_good=rated[True],
        rated_bad=rated[False],
        to_review=len(database.read(ratings.queue, owner)),
    )


def _runs(
    connection: Connection, moment: float, owner: Owner | None, zone: tzinfo | None
) -> list[_Run]:
    """Measures each run since a moment, with the work of its workers counted in."""
    found = journal.runs_since(connection, moment, owner)
    runs = {
        (thread_id, entries[0].run): _measure(thread_id, entries, zone)
        for thread_id, entries in found
    }
    for child in runs.values():
        if child.parent and (parent := runs.get(child.parent)):
            parent.usage += child.usage
            parent.turns += child.turns
            parent.calls += child.calls
            parent.caught += child.caught
            parent.asked |= child.asked
    return [run for run in runs.values() if not run.parent]


def _measure(thread_id: str, entries: Sequence[journal.Entry], zone: tzinfo | None) -> _Run:
    *_, at, started = entries[0]
    assert isinstance(started, e.Started)
    parent = (started.parent.thread, started.parent.run) if started.parent else None
    run = _Run(started.goal.kind, f"{at.astimezone(zone):%Y-%m-%d}", parent, thread_id=thread_id)
    calls: dict[str, _Call] = {}
    asked_about: dict[str, _Call] = {}
    seen: set[tuple[str, str]] = set()
    tokens, seconds, by_code = 0, 0.0, False
    for *_, event in entries:
        match event:
            case e.ModelCalled(reply=reply) if reply:
                run.usage += reply.usage
                tokens, seconds = reply.usage.tokens, event.seconds
            case e.Proposed():
                turn = _Turn(tokens, seconds)
                run.turns += [] if by_code or event.joins else [turn]
                for call in event.reply.calls:
                    calls[call.id] = _Call(call.tool, turn, digest(call.tool, call.args))
            case Advanced():
                by_code = True
            case Stepped():
                run.turns.append(_Turn(tokens, seconds, useful=not event.error))
                tokens, seconds = 0, 0.0
            case e.Requested(request=request):
                run.asked = True
                if request.call in calls:
                    asked_about[request.id] = calls[request.call]
                    asked_about[request.id].asked = True
            case e.Decided() if event.request in asked_about:
                if event.outcome.decision.type == "edit":
                    asked_about[event.request].right = False
            case e.Gated(action="send_back" | "refuse" | "repeat") if event.call in calls:
                calls[event.call].right = False
            case e.Shadowed():
                about = calls.get(event.call)
                run.caught.append((event.rule, about.tool if about else "", event.action))
            case e.Answered() if event.call in calls:
                _answered(calls[event.call], event, seen)
            case e.Judged() if run.turns:
                run.turns[-1].useful = not event.missing
            case e.Moved():
                run.seconds += event.seconds
            case e.Finished():
                run.status = "partial" if event.status == "done" and event.reason else event.status
            case e.Resumed():
                run.status = "unfinished"
    run.calls = list(calls.values())
    return run


def _answered(call: _Call, event: e.Answered, seen: set[tuple[str, str]]) -> None:
    error, news = event.result.error, (call.same, digest(event.result.data))
    call.failed = event.ran and error is not None
    call.seconds = event.seconds if event.ran else None
    call.turn.useful |= not error and news not in seen
    if call.right is None and not (error and error.kind == "not_run"):
        call.right = error.kind not in _WRONG if error else news not in seen
    if not error:
        seen.add(news)


def _tasks(runs: Sequence[_Run]) -> Tasks:
    ended = [run for run in runs if run.status in _ENDED]
    done = sorted(len(run.turns) for run in ended if run.status in ("done", "partial"))
    return Tasks(
        runs=len(runs),
        statuses=Counter(run.status for run in runs),
        completion=mean(run.status == "done" for run in ended),
        step_efficiency=mean(turn.useful for run in ended for turn in run.turns),
        call_accuracy=mean(call.right for run in runs for call in run.calls),
        stepped_in=mean(run.asked for run in runs),
        steps=mean(len(run.turns) for run in ended),
        tokens=mean(run.usage.tokens for run in ended),
        cost=mean(run.usage.cost for run in ended),
        seconds=mean(run.seconds for run in ended),
        suggested_budget=done[math.ceil(len(done) * 9 / 10) - 1] + 1 if done else None,
    )


def _catches(runs: Sequence[_Run], mask: Callable[[str], str]) -> list[Catches]:
    latest = {caught: run.thread_id for run in runs for caught in run.caught}
    counted = Counter(caught for run in runs for caught in run.caught).most_common()
    return [
        Catches(
            rule=rule,
            tool=mask(tool),
            action=action,
            times=times,
            latest=latest[rule, tool, action],
        )
        for (rule, tool, action), times in counted
    ]


def _calls(calls: Sequence[_Call]) -> Calls:
    return Calls(
        calls=len(calls),
        accuracy=mean(call.right for call in calls),
        errors=sum(call.failed for call in calls),
        asked=sum(call.asked for call in calls),
        seconds=mean(call.seconds for call in calls),
    )


def _turns(numbered: Sequence[tuple[int, _Turn]]) -> Turns:
    turns = [turn for _, turn in numbered]
    return Turns(
        runs=len(turns),
        efficiency=mean(turn.useful for turn in turns),
        tokens=mean(turn.tokens for turn in turns),
        seconds=mean(turn.seconds for turn in turns),
    )


def _by(items: Iterable[Any], key: Callable[[Any], Any], sum_up: Callable[..., Any]) -> Any:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return {name: sum_up(groups[name]) for name in sorted(groups)}


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
