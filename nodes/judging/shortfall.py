"""Where a run's writes fall short of what was planned or tried, by the ledger alone."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from surestep.kernel import Tools, same_value
from surestep.state.calls import Failure
from surestep.state.plan import Step
from surestep.state.record import CallState, RunState
from surestep.tools.values import text
from surestep.tools.values.arguments import leaves, parsed, without_prose

_OUTAGES = ("transient", "unexpected", "unknown_outcome")
_POSITION = re.compile(r"(?<![^.])\d+(?![^.])")


def took_effect(state: CallState) -> bool:
    return state.ok or state.state == "done"


def failed_writes(run: RunState, tools: Tools) -> list[tuple[CallState, Failure]]:
    """The writes that took no effect, and that no later call made good."""
    return [
        (state, state.result.error)
        for calls in _writes_by_tool(run, tools).values()
        for place, state in enumerate(calls)
        if state.result and state.result.error and not took_effect(state)
        if not _was_made_good(state, state.result.error, calls[:place], calls[place + 1 :])
    ]


def is_an_outage(error: Failure) -> bool:
    """Whether the call just broke down. No rule and no person decided against it."""
    return error.kind in _OUTAGES


def unfinished_batches(run: RunState, tools: Tools) -> list[str]:
    """The tools that were called for the first items of a list, but not for the rest.

    The list is in a result, or is the ids of one shape in the user's message.
    """
    written = _writes_by_tool(run, tools)
    is_a_batch = any(calls[1:] for calls in written.values())
    reads = (s.result.data for s in run.calls if is_a_batch and s.result and s.ok and not s.write)
    listed = [column for data in reads for column in _columns(data)]
    named: dict[str, dict[str, None]] = defaultdict(dict)
    for word in text.identifiers(text.fold(run.goal.task)) if written else ():
        named[re.sub(r"\d+", "0", re.sub(r"[a-z]+", "a", word))][word] = None

    def stops_short(given: set[str]) -> bool:
        lists = [*map(list, named.values()), *(listed if len(given) > 1 else ())]
        return any(len(items) > len(given) and given == set(items[: len(given)]) for items in lists)

    return [
        name
        for name, calls in written.items()
        if any(stops_short(set(given)) for given in _columns([s.call.args for s in calls]))
    ]


def not_done(run: RunState, plan: tuple[Step, ...], tools: Tools) -> str:
    """A sentence that names the writes that were planned or tried, and never took effect."""
    made = {state.call.tool for state in run.calls if took_effect(state)}
    reasons = {s.tool: [s.reason] for s in plan if s.writes and s.tool not in made}
    failed = defaultdict(list)
    for state, error in failed_writes(run, tools):
        failed[state.call.tool].append(error.message.rstrip("."))
    listed = (f"{name} ({_first(why)})" for name, why in (reasons | failed).items())
    return f"Not done: {names}." if (names := "; ".join(listed)) else ""


def _first(reasons: list[str]) -> str:
    last, *others = dict.fromkeys(reversed(reasons))
    return (last or "it was not called") + (f", and {len(others)} more" if others else "")


def _writes_by_tool(run: RunState, tools: Tools) -> dict[str, list[CallState]]:
    calls = defaultdict(list)
    for state in run.calls:
        if (tool := tools.get(state.call.tool)) and tool.writes:
            calls[tool.name].append(state)
    return calls


def _was_made_good(
    failed: CallState, error: Failure, before: list[CallState], after: list[CallState]
) -> bool:
    """By the same call or, where the arguments were at fault, by a corrected one."""
    later = [state for state in after if took_effect(state)]
    in_a_batch = any(map(took_effect, before)) and error.kind != "arguments"
    if not (is_an_outage(error) or in_a_batch) and any(s.turn > failed.turn for s in later):
        return True
    wanted = without_prose(failed.call.args)
    return any(same_value(wanted, without_prose(state.call.args)) for state in later)


def _columns(data: Any) -> Iterator[list[str]]:
    """The distinct values of each field of each list, in order."""
    columns: dict[str, dict[str, None]] = defaultdict(dict)
    for leaf in leaves(parsed(data)):
        columns[_POSITION.sub("", leaf.path)][text.fold(str(leaf.value))] = None
    return map(list, columns.values())
