"""What a search asks for, and the page that it gives."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import Field, field_validator, model_validator

from surestep.state.base import Frozen, clean
from surestep.state.standing import STANDINGS

T = TypeVar("T")
WORDS = 20
STATUSES = (*STANDINGS, "review", "decided")
_AROUND_A_WORD = "\"'“”‘’「」,;。、"


class Search(Frozen):
    """What is left empty keeps nothing out."""

    words: str = Field(default="", max_length=1_000)
    """Each must occur somewhere in a thread, in any case. No character has a special meaning."""
    since: datetime | None = None
    until: datetime | None = None
    """Up to but not including it. A time with no zone is local."""
    status: str = ""
    """Standings, apart by spaces, or `review` for the review queue. For requests, `decided`."""
    thread: str = ""
    agent: str = ""
    user: str = ""
    tenant: str = ""
    kind: Literal["", "approval", "question", "doubt", "plan"] = ""
    tool: str = ""
    """Like `kind`, it is for requests."""
    unmasked: bool = False
    """Whether values that the mask hides are searched and shown."""
    page: int = Field(default=1, ge=1, le=10**9)
    size: int = Field(default=50, ge=1, le=10**9)

    @field_validator("since", "until", mode="before")
    @classmethod
    def _none_if_empty(cls, given: Any) -> Any:
        return given or None

    @field_validator("since", "until")
    @classmethod
    def _with_a_zone(cls, moment: datetime | None) -> datetime | None:
        if moment and not 1971 <= moment.year <= 9000:
            raise ValueError("the year must be from 1971 to 9000")
        return moment and moment.astimezone()

    @field_validator("words", "thread", "agent", "user", "tenant", "tool", mode="before")
    @classmethod
    def _storable(cls, given: Any) -> Any:
        return clean(given).replace("\0", " ") if isinstance(given, str) else given

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if unknown := set(self.status.split()) - set(STATUSES):
            raise ValueError(f"{min(unknown)} is no status. They are {', '.join(STATUSES[:-1])}")
        if len(self.terms) > WORDS:
            raise ValueError(f"a search may have {WORDS} words at most")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("the dates are in the wrong order")
        return self

    @property
    def is_narrowed(self) -> bool:
        return any(self.model_dump(exclude={"unmasked", "page", "size"}).values())

    @property
    def terms(self) -> list[str]:
        """The words as they are looked for, without the quotes and commas around them."""
        words = (word.strip(_AROUND_A_WORD) or word for word in fold(self.words).split())
        return list(dict.fromkeys(words))


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    total: int
    page: int
    """The one asked for or, if there are fewer, the last."""
    pages: int
    behind: int = 0
    """How many threads were not searched in full, since the index has yet to reach them."""


def fold(text: str) -> str:
    """Text as it is searched: in one case, with full-width letters and digits as plain ones."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\0", " ")


def words_in(text: str) -> list[str]:
    """Each word once. No term holds a space, so these have every term that the text has."""
    return list(dict.fromkeys(fold(text).split()))


def spelt(data: Any) -> str:
    """JSON data as a person would type it, with no quotes and no escapes."""
    if isinstance(data, dict):
        return ", ".join(f"{name}: {spelt(value)}" for name, value in data.items())
    if isinstance(data, list | tuple):
        return ", ".join(filter(None, map(spelt, data)))
    return "" if data is None else str(data)
