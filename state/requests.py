"""What a run asks of a person, and what the person decides."""

import json
import secrets
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from surestep.state import limits
from surestep.state.approvers import Approver, Grant, Quorum, same_name
from surestep.state.base import Frozen, problems, require_storable, shorten, to_json
from surestep.state.calls import Origin
from surestep.state.edits import apply_edit
from surestep.state.errors import DecisionError
from surestep.state.questions import Question, filled_in

Kind = Literal["approval", "question", "doubt", "plan"]
Choice = Literal["approve", "edit", "reject", "answer", "happened", "not_happened", "give_up"]
FROM_A_TOOL = "interrupt"
"""The subject of a question that a read asked while it ran."""
FROM_A_WRITE = "elicitation"
"""The same for one that a write's server asked."""


class Decision(Frozen):
    """A person's answer to one request."""

    type: Choice
    args: dict[str, Any] | None = None
    """For `edit`: the arguments to change. The others stay as they were."""
    unset: tuple[str, ...] = ()
    """For `edit`: optional arguments to leave out, where the tool takes no `None` for them."""
    message: str = Field(default="", max_length=limits.MESSAGE_CHARS)
    """The answer to a question, or the reason for any other decision."""
    value: Any = None
    """An answer as JSON, for a question that a tool asked. `message` then spells it out."""
    grant: Grant | None = None
    """For `approve`: further calls like this one that need no approval."""

    @property
    def answer(self) -> Any:
        """What a tool gets. Typed text that spells a JSON object or array counts as that."""
        if self.value is None and self.message.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return json.loads(self.message)
        return self.message if self.value is None else self.value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.type == "edit") != (self.args is not None):
            raise ValueError("args are needed for an edit, and only for an edit")
        if self.unset and self.type != "edit":
            raise ValueError("only an edit can unset arguments")
        if self.type == "answer" and not self.message.strip():
            raise ValueError("an answer needs a message")
        if self.grant and self.type != "approve":
            raise ValueError("a grant goes only with an approval")
        require_storable(self.args)
        require_storable(self.value)
        return self


class Outcome(Frozen):
    """How a request ended."""

    decision: Decision
    by: str | None
    at: datetime
    lapsed: Literal["expired", "withdrawn"] | None = None
    """Set when nobody decided. The decision is then a rejection."""

    def __str__(self) -> str:
        what = self.lapsed or f"decided ({self.decision.type}) by {self.by or 'someone unnamed'}"
        return f"{what} at {self.at:%Y-%m-%d %H:%M:%S} UTC"


class RefusedEdit(Frozen):
    """An edit that a rule or a precondition refused, so that nothing ran."""

    request: str
    """The id of the request that it decided."""
    args: dict[str, Any]
    """The arguments that it changed. One that it unset is `None`."""
    by: str | None
    rule: str
    why: str

    def __str__(self) -> str:
        stop = "" if self.why.endswith((".", "。", "!", "?")) else "."
        return (
            f"The edit to {shorten(to_json(self.args), 300)} was refused: {self.why}{stop} "
            "Correct it, or decide on the call as it was."
        )


def new_request_id() -> str:
    return f"r-{secrets.token_hex(6)}"


class Request(Frozen):
    """Something that only a person can settle. What it asks cannot change once it is made."""

    id: str
    thread_id: str
    """For a worker's request, the thread that it works for."""
    child: str | None = None
    """The worker's own thread."""
    kind: Kind
    why: str
    tool: str | None = None
    """`None` for a plan, and for the sign-off of an answer."""
    args: dict[str, Any] = {}
    """For a call, the validated arguments with their defaults: exactly what would run."""
    given: dict[str, Any] | None = None
    """The arguments before validation, if they differ."""
    proposed: dict[str, Any] | None = None
    """The arguments as they were first put to a person, if they have been edited since."""
    edited_by: tuple[str | None, ...] = ()
    value: Any = None
    """For a question that a tool asked: what it gave `interrupt()`, as JSON."""
    form: dict[str, Any] | None = None
    """For a question that an MCP server asked: the JSON schema of the answer."""
    origins: tuple[Origin, ...] = ()
    call: str | None = None
    """The id of the call that waits for this."""
    subject: str = ""
    """What a decision is bound to: a hash of tool, arguments and repeat, or a doubt's write."""
    attempt: int | None = None
    """For a doubt: which attempt at the write it is about."""
    at: datetime
    expires: datetime | None = None
    rules: tuple[str, ...] = ()
    """For a call: the names of all the rules that ask."""
    preview: Any = None
    """What the tool's dry run gave, as JSON."""
    quorums: tuple[Quorum, ...] = ()
    """Who must approve. With none, anyone who may decide does."""
    asker: str | None = None
    """The user whose run it is, if there are quorums."""
    approved_by: tuple[Approver, ...] = ()
    """Those who have approved so far, while more must."""
    refused_edit: RefusedEdit | None = None
    """Set if it asks again because an edit was refused. `why` then begins by saying so."""

    @property
    def reasons(self) -> str:
        """Why the call itself needs a person, without the news of a refused edit."""
        return self.why.removeprefix(f"{self.refused_edit} ") if self.refused_edit else self.why

    @property
    def waits_for(self) -> str:
        """In words, who must still approve. Empty if anyone may."""
        unmet = [q for q in self.quorums if not q.is_met(self.approved_by, self.asker)]
        barred = f", other than {self.asker}" * any(not q.asker and bool(self.asker) for q in unmet)
        names = ", ".join(str(each.name) for each in self.approved_by)
        so_far = f" So far: {names}." if names else ""
        is_open = not barred and all(q == Quorum() for q in unmet)
        return "" if is_open else f"It needs {' and '.join(map(str, unmet))}{barred}.{so_far}"

    def may_be_approved_by(self, approver: Approver) -> bool:
        unmet = [q for q in self.quorums if not q.is_met(self.approved_by, self.asker)]
        is_again = any(same_name(approver.name, each.name) for each in self.approved_by)
        return not unmet or (not is_again and any(q.admits(approver, self.asker) for q in unmet))

    def is_approved_with(self, approver: Approver) -> bool:
        """Whether this approval is the last that it needs. Raises `DecisionError` if it is none."""
        if not self.may_be_approved_by(approver):
            who = approver.name or "Someone unnamed"
            raise DecisionError(f"{who} may not approve request {self.id}. {self.waits_for}")
        return all(q.is_met([*self.approved_by, approver], self.asker) for q in self.quorums)

    @property
    def is_from_a_tool(self) -> bool:
        is_a_calls = self.kind == "question" and bool(self.call)
        return is_a_calls and self.subject in (FROM_A_TOOL, FROM_A_WRITE)

    @property
    def is_from_a_write(self) -> bool:
        return self.is_from_a_tool and self.subject == FROM_A_WRITE

    @property
    def question(self) -> Question | None:
        """What an MCP server asked, if that is what this is."""
        return None if self.form is None else Question(text=self.value, form=self.form)

    @property
    def is_about_an_undo(self) -> bool:
        """Whether it is a doubt about a reversal, which may be an earlier run's."""
        return self.kind == "doubt" and str(self.tool).endswith(".undo")

    @property
    def is_for_the_user(self) -> bool:
        """Whether it is a question that the thread's owner may answer.

        An answer to a write's question may change what the write does, so that is not.
        """
        is_a_reads = self.is_from_a_tool and not self.is_from_a_write
        return is_a_reads or (self.kind, self.tool) == ("question", "ask_user")

    @property
    def choices(self) -> tuple[Choice, ...]:
        if self.kind == "doubt":
            return ("happened", "not_happened", "give_up")
        if self.kind == "question":
            return ("answer", "reject")
        return ("approve", "edit", "reject") if self.tool else ("approve", "reject")

    def args_after(self, decision: Decision | None) -> dict[str, Any]:
        """The arguments that were shown, as a decision leaves them."""
        changes, unset = (decision.args or {}, decision.unset) if decision else ({}, ())
        return {name: value for name, value in (self.args | changes).items() if name not in unset}

    def call_args(self, decision: Decision | None = None) -> dict[str, Any]:
        """The arguments as the call gives them, after a person's changes to those shown."""
        given = self.args if self.given is None else self.given
        edited: dict[str, Any] = apply_edit(given, self.args, self.args_after(decision))
        return edited

    def read(self, given: Any) -> Decision:
        """The decision that a word, a mapping or a `Decision` stands for, if it fits."""
        if self.is_from_a_tool and not _is_a_decision(given):
            text = given if isinstance(given, str) and given.strip() else to_json(given)
            given = {"type": "answer", "message": text, "value": given}
        elif isinstance(given, str):
            word = "_".join(given.lower().replace("-", " ").split())
            answers = self.kind == "question" and word != "reject"
            given = {"type": "answer", "message": given} if answers else {"type": word}
        choices = f"Request {self.id} takes one of: {', '.join(self.choices)}."
        try:
            decision = Decision.model_validate(given)
        except ValidationError as error:
            wrong_type = error.errors()[0]["loc"] in ((), ("type",)) and not (
                isinstance(given, dict) and given.get("type") in self.choices
            )
            detail = choices if wrong_type else f"Request {self.id}: {problems(error)}."
            raise DecisionError(detail) from None
        if decision.type not in self.choices:
            raise DecisionError(choices)
        if stray := set(decision.unset) - self.args.keys():
            raise DecisionError(f"Request {self.id} has no argument {min(stray)} to unset.")
        if decision.grant and (problem := self.against(decision.grant)):
            raise DecisionError(f"Request {self.id} takes no such grant: {problem}.")
        if self.form is None or decision.type != "answer":
            return decision
        try:
            values = filled_in(self.form, decision.answer)
        except ValueError as error:
            raise DecisionError(f"Request {self.id}: {error}.") from None
        if values is None:
            return Decision(type="reject")
        return Decision(type="answer", message=to_json(values), value=values)

    def against(self, grant: Grant) -> str | None:
        """Why an approval cannot come with this grant, if it cannot."""
        if not self.tool:
            return "it is not for a call"
        if self.quorums[1:] or any(quorum.people > 1 for quorum in self.quorums):
            return "several people must approve each call"
        if stray := {*grant.vary, *grant.at_most} - self.args.keys():
            return f"{min(stray)} is not one of its arguments"
        return None


def _is_a_decision(given: Any) -> bool:
    """Whether a reply to a tool's question is in our own words, and so not the answer itself."""
    if isinstance(given, dict) and given.keys() <= Decision.model_fields.keys():
        return given.get("type") in ("answer", "reject")
    return given is None or isinstance(given, Decision) or given == "reject"
