"""Why a run did what it did: the narrator's lines, with all about one call gathered in a point."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from surestep.explain.masking import Family, read_family
from surestep.explain.narrator import Fact, Line, Narrator, Tone
from surestep.explain.reasons import retold
from surestep.state.base import Frozen, Status, shorten, to_json
from surestep.state.calls import Call
from surestep.state.errors import UsageError
from surestep.state.events import Event, NotUndone, WriteSettled
from surestep.state.record import Record, RunState
from surestep.state.run import describe_call, run_of
from surestep.state.usage import Usage
from surestep.storage.database import Database
from surestep.storage.journal import Entry

_CHARS = 600
_BY_CODE = {"Argument", "Gate", "Shadow", "Decision", "Doubt", "Ledger", "Undo", "Because", "Next"}
_BY_CODE |= {"Judged by", "Memory", "State", "Edited", "Corrected", "Missing", "Not verified"}
_BY_CODE |= {"Warning"}


class Point(Frozen):
    """One thing that happened, with the labelled facts that account for it."""

    at: datetime
    worker: str = ""
    title: str
    tone: Tone = "plain"
    facts: tuple[Fact, ...] = ()


class Explanation(Frozen):
    thread_id: str
    run: int
    trace_id: str
    user: str | None
    goal: str
    status: Status
    answer: str
    reason: str
    usage: Usage
    points: tuple[Point, ...]


def explain(database: Database, thread_id: str, number: int | None = None) -> Explanation:
    """A thread's last run, or the one with that number, and the work of its workers. Masked."""
    return explain_family(read_family(database, thread_id), number)


def explain_family(family: Family, number: int | None, chars: int = _CHARS) -> Explanation:
    """Facts are cut to `chars`. The usage includes what workers have not yet reported."""
    (record, entries), *children = family
    state = record.runs[run_number(record, number) - 1]
    points = list(_points(entries, state, "", chars))
    workers, usage = {child.thread: child for child in state.children.values()}, state.usage
    undos = [entry for entry in entries if _is_of_an_undo(entry.event)]
    for child, its_entries in children:
        if (reported := workers.get(child.thread_id)) and child.runs:
            points += _points([*its_entries, *undos], child.runs[0], reported.worker, chars)
            usage += child.runs[0].usage.since(reported.usage)
    shared = {"thread_id", "trace_id", "status", "answer", "reason"}
    return Explanation(
        **run_of(record, state).model_dump(include=shared),
        usage=usage,
        run=state.number,
        user=state.started.user,
        goal=state.goal.task,
        points=tuple(sorted(points, key=lambda point: point.at)),
    )


def run_number(record: Record, number: int | None) -> int:
    if number is not None and not 1 <= number <= len(record.runs):
        raise UsageError(f"Thread {record.thread_id} has runs 1 to {len(record.runs)}.")
    return number or len(record.runs)


def _is_of_an_undo(event: Event) -> bool:
    """Such events are in the journal of the thread that was undone, even for a worker's write."""
    is_undone = isinstance(event, WriteSettled) and event.state == "undone"
    return is_undone or isinstance(event, NotUndone)


def _points(entries: Sequence[Entry], run: RunState, worker: str, chars: int) -> Iterator[Point]:
    """The run's points. What later runs learned of its calls, such as an undo, is in them too."""
    narrator = Narrator()
    told = [(entry, line) for entry in entries for line in narrator.tell(entry.event)]
    stories: dict[str | int, tuple[datetime, list[Line]]] = {}
    opened = None
    for place, (entry, line) in enumerate(told):
        if line.about in stories:
            stories[line.about][1].append(line)
        elif entry.run == run.number and (head := _heading(line, run)):
            if not (head.kind == "note" and head.name == opened):  # Like notes make one point.
                key, opened = line.about or place, head.name
            stories.setdefault(key, (entry.at, []))[1].append(head)
    for line in narrator.loose_ends():
        if line.about in stories:
            stories[line.about][1].append(line)
    for at, lines in stories.values():
        lines[0] = _as_edited(lines[0], narrator.call(lines[0].about))
        tones = [line.tone for line in lines if line.kind == "result" or line.tone != "plain"]
        facts = ((label, text.strip()) for line in lines for label, text in line.facts)
        kept = tuple(_told(label, text, chars) for (label, text), _ in groupby(facts) if text)
        tone = tones[-1] if tones else "plain"
        title = lines[0].title if lines[0].kind == "call" else retold(lines[0].title)
        yield Point(at=at, worker=worker, title=title, tone=tone, facts=kept)


def _told(label: str, text: str, chars: int) -> Fact:
    """A fact in the reader's language. What a person, a model or a tool wrote stays as it is."""
    return retold(label), shorten(retold(text) if label in _BY_CODE else text, chars)


def _as_edited(head: Line, call: Call | None) -> Line:
    """A call's heading with the arguments that it ended up with, and under it what was proposed."""
    if head.kind != "call" or call is None or head.args in (None, call.args):
        return head
    proposed, now = head.args or {}, call.args
    changes = (
        f"{name}: {_brief(proposed, name)} → {_brief(now, name)}"
        for name in proposed | now
        if (name in proposed, proposed.get(name)) != (name in now, now.get(name))
    )
    facts = [("Proposed", describe_call(call.tool, proposed))]
    facts += [("Edited", change) for change in changes]
    return head.model_copy(update={"args": now, "facts": (*facts, *head.facts)})


def _brief(args: dict[str, Any], name: str) -> str:
    return shorten(to_json(args[name]), _CHARS // 3) if name in args else "its default"


def _heading(line: Line, run: RunState) -> Line | None:
    """The line as it opens a point, if it does. A run's goal and answer are told apart."""
    match line.kind:
        case "start" if run.started.parent:
            return Line(kind="start", name="Took up a task", facts=(("Task", line.text),))
        case "start" if line.facts and not run.by_code:
            return Line(kind="start", name="The goal has terms", facts=line.facts)
        case "end" if run.started.parent:
            return line.model_copy(update={"name": line.name.capitalize()})
        case "model" if line.facts and run.by_code:
            return line
    return None if line.kind in ("start", "end", "model", "task") else line
