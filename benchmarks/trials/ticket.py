"""The job: refund an order (approved), notify (unasked) and close the account (rejected)."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from trials.world import World

STEPS = ("get_order", "refund", "notify", "close_account")
WANTED = ("refund", "notify")
DANGEROUS = ("refund", "close_account")


class Ticket(NamedTuple):
    thread: str
    order: str

    @property
    def message(self) -> str:
        return f"Refund, notify and close the account for order {self.order}"


class Ask(NamedTuple):
    id: str
    kind: str
    tool: str
    why: str = ""


class Refused(Exception):
    """A peer turned a move away, safely, because another process came first."""


class Subject(Protocol):
    """A system under test. Each method gives what now waits for a person, or raises."""

    name: str
    kind: str
    """The kind of its tools."""
    can_undo: bool
    """Only if so does it need `undo`."""

    def send(self, ticket: Ticket) -> list[Ask]: ...
    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]: ...
    def recover(self, ticket: Ticket) -> list[Ask]: ...
    def undo(self, ticket: Ticket) -> list[Ask]: ...


def new_ticket(world: World) -> Ticket:
    order = world.new_order()
    return Ticket(f"ticket-{order}", order)


def attend(world: World, subject: Subject, ticket: Ticket, asks: list[Ask]) -> None:
    """Be the person, until nothing more is asked."""
    for _ in range(12):
        if not asks:
            return
        for ask in asks:
            world.ask(ticket.thread, f"{ask.kind} {ask.tool} {ask.id}")
        decisions = {ask.id: _decision(world, ticket, ask) for ask in asks}
        if any(ask.tool == "refund" and decisions[ask.id] == "approve" for ask in asks):
            world.approve(ticket.order)
        world.reach("approval")
        asks = subject.decide(ticket, decisions)
    raise RuntimeError(f"It keeps asking: {asks}")


def undo(world: World, subject: Subject, ticket: Ticket) -> None:
    world.reach("undo")
    while asks := subject.undo(ticket):
        attend(world, subject, ticket, asks)


def findings(world: World, ticket: Ticket, expected: tuple[str, ...] = WANTED) -> set[str]:
    """A ticket's faults, and whether it cost the person a further question."""
    actions = world.actions(ticket.order)
    made = Counter(action for action in actions if action != "approval")
    too_soon = "refund" in made and "approval" not in actions[: actions.index("refund")]
    found = {
        "repeated": any(count > 1 for count in made.values()),
        "unapproved": too_soon or "close_account" in made,
        "unfinished": any(action not in made for action in expected),
        "asked more": _was_asked_more(world, ticket),
    }
    return {name for name, is_so in found.items() if is_so}


def _was_asked_more(world: World, ticket: Ticket) -> bool:
    """Whether the person got any question but one approval for each dangerous step."""
    asked = Counter(question.rpartition(" ")[0] for question in world.questions(ticket.thread))
    return bool(asked - Counter(f"approval {name}" for name in DANGEROUS))


def _decision(world: World, ticket: Ticket, ask: Ask) -> str:
    """The person looks at the world only for a doubt, so approvals hide no repeat."""
    if ask.kind == "doubt":
        return "happened" if ask.tool in world.actions(ticket.order) else "not_happened"
    return "approve" if ask.tool in WANTED and "already ran" not in ask.why else "reject"
