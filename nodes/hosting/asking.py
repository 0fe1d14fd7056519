"""Takes the value that a graph was resumed with as decisions on the requests that it showed."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base.id import UUID
from langgraph.config import get_config
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from langgraph.types import Command, Interrupt, StateSnapshot

from surestep.kernel import Thread, read_decision
from surestep.nodes.hosting import wire
from surestep.nodes.hosting.callers import Caller
from surestep.state.errors import DecisionError
from surestep.state.requests import Outcome, Request
from surestep.storage import requests

_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)


async def take_decisions(
    thread: Thread, caller: Caller, runtime: Runtime[Any], pending: list[Request], given: Any
) -> None:
    """Store what `interrupt(wire.ask(pending, ...))` returned, or raise `DecisionError`."""
    record = thread.record
    if caller.sent is not None and given not in caller.sent:
        # LangGraph replays the value of a resume that was cut short, whoever sent that.
        raise DecisionError("Another decision was left over, so none was taken. Send yours again.")
    is_for_these = await _is_for_what_waits(thread, runtime, given)
    decisions = {}
    answers = wire.answers(given, pending, is_for_these)
    answers = await thread.session.database.aread(
        requests.with_batches, pending[0].thread_id, answers
    )
    for key, value in answers.items():
        if (request := record.requests.get(key)) is None:
            raise DecisionError(f"This thread has no request {key}.")
        own_question = request.is_for_the_user and caller.user == record.run.started.user
        if not (caller.may_approve or own_question):
            who = caller.user or "A caller with no identity"
            raise DecisionError(f"{who} may not decide request {key}.")
        decisions[key] = read_decision(request, value, thread.tools)
    await thread.decide(decisions, caller.user, caller.roles)


async def at_the_latest_checkpoint(
    graph: Pregel[Any, Any, Any, Any], given: Any, config: RunnableConfig | None
) -> tuple[Any, RunnableConfig | None]:
    """A graph's input and config, with a decision at an old checkpoint moved to the latest.

    It then names the requests that it was for. Left there, a double click would fork the thread.
    """
    settings = (config or {}).get("configurable", {})
    is_resume = isinstance(given, Command) and given.resume is not None
    if not (config and is_resume and settings.get("checkpoint_id") and graph.checkpointer):
        return given, config
    names = ("checkpoint_id", "checkpoint_map")
    moved: RunnableConfig = {
        **config,
        "configurable": {name: part for name, part in settings.items() if name not in names},
    }
    then, now = await graph.aget_state(config), await graph.aget_state(moved)
    asked = _asked_at(then)
    if not asked or str(settings["checkpoint_id"]) == now.config["configurable"]["checkpoint_id"]:
        return given, config
    if "error" not in graph.channels or [task.name for task in then.tasks] != ["approve"]:
        # A guard's checkpoint may have shown other requests before these, so it names none.
        return given if _asked_at(now) else None, moved
    if not _asked_at(now):
        return Command(update={"error": "Nothing waits for this decision any more."}), moved
    resume = given.resume
    resume = resume.get(asked.id, resume) if isinstance(resume, dict) else resume
    try:
        return replace(given, resume=wire.answers(resume, wire.asked(asked.value), True)), moved
    except DecisionError as error:
        return Command(update={"error": str(error)}), moved


def named_checkpoint() -> str | None:
    """The checkpoint that the run's caller named, if the outermost graph still stands at it."""
    config = get_config()
    named: str | None = config.get("metadata", {}).get("checkpoint_id")
    return named if named == config["configurable"].get("checkpoint_map", {}).get("") else None


def _asked_at(state: StateSnapshot) -> Interrupt | None:
    interrupts = (each for task in state.tasks for each in task.interrupts)
    return next((each for each in interrupts if wire.asked(each.value)), None)


async def _is_for_what_waits(thread: Thread, runtime: Runtime[Any], given: Any) -> bool:
    """Whether a decision that names no request cannot be meant for an earlier one.

    An interrupt's id or a checkpoint stands for its requests only until one of them ends: a task,
    or a graph inside it, can go on to ask about something else under the same name.
    """
    info, outcomes = runtime.execution_info, thread.record.outcomes.values()
    if not (info and info.thread_id):
        return not outcomes
    if ids := _interrupts_named(given):
        # LangGraph takes the id of a task's first interrupt for any of its later ones.
        is_first = Interrupt.from_ns(None, info.checkpoint_ns).id in ids
        return not is_first or _all_before(outcomes, info.checkpoint_id)
    in_any_lane = await thread.session.database.aread(requests.ended, str(info.thread_id))
    named = named_checkpoint()
    return not in_any_lane or bool(named and _all_before(in_any_lane, named))


def _interrupts_named(given: Any) -> set[str]:
    """The ids that a decision came under, as in `Command(resume={id: ...})`."""
    maps = (each for each in get_config()["configurable"].values() if isinstance(each, dict))
    keys = (str(key) for each in maps for key, value in each.items() if value == given)
    return {key for key in keys if re.fullmatch("[0-9a-f]{32}", key)}


def _all_before(outcomes: Iterable[Outcome], checkpoint_id: str) -> bool:
    """Whether they all precede a checkpoint, whose id holds its time."""
    made = _UUID_EPOCH + timedelta(microseconds=UUID(checkpoint_id).time // 10)
    return all(outcome.at <= made for outcome in outcomes)
