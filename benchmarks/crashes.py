"""Kills a process that works on a ticket, has another carry on, and counts what went wrong.

A kill comes at a point, or a few random milliseconds after it. Only real kills are counted.
"""

import itertools
import random
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial

from trials.command import main
from trials.scores import Score
from trials.ticket import WANTED, Subject, Ticket, attend, findings, new_ticket, undo
from trials.world import World, ended, fork

POINTS = {
    "before a write": ("start", "proposing refund", "proposing notify"),
    "inside a write": ("before refund", "before notify", "after refund", "after notify"),
    "after a write": ("after refund", "after notify", "proposing close_account"),
    "during approval": ("approval",),
    "during undo": ("undo", "before notify.undo", "after notify.undo", "after refund.undo"),
}
LONGEST_DELAY = 0.03


def trial(world: World, subject: Subject, arm: Callable[[], None], undoes: bool) -> set[str] | None:
    """What a kill led to, or `None` if the ticket was finished before it came."""
    ticket = new_ticket(world)

    def doomed() -> None:
        arm()
        world.reach("start")
        attend(world, subject, ticket, subject.send(ticket))
        if undoes:
            undo(world, subject, ticket)

    code = ended(fork(doomed))
    if code == 0:
        return None
    if code != -signal.SIGKILL:
        raise RuntimeError(f"The process hung or failed before its kill: exit code {code}.")
    return _carry_on(world, subject, ticket, undoes)


def _carry_on(world: World, subject: Subject, ticket: Ticket, undoes: bool) -> set[str]:
    try:
        attend(world, subject, ticket, subject.recover(ticket))
        if undoes:
            undo(world, subject, ticket)
    except Exception as error:
        print(f"{subject.name} could not resume: {error!r}", file=sys.stderr)
        return findings(world, ticket) | {"unfinished"}
    return findings(world, ticket, WANTED + tuple(f"{name}.undo" for name in WANTED if undoes))


def measure(world: World, subjects: Sequence[Subject], trials: int, seed: int) -> list[Score]:
    dice, scores = random.Random(seed), []
    phases = [phase for phase in POINTS if phase != "during undo" or subjects[0].can_undo]
    plan = itertools.cycle(itertools.product(subjects, phases))
    for subject, phase in itertools.islice(plan, trials):
        found = None
        while found is None:
            at_once = phase == "inside a write" or (phase == "during undo" and dice.random() < 0.5)
            delay = 0 if at_once else dice.uniform(0, LONGEST_DELAY)
            arm = partial(world.die_at, dice.choice(POINTS[phase]), delay)
            found = trial(world, subject, arm, undoes=phase == "during undo")
        scores.append(Score(phase, subject.kind, found))
    return scores


if __name__ == "__main__":
    main(__doc__, measure, 300)
