"""What is to become of a call."""

from dataclasses import dataclass
from typing import Self

from surestep.state.approvers import Quorum
from surestep.state.calls import Call, FailureKind, Result
from surestep.state.errors import UsageError
from surestep.state.events import Action


@dataclass(frozen=True)
class Verdict:
    """What is to become of a call, and the rule that says so. A policy's rules need not name it."""

    action: Action
    rule: str = ""
    why: str = ""
    result: Result | None = None
    """The answer to a call that is not to run."""
    quorum: Quorum | None = None
    """Who must approve, if not just anyone may."""
    by_policy: bool = False
    wants: Call | None = None
    """The call whose result the rule lacks."""

    @classmethod
    def run(cls, why: str = "", *, rule: str = "") -> Self:
        return cls("run", rule, why)

    @classmethod
    def ask(
        cls,
        why: str,
        *,
        role: str | None = None,
        people: int = 1,
        asker: bool = False,
        rule: str = "",
    ) -> Self:
        """Put the call to so many different `people`, each with the `role`.

        The user whose run it is counts among them only with `asker`.
        """
        if type(people) is not int or people < 1:
            raise UsageError(f"people must be a whole number from 1 up, not {people!r}.")
        if role is not None and not (isinstance(role, str) and role.strip()):
            raise UsageError(f"role must be the name of one role, not {role!r}.")
        is_open = asker and not role and people == 1
        quorum = None if is_open else Quorum(role=role, people=people, asker=asker)
        return cls("ask", rule, str(why), quorum=quorum)

    @classmethod
    def send_back(cls, why: str, *, hint: str = "", rule: str = "") -> Self:
        """Return the call to the model, which may put it right and propose it again."""
        return cls("send_back", rule, str(why), Result.failed("arguments", str(why), hint))

    @classmethod
    def refuse(
        cls,
        why: str,
        *,
        hint: str = "Tell the user.",
        kind: FailureKind = "business",
        rule: str = "",
    ) -> Self:
        """Turn the call down, however it is put."""
        return cls("refuse", rule, str(why), Result.failed(kind, str(why), hint))
