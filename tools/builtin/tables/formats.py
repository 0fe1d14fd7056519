"""A CSV file or a workbook's sheets as rows of cells, read as they look."""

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
from typing import Any

from surestep.state.base import shorten
from surestep.state.errors import ToolError
from surestep.tools.builtin.tables.grids import Cell, Grid, Merged, Number, Source, require_room
from surestep.tools.builtin.tables.spellings import SYMBOL, kind_of
from surestep.tools.builtin.workspace import FILE_BYTES, decode

XLSX, XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CURRENCY = re.compile(rf'\[\$([^-\]]+)|(?<![\[_])({SYMBOL})|" ?([A-Z]{{3}}) ?"')
_GUARD = re.compile(r"""^(?:'(?=[-=+@\d])|`(?!.*`)|="(.*)"$)""")
"""What exports put around a cell, so that a spreadsheet takes it for text."""


def read_separated(source: Source, data: bytes) -> Iterator[Grid]:
    text, encoding = decode(data, source.path, source.encoding)
    if re.match(r"\s*<(!doctype|\?xml|html|head|meta|style|table)", text, re.IGNORECASE):
        raise ToolError(f"{source} is HTML or XML inside. Open it and save it as .xlsx or .csv.")
    csv.field_size_limit(max(csv.field_size_limit(), FILE_BYTES))
    if stated := re.match(r"sep=(.)(?=[\r\n])", text := _as_it_looks(text), re.IGNORECASE):
        text = text[stated.end() :]
    separator = stated[1] if stated else max(",;\t|", key=lambda mark: _agreement(text, mark))
    require_room(source, text.count(separator) + text.count("\n"))
    mark = re.escape(separator)  # Some banks put a tab after a closing quote.
    text = re.sub(rf'"(?:(?!{mark})[ \t])+(?={mark}|[\r\n]|\Z)', '"', text)
    rows: list[list[Cell]] = []
    try:
        for row in (map(str.strip, row) for row in _records(text, separator)):
            rows.append([_GUARD.sub(r"\1", c) if c and c[0] in "'`=" else c for c in row])
    except csv.Error as error:
        why = f"{source}, row {len(rows) + 1}: a quote is not closed properly ({error})."
        raise ToolError(why) from None
    yield Grid(source, rows, [], separator, "" if source.encoding else encoding)


def _records(text: str, separator: str, strict: bool = True) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _agreement(text: str, separator: str) -> tuple[int, int, int]:
    """How many of the first rows a separator cuts into the same number of cells, and how many.

    Rows in an unbroken run count twice, or a comma in a title would side with decimal commas.
    """
    widths = [len(row) for row in islice(_records(text[:100_000], separator, False), 100) if row]
    runs = [(len(list(run)), width) for width, run in groupby(widths) if width > 1]
    return max(((widths.count(width) + run, run, width) for run, width in runs), default=(0, 0, 0))


def read_sheets(source: Source, data: bytes) -> Iterator[Grid]:
    # Only `_cells` is sparse: one formatted cell far away makes `iter_rows` walk millions.
    sheets = _open(source, data, data_only=True).worksheets
    used = {s: sorted({at[1] for at, c in s._cells.items() if c.value is not None}) for s in sheets}
    if not (filled := [sheet for sheet in sheets if used[sheet]]):
        raise ToolError(f"{source.path} is empty.")
    names = f"{source.path} has the sheets {', '.join(sheet.title for sheet in filled)}."
    chosen = shown = [sheet for sheet in filled if sheet.sheet_state == "visible"]
    if source.sheet is None:  # A sheet of one column is taken for notes.
        chosen = [sheet for sheet in shown if len(used[sheet]) > 1] or shown
    elif source.sheet != "*":
        chosen = [sheet for sheet in filled if sheet.title.lower() == source.sheet.lower()]
    if not chosen or (len(chosen) > 1 and source.sheet is None):
        hint = f"Name one, as in {source.using('sheet', filled[0].title)}, or all with sheet=*."
        raise ToolError(names, "arguments", hint)
    for sheet in chosen:
        named = source.model_copy(update={"sheet": source.sheet and sheet.title})
        notes = [f"{names} {sheet.title} is read."] if shown[1:] and not source.sheet else []
        yield Grid(named, _rows(named, data, sheet, used[sheet]), notes)


def _open(source: Source, data: bytes, **options: Any) -> Any:
    import openpyxl

    try:
        if data.startswith(XLS):
            return _copy_xls(data, openpyxl.Workbook())
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(part.file_size for part in parts if part.filename.endswith(".xml")) <= FILE_BYTES:
            with warnings.catch_warnings(action="ignore"):
                return openpyxl.load_workbook(io.BytesIO(data), keep_links=False, **options)
    except Exception as error:  # A damaged file can fail in any of the parsers.
        why = f"{source.path} is damaged, has a password or is not a workbook"
        raise ToolError(f"{why} ({shorten(str(error), 100)}).") from None
    raise ToolError(f"{source.path} unpacks to more than {FILE_BYTES // 10**6} MB. Save it as CSV.")


def _copy_xls(data: bytes, book: Any) -> Any:
    import xlrd

    old: Any = xlrd.open_workbook(None, io.StringIO(), file_contents=data, formatting_info=True)
    book.remove(book.active)
    for page in old.sheets():
        sheet = book.create_sheet(page.name)
        sheet.sheet_state = "hidden" if page.visibility else "visible"
        for row, cells in enumerate(page.get_rows(), 1):
            for column, cell in (each for each in enumerate(cells, 1) if each[1].value != ""):
                new, style = sheet.cell(row, column), old.xf_list[cell.xf_index].format_key
                new._value, new.number_format = cell.value, str(old.format_map[style].format_str)
                if cell.ctype == xlrd.XL_CELL_DATE:
                    new._value = xlrd.xldate_as_datetime(cell.value, old.datemode)
                elif cell.ctype == xlrd.XL_CELL_ERROR:
                    new._value = xlrd.error_text_from_code[cell.value]
        for top, bottom, left, right in page.merged_cells:
            sheet.merge_cells(None, top + 1, left + 1, bottom, right)
    return book


def _rows(source: Source, data: bytes, sheet: Any, columns: list[int]) -> list[list[Cell]]:
    cells = {at: _cell(cell) for at, cell in sheet._cells.items() if cell.value is not None}
    blank = {at for at, cell in sheet._cells.items() if at not in cells and cell.data_type == "n"}
    if blank and data.startswith(XLSX):  # A formula that was never calculated reads as blank.
        formulas = _open(source, data, read_only=True)[sheet.title]
        formulas.reset_dimensions()
        for cell in (cell for row in formulas.iter_rows() for cell in row):
            if cell.data_type == "f" and (cell.row, cell.column) in blank:
                why = f"{source}: the formula in {cell.coordinate} has no saved result."
                raise ToolError(f"{why} Open and save the file in a spreadsheet program.")
    require_room(source, (height := max(cells)[0]) * len(columns))
    for first, *below in (merged.left for merged in sheet.merged_cells.ranges):
        label = cells.get(first, "")
        cells.update(dict.fromkeys(below, Merged() if kind_of([label]) is Number else label))
    return [[cells.get((row, column), "") for column in columns] for row in range(1, height + 1)]


def _cell(cell: Any) -> Cell:
    if type(value := cell.value) not in (int, float):
        text = str(value).upper() if isinstance(value, bool) else str(value)
        return value if isinstance(value, datetime) else _as_it_looks(text).strip()
    if re.fullmatch("00+", style := cell.number_format) and value % 1 == 0:
        return str(int(value)).zfill(len(style))
    unit = "".join(found.groups("")) if (found := _CURRENCY.search(style)) else ""
    return Number(Decimal(value if type(value) is int else f"{value:.15g}"), unit)


def _as_it_looks(text: str) -> str:
    """Normalizes text, so that names which look the same group and compare as the same."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\u202f", " ")
