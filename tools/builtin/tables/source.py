"""How a table is named: a path or a pattern, then any options, as in `a.csv?encoding=gbk`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError

from surestep.state.base import Frozen, problems
from surestep.state.errors import ToolError

_Split = BeforeValidator(lambda text: [part.strip() for part in text.split(",")])


class Source(Frozen):
    path: str
    sheet: str | None = None
    """A sheet's name, or `*` for all."""
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy", "excel"] | None = None
    header: int | None = Field(None, ge=0)
    """The row that has the column names, or 0 for none."""
    skip: Annotated[tuple[int, ...], _Split] = ()
    keep: Annotated[tuple[int, ...], _Split] = ()
    """Rows that are data, though they look like totals or remarks."""
    text: Annotated[tuple[str, ...], _Split] = ()
    """Columns to read as they are written."""

    @classmethod
    def parse(cls, name: str) -> Self:
        path, _, options = name.rpartition("?")
        if not path or "=" not in options:
            return cls(path=name)
        pairs: list[str] = []
        for part in options.split("&"):
            if "=" in part or not pairs:
                pairs.append(part)
            else:  # As in sheet=P&L.
                pairs[-1] += f"&{part}"
        try:
            return cls.model_validate(
                dict(pair.partition("=")[::2] for pair in pairs) | {"path": path}
            )
        except ValidationError as error:
            hint = f"The options are: {', '.join(list(cls.model_fields)[1:])}."
            raise ToolError(f"{name}: {problems(error)}", "arguments", hint) from None

    def using(self, option: str, value: object) -> str:
        """The name to give in order to set one more option."""
        options = self.model_dump(exclude_defaults=True, exclude={"path"})
        if isinstance(getattr(self, option), tuple):
            value = (*options.get(option, ()), value)
        spelled = (
            f"{key}={','.join(map(str, item)) if isinstance(item, tuple) else item}"
            for key, item in (options | {option: value}).items()
        )
        return f"'{self.path}?{'&'.join(spelled)}'"

    def __str__(self) -> str:
        return f"{self.path} ({self.sheet})" if self.sheet else self.path
