"""Rows as a CSV file or a workbook. Text never becomes a formula."""

import csv
import io
import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from surestep.state.errors import ToolError

from ..rows import distinct

ROWS = 1_048_575
_OPTIONS = {"in_memory": True, "default_date_format": "yyyy-mm-dd"}
Chart = Literal["bar", "line", "pie"]


class Sheet(NamedTuple):
    title: str
    names: list[str]
    rows: list[Any]
    notes: list[str]


def render(path: str, sheets: list[Sheet], chart: Chart | None) -> bytes:
    if any(len(sheet.rows) > ROWS for sheet in sheets):
        raise ToolError(f"A sheet holds at most {ROWS:,} rows.")
    if path.lower().endswith(".xlsx"):
        return _workbook(sheets, chart)
    if chart or sheets[1:] or not path.lower().endswith(".csv"):
        raise ToolError("The path must end in .xlsx or, for one plain table, .csv.", "arguments")
    text = io.StringIO()
    csv.writer(text).writerows(map(_field, row) for row in (sheets[0].names, *sheets[0].rows))
    return text.getvalue().encode("utf-8-sig")  # Else Excel garbles Chinese.


def _field(value: Any) -> Any:
    if isinstance(value, str) and re.match(r"\s*[-=+@＝＋－＠]|[\t\r]", value):
        return f"'{value}"
    return f"{value:f}" if isinstance(value, Decimal) else _simple(value)


def _simple(value: Any) -> Any:
    if isinstance(value, datetime):
        return str(value) if value.tzinfo else value.date() if value.time() == time() else value
    if isinstance(value, int | float | Decimal):
        return value if -1e15 < value < 1e15 else f"{Decimal(value):f}"  # Sheets keep 15 digits.
    return value if isinstance(value, date | None) else str(value)


def _workbook(sheets: list[Sheet], chart: Chart | None) -> bytes:
    import xlsxwriter

    book = xlsxwriter.Workbook(content := io.BytesIO(), _OPTIONS)
    clock = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    for title, sheet in zip(distinct(_title(s.title) for s in sheets), sheets, strict=True):
        page = book.add_worksheet(title)
        for row, values in enumerate((sheet.names, *sheet.rows)):
            for at, value in enumerate(map(_simple, values)):
                write = page.write_string if type(value) is str else page.write
                if write(row, at, value, clock if type(value) is datetime else None):
                    raise ToolError(f"Row {row + 1} has too long a cell. Save as .csv.")
        page.set_row(0, None, book.add_format({"bold": True}))
        page.freeze_panes(1, 0)
        page.autofit(350)
        if chart:
            page.insert_chart(1, len(sheet.names) + 1, _chart(book, title, sheet, chart))
    book.close()
    return content.getvalue()


def _title(name: str) -> str:
    """Leaves room for a number in Excel's 31 characters."""
    title = re.sub(r"(?i).*\.xls[xm]? \(|.*/|\.\w+$|\)$|[\\*?:\[\]'\x00-\x1f]", "", name)
    return title[:27].strip() or "Sheet"


def _chart(book: Any, title: str, sheet: Sheet, kind: Chart) -> Any:
    kinds = {type(value) for row in sheet.rows for value in row[1:] if value is not None}
    if not kinds or kinds - {int, float, Decimal} or (kind == "pie" and sheet.names[2:]):
        raise ToolError("A chart needs labels, then columns of numbers (a pie, one).", "arguments")
    chart = book.add_chart({"type": kind.replace("bar", "column")})
    labels, *series = ([title, 1, at, len(sheet.rows), at] for at in range(len(sheet.names)))
    for at, values in enumerate(series, 1):
        chart.add_series({"name": [title, 0, at], "categories": labels, "values": values})
    return chart
