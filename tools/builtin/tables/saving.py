"""Rows as a CSV file or a workbook. Text stays text: it never becomes a formula."""

import csv
import io
import math
import re
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct

ROWS = 1_048_575
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Chart = Literal["bar", "line", "pie"]


class Sheet(NamedTuple):
    title: str
    names: Sequence[str]
    rows: Sequence[Sequence[Any]]
    notes: Sequence[str]


def render(path: str, sheets: Sequence[Sheet], chart: Chart | None = None) -> bytes:
    if any(len(sheet.rows) > ROWS for sheet in sheets):
        raise ToolError(f"There are more than {ROWS:,} rows, the most that a sheet holds.")
    if path.lower().endswith(".xlsx"):
        return _workbook(sheets, chart)
    if chart or len(sheets) > 1 or not path.lower().endswith(".csv"):
        raise ToolError("The path must end in .xlsx or, for one plain table, .csv.", "arguments")
    text = io.StringIO()
    csv.writer(text).writerows(map(_field, row) for row in (sheets[0].names, *sheets[0].rows))
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel garbles Chinese.


def _field(value: Any) -> Any:
    if isinstance(value := _simple(value), str):
        return f"'{value}" if _FORMULA.match(value) else value
    return f"{value:f}" if isinstance(value, Decimal) else value


def _simple(value: Any) -> Any:
    """A number, a date, a truth value, text or nothing."""
    if isinstance(value, datetime):
        return str(value) if value.tzinfo else value.date() if value.time() == time() else value
    finite = isinstance(value, float) and math.isfinite(value)
    return value if finite or isinstance(value, int | Decimal | date | None) else str(value)


def _workbook(sheets: Sequence[Sheet], chart: Chart | None) -> bytes:
    import openpyxl.styles

    book = openpyxl.Workbook()
    book.remove(book.worksheets[0])
    for title, sheet in zip(distinct(_title(s.title) for s in sheets), sheets, strict=True):
        page = book.create_sheet(title)
        for number, row in enumerate((sheet.names, *sheet.rows), 1):
            for at, value in enumerate(row, 1):
                _put(page.cell(number, at), _simple(value))
        for at, top in enumerate(zip(sheet.names, *sheet.rows[:100], strict=True), 1):
            longest = max(len(str(_simple(value)).encode()) for value in top)
            page.column_dimensions[page.cell(1, at).column_letter].width = min(longest + 3, 50)
            page.cell(1, at).font = openpyxl.styles.Font(bold=True)
        page.freeze_panes = "A2"
        if chart:
            page.add_chart(_chart(page, sheet, chart), page.cell(2, at + 2).coordinate)
    book.save(content := io.BytesIO())
    return content.getvalue()


def _put(cell: Any, value: Any) -> None:
    if isinstance(value, int | Decimal) and not -(10**15) < value < 10**15:
        value = f"{Decimal(value):f}"  # A sheet's numbers keep 15 digits.
    if not isinstance(value, str):
        cell.value = value
    elif len(value) > 32_767:
        raise ToolError(f"{cell.coordinate} has over 32,767 characters. Save as .csv.")
    else:
        cell.value = _UNWRITABLE.sub("\ufffd", value)
        cell.data_type = "s"
        cell.quotePrefix = bool(_FORMULA.match(value))


def _title(name: str) -> str:
    """A sheet's title, with room in Excel's 31 characters for what `distinct` may add."""
    inner = re.fullmatch(r".*\.xls[xm]? \((.*)\)", name, re.IGNORECASE)
    title = inner[1] if inner else PurePath(name).stem
    return re.sub(r"[\\/*?:\[\]'\x00-\x1f]", " ", title)[:27].strip() or "Sheet"


def _chart(page: Any, sheet: Sheet, kind: Chart) -> Any:
    """A chart with the first column as its labels, and each of the others as a series."""
    from openpyxl.chart import BarChart, LineChart, PieChart, Reference

    figures = [value for row in sheet.rows for value in row[1:] if value is not None]
    numeric = figures and all(isinstance(value, int | float | Decimal) for value in figures)
    if not numeric or (kind == "pie" and len(sheet.names) > 2):
        raise ToolError("A chart needs labels, then columns of numbers (a pie, one).", "arguments")
    chart: Any = {"bar": BarChart, "line": LineChart, "pie": PieChart}[kind]()
    chart.add_data(Reference(page, 2, 1, len(sheet.names), page.max_row), titles_from_data=True)
    chart.set_categories(Reference(page, 1, 2, 1, page.max_row))
    if kind != "pie":
        chart.x_axis.delete = chart.y_axis.delete = False
        for series in chart.series:
            series.smooth = False
    return chart
