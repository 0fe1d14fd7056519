"""Holds a thread and drives a graph on it, until the run ends or waits for a person."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl
from langgraph.types import Command

from surestep.nodes.custom import QUESTION
from surestep.nodes.hosting.callers import Caller, calling, require_tenant
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.surroundings import open_context
from surestep.runtime import draining
from surestep.runtime.compiled import Graph
from surestep.runtime.drafts import Drafts, Text
from surestep.state.calls import ToolProgress
from surestep.state.errors import Interrupted
from surestep.state.events import Event
from surestep.state.goal import Goal
from surestep.state.graph import State
from surestep.state.record import Record
from surestep.state.requests import Decision
from surestep.state.run import Run, run_of
from surestep.storage import requests
from surestep.storage.checkpoints import Checkpointer, LastSaved
from surestep.storage.session import Session, hold

NODES_A_RUN = 1_000_000  # Budgets end a run, not LangGraph's recursion limit.
Update = Event | Text | ToolProgress | Run
Emit = Callable[[Update], None]


class _LastSaved(LastSaved):
    """Kept with a thread's record, so that a long chat's next message loads no earlier ones."""

    def apply(self, event: Event, record: Record) -> None:
        pass


async def drive(
    graph: Graph, setup: Setup, thread_id: str, caller: Caller, emit: Emit | None
) -> tuple[Run, dict[str, Any]]:
    """The run as it ended or paused, and the graph's state at that point."""
    with draining.drainable() as drain, setup.database.errors():
        async with hold(setup.database, thread_id, agent=setup.source) as session:
            if caller.goal is not None:  # Before any of the input reaches a checkpoint.
                if session.record.runs:
                    require_tenant(thread_id, session.record.runs[0].started, caller.tenant)
                await open_context(setup, session, caller, caller)
            if emit:
                drafts = Drafts(setup, session.record, emit)
                session.listeners += [drafts.follow, emit]
                session.on_progress = emit
                caller = replace(caller, on_text=drafts.write, on_retract=drafts.retract)
            try:
                values = await _invoke(graph, setup, replace(caller, session=session), drain)
            except GraphDrained:
                why = f"The process is shutting down. Resume thread {thread_id} to carry on."
                raise Interrupted(why) from None
            return run_of(session.record), values


async def _invoke(graph: Graph, setup: Setup, caller: Caller, drain: RunControl) -> dict[str, Any]:
    """Runs the graph. The journal cannot rebuild a user's own fields, so those are saved."""
    assert caller.session
    settings = calling(setup, caller) | {"thread_id": caller.session.thread_id}
    config: RunnableConfig = {"configurable": settings, "recursion_limit": NODES_A_RUN}
    shown = caller.goal.task if isinstance(caller.goal, Goal) else caller.goal
    given: Any = {"goal": shown.replace("\0", "") if isinstance(shown, str) else None}
    if caller.goal is None and (said := await _answer_to_a_node(caller.session)):
        given = Command(resume=said.answer)
    invoke: Any = partial(
        graph.ainvoke, given, config, control=drain, output_keys=graph.stream_channels_asis
    )
    if setup.additions or setup.state_schema is not State:
        return dict(await invoke(durability="sync"))
    record, saver = caller.session.record, cast(Checkpointer, graph.checkpointer)
    with saver.following(record.thread_id, last := record.view(_LastSaved)):
        values = dict(await invoke(durability="exit"))
    if record.run.finished:
        last.messages = values.get("messages")
    return values


async def _answer_to_a_node(session: Session) -> Decision | None:
    """What a person has answered to the `interrupt()` of a user's node, if anything."""
    pending = session.record.pending.values()
    if not (asked := [request.id for request in pending if request.subject.startswith(QUESTION)]):
        return None
    outcomes = await session.database.aread(requests.outcomes, asked)
    said = (outcome.decision for outcome in outcomes.values())
    return next((decision for decision in said if decision.type == "answer"), None)
