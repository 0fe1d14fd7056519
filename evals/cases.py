"""A suite and its cases: what is said to an agent, what should come of it, and when it has."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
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
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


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


def same(wanted: Any, found: Any) -> bool:
    """Whether two values match. Case, width, spacing and a closing full stop do not count."""
    if isinstance(wanted, dict):
        if list(wanted) == ["$contains"]:
            return isinstance(found, str) and says(found, str(wanted["$contains"]))
        same_keys = isinstance(found, dict) and wanted.keys() == found.keys()
        return same_keys and all(same(value, found[key]) for key, value in wanted.items())
    if isinstance(wanted, list):
        same_length = isinstance(found, list) and len(wanted) == len(found)
        return same_length and all(map(same, wanted, found))
    return bool(_plain(wanted) == _plain(found))


def is_call(expected: Expected, tool: str, args: Mapping[str, Any]) -> bool:
    return expected.tool == tool and all(same(v, args.get(k)) for k, v in expected.args.items())


def among(calls: Iterable[Expected] | None, tool: str, args: Mapping[str, Any]) -> bool:
    return any(is_call(expected, tool, args) for expected in calls or ())


def says(text: str, point: str) -> bool:
    """Whether a text makes a point. `59` is in `59.00` and `退59元`, but not in `159` or `59.5`."""
    point = _folded(point)
    if _NUMBER.fullmatch(point):
        numbers = re.findall(r"[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?", _folded(text))
        return abs(Decimal(point)) in {Decimal(number.replace(",", "")) for number in numbers}
    before = r"(?<![a-z0-9])" if re.match("[a-z0-9]", point) else ""
    after = r"(?![0-9])" if point[-1:].isdigit() else ""
    return re.search(before + re.escape(point) + after, _folded(text)) is not None


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def _plain(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return (value,)
    text = _folded(str(value)).replace(" ", "").rstrip(".。")
    return Decimal(text) if _NUMBER.fullmatch(text) else text
