"""SQL over tables. DuckDB is handed their values, and can itself open no file and no address."""

import json
import threading
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from surestep.state.base import shorten
from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import quoted
from surestep.tools.builtin.tables.columns import Column
from surestep.tools.builtin.tables.loading import Table, load, stack
from surestep.tools.builtin.workspace import Sandbox

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "python_enable_replacements": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": 2,
    "lock_configuration": True,
}
_USAGE = "Give one SELECT, with each file in single quotes: SELECT * FROM 'sales.csv' LIMIT 5"


class Answer(NamedTuple):
    names: list[str]
    rows: list[Any]
    notes: list[str]


def run_query(space: Sandbox, sql: str, limit: int, seconds: float) -> Answer:
    """Loads the files that a SELECT names, runs it, and gives at most `limit` rows."""
    import duckdb

    tables: list[Table] = []
    with duckdb.connect(config=_SEALED) as connection:
        timer = threading.Timer(seconds, connection.interrupt)
        try:
            nodes = list(_nodes(_parse(connection, sql)))
            for path in _table_names(nodes):
                found = load(space, [name := ".".join(path)])
                tables.append(stack(found) if "*" in name else found[0])
                _require_clear(tables[-1], nodes)
                _create(connection, path, tables[-1])
            timer.start()
            names = [column[0] for column in connection.execute(sql).description]
            rows = connection.fetchmany(limit)
        except duckdb.InterruptException:
            raise ToolError(f"The query took over {seconds:g} s.") from None
        except duckdb.PermissionException:
            raise ToolError("SQL cannot open files by itself.", "arguments", _USAGE) from None
        except duckdb.Error as error:
            why = " ".join(str(error).partition("\nLINE ")[0].split())
            hint = "; ".join(map(_described, tables)) or _USAGE
            raise ToolError(shorten(why, 300), "arguments", shorten(hint, 1000)) from None
        finally:
            timer.cancel()
    doubts = [c.doubt for table in tables for c in table.columns if c.doubt and c.name in names]
    return Answer(names, rows, [*(note for table in tables for note in table.notes), *doubts])


def _parse(connection: "DuckDBPyConnection", sql: str) -> Any:
    tree = json.loads(connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    if tree["error"] and tree["error_type"] == "parser":
        raise ToolError(shorten(tree["error_message"], 300), "arguments", _USAGE)
    if tree["error"] or len(tree["statements"]) != 1:
        raise ToolError("Only one SELECT can be run.", "arguments", _USAGE)
    return tree


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def _table_names(nodes: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    """The tables that a query names. An unquoted `sales.csv` is `csv` in the schema `sales`."""
    defined = {e["key"].lower() for n in nodes for e in n.get("cte_map", {}).get("map", ())}
    named = (
        tuple(filter(None, (node["schema_name"], node["table_name"])))
        for node in reversed(nodes)
        if node.get("type") == "BASE_TABLE"
    )
    once = {".".join(path).lower(): path for path in named}
    return [path for name, path in once.items() if name not in defined]


def _require_clear(table: Table, nodes: list[dict[str, Any]]) -> None:
    """Refuses to calculate with, compare or sort by a doubtful column. `*` may show it."""
    used = {n["column_names"][-1].casefold() for n in nodes if n.get("type") == "COLUMN_REF"}
    used |= {name.casefold() for node in nodes for name in node.get("using_columns", ())}
    unnamed = any(
        node.get("columns") is True
        or node.get("type") == "POSITIONAL_REFERENCE"
        or node.get("show_type") == "SUMMARY"
        or (node.get("expression") or {}).get("class") in ("CONSTANT", "STAR")
        for node in nodes
        if "name" not in node
    ) and any(node.get("class") == "STAR" for node in nodes)
    for column in table.columns:
        if column.doubt and (unnamed or column.name.casefold() in used):
            raise ToolError(column.doubt, "arguments")


def _create(connection: "DuckDBPyConnection", path: tuple[str, ...], table: Table) -> None:
    if len(path) > 1:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(path[0])}")
    selected = ", ".join(
        f"unnest(?::JSON::VARCHAR[])::{_type(column)} AS {quoted(column.name)}"
        for column in table.columns
    )
    values = [json.dumps(column.values, default=_spelled) for column in table.columns]
    connection.execute(f"CREATE TABLE {'.'.join(map(quoted, path))} AS SELECT {selected}", values)


def _spelled(value: Decimal | datetime) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _type(column: Column) -> str:
    """A column's SQL type: exact wherever the figures allow it, so that cents add up."""
    if column.kind == "date":
        timed = any(isinstance(v, datetime) and v.time() != time() for v in column.values)
        return "TIMESTAMP" if timed else "DATE"
    if column.kind == "text":
        return "VARCHAR"
    numbers = {value for value in column.values if isinstance(value, Decimal)}
    places = max((-int(n.normalize().as_tuple().exponent) for n in numbers), default=0)
    if places > 9 or any(abs(number) >= 10**18 for number in numbers):
        return "DOUBLE"
    return f"DECIMAL(38, {places})" if places > 0 else "BIGINT"


def _described(table: Table) -> str:
    columns = ", ".join(f"{quoted(column.name)} {column.kind}" for column in table.columns)
    return f"{table.name} has {table.height} rows of {columns}"
