"""CSV files, workbooks and web pages as rows of text."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable
from decimal import Decimal
from itertools import count, groupby
from locale import windows_locale
from typing import Any

from surestep.state.errors import ToolError

from ..workspace import FILE_BYTES, decode
from .grids import Grid, Source, require_room
from .spellings import SYMBOL, Merged, Stored

_Cells = dict[tuple[int, int], str]
_Sheets = Iterable[tuple[str, bool, _Cells]]  # Title, is shown, cells.
_UNIT = re.compile(rf'\[\$([^-\]]+)|(?<![\[_])({SYMBOL})|(?<!,)" ?([^\W\d万]{{1,4}}) ?"')
_SHARED = re.compile(r"\[\$([$¥￥]|kr\.?)-([\dA-F]+)?([-\w]*)\]")
_GUARD = re.compile(r"""^(?:'(?=[-=+@\d])|`(?!.*`)|="(.*)"$)""")
"""What exports put around a cell to keep it text."""
_QUOTED = r'(?<![^S\r\n]) *(?:("(?:[^"]|"")*+")|"((?:(?![S]").)*?)"(?!, \w))[ \t]*?(?![^S\r\n])'
"""A quoted cell between separators `S`, its own quotes doubled or not."""


def read_grids(source: Source, data: bytes) -> Iterable[Grid]:
    if reader := {b"\xd0\xcf\x11\xe0": _xls, b"PK\3\4": _xlsx}.get(data[:4]):
        return _choose(source, reader(data))
    text, encoding = decode(data, source.path, source.encoding)
    if re.match(r"(?is)\s*<(\?xml|.*<tr)", text):
        return _choose(source, _html(text))
    csv.field_size_limit(FILE_BYTES)
    text = re.sub("^sep=.", "", _as_it_looks(text))
    top = re.sub(r"\d,(?=\d[^,\n]*;)", "", text[:100_000])  # Decimal commas have no say.
    separator = max("\t;,|", key=lambda mark: _agreement(top, mark))
    require_room(source, text.count(separator) + text.count("\n"))
    quoted, rows = _QUOTED.replace("S", separator), []
    text = re.sub(quoted, lambda cell: cell[1] or '"' + cell[2].replace('"', '""') + '"', text)
    try:
        for row in _records(text, separator, strict=True):
            rows.append([_GUARD.sub(lambda g: g[1], cell.strip()) for cell in row])
    except csv.Error:
        raise ToolError(f"{source}, row {len(rows) + 1} has a stray or unclosed quote.") from None
    notes = [f"{source} is read as {encoding}."] if re.match("Win|ISO|iso", encoding) else []
    return [Grid(source, rows, notes, separator)]


def _records(text: str, mark: str, strict: bool = False) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text, ""), delimiter=mark, skipinitialspace=True, strict=strict)


def _agreement(text: str, mark: str) -> tuple[int, ...]:
    """How many rows a mark cuts alike. Runs count twice."""
    widths = [len(row) for row in _records(text, mark)][:100]
    runs = [(len(list(run)), width) for width, run in groupby(widths) if width > 1]
    return max(((widths.count(width) + run, run, width) for run, width in runs), default=())


def _choose(source: Source, sheets: _Sheets) -> Iterable[Grid]:
    """The named sheets, or the one with a table."""
    try:
        found = {title: (shown, cells) for title, shown, cells in sheets if cells}
    except Exception as error:
        raise ToolError(f"{source} is locked or cannot be read: {error!s:.100}") from None
    if not found:
        raise ToolError(f"{source} is empty, or XML. Save it as .xlsx or .csv.")
    names = f"{source.path} has the sheets {', '.join(found)}."
    columns = {title: sorted({at[1] for at in found[title][1]}) for title in found}
    chosen = shown = [title for title in found if found[title][0]]
    if not source.sheet:  # A lone column is notes.
        chosen = [title for title in shown if columns[title][1:]] or shown
    elif source.sheet != "*":
        chosen = [title for title in found if title.lower() == source.sheet.lower()]
    if not chosen or (chosen[1:] and not source.sheet):
        raise ToolError(names, "arguments", f"Use {source.using('sheet', 'NAME')}, or sheet=*.")
    for title in chosen:
        cells, used = found[title][1], columns[title]
        require_room(source, (height := max(cells)[0]) * len(used))
        rows = [[cells.get((row + 1, at), "") for at in used] for row in range(height)]
        notes = [f"{names} {title} is read."] if shown[1:] and not source.sheet else []
        yield Grid(source.model_copy(update={"sheet": source.sheet and title}), rows, notes)


def _xlsx(data: bytes) -> _Sheets:
    from openpyxl import load_workbook

    parts = zipfile.ZipFile(file := io.BytesIO(data)).infolist()
    if sum(part.file_size for part in parts if part.filename.endswith(".xml")) > FILE_BYTES:
        raise ValueError(f"it unpacks to more than {FILE_BYTES // 10**6} MB. Save it as CSV.")
    book: Any = load_workbook(file, data_only=True)
    written: Any = None
    for sheet in book:
        cells = {}
        for at, cell in sheet._cells.items():  # `iter_rows` walks to a far cell.
            if cell.value is not None:
                cells[at] = _text(cell.value, cell.number_format)
            elif cell.data_type == "n":
                written = written or load_workbook(file)
                if written[sheet.title].cell(*at).value:
                    cells[at] = "=(a formula with no saved result)"
        for area in sheet.merged_cells:
            _merge(cells, area.min_row, area.max_row, area.min_col)
        yield sheet.title, sheet.sheet_state == "visible", cells


def _xls(data: bytes) -> _Sheets:
    import xlrd

    book: Any = xlrd.open_workbook(None, io.StringIO(), file_contents=data, formatting_info=True)
    for sheet in book.sheets():
        cells = {}
        for row, values in enumerate(sheet.get_rows(), 1):
            for column, cell in enumerate(values):
                value, style = cell.value, book.format_map[book.xf_list[cell.xf_index].format_key]
                if cell.ctype == xlrd.XL_CELL_DATE:
                    value = xlrd.xldate_as_datetime(value, book.datemode)
                elif cell.ctype == xlrd.XL_CELL_ERROR:
                    value = "#ERROR"
                if value != "":
                    cells[row, column] = _text(value, style.format_str or "")
        for top, bottom, left, _ in sheet.merged_cells:
            _merge(cells, top + 1, bottom, left)
        yield sheet.name, not sheet.visibility, cells


def _html(text: str) -> _Sheets:
    from selectolax.lexbor import LexborHTMLParser

    cells: _Cells = {}
    for row, tr in enumerate(LexborHTMLParser(re.sub("(?i)<br", " <br", text)).css("tr"), 1):
        for cell in (c for c in tr.iter() if c.tag in ("td", "th")):
            left = next(at for at in count() if (row, at) not in cells)
            down, across = (int(cell.attrs.get(span) or 1) for span in ("rowspan", "colspan"))
            require_room("It", len(cells) + down * across)
            for at in range(across):
                cells[row, left + at] = "" if at else _text(cell.text(), "")
                _merge(cells, row, row + down - 1, left + at)
    yield "", True, cells


def _merge(cells: _Cells, top: int, bottom: int, column: int) -> None:
    for row in range(top, bottom):
        cells[row + 1, column] = Merged(cells.get((top, column), ""))


def _text(value: Any, style: str) -> str:
    """A value with the padding or the unit that its format gives it."""
    if type(value) not in (int, float):
        text = str(value).upper() if type(value) is bool else str(value)
        return _as_it_looks(text).strip().removesuffix(" 00:00:00")
    digits = f"{Decimal(value if type(value) is int else f'{value:.15g}'):f}"
    style = re.sub(r"\\(.)", r'"\1"', style.split(";")[0]).replace('""', "")
    if code := re.fullmatch(r'(?:"(.*)"(?=00))?(0+)(\.0+|)', style):
        whole, _, part = digits.partition(".")
        padded = whole.zfill(len(code[2])) + f".{part}".ljust(len(code[3]), "0")
        return Stored((code[1] or "") + padded.rstrip("."))
    units = [*map("".join, _UNIT.findall(_SHARED.sub(_with_country, style)))]
    return Stored(" ".join([*units[:-1], digits, *units[-1:]]))


def _with_country(sign: re.Match[str]) -> str:
    """`[$$-1009]` as `CA$`."""
    return (sign[3] or windows_locale.get(int(sign[2] or "0", 16), ""))[-2:] + sign[1]


def _as_it_looks(text: str) -> str:
    return re.sub("[\xa0\u202f]", " ", unicodedata.normalize("NFC", text))
