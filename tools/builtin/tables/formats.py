"""CSV files and sheets as rows of text, as they look."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby
from locale import windows_locale
from typing import Any

from surestep.state.errors import ToolError
from surestep.tools.builtin.tables.grids import Grid, Source, require_room
from surestep.tools.builtin.tables.spellings import SYMBOL, Merged, Stored
from surestep.tools.builtin.workspace import FILE_BYTES, decode

_XLS = b"\xd0\xcf\x11\xe0"
_UNIT = re.compile(rf'\[\$([^-\]]+)|(?<![\[_])({SYMBOL})|(?<!,)" ?([^\W\d万]{{1,4}}) ?"')
_SHARED = re.compile(r"\[\$([$¥￥]|kr\.?)-([\dA-F]+)?([-\w]*)\]")
_GUARD = re.compile(r"""^(?:'(?=[-=+@\d])|`(?!.*`)|="(.*)"$)""")
"""What exports put around a cell to keep it text."""


def read(source: Source, data: bytes) -> Iterable[Grid]:
    if data.startswith((_XLS, b"PK\3\4")):  # An `.xls` may be text.
        return _sheets(source, data)
    text, encoding = decode(data, source.path, source.encoding)
    if re.match(r"(?i)\s*<([!?]|html|meta|table)", text):
        raise ToolError(f"{source} is HTML or XML inside. Save it as .xlsx or .csv.")
    csv.field_size_limit(FILE_BYTES)
    text = re.sub("^sep=.", "", _as_it_looks(text))
    top = re.sub(r"\d,(?=\d[^,\n]*;)", "", text[:100_000])  # Decimal commas have no say.
    separator = max(",;\t|", key=lambda mark: _agreement(top, mark))
    require_room(source, text.count(separator) + text.count("\n"))
    text = re.sub(rf'"[ \t]+(?<![{separator}])(?=[{separator}\r\n]|\Z)', '"', text)
    rows = []
    try:
        for row in _records(text, separator, strict=True):
            rows.append([_GUARD.sub(r"\1", cell.strip()) for cell in row])
    except csv.Error:
        raise ToolError(f"{source}, row {len(rows) + 1}: a quote is not closed.") from None
    notes = [f"{source} is read as {encoding}."] if re.match("Win|ISO|iso", encoding) else []
    return [Grid(source, rows, notes, separator)]


def _records(text: str, separator: str, strict: bool = False) -> Iterable[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _agreement(text: str, separator: str) -> tuple[int, ...]:
    """How many rows a separator cuts alike. Runs count twice."""
    widths = [len(row) for row in _records(text, separator)][:100]
    runs = [(len(list(run)), width) for width, run in groupby(widths) if width > 1]
    return max(((widths.count(width) + run, run, width) for run, width in runs), default=())


def _sheets(source: Source, data: bytes) -> Iterable[Grid]:
    # One far cell would make `iter_rows` walk millions.
    sheets = _open(source, data, data_only=True).worksheets
    used = {s: sorted({at[1] for at, c in s._cells.items() if c.value is not None}) for s in sheets}
    if not (filled := [s for s in sheets if used[s]]):
        raise ToolError(f"{source} is empty.")
    names = f"{source.path} has the sheets {', '.join(s.title for s in filled)}."
    chosen = shown = [s for s in filled if s.sheet_state == "visible"]
    if not source.sheet:  # A lone column is notes.
        chosen = [s for s in shown if used[s][1:]] or shown
    elif source.sheet != "*":
        chosen = [s for s in filled if s.title.lower() == source.sheet.lower()]
    if not chosen or (chosen[1:] and not source.sheet):
        hint = f"Name one, as in {source.using('sheet', filled[0].title)}, or all with sheet=*."
        raise ToolError(names, "arguments", hint)
    for sheet in chosen:
        named = source.model_copy(update={"sheet": source.sheet and sheet.title})
        notes = [f"{names} {sheet.title} is read."] if shown[1:] and not source.sheet else []
        yield Grid(named, _rows(named, data, sheet, used[sheet]), notes)


def _open(source: Source, data: bytes, **options: Any) -> Any:
    import openpyxl

    try:
        if data.startswith(_XLS):
            return _copy_xls(data, openpyxl.Workbook())
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(part.file_size for part in parts if part.filename.endswith(".xml")) <= FILE_BYTES:
            return openpyxl.load_workbook(io.BytesIO(data), keep_links=False, **options)
    except Exception as error:
        raise ToolError(f"{source} is damaged or has a password ({error!s:.100}).") from None
    raise ToolError(f"{source} unpacks to more than {FILE_BYTES // 10**6} MB. Save it as CSV.")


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


def _rows(source: Source, data: bytes, sheet: Any, columns: list[int]) -> list[list[str]]:
    cells = {at: _text(cell) for at, cell in sheet._cells.items() if cell.value is not None}
    blank = [at for at, cell in sheet._cells.items() if at not in cells and cell.data_type == "n"]
    # An uncalculated formula reads as blank.
    written = _open(source, data)[sheet.title] if blank else sheet
    if lost := [c.coordinate for at in blank if (c := written.cell(*at)).data_type == "f"]:
        raise ToolError(f"{source}: the formula in {lost[0]} has no saved result. Resave in Excel.")
    require_room(source, (height := max(cells)[0]) * len(columns))
    for first, *below in (merged.left for merged in sheet.merged_cells.ranges):
        cells |= dict.fromkeys(below, Merged(cells.get(first, "")))
    return [[cells.get((row, column), "") for column in columns] for row in range(1, height + 1)]


def _text(cell: Any) -> str:
    if type(value := cell.value) not in (int, float):
        text = str(value).upper() if type(value) is bool else str(value)
        return _as_it_looks(text).strip().removesuffix(" 00:00:00")
    digits = f"{Decimal(value if type(value) is int else f'{value:.15g}'):f}"
    style = re.sub(r"\\(.)", r'"\1"', cell.number_format.split(";")[0]).replace('""', "")
    if code := re.fullmatch(r'(?:"(.*)"(?=00))?(0+)(\.0+|)', style):
        whole, _, part = digits.partition(".")
        padded = whole.zfill(len(code[2])) + f".{part}".ljust(len(code[3]), "0")
        return Stored((code[1] or "") + padded.rstrip("."))
    units = list(map("".join, _UNIT.findall(_SHARED.sub(_with_country, style))))
    return Stored(" ".join([*units[:-1], digits, *units[-1:]]))


def _with_country(sign: re.Match[str]) -> str:
    """`[$$-1009]` as `CA$`."""
    return (sign[3] or windows_locale.get(int(sign[2] or "0", 16), ""))[-2:] + sign[1]


def _as_it_looks(text: str) -> str:
    return re.sub("[\xa0\u202f]", " ", unicodedata.normalize("NFC", text))
