"""How a table is named, and its raw rows of cells."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationError

from surestep.state.base import Frozen, problems
from surestep.state.errors import ToolError

_Split = BeforeValidator(lambda text: re.split(" *, *", text))
_Joined = PlainSerializer(lambda items: ",".join(map(str, items)))
_CELLS = 5_000_000


class Source(Frozen):
    """A file and how to read it, as in `sales.xlsx?sheet=May&skip=4,9`."""

    path: str
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy", "ymd", "excel"] | None = None
    header: int | None = Field(None, ge=0)
    skip: Annotated[tuple[int, ...], _Split, _Joined] = ()
    keep: Annotated[tuple[int, ...], _Split, _Joined] = ()
    text: Annotated[tuple[str, ...], _Split, _Joined] = ()

    @classmethod
    def parse(cls, name: str) -> Self:
        path, *options = re.split(r"[?&](?=\w+=)", name)
        try:
            return cls.model_validate(dict(each.split("=", 1) for each in options) | {"path": path})
        except ValidationError as error:
            hint = f"Options: {', '.join(list(cls.model_fields)[1:])}."
            raise ToolError(f"{name}: {problems(error)}", "arguments", hint) from None

    def using(self, option: str, value: object) -> str:
        given = self.model_dump(exclude_defaults=True, exclude={"path"})
        more = option in given and option in ("skip", "text")
        given[option] = f"{given[option]},{value}" if more else value
        return f"'{self.path}?{'&'.join(f'{k}={v}' for k, v in given.items())}'"

    def __str__(self) -> str:
        return f"{self.path} ({self.sheet})" if self.sheet else self.path


class Row(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))

    def __str__(self) -> str:
        return f"row {self.number} ({', '.join(self.filled):.60})"


class Grid(NamedTuple):
    source: Source
    rows: list[list[str]]
    notes: list[str]
    separator: str = ""

    def doubt(self, rows: list[Row], why: str) -> str:
        skip = self.source.using("skip", ",".join(str(row.number) for row in rows[:99]))
        named = " or ".join(map(str, rows[:3]))
        return f"{self.source}: {named} {why}. Use {skip}, or keep= for data."


def require_room(source: object, cells: int) -> None:
    if cells > _CELLS:
        raise ToolError(f"{source} makes more than {_CELLS:,} cells.")
