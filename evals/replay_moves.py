"""A run as a list of moves, by which it is compared with its replay."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Literal

from surestep.evals.replay_tape import call_key
from surestep.state import events as e
from surestep.state.base import Frozen, shorten, to_json
from surestep.state.flow import Advanced, Stepped
from surestep.state.run import describe_call
from surestep.tools.contract import Tool

_FROM_OUTSIDE = ("stop", "superseded", "undo", "replay")


class Move(Frozen):
    kind: Literal["plan", "call", "gate", "step", "end"]
    name: str
    """A plan's tools, a tool, a verdict, a workflow's step, or a status."""
    args: dict[str, Any] = {}
    text: str = ""
    worker: str = ""

    def __str__(self) -> str:
        worker = f"{self.worker}: " if self.worker else ""
        if self.kind == "call":
            return worker + describe_call(self.name, self.args)
        label = "" if self.kind == "end" else f"{self.kind}: "
        said = to_json(self.args) if self.args else self.text
        return worker + label + self.name + (f": {shorten(said, 500)}" if said else "")


def moves(events: Mapping[str, Sequence[e.Event]], thread_id: str) -> tuple[Move, ...]:
    """Work that went side by side is put in a fixed order: by worker, and by a workflow's step."""
    own = list(_moves(events[thread_id]))
    workers = {x.key: x for x in events[thread_id] if isinstance(x, e.Delegated)}
    theirs = [
        move.model_copy(update={"worker": workers[key].worker})
        for key in sorted(workers)
        for move in _moves(events.get(workers[key].thread, ()))
    ]
    ends = int(bool(own) and own[-1].kind == "end")
    return (*own[: len(own) - ends], *theirs, *own[len(own) - ends :])


def first_difference(
    one: Sequence[Move], other: Sequence[Move], tools: Mapping[str, Tool]
) -> int | None:
    def key(move: Move | None) -> object:
        args = move and (
            call_key(tools, move.name, move.args) if move.kind == "call" else move.args
        )
        return move and (move.worker, move.kind, move.name, move.text, args)

    pairs = enumerate(zip_longest(one, other))
    return next((place for place, (old, new) in pairs if key(old) != key(new)), None)


def _moves(events: Iterable[e.Event]) -> Iterator[Move]:
    """An end that came from outside the run, such as a stop, is none of its own moves."""
    own_end, wave = True, 0
    found: list[tuple[int, str, Move]] = []
    for event in events:
        match event:
            case e.Planned() if event.steps:
                tools = " → ".join(step.tool for step in event.steps)
                found.append((wave, "", Move(kind="plan", name=tools)))
            case e.Proposed():
                for call in event.reply.calls:
                    move = Move(kind="call", name=call.tool, args=call.args)
                    found.append((wave, _step_of(call.id, wave), move))
            case e.Gated(action="ask" | "refuse" | "send_back" | "repeat"):
                verdict = Move(kind="gate", name=f"{event.action.replace('_', ' ')} ({event.rule})")
                found.append((wave, _step_of(event.call, wave), verdict))
            case Stepped():
                move = Move(kind="step", name=event.step, args=event.update, text=event.error)
                found.append((wave, event.step, move))
            case Advanced():
                wave += 1
            case e.Halted():
                out_of_time = event.rule == "budget" and "seconds" in event.reason
                own_end = event.rule not in _FROM_OUTSIDE and not out_of_time
            case e.Finished() if own_end:
                wave += bool(wave)
                found.append((wave, "", Move(kind="end", name=event.status, text=event.answer)))
    return (move for *_, move in sorted(found, key=lambda placed: placed[:2]))


def _step_of(call_id: str, wave: int) -> str:
    """A workflow names a call after its step, its run, its wave and its try."""
    return call_id.rsplit("-", 3)[0] if wave else ""
