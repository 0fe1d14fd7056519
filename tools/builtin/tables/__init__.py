"""CSV files and workbooks: query, merge, save and chart."""

from typing import Annotated, Any

from pydantic import Field

from surestep.tools.contract import Options, Tool, ToolContext, tool
from surestep.tools.extras import require

from ..changes import Changes, overwriting
from ..rows import SHOWN, shown
from ..workspace import Folder, Sandbox
from .columns import NAMED, STARRED
from .loading import Table, load, stack
from .querying import run_query
from .saving import ROWS, Chart, Sheet, render


def table_tools(
    workspace: Folder = ".", *, home: Folder | None = None, seconds: float = 20
) -> list[Tool]:
    """Tools for the tables under `workspace`. A query has `seconds`, once they are read."""
    require("assistant", "babel", "duckdb", "openpyxl", "selectolax", "xlrd", "xlsxwriter")
    space = Sandbox(workspace, home)
    changes = Changes(space)
    common: Options = {"group": "tables", "timeout": seconds + 160, "concurrency": 2}
    writing = changes.tool("write", approval=overwriting, **common)

    @tool(effect="read", **(common | {"returns": "derived", "sends": False}))
    def query_tables(sql: str) -> Any:
        """Query CSV and Excel files with SQL, such as SELECT * FROM 'sales.csv' LIMIT 5."""
        _, names, rows, notes = run_query(space, sql, SHOWN + 1, seconds)
        return shown(names, rows, _few(notes))

    @writing
    def merge_tables(
        input_paths: Annotated[list[str], Field(min_length=1), space.inside],
        path: Annotated[str, space.inside],
        ctx: ToolContext,
        separate_sheets: bool = False,
        overwrite: bool = False,
    ) -> Any:
        """Merge CSV and Excel files into one new file, such as merged.xlsx. Not for totals."""
        tables = load(space, input_paths, but=space.target(path))
        if separate_sheets:
            return save(ctx, path, [_sheet(stack([t]), STARRED) for t in tables], None, overwrite)
        return save(ctx, path, [_sheet(stack(tables, sourced=True), NAMED)], None, overwrite)

    @writing
    def save_table(
        sql: str,
        path: Annotated[str, space.inside],
        ctx: ToolContext,
        chart: Chart | None = None,
        overwrite: bool = False,
    ) -> Any:
        """Save a query's rows to a file such as totals.xlsx or .csv. A chart only in .xlsx."""
        sheet = run_query(space, sql, ROWS + 1, seconds)._replace(title=path)
        return save(ctx, path, [sheet], chart, overwrite)

    def save(
        ctx: ToolContext, path: str, sheets: list[Sheet], chart: Chart | None, overwrite: bool
    ) -> Any:
        result = {"written": path, "rows": sum(len(sheet.rows) for sheet in sheets)}
        if notes := [note for sheet in sheets for note in sheet.notes]:
            result["notes"] = _few(notes)
        return changes.write(ctx, path, render(path, sheets, chart), overwrite, result)

    return [query_tables, merge_tables, save_table]


def _sheet(table: Table, use: int) -> Sheet:
    names = [f"{c.name} ({c.unit})" if c.unit else c.name for c in table.columns]
    rows = zip(*(zip(c.values, c.cells, strict=True) for c in table.columns), strict=True)
    kept = [[cell or None if value is None else value for value, cell in row] for row in rows]
    notes = [note for c in table.columns for note in c.check(use)]
    return Sheet(table.name, names, kept, notes + table.notes)


def _few(notes: list[str]) -> list[str]:
    notes.sort(key=lambda note: "left out" in note)  # Doubts come first.
    return [*notes[:10], f"And {len(notes) - 10} more notes."] if notes[10:] else notes
