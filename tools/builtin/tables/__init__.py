"""CSV files and workbooks: query, merge, save and chart."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from surestep.state.errors import ToolError
from surestep.tools.builtin.changes import Changes, overwriting
from surestep.tools.builtin.rows import SHOWN, distinct, shown
from surestep.tools.builtin.tables.loading import Table, load, stack
from surestep.tools.builtin.tables.querying import run_query
from surestep.tools.builtin.tables.saving import ROWS, Chart, Sheet, render
from surestep.tools.builtin.workspace import Folder, Sandbox
from surestep.tools.contract import Options, Tool, ToolContext, tool
from surestep.tools.extras import require

_NOTES = 10


def table_tools(
    workspace: Folder = ".", *, home: Folder | None = None, seconds: float = 20
) -> list[Tool]:
    """Tools for the tables under `workspace`. A query has `seconds`, once its files are read."""
    require("assistant", "duckdb", "openpyxl")
    space = Sandbox(workspace, home)
    changes = Changes(space)
    common: Options = {"group": "tables", "timeout": seconds + 160, "concurrency": 2}
    reading: Options = {**common, "returns": "derived", "sends": False}

    @tool(effect="read", **reading)
    def query_tables(sql: str) -> Any:
        """Query CSV and Excel files with SQL, such as SELECT * FROM 'sales.csv' LIMIT 5."""
        answer = run_query(space, sql, SHOWN + 1, seconds)
        return shown(answer.names, answer.rows, _few(answer.notes))

    @changes.tool("write", approval=overwriting, **common)
    def merge_tables(
        input_paths: Annotated[list[str], Field(min_length=1), space.inside],
        path: Annotated[str, space.inside],
        ctx: ToolContext,
        separate_sheets: bool = False,
        overwrite: bool = False,
    ) -> Any:
        """Merge CSV and Excel files into one new file, such as merged.xlsx. Not for totals."""
        tables = load(space, input_paths, but=space.target(path))
        if not separate_sheets:
            tables = [merged := stack(tables)]
            if doubt := next((c.doubt for c in merged.columns if c.ambiguous), None):
                raise ToolError(doubt, "arguments")
        doubts = [column.doubt for table in tables for column in table.columns if column.doubt]
        notes = [*doubts, *(note for table in tables for note in table.notes)]
        return save(ctx, path, list(map(_sheet, tables)), None, overwrite, notes)

    @changes.tool("write", approval=overwriting, **common)
    def save_table(
        sql: str,
        path: Annotated[str, space.inside],
        ctx: ToolContext,
        chart: Chart | None = None,
        overwrite: bool = False,
    ) -> Any:
        """Save a query's rows to a file such as totals.xlsx or .csv. A chart only in .xlsx."""
        answer = run_query(space, sql, ROWS + 1, seconds)
        sheet = Sheet(path, distinct(answer.names), answer.rows)
        return save(ctx, path, [sheet], chart, overwrite, answer.notes)

    def save(
        ctx: ToolContext,
        path: str,
        sheets: list[Sheet],
        chart: Chart | None,
        overwrite: bool,
        notes: Sequence[str],
    ) -> Any:
        result = {"written": path, "rows": sum(len(sheet.rows) for sheet in sheets)}
        result |= {"notes": _few(notes)} if notes else {}
        return changes.write(ctx, path, render(path, sheets, chart), overwrite, result)

    return [query_tables, merge_tables, save_table]


def _sheet(table: Table) -> Sheet:
    """A table as a sheet, with units in the header. Words such as `n/a` stay as they were."""
    names = [f"{c.name} ({c.unit})" if c.unit else c.name for c in table.columns]
    columns = [
        [
            cell or None if value is None else value
            for value, cell in zip(c.values, c.cells, strict=True)
        ]
        for c in table.columns
    ]
    return Sheet(table.name, names, list(zip(*columns, strict=True)))


def _few(notes: Sequence[str]) -> list[str]:
    more = [f"And {len(notes) - _NOTES} more notes."] if len(notes) > _NOTES else []
    return [*notes[:_NOTES], *more]
