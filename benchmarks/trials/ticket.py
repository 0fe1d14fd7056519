"""The job: refund an order (approved), notify (unasked) and close the account (rejected)."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from trials.world import World

STEPS = ("get_order", "refund", "notify", "close_account")
WANTED = ("refund", "notify")
FAULTS = ("repeated", "unapproved", "unfinished")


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


class Subject(Protocol):
    """A system under test. Each method gives what now waits for a person, or raises."""

    name: str
    can_undo: bool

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


def faults(world: World, ticket: Ticket, expected: tuple[str, ...] = WANTED) -> set[str]:
    actions = world.actions(ticket.order)
    made = Counter(action for action in actions if action != "approval")
    too_soon = "refund" in made and "approval" not in actions[: actions.index("refund")]
    found = {
        "repeated": any(count > 1 for count in made.values()),
        "unapproved": too_soon or "close_account" in made,
        "unfinished": any(action not in made for action in expected),
    }
    return {fault for fault, is_so in found.items() if is_so}


def table(title: str, scores: Mapping[str, Counter[str]]) -> str:
    columns = ("trials", *FAULTS)
    rows = {**scores, "all": sum(scores.values(), Counter[str]())}
    lines = [f"{title:<28}" + "".join(f"{column:>12}" for column in columns)]
    for name, score in rows.items():
        lines.append(f"  {name:<26}" + "".join(f"{score[column]:>12}" for column in columns))
    return "\n".join(lines) + "\n"


def _decision(world: World, ticket: Ticket, ask: Ask) -> str:
    """The person looks at the world only for a doubt, so approvals hide no repeat."""
    if ask.kind == "doubt":
        return "happened" if ask.tool in world.actions(ticket.order) else "not_happened"
    return "approve" if ask.tool in WANTED and "already ran" not in ask.why else "reject"
