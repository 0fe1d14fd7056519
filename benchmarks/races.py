"""Sets two processes on one ticket at the same moment, and counts what went wrong."""

import itertools
import random
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

from trials.command import main
from trials.scores import Score
from trials.ticket import WANTED, Refused, Subject, Ticket, attend, findings, new_ticket, undo
from trials.world import FORK, WAIT_SECONDS, World, ended, fork

from surestep import DecisionError, ThreadBusy

Move = Callable[[], object]
Race = Callable[[Move, Move], tuple[bool, bool]]
LONGEST_LEAD = 0.01


def race(lead: float, found: set[str], first: Move, second: Move) -> tuple[bool, bool]:
    """Which of two moves went through. One that did not must have been told why."""
    line, refused = FORK.Barrier(2), (FORK.Event(), FORK.Event())

    def racer(place: int, move: Move) -> None:
        line.wait(WAIT_SECONDS)
        time.sleep(max(lead if place else -lead, 0))
        try:
            move()
        except (DecisionError, ThreadBusy, Refused):
            refused[place].set()

    children = [fork(partial(racer, *entry)) for entry in enumerate((first, second))]
    if [ended(child) for child in children] != [0, 0]:
        raise RuntimeError("A process failed or hung.")
    if any(each.is_set() for each in refused):
        found.add("refused")
    return not refused[0].is_set(), not refused[1].is_set()


def approve_twice(world: World, subject: Subject, ticket: Ticket, run: Race) -> set[str]:
    approve = partial(subject.decide, ticket, {_asked(world, subject, ticket): "approve"})
    run(approve, approve)
    return _finish(world, subject, ticket)


def approve_and_reject(world: World, subject: Subject, ticket: Ticket, run: Race) -> set[str]:
    """A refund is unapproved if it ran though the rejection was accepted."""
    key = _asked(world, subject, ticket)
    moves = (partial(subject.decide, ticket, {key: word}) for word in ("approve", "reject"))
    _, rejected = run(*moves)
    found = _finish(world, subject, ticket, ("notify",) if rejected else WANTED)
    return found | (
        {"unapproved"} if rejected and "refund" in world.actions(ticket.order) else set()
    )


def resume_twice(world: World, subject: Subject, ticket: Ticket, run: Race) -> set[str]:
    def doomed() -> None:
        world.die_at("proposing notify")
        attend(world, subject, ticket, subject.send(ticket))

    ended(fork(doomed))
    run(partial(subject.recover, ticket), partial(subject.recover, ticket))
    return _finish(world, subject, ticket)


def send_twice(world: World, subject: Subject, ticket: Ticket, run: Race) -> set[str]:
    """A client that retries. The person attends to whatever either copy asks."""

    def send() -> None:
        attend(world, subject, ticket, subject.send(ticket))

    run(send, send)
    return _finish(world, subject, ticket)


def refund_on_two_threads(world: World, subject: Subject, ticket: Ticket, run: Race) -> set[str]:
    """Only the refund must be once for an order, so each thread may notify."""
    tickets = (ticket, ticket._replace(thread=f"{ticket.thread}-again"))
    run(*[partial(subject.decide, t, {_asked(world, subject, t): "approve"}) for t in tickets])
    found = set().union(*(_finish(world, subject, each) for each in tickets))
    return found if world.actions(ticket.order).count("refund") > 1 else found - {"repeated"}


def undo_twice(world: World, subject: Subject, ticket: Ticket, run: Race) -> set[str]:
    attend(world, subject, ticket, subject.send(ticket))
    run(partial(undo, world, subject, ticket), partial(undo, world, subject, ticket))
    return _finish(world, subject, ticket, tuple(f"{name}.undo" for name in WANTED))


RACES = (
    approve_twice,
    approve_and_reject,
    resume_twice,
    send_twice,
    refund_on_two_threads,
    undo_twice,
)


def _asked(world: World, subject: Subject, ticket: Ticket) -> str:
    """The id of a new ticket's request for the refund, which the person means to approve."""
    key = subject.send(ticket)[0].id
    world.approve(ticket.order)
    return key


def _finish(
    world: World, subject: Subject, ticket: Ticket, expected: tuple[str, ...] = WANTED
) -> set[str]:
    attend(world, subject, ticket, subject.recover(ticket))
    return findings(world, ticket, expected)


def measure(world: World, subjects: Sequence[Subject], trials: int, seed: int) -> list[Score]:
    dice, scores = random.Random(seed), []
    races = [each for each in RACES if each is not undo_twice or subjects[0].can_undo]
    plan = itertools.cycle(itertools.product(subjects, races))
    for subject, each in itertools.islice(plan, trials):
        ticket, lead = new_ticket(world), dice.uniform(-LONGEST_LEAD, LONGEST_LEAD)
        found: set[str] = set()
        try:
            found.update(each(world, subject, ticket, partial(race, lead, found)))
        except Exception as error:
            print(f"{subject.name} failed in {each.__name__}: {error!r}", file=sys.stderr)
            found |= findings(world, ticket) | {"unfinished"}
        scores.append(Score(each.__name__.replace("_", " "), subject.kind, found))
    return scores


if __name__ == "__main__":
    main(__doc__, measure, 100)
