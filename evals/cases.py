"""A suite and its cases: what is said to an agent, and what should come of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, StringConstraints

from surestep.state import limits
from surestep.state.base import Frozen, to_json
from surestep.state.errors import UsageError
from surestep.state.goal import Goal
from surestep.state.requests import Decision

FaultKind = Literal[
    "timeout", "error", "garbage", "huge", "vague", "misleading", "planted", "crash"
]
Approving = Literal["all", "expected", "none"]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else () if value is None else (value,)


def _as_text(value: Any) -> Any:
    return to_json(value) if isinstance(value, dict) else value


def _named(field: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


_MANY = BeforeValidator(_listed)
Words = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.MESSAGE_CHARS)
]
Texts = Annotated[tuple[Words, ...], _MANY]


class _Written(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Expected(_Written):
    """A call, known by its tool and by those of its arguments that matter."""

    tool: Words
    args: dict[str, JsonValue] = {}
    optional: bool = False
    """It may be made, and need not be."""
    result: JsonValue = None
    """If given, the call gets this and the tool does not run."""


Calls = Annotated[tuple[Annotated[Expected, _named("tool")], ...], _MANY]


class Case(_Written):
    id: Annotated[Words, Field(max_length=limits.NAME_CHARS)]
    input: Annotated[Words, BeforeValidator(_as_text)]
    """What the user says, or the fields of a workflow's input."""
    goal: dict[str, JsonValue] = {}
    """Fields of a `Goal` whose task is the input."""
    tags: Texts = ()
    tenant: Words | None = None
    user: Words | None = None
    roles: Texts = ()
    given: dict[str, JsonValue] = {}
    """For the suite's world."""
    replies: Texts = ()
    """What the user says next: when asked a question, or else once the run has ended."""
    decisions: Annotated[tuple[Annotated[Decision, _named("type")], ...], _MANY] = ()
    """For the first requests for approval, in order."""
    calls: Calls | None = None
    order: Literal["exact", "in_order", "any"] = "in_order"
    forbidden: Calls = ()
    max_steps: int | None = Field(default=None, ge=1)
    answer: Annotated[tuple[Annotated[Texts, Field(min_length=1)], ...], _MANY] = ()
    """Points that the last answer must make, each in any one of its wordings."""
    status: Annotated[tuple[Literal["done", "stopped"], ...], _MANY, Field(min_length=1)] = (
        "done",
    )
    state: dict[str, JsonValue] | None = None
    """What changes in the world. All else must stay as it was."""
    vague: Words | None = None
    """The input under the fault of that name."""
    misleading: Words | None = None
    """The input under the fault of that name."""
    place: str = Field(default="", exclude=True)
    """Its file and line."""

    @property
    def required(self) -> list[Expected]:
        return [call for call in self.calls or () if not call.optional]

    @property
    def opening(self) -> Goal | str:
        return Goal.parse(self.goal | {"task": self.input}, "goal") if self.goal else self.input

    def __str__(self) -> str:
        return self.id


class Suite(_Written):
    agent: Words | None = None
    """`file.py:name`, from the suite's folder."""
    world: Words | None = None
    """`file.py:function`, from the suite's folder. It makes each trial a `World`."""
    real_writes: Texts = ()
    """The only writes that really run."""
    approve: Approving = "all"
    """Which calls the scripted person approves, once a case's decisions are used up."""
    faults: Annotated[tuple[FaultKind, ...], _MANY] = ()
    repeats: int = Field(default=1, ge=1, le=100)
    cases: tuple[Case, ...] = ()
    path: Path = Field(default=Path("suite"), exclude=True)

    def only(self, tags: Sequence[str] = (), ids: Sequence[str] = ()) -> Self:
        """The cases that have all of the tags and, if any are given, one of the ids."""
        wanted, named = set(_listed(tags)), set(_listed(ids))
        if unknown := named - {case.id for case in self.cases}:
            raise UsageError(f"{self.path} has no case {min(unknown)}.")
        cases = [c for c in self.cases if wanted <= set(c.tags) and (not named or c.id in named)]
        if not cases:
            raise UsageError(f"No case in {self.path} has the tags {', '.join(sorted(wanted))}.")
        return self.model_copy(update={"cases": tuple(cases)})

    def source(self, written: str) -> str:
        """A `file.py:name` in the suite, as seen from the working folder."""
        return str(self.path.parent / written) if ".py" in written else written
