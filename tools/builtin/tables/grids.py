"""How a table is named, and a CSV file or a workbook's sheets as rows of cells."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from itertools import groupby, islice
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationError

from surestep.state.base import Frozen, problems, shorten
from surestep.state.errors import ToolError
from surestep.tools.builtin.workspace import FILE_BYTES, decode

_Split = BeforeValidator(lambda text: [part.strip() for part in text.split(",")])
CELLS = 5_000_000
COLUMNS = 2_000
TEXT = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm")

Cell = str | Decimal | datetime
"""Text as it was typed, empty for no value, or what a workbook stores as a number or a date."""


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


class Row(NamedTuple):
    number: int
    cells: list[Cell]

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]

    def __str__(self) -> str:
        return f"row {self.number} ({shorten(', '.join(map(str, self.filled)), 60)})"

    def unclear(self, source: Source, why: str, keep: bool = True) -> ToolError:
        hint = f"To leave it out, use {source.using('skip', self.number)}"
        hint += f"; if it is data, keep={self.number}." if keep else "."
        return ToolError(f"{source}: {self} {why}.", "arguments", hint)


class Grid(NamedTuple):
    source: Source
    rows: list[list[Cell]]
    separator: str | None = None
    """`None` for a sheet."""


def read_grids(source: Source, data: bytes) -> list[Grid]:
    if source.path.lower().endswith(WORKBOOKS):
        return _sheets(source, data)
    if source.path.lower().endswith(TEXT):
        return [_separated(source, data)]
    raise ToolError(f"{source} cannot be read as a table. Save it as .xlsx or .csv.")


def _separated(source: Source, data: bytes) -> Grid:
    hint = f"State its encoding, as in {source.using('encoding', 'gbk')} (or cp1252, utf-16)."
    text = _as_it_looks(decode(data, source.path, source.encoding, hint))
    if stated := re.match(r"sep=(.)(?=[\r\n])", text, re.IGNORECASE):
        text = text[stated.end() :]
    separator = stated[1] if stated else max(",;\t|", key=lambda mark: _agreement(text, mark))
    if text.count(separator) + text.count("\n") > CELLS:
        raise ToolError(f"{source} has more than {CELLS:,} cells.")
    rows: list[list[Cell]] = []
    try:
        rows.extend([_unguarded(cell.strip()) for cell in row] for row in _rows(text, separator))
    except csv.Error as error:
        why = f"{source}, row {len(rows) + 1}: a quote is not closed properly ({error})."
        raise ToolError(why) from None
    return Grid(source, rows, separator)


def _rows(text: str, separator: str, strict: bool = True) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _agreement(text: str, separator: str) -> tuple[int, int, int]:
    """How many of the first rows a separator cuts into the same number of cells, and how many.

    Rows in an unbroken run count twice, or a comma in a title would side with decimal commas.
    """
    widths = [len(row) for row in islice(_rows(text[:100_000], separator, False), 100) if row]
    runs = [(len(list(run)), width) for width, run in groupby(widths) if width > 1]
    return max(((widths.count(width) + run, run, width) for run, width in runs), default=(0, 0, 0))


def _unguarded(cell: str) -> str:
    """The cell without the apostrophe that keeps a spreadsheet from seeing a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _sheets(source: Source, data: bytes) -> list[Grid]:
    book = _open(source, data, data_only=True)
    filled = [s for s in book.worksheets if any(c.value is not None for c in s._cells.values())]
    if source.sheet in (None, "*"):
        chosen = [sheet for sheet in filled if sheet.sheet_state == "visible"]
    else:
        chosen = [sheet for sheet in filled if sheet.title.lower() == str(source.sheet).lower()]
    if not filled:
        raise ToolError(f"{source.path} is empty.")
    if not chosen or (len(chosen) > 1 and source.sheet is None):
        why = f"{source.path} has the sheets {', '.join(sheet.title for sheet in filled)}."
        fullest = max(chosen or filled, key=lambda sheet: len(sheet._cells))
        hint = f"Name one, as in {source.using('sheet', fullest.title)}, or all with sheet=*."
        raise ToolError(why, "arguments", hint)
    _require_results(source, data, chosen)
    named = source.sheet is not None
    return [
        _grid(source.model_copy(update={"sheet": sheet.title}) if named else source, sheet)
        for sheet in chosen
    ]


def _open(source: Source, data: bytes, **options: Any) -> Any:
    import openpyxl

    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(part.file_size for part in parts if part.filename.endswith(".xml")) <= FILE_BYTES:
            with warnings.catch_warnings(action="ignore"):
                return openpyxl.load_workbook(io.BytesIO(data), keep_links=False, **options)
    except Exception as error:  # A damaged file can fail in any of openpyxl's parsers.
        why = f"{source.path} is damaged, has a password or is not a workbook"
        raise ToolError(f"{why} ({shorten(str(error), 100)}).") from None
    raise ToolError(f"{source.path} unpacks to more than {FILE_BYTES // 10**6} MB. Save it as CSV.")


def _require_results(source: Source, data: bytes, sheets: list[Any]) -> None:
    """Refuses a formula that was never calculated, which would read as an empty cell."""
    for sheet in sheets:
        cells = sheet._cells.items()
        if not (blank := {at for at, c in cells if c.value is None and c.data_type == "n"}):
            continue
        formulas = _open(source, data, read_only=True)[sheet.title]
        formulas.reset_dimensions()
        for cell in (cell for row in formulas.iter_rows() for cell in row):
            if cell.data_type == "f" and (cell.row, cell.column) in blank:
                why = f"{source}: the formula in {cell.coordinate} has no saved result."
                raise ToolError(f"{why} Open and save the file in a spreadsheet program.")


def _grid(source: Source, sheet: Any) -> Grid:
    # Only `_cells` is sparse: one formatted cell far away makes `iter_rows` walk millions.
    cells = {at: _cell(cell) for at, cell in sheet._cells.items() if cell.value is not None}
    for merged in sheet.merged_cells.ranges:
        # A label merged down a column belongs to each row. A merged amount must count once.
        label = cells.get((merged.min_row, merged.min_col))
        if label and merged.min_col == merged.max_col and not isinstance(label, Decimal):
            cells.update(dict.fromkeys(merged.cells, label))
    height, columns = max(row for row, _ in cells), sorted({column for _, column in cells})
    if height * len(columns) > CELLS:
        raise ToolError(f"{source} has more than {CELLS:,} cells.")
    rows = [[cells.get((row, column), "") for column in columns] for row in range(1, height + 1)]
    return Grid(source, rows)


def _cell(cell: Any) -> Cell:
    match value := cell.value:
        case bool():
            return str(value).upper()
        case int() if re.fullmatch("00+", cell.number_format):
            return str(value).zfill(len(cell.number_format))
        case int():
            return Decimal(value)
        case float():
            return Decimal(f"{value:.15g}")
        case datetime():
            return value
    return _as_it_looks(str(value)).strip()


def _as_it_looks(text: str) -> str:
    """Normalizes text, so that names which look the same group and compare as the same."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\u202f", " ")
