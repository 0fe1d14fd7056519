"""Runs a recorded run again on the real graph and gate, in a database that is thrown away."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Any

from langsmith import tracing_context
from sqlalchemy import Connection

from surestep.evals.replay_tape import Tape, call_key
from surestep.explain.masking import Family, family_mask, masked, read_family
from surestep.explain.narrator import Narrator, Topic
from surestep.explain.why import run_number
from surestep.kernel import identify
from surestep.models.roles import ModelSpec
from surestep.nodes.hosting.setup import Setup
from surestep.runtime import portal
from surestep.runtime.runner import Runner
from surestep.state import events as e
from surestep.state.base import Frozen, digest, shorten, to_json
from surestep.state.calls import Result
from surestep.state.errors import UsageError
from surestep.state.flow import Advanced, Stepped
from surestep.state.record import Record, RunState
from surestep.state.requests import Request
from surestep.state.run import describe_call
from surestep.state.settings import load_settings
from surestep.state.usage import Usage
from surestep.state.writes import Write
from surestep.storage import ledger, requests
from surestep.storage.database import Database
from surestep.storage.journal import Entry
from surestep.storage.session import hold
from surestep.tools.contract import Tool

_ELSEWHERE: dict[str, Any] = {"root": "", "thread_id": "", "run": 0, "call": "", "args": {}}
_KINDS = ("plan", "call", "gate", "step", "end")
_FROM_OUTSIDE = ("stop", "superseded", "undo", "replay")


class Move(Frozen):
    """The part of a narrator's line that must be the same in a replay."""

    kind: Topic
    name: str
    args: dict[str, Any] = {}
    text: str = ""
    worker: str = ""

    def __str__(self) -> str:
        worker = f"{self.worker}: " if self.worker else ""
        if self.kind == "call":
            return worker + describe_call(self.name, self.args)
        said = to_json(self.args) if self.args else self.text
        return worker + self.name + (f": {shorten(said, 500)}" if said else "")


class Replay(Frozen):
    """Two runs side by side, masked."""

    thread_id: str
    run: int
    live: bool
    """A model was called."""
    recorded: tuple[Move, ...]
    replayed: tuple[Move, ...]
    differs_at: int | None
    """The place of the first move that differs, from 0."""
    usage: Usage
    """What a live replay spent."""


def replay(
    agent: Runner,
    thread_id: str,
    *,
    run: int | None = None,
    model: ModelSpec | None = None,
    instructions: str | None = None,
    live: bool = False,
) -> Replay:
    """Replay a thread's last run, or a given one, after the thread's real earlier runs.

    No tool runs. No model is called either, unless `model`, `instructions` or `live` is given:
    the agent's model and instructions as they are now then fill in what is not given.
    """
    if agent.is_a_guard:
        raise UsageError("A guarded graph cannot be replayed: its own nodes would run for real.")
    real, live = agent.setup, live or model is not None or instructions is not None
    family = read_family(real.database, thread_id, unmasked=True)
    record, entries = family[0]
    number = run_number(record, run)
    if parent := record.runs[0].started.parent:
        raise UsageError(f"That is a worker's thread. Replay {parent.thread}, which it worked for.")
    stored = real.database.read(ledger.of_root, record.root)
    tape = Tape(*_of_run(family, number), stored, live)
    setup = real if model is None else real.using(model)
    before = [entry.event for entry in entries if entry.run < number]
    opening = _opening(tape.events[thread_id], real, instructions, live)
    writes = _earlier_writes(stored, family[0], number) + _held_elsewhere(tape, real.tools)
    with tempfile.TemporaryDirectory(prefix="surestep-replay-") as folder:
        url = f"sqlite:///{folder}/replay.db"
        database = Database(load_settings(home=Path(folder), database_url=url))
        database.is_replay = True
        twin = agent.with_setup(replace(setup, database=database).throughout(tape.adapt))
        try:
            portal.wait_for(_seed(database, thread_id, before + opening, writes))
            with tracing_context(enabled=False):
                _drive(twin, family, tape)
            again = read_family(database, thread_id, unmasked=True)
        finally:
            database.close()
    runs, events = _of_run(again, number)
    recorded, replayed = moves(tape.events, thread_id), moves(events, thread_id)
    shown = masked((recorded, replayed), family_mask(real.database, [*family, *again]))
    return Replay(
        thread_id=thread_id,
        run=number,
        live=live,
        recorded=shown[0],
        replayed=shown[1],
        differs_at=_first_difference(recorded, replayed, real.tools),
        usage=runs[thread_id].usage if live else Usage(),
    )


def _of_run(family: Family, number: int) -> tuple[dict[str, RunState], dict[str, list[e.Event]]]:
    """One run and those of its workers, and their events, by thread."""
    (record, entries), *children = family
    runs = {record.thread_id: record.runs[number - 1]}
    events = {record.thread_id: [entry.event for entry in entries if entry.run == number]}
    workers = {child.thread for child in record.runs[number - 1].children.values()}
    for child, _ in children:
        if child.thread_id in workers and child.runs:
            runs[child.thread_id], events[child.thread_id] = child.run, child.events
    return runs, events


def _opening(
    events: Sequence[e.Event], setup: Setup, instructions: str | None, live: bool
) -> list[e.Event]:
    """The events that opened a run, so that it keeps its user, roles, date and memories."""
    started, *rest = events
    moved = [n for n, x in enumerate(rest) if isinstance(x, e.Moved) and x.node == "intake"]
    by_intake = (
        rest[: moved[0] + 1] if moved else [x for x in rest if isinstance(x, e.Recalled | e.Seen)]
    )
    assert isinstance(started, e.Started)
    changes: dict[str, Any] = {"budget": started.budget.model_copy(update={"seconds": None})}
    if live:
        current = (
            setup.instructions if isinstance(setup.instructions, str) else started.instructions
        )
        said = current if instructions is None else instructions.strip()
        changes = {"instructions": said, "strategy": setup.strategy, "budget": setup.budget}
    return [started.model_copy(update=changes), *by_intake]


def _earlier_writes(
    stored: Sequence[Write], thread: tuple[Record, list[Entry]], number: int
) -> list[Write]:
    """The ledger as the run found it."""
    record, entries = thread
    began = next(entry.at.timestamp() for entry in entries if entry.run == number)
    then = Record(record.thread_id)
    for entry in takewhile(lambda entry: entry.run < number, entries):
        then.add(entry.event)

    def came_before(write: Write) -> bool:
        is_own = write.made_for.thread == record.thread_id
        return write.made_for.run < number if is_own else write.at < began

    return [
        write.model_copy(update={"state": known.state})
        if (known := then.writes.get(write.key))
        else write
        for write in stored
        if not write.undoes and came_before(write)
    ]


def _held_elsewhere(tape: Tape, tools: Mapping[str, Tool]) -> list[Write]:
    """A write of another thread for each refusal by `once_per` that the run did not cause."""
    refused: dict[str | None, Write] = {}
    own: set[str | None] = set()
    tenant = next(iter(tape.runs.values())).started.tenant
    for state in (state for run in tape.runs.values() for state in run.calls):
        if not ((tool := tools.get(state.call.tool)) and tool.once_per):
            continue
        try:
            identity = identify(tool, tool.parameters.validate(state.call.args), "", tenant)
        except ValueError:
            continue
        if state.write and state.state != "failed":
            own.add(identity.once)
        elif state.verdict and state.verdict.rule == "once_per":
            about = {"key": digest("elsewhere", identity.once), "tool": tool.name, **_ELSEWHERE}
            refused[identity.once] = Write(identity=identity, state="done", **about)
    return [write for once, write in refused.items() if once not in own]


async def _seed(
    database: Database, thread_id: str, events: Sequence[e.Event], writes: Sequence[Write]
) -> None:
    async with hold(database, thread_id) as session:
        session.add(*events)
        await session.commit_with(lambda connection: _enter(connection, writes))


def _enter(connection: Connection, writes: Sequence[Write]) -> None:
    """Put writes in the replay's own ledger, in the states that they are given in."""
    for write in writes:
        if claimed := ledger.claim(connection, write, None):
            ended = "unknown" if write.unsettled else write.state
            ledger.end_attempt(connection, claimed, ended, write.result or Result(), None)


def _drive(twin: Runner, family: Family, tape: Tape) -> None:
    """Gives each request the recorded decision on its like, and resumes where a person did."""
    thread_id, tools = family[0][0].thread_id, twin.setup.tools

    def likeness(request: Request) -> object:
        if not request.tool:
            return request.kind, request.child, request.subject
        is_worded = request.kind == "question" and not request.is_from_a_tool
        args = is_worded or call_key(tools.get(request.tool), request.call_args())
        return request.kind, request.tool, args

    asked = {id: request for record, _ in family for id, request in record.requests.items()}
    void = {id for record, _ in family for id in record.refused_edits}
    decided = {
        event.request: (likeness(asked[event.request]), event.outcome)
        for events in tape.events.values()
        for event in events
        if isinstance(event, e.Decided) and event.outcome.lapsed != "withdrawn"
        if event.request not in void
    }
    resumes = [x for x in tape.events[thread_id] if isinstance(x, e.Resumed) and not tape.live]
    went_on, budget = True, None
    while went_on:
        run = twin.resume(thread_id, budget=budget)
        went_on, budget = bool(resumes) and run.status in ("failed", "stopped"), None
        if went_on:
            budget = resumes.pop(0).budget
        for request in run.pending if run.status == "paused" else ():
            wanted = likeness(request)
            if like := next((id for id, (its, _) in decided.items() if its == wanted), None):
                twin.setup.database.write(requests.close, request.id, decided.pop(like)[1])
                went_on = True


def moves(events: Mapping[str, Sequence[e.Event]], thread_id: str) -> tuple[Move, ...]:
    """A run's moves. Work that went side by side is ordered by worker, and by workflow step."""
    own = list(_moves(events[thread_id]))
    workers = {x.key: x for x in events[thread_id] if isinstance(x, e.Delegated)}
    theirs = [
        move.model_copy(update={"worker": workers[key].worker})
        for key in sorted(workers)
        for move in _moves(events.get(workers[key].thread, ()))
    ]
    ends = int(bool(own) and own[-1].kind == "end")
    return (*own[: len(own) - ends], *theirs, *own[len(own) - ends :])


def _first_difference(
    one: Sequence[Move], other: Sequence[Move], tools: Mapping[str, Tool]
) -> int | None:
    def key(move: Move | None) -> object:
        args = move and (
            call_key(tools.get(move.name), move.args) if move.kind == "call" else move.args
        )
        return move and (move.worker, move.kind, move.name, move.text, args)

    pairs = enumerate(zip_longest(one, other))
    return next((place for place, (old, new) in pairs if key(old) != key(new)), None)


def _moves(events: Iterable[e.Event]) -> Iterator[Move]:
    """One thread's moves. An end that came from outside, such as a stop, is none of them."""
    narrator, wave = Narrator(), 0
    found: list[tuple[int, str, Move]] = []
    for event in _without_refused_edits(events):
        wave += isinstance(event, Advanced) or (bool(wave) and isinstance(event, e.Finished))
        for told in narrator.tell(event):
            if told.kind in _KINDS and not (told.kind == "end" and _is_imposed(narrator.halted)):
                step = event.key if isinstance(event, Stepped) else _step_of(told.about, wave)
                move = Move(kind=told.kind, name=told.name, args=told.args or {}, text=told.text)
                found.append((wave, step, move))
    return (move for *_, move in sorted(found, key=lambda placed: placed[:2]))


def _without_refused_edits(events: Iterable[e.Event]) -> list[e.Event]:
    """Leaves out the gate's verdicts on an edit that was taken back, which no replay makes."""
    kept: list[e.Event] = []
    asked_at: dict[str, int] = {}
    for event in events:
        if isinstance(event, e.Requested):
            if refused := event.request.refused_edit:
                since, call = asked_at.get(refused.request, len(kept)), event.request.call
                kept[since:] = [
                    x for x in kept[since:] if not (x.kind == "gated" and x.call == call)
                ]
            asked_at[event.request.id] = len(kept)
        kept.append(event)
    return kept


def _is_imposed(halted: e.Halted | None) -> bool:
    out_of_time = halted and halted.rule == "budget" and "seconds" in halted.reason
    return bool(out_of_time or (halted and halted.rule in _FROM_OUTSIDE))


def _step_of(call_id: str, wave: int) -> str:
    """The step of a workflow's call, whose id is its step, its run, its wave and its try."""
    return call_id.rsplit("-", 3)[0] if wave else ""
