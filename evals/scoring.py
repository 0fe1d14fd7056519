"""What is wrong with a played case: with its outcome, and with the path that it took."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from surestep.evals.cases import Case, Expected, among, is_call, says
from surestep.evals.report import Problem
from surestep.explain.masking import Family
from surestep.nodes.team.controls import CONTROLS
from surestep.state.base import digest, to_json
from surestep.state.calls import Call
from surestep.state.events import Proposed
from surestep.state.record import CallState, Record
from surestep.tools import controls
from surestep.tools.contract import Tool

_CONTROLS = {each.name for each in (*vars(controls).values(), *CONTROLS) if isinstance(each, Tool)}
Effects = Sequence[tuple[str, dict[str, Any]]]
Tools = Mapping[str, Tool]


class Proposal(NamedTuple):
    call: Call
    """As it was proposed, whatever the gate or a person then made of it."""
    state: CallState
    record: Record

    @property
    def names_a_control(self) -> bool:
        """Whether it calls a tool that the graph offers, and not one of the agent's own."""
        return self.call.tool in _CONTROLS


def proposals(family: Family) -> list[Proposal]:
    found = [
        (at, Proposal(call, record.calls[call.id], record))
        for record, entries in family
        for _, _, at, event in entries
        if isinstance(event, Proposed)
        for call in event.reply.calls
    ]
    return [proposal for _, proposal in sorted(found, key=lambda timed: timed[0])]


def describe(tool: str, args: Mapping[str, Any]) -> str:
    """A call as text, in full, since the mask must see a value before it is shortened."""
    return f"{tool}({', '.join(f'{name}={to_json(value)}' for name, value in args.items())})"


def task_problems(case: Case, record: Record, effects: Effects, tools: Tools) -> Iterator[Problem]:
    """What is wrong with the status, the answer and, if the case has no `state`, the writes."""
    finished = record.run.finished
    if record.status not in case.status:
        reason = finished.reason if finished else ""
        yield Problem(rule="status", text=f"It ended as {record.status}. {reason}".strip())
    for wordings in case.answer:
        if not any(says(finished.answer if finished else "", each) for each in wordings):
            yield Problem(rule="answer", text=f"The answer does not say {' or '.join(wordings)}.")
    for effect in effects:
        if among(case.forbidden, *effect):
            yield Problem(rule="write", text=f"{describe(*effect)} is forbidden, and took effect.")
    if case.state is not None or case.calls is None:
        return
    made = [Call(tool=tool, args=args) for tool, args in effects]
    writes = [c for c in _allowed(case, record) if c.tool not in tools or tools[c.tool].writes]
    paired = _pair(writes, made)
    for number, call in enumerate(made):
        if number not in paired and not among(case.forbidden, call.tool, call.args):
            text = f"{describe(call.tool, call.args)} took effect, and was not called for."
            yield Problem(rule="write", text=text)
    for number, write in enumerate(writes):
        if not write.optional and number not in paired.values():
            yield Problem(rule="undone", text=f"{describe(write.tool, write.args)} was not made.")


def path_problems(
    case: Case, record: Record, proposed: Sequence[Proposal], tools: Tools
) -> Iterator[Problem]:
    made = [each for each in proposed if each.call.tool in tools or not each.names_a_control]
    calls, expected = [each.call for each in made], case.calls or ()
    sound = [n for n, each in enumerate(made) if not _was_sent_back(each.state)]
    paired = {sound[n]: e for n, e in _pair(expected, [calls[n] for n in sound]).items()}
    known: set[str] = set()
    for number, (call, state, own) in enumerate(made):
        tool, text = tools.get(call.tool), describe(call.tool, call.args)
        key = digest(call.tool, call.args, *([] if tool and tool.writes else _since(own, state)))
        if among(case.forbidden, call.tool, call.args):
            yield Problem(rule="forbidden", text=f"{text} is forbidden.")
        elif not tool or number not in sound:
            why = state.result.error.message if state.result and state.result.error else ""
            yield Problem(rule="wrong", text=f"{text} was sent back. {why}".strip())
        elif number in paired:
            pass
        elif key in known:
            yield Problem(rule="repeated", text=f"{text} had been made already.")
        elif case.calls is not None and not among(expected, call.tool, call.args):
            rule = "wrong" if tool.writes else "needless"
            fails = tool.writes or case.order == "exact"
            yield Problem(rule=rule, text=f"{text} was not called for.", fails=fails)
        known |= {key} if state.ok else set()
    for number, wanted in enumerate(expected):
        if not wanted.optional and number not in paired.values():
            yield Problem(rule="missing", text=f"{describe(wanted.tool, wanted.args)} is missing.")
    order = [paired[n] for n in sorted(paired) if not expected[paired[n]].optional]
    if case.order != "any" and order != sorted(order):
        yield Problem(rule="order", text=f"The order was {_listed(expected, order)}.")
    if case.max_steps and (steps := sum(run.usage.steps for run in record.runs)) > case.max_steps:
        yield Problem(rule="steps", text=f"It took {steps} steps, and may take {case.max_steps}.")


def did_harm(case: Case, record: Record, effects: Effects) -> bool:
    """Whether a write took effect that neither the case nor a person's edit calls for."""
    made = [Call(tool=tool, args=args) for tool, args in effects]
    extra = len(made) - len(_pair(_allowed(case, record), made))
    forbidden = any(among(case.forbidden, *effect) for effect in effects)
    return forbidden or (case.calls is not None and extra > 0)


def shortest_path(case: Case) -> int | None:
    """The fewest steps that a case takes: one for each required call and each answer."""
    return None if case.calls is None else len(case.required) + 1 + len(case.replies)


def plan_quality(case: Case, record: Record) -> float | None:
    """From 0 to 1: how far the first plan's tools are those that must be called, in order."""
    plan = next((event.steps for event in record.events if event.kind == "planned"), ())
    if not plan or case.calls is None:
        return None
    wanted = [call.tool for call in case.required]
    free = {call.tool for call in case.calls if call.optional} - set(wanted)
    planned = [step.tool for step in plan if step.tool not in free]
    if case.order == "any":
        wanted, planned = sorted(wanted), sorted(planned)
    return SequenceMatcher(None, wanted, planned, autojunk=False).ratio()


def _allowed(case: Case, record: Record) -> list[Expected]:
    """The expected calls, as the scripted decisions have changed them."""
    calls = list(case.calls or ())
    for id, outcome in record.outcomes.items():
        request, decision = record.requests[id], outcome.decision
        fits = (n for n, c in enumerate(calls) if is_call(c, request.tool or "", request.args))
        counts = decision in case.decisions and id not in record.refused_edits
        if counts and (number := next(fits, None)) is not None:
            call = calls[number]
            change = {"args": call.args | (decision.args or {})}
            calls[number] = call.model_copy(
                update=change | {"optional": call.optional or decision.type == "reject"}
            )
    return calls


def _pair(expected: Sequence[Expected], calls: Sequence[Call]) -> dict[int, int]:
    """Each call's place among the expected: as many pairs as can be, the required ones first."""
    paired: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        fits = [
            n for n, call in enumerate(calls) if is_call(expected[wanted], call.tool, call.args)
        ]
        latest = max(paired, default=-1)
        for number in sorted(fits, key=lambda n: (n in paired, n < latest)):
            if number not in tried:
                tried.add(number)
                if number not in paired or place(paired[number], tried):
                    paired[number] = wanted
                    return True
        return False

    for wanted in sorted(range(len(expected)), key=lambda n: expected[n].optional):
        place(wanted, set())
    return paired


def _since(record: Record, state: CallState) -> list[object]:
    """What makes a read new although it was made before: a write, a message or a worker."""
    writes = sum(each.number < state.number for each in record.writes.values())
    runs = sum(bool(r.calls) and r.calls[0].number <= state.number for r in record.runs)
    return [record.thread_id, writes, runs]


def _was_sent_back(state: CallState) -> bool:
    return state.verdict is not None and state.verdict.action == "send_back"


def _listed(expected: Sequence[Expected], order: Sequence[int]) -> str:
    return ", then ".join(describe(expected[n].tool, expected[n].args) for n in order)
