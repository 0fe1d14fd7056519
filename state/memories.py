"""A memory: one thing that is known beyond the thread in which it was learned."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from surestep.state import limits
from surestep.state.base import Frozen, clean, digest
from surestep.state.owners import Owner
from surestep.state.plan import Step

Kind = Literal["preference", "fact", "lesson", "recipe", "knowledge"]
Status = Literal["active", "review", "replaced", "forgotten", "retired"]
PAST: tuple[Status, ...] = ("replaced", "forgotten", "retired")
"""Kept as history, and never recalled unless restored."""
SEARCHED: tuple[Kind, ...] = ("preference", "fact", "lesson", "knowledge")
"""A recipe is looked up exactly, by the shape of its goal."""
TEXT_CHARS = 4_000
LEAST_CONFIDENCE = 0.5

Text = Annotated[str, AfterValidator(lambda text: clean(text).replace("\0", "").strip())]
Time = Annotated[datetime, AfterValidator(lambda time: time.astimezone(UTC))]


class LessonEvidence(Frozen):
    """A run that a lesson was drawn from. It holds none of that run's words or values."""

    thread_id: str
    run: int
    what: str


class Memory(Frozen):
    id: str = ""
    """Made from the owner and the content, so that storing a thing twice stores it once."""
    kind: Kind
    text: Text = Field(max_length=TEXT_CHARS)
    owner: str | None = Field(default=None, min_length=1, max_length=limits.NAME_CHARS)
    """`None` for what every user of its tenant may be shown."""
    tenant: str | None = Field(default=None, min_length=1, max_length=limits.NAME_CHARS)
    key: Text = Field(default="", max_length=limits.NAME_CHARS)
    """Its place in the owner's profile, which holds one memory a key."""
    source: Text = "added"
    """`user`, `run`, `distilled`, `added`, `store`, or the name of a document."""
    free_text: bool = False
    """Text that anyone could have written may have shaped it. Review does not change this."""
    tentative: bool = False
    """It may correct an older preference, or may have been meant for once. It replaces nothing."""
    standing: bool = False
    """It bears on every answer, so it is the last to give way in a prompt."""
    first_version: str = ""
    """The id of the oldest memory that it descends from, by replacing or correcting it."""
    thread_id: str = ""
    run: int = 0
    place: int = 0
    """Its order within a document or a message."""
    at: Time = Field(default_factory=lambda: datetime.now(UTC))
    confidence: float = Field(default=1.0, ge=0, le=1)
    expires: Time | None = None
    status: Status = "active"
    cue: Text = ""
    """What else it is found by. For a recipe, the shape of its goal."""
    steps: tuple[Step, ...] = ()
    """A recipe's plan."""
    tool: str = ""
    """The tool whose failures a lesson warns of."""
    evidence: tuple[LessonEvidence, ...] = ()
    value: dict[str, Any] | None = None
    """What was put in through the LangGraph store."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.text:
            raise ValueError("its text is empty")
        self.__dict__["id"] = self.id or self.fresh_id
        return self

    @property
    def fresh_id(self) -> str:
        """The id that it would get now, from its owner and its content."""
        content = self.cue if self.kind == "recipe" else self.text
        document = self.source if self.kind == "knowledge" else ""
        whose = self.owner if self.tenant is None else self.whose
        return digest(whose, self.kind, self.key, content, document)[:16]

    @property
    def whose(self) -> Owner:
        return Owner(self.tenant, self.owner)

    @property
    def lineage(self) -> str:
        """What all versions of one memory have in common."""
        return self.first_version or self.id

    def usable(self, now: datetime) -> bool:
        fresh = self.expires is None or now < self.expires
        return fresh and self.status == "active" and self.confidence >= LEAST_CONFIDENCE

    def __str__(self) -> str:
        return (
            f"{self.key}: {self.text}"
            if self.key and self.source not in ("user", "store")
            else self.text
        )
