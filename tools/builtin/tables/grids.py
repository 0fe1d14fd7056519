"""How a table is named, and its rows of cells before anything is made of them."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationError

from surestep.state.base import Frozen, problems, shorten
from surestep.state.errors import ToolError

_Split = BeforeValidator(lambda text: [part.strip() for part in text.split(",")])
_Joined = PlainSerializer(lambda items: ",".join(map(str, items)))
_CELLS = 5_000_000


class Number(NamedTuple):
    value: Decimal
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.unit}{self.value:f}"


class Merged(str):
    """An empty cell that the number above it is merged over."""


Cell = str | Number | datetime
"""Text as it was typed, empty for no value, or what a workbook stores as a number or a date."""


class Source(Frozen):
    """A file and the options for reading it, as in `sales.xlsx?sheet=May&skip=4,9`."""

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
        path, _, options = name.rpartition("?")
        if not path or "=" not in options:
            return cls(path=name)
        pairs = (pair.partition("=")[::2] for pair in re.split(r"&(?=\w+=)", options))
        try:
            return cls.model_validate(dict(pairs) | {"path": path})
        except ValidationError as error:
            hint = f"The options are: {', '.join(list(cls.model_fields)[1:])}."
            raise ToolError(f"{name}: {problems(error)}", "arguments", hint) from None

    def using(self, option: str, value: object) -> str:
        """The name to give in order to set one more option."""
        options = self.model_dump(exclude_defaults=True, exclude={"path"})
        earlier = options.get(option) if option in ("skip", "keep", "text") else None
        options[option] = f"{earlier},{value}" if earlier else value
        return f"'{self.path}?{'&'.join(k + '=' + str(v) for k, v in options.items())}'"

    def __str__(self) -> str:
        return f"{self.path} ({self.sheet})" if self.sheet else self.path


class Row(NamedTuple):
    number: int
    cells: list[Cell]

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]

    def __str__(self) -> str:
        return f"row {self.number} ({shorten(', '.join(map(as_text, self.filled)), 60)})"


class Grid(NamedTuple):
    source: Source
    rows: list[list[Cell]]
    notes: list[str]
    separator: str = ""
    encoding: str = ""

    def doubt(self, row: Row, why: str) -> str:
        fix = f"To leave it out, use {self.source.using('skip', row.number)}"
        return f"{self.source}: {row} {why}. {fix}; if it is data, keep={row.number}."


def require_room(source: Source, cells: int) -> None:
    if cells > _CELLS:
        raise ToolError(f"{source} makes more than {_CELLS:,} cells.")


def as_text(cell: Cell) -> str:
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)
