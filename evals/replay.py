"""Runs a recorded run again on the real graph and gate, in a database that is thrown away."""

import asyncio
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from langsmith import tracing_context
from sqlalchemy import Connection

from surestep.evals import replay_parts as parts
from surestep.memory import recipes
from surestep.memory.store import Memories
from surestep.models.embeddings import Embedder
from surestep.models.roles import ModelSpec
from surestep.runtime import control, portal
from surestep.runtime.agent import Agent
from surestep.runtime.masking import masked
from surestep.runtime.runner import Runner
from surestep.runtime.why import run_number
from surestep.state import events as e
from surestep.state.base import Frozen, digest, shorten
from surestep.state.errors import UsageError
from surestep.state.memories import Memory
from surestep.state.record import Record, RunState
from surestep.state.requests import Request
from surestep.state.run import describe_call
from surestep.state.settings import load_settings
from surestep.state.usage import Usage
from surestep.state.writes import Write
from surestep.storage import journal, ledger, memories, requests
from surestep.storage.database import Database
from surestep.storage.session import hold
from surestep.tools.case import identify
from surestep.tools.contract import Tool

_FROM_OUTSIDE = ("stop", "superseded", "undo")


class Move(Frozen):
    """One thing that a run did, as far as two runs can be compared."""

    kind: Literal["plan", "call", "gate", "end"]
    name: str
    """A plan's tools, a tool, a verdict, or a status."""
    args: dict[str, Any] = {}
    text: str = ""

    def __str__(self) -> str:
        if self.kind == "call":
            return describe_call(self.name, self.args)
        label = "" if self.kind == "end" else f"{self.kind}: "
        return label + self.name + (f": {shorten(self.text, 500)}" if self.text else "")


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
    if not isinstance(agent, Agent) or type(agent)._wire is not Agent._wire:
        raise UsageError(f"Only an Agent's runs can be replayed, not a {type(agent).__name__}'s.")
    real, live = agent.setup, live or model is not None or instructions is not None
    record = control.read_record(real.database, thread_id)
    state = record.runs[run_number(record, run) - 1]
    first = next(n for n, event in enumerate(record.events) if event is state.started)
    starts = (n for n, event in enumerate(record.events) if isinstance(event, e.Started))
    own = record.events[first : next((n for n in starts if n > first), None)]
    started = _start(state, agent, instructions, live)
    with tempfile.TemporaryDirectory(prefix="surestep-replay-") as folder:
        settings = load_settings(home=Path(folder), database_url=f"sqlite:///{folder}/replay.db")
        database = Database(settings)
        database.traced = False
        models = real.models.using(model) if model is not None else real.models
        setup = replace(
            real,
            database=database,
            models=models if live else parts.RecordedModels(models, own),
            tools=parts.stand_ins(real.tools, state),
            approvals_expire=None,
            memory=Memories(settings, database, Embedder("none")),
            embedder=real.embedder if live else Embedder("none"),
        )
        opening: list[e.Event] = [
            started,
            *(event for event in own if isinstance(event, e.Recalled)),
        ]
        try:
            writes = _writes_before(real.database, record, state, real.tools)
            portal.wait_for(_seed(database, thread_id, record.events[:first] + opening, writes))
            if not live:
                database.write(_offer_recipe, thread_id, own)
            with tracing_context(enabled=False):
                portal.wait_for(_drive(agent.with_setup(setup), thread_id, record, own, live))
            again = control.read_record(database, thread_id)
        finally:
            database.close()
    recorded, replayed = tuple(_moves(own)), tuple(_moves(again.events[first:]))
    differs_at = _first_difference(recorded, replayed, real.tools)
    labelled = tuple(call.result for call in record.calls.values())
    recorded, replayed, _ = masked((recorded, replayed, labelled), real.database.mask)
    return Replay(
        thread_id=thread_id,
        run=state.number,
        live=live,
        recorded=recorded,
        replayed=replayed,
        differs_at=differs_at,
        usage=again.run.usage if live else Usage(),
    )


def _start(run: RunState, agent: Agent, instructions: str | None, live: bool) -> e.Started:
    """The run keeps its user, its roles and its date."""
    setup, started = agent.setup, run.started
    changes: dict[str, Any] = {
        "goal": started.goal.model_copy(update={"checks": parts.recorded_checks(run)}),
        "budget": setup.budget if live else started.budget.model_copy(update={"seconds": None}),
    }
    if live:
        said = setup.instructions if instructions is None else instructions.strip()
        changes |= {"instructions": said, "strategy": setup.strategy}
    return started.model_copy(update=changes)


def _writes_before(
    database: Database, record: Record, run: RunState, tools: dict[str, Tool]
) -> list[Write]:
    """The ledger as the run found it, with a write of elsewhere for each `once_per` refusal."""
    entries = database.read(journal.entries, record.thread_id)
    began = next(entry.at.timestamp() for entry in entries if entry.run == run.number)
    then = Record(record.thread_id)
    for entry in entries:
        if entry.run < run.number:
            then.add(entry.event)
    writes = [
        write.model_copy(update={"state": known.state, "undoes": None})
        if (known := then.writes.get(write.key))
        else write
        for write in database.read(ledger.of_root, record.root)
        if write.at < began and not write.undoes
    ]
    own: set[str | None] = set()
    for state in run.calls:
        name, rule = state.call.tool, state.verdict and state.verdict.rule
        if name not in tools or not tools[name].once_per:
            continue
        try:
            identity = identify(tools[name], tools[name].parameters.validate(state.call.args))
        except ValueError:
            continue
        if state.write and state.state != "failed":
            own.add(identity.once)
        elif rule == "once_per" and identity.once not in own:
            nowhere: dict[str, Any] = {
                "root": "",
                "thread_id": "",
                "run": 0,
                "call": "",
                "args": {},
            }
            key = digest("elsewhere", identity.once)
            writes.append(Write(key=key, tool=name, identity=identity, state="done", **nowhere))
    return writes


async def _seed(
    database: Database, thread_id: str, events: Sequence[e.Event], writes: Sequence[Write]
) -> None:
    async with hold(database, thread_id) as session:
        session.add(*events)
        await session.commit_with(lambda connection: parts.enter(connection, writes))


def _offer_recipe(connection: Connection, thread_id: str, events: Iterable[e.Event]) -> None:
    for event in events:
        if isinstance(event, e.Planned) and event.recipe:
            id = recipes.recipe_id(journal.catch_up(connection, Record(thread_id)).run)
            memories.put(connection, [Memory(id=id, kind="recipe", text=id, steps=event.steps)])


async def _drive(
    twin: Agent, thread_id: str, record: Record, events: Sequence[e.Event], live: bool
) -> None:
    """Gives each request the recorded decision on its like, and resumes where a person did."""
    database, tools = twin.setup.database, twin.setup.tools
    decided = [event for event in events if isinstance(event, e.Decided)]
    resumes = 0 if live else sum(isinstance(event, e.Resumed) for event in events)

    def likeness(request: Request) -> object:
        about = request.kind != "question" and request.tool
        return request.kind, request.tool, about and parts.call_key(tools, about, request.args)

    while True:
        run, went_on = await twin.aresume(thread_id), False
        if run.status == "failed" and resumes:
            resumes, went_on = resumes - 1, True
        for request in run.pending if run.status == "paused" else ():
            like = (d for d in decided if likeness(record.requests[d.request]) == likeness(request))
            if (found := next(like, None)) and found.outcome.lapsed != "withdrawn":
                decided.remove(found)
                went_on = True
                await asyncio.to_thread(database.write, requests.close, request.id, found.outcome)
        if not went_on:
            return


def _moves(events: Iterable[e.Event]) -> Iterator[Move]:
    """An end that came from outside the run, such as a stop, is none of its own moves."""
    own_end = True
    for event in events:
        match event:
            case e.Planned() if event.steps:
                yield Move(kind="plan", name=" → ".join(step.tool for step in event.steps))
            case e.Proposed():
                yield from (Move(kind="call", name=c.tool, args=c.args) for c in event.reply.calls)
            case e.Gated(action="ask" | "refuse" | "send_back" | "repeat"):
                yield Move(kind="gate", name=f"{event.action.replace('_', ' ')} ({event.rule})")
            case e.Halted():
                out_of_time = event.rule == "budget" and "seconds" in event.reason
                own_end = event.rule not in (*_FROM_OUTSIDE, "replay") and not out_of_time
            case e.Finished() if own_end:
                yield Move(kind="end", name=event.status, text=event.answer)


def _first_difference(
    one: Sequence[Move], other: Sequence[Move], tools: dict[str, Tool]
) -> int | None:
    def key(move: Move | None) -> object:
        return move and (move.kind, move.text, parts.call_key(tools, move.name, move.args))

    pairs = enumerate(zip_longest(one, other))
    return next((place for place, (old, new) in pairs if key(old) != key(new)), None)
