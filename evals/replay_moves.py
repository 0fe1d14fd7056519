"""A run as a list of moves, by which it is compared with its replay."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from surestep.evals.replay_tape import call_key
from surestep.explain.narrator import Narrator, Topic
from surestep.state import events as e
from surestep.state.base import Frozen, shorten, to_json
from surestep.state.flow import Advanced, Stepped
from surestep.state.run import describe_call
from surestep.tools.contract import Tool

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


def first_difference(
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
    for event in events:
        wave += isinstance(event, Advanced) or (bool(wave) and isinstance(event, e.Finished))
        for told in narrator.tell(event):
            if told.kind in _KINDS and not (told.kind == "end" and _is_imposed(narrator.halted)):
                step = event.key if isinstance(event, Stepped) else _step_of(told.about, wave)
                move = Move(kind=told.kind, name=told.name, args=told.args or {}, text=told.text)
                found.append((wave, step, move))
    return (move for *_, move in sorted(found, key=lambda placed: placed[:2]))


def _is_imposed(halted: e.Halted | None) -> bool:
    out_of_time = halted and halted.rule == "budget" and "seconds" in halted.reason
    return bool(out_of_time or (halted and halted.rule in _FROM_OUTSIDE))


def _step_of(call_id: str, wave: int) -> str:
    """The step of a workflow's call, whose id is its step, its run, its wave and its try."""
    return call_id.rsplit("-", 3)[0] if wave else ""
