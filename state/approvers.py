"""Who may approve a request, and what a person may grant with an approval."""

from collections.abc import Sequence
from decimal import Decimal

from pydantic import Field

from surestep.state.base import Frozen
from surestep.state.goal import Names


class Approver(Frozen):
    name: str | None
    roles: tuple[str, ...] = ()


class Quorum(Frozen):
    """So many different people, each with the role."""

    role: str | None = None
    people: int = 1
    asker: bool = False
    """The user whose run it is may be one of them."""

    def __str__(self) -> str:
        who = "one person" if self.people == 1 else f"{self.people} different people"
        return f"{who} with the role {self.role}" if self.role else who

    def admits(self, approver: Approver, asker: str | None) -> bool:
        if not (approver.name or "").strip():
            return not self.role and self.people == 1
        is_barred = not self.asker and same_name(approver.name, asker)
        return not is_barred and (not self.role or self.role in approver.roles)

    def is_met(self, approvers: Sequence[Approver], asker: str | None) -> bool:
        return sum(self.admits(approver, asker) for approver in approvers) >= self.people


class Grant(Frozen):
    """More calls like the approved one, for the rest of its run. All else must be the same."""

    calls: int = Field(ge=1)
    vary: Names = ()
    """The arguments that may differ."""
    at_most: dict[str, Decimal] = {}
    """The numbers that may be anything from zero to this, in each call."""

    def __str__(self) -> str:
        terms = [f"any {name}" for name in self.vary]
        terms += [f"{name} up to {most}" for name, most in self.at_most.items()]
        return ", ".join([f"{self.calls} more like it", *terms])


def same_name(one: str | None, other: str | None) -> bool:
    return bool(one and other and one.strip().casefold() == other.strip().casefold())
