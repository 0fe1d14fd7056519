"""SQL over tables. DuckDB is handed their values, and can open no file or address."""

import json
import re
import threading
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct, quoted
from surestep.tools.builtin.tables.columns import MEASURED, NAMED, STARRED, Column
from surestep.tools.builtin.tables.loading import Table, load, stack
from surestep.tools.builtin.tables.saving import Sheet
from surestep.tools.builtin.tables.spellings import is_currency
from surestep.tools.builtin.workspace import Sandbox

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
_SIZING = r"ORDER_DEFAULT|\w+(SCENDING|THAN\w*|BETWEEN)|(arg_?)?(min|max)(_by)?|sum|avg"
_REFERENCES = ("COLUMN_REF", "STAR", "POSITIONAL_REFERENCE")
_USAGE = "Give one SELECT, with each file in single quotes: SELECT * FROM 'sales.csv' LIMIT 5"


def run_query(space: Sandbox, sql: str, limit: int, seconds: float) -> Sheet:
    """Loads the files that a SELECT names, runs it, and gives at most `limit` rows."""
    import duckdb

    described, notes = [], list[str]()
    with duckdb.connect(config=_SEALED) as connection:
        timer = threading.Timer(seconds, connection.interrupt)
        try:
            parsed = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
            tree = json.loads(parsed[0][0])
            if len(tree.get("statements", ())) != 1:
                raise ToolError(tree.get("error_message", "One SELECT only."), "arguments", _USAGE)
            for path in _table_names(tree):
                table = stack(load(space, [name := ".".join(path)]), sourced="*" in name)
                notes += _notes(table, tree)
                described += _create(connection, path, table)
            timer.start()
            names = [column[0] for column in connection.execute(sql).description]
            return Sheet("", distinct(names), connection.fetchmany(limit), notes)
        except duckdb.InterruptException:
            raise ToolError(f"The query took over {seconds:g} s.") from None
        except duckdb.Error as error:
            why = " ".join(str(error).partition("\nLINE ")[0].split())
            raise ToolError(why[:300], "arguments", ", ".join(described)[:1000] or _USAGE) from None
        finally:
            timer.cancel()


def _nodes(tree: Any) -> list[dict[str, Any]]:
    parts = [tree]
    for part in parts:
        parts += part.values() if type(part) is dict else part if type(part) is list else ()
    return [part for part in parts if type(part) is dict]


def _table_names(tree: Any) -> list[tuple[str, ...]]:
    """The tables that a query names. An unquoted `sales.csv` is `csv` in the schema `sales`."""
    defined = {e["key"].lower() for n in _nodes(tree) for e in n.get("cte_map", {}).get("map", ())}
    tables = (node for node in _nodes(tree) if node.get("type") == "BASE_TABLE")
    named = (tuple(filter(None, (node["schema_name"], node["table_name"]))) for node in tables)
    once = {".".join(path).lower(): path for path in named}
    return [path for name, path in once.items() if name not in defined]


def _referred(part: Any) -> set[str]:
    """The names of the columns in a part of a query. `*` stands for any."""
    found = (node for node in _nodes(part) if node.get("class") in _REFERENCES)
    return {node.get("column_names", "*")[-1].lower() for node in found}


def _notes(table: Table, tree: Any) -> Iterator[str]:
    """The notes that bear on a result."""
    actions = [(str(n.get("function_name") or n.get("type")), n) for n in _nodes(tree)]
    measured = _referred([node for action, node in actions if re.fullmatch(_SIZING, action)])
    used = _referred(tree) | {c.lower() for _, n in actions for c in n.get("using_columns", ())}
    for column in table.columns:
        key = column.name.lower()
        words = sorted(set(filter(None, column.values))) if column.kind is str else []
        if measured & {key, "*"}:
            yield from column.check(MEASURED)
            if any(map(str.isnumeric, str(words[:9]))):
                yield f"{column.name} is compared as text."
        elif used & {key, "*"}:
            yield from column.check(NAMED if key in used else STARRED)
        if measured and key not in used and words[1:] and all(map(is_currency, words)):
            yield f"There are rows in {', '.join(words)}. Add up by {column.name}."
    yield from table.notes


def _create(connection: Any, path: tuple[str, ...], table: Table) -> list[str]:
    """Makes the table, and gives its columns' types."""
    if path[1:]:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(path[0])}")
    typed = [f"{_type(column)} {quoted(column.name)}" for column in table.columns]
    selected = ", ".join(f"unnest(?::JSON::VARCHAR[])::{each}" for each in typed)
    values = [json.dumps(column.values, default=str) for column in table.columns]
    connection.execute(f"CREATE TABLE {'.'.join(map(quoted, path))} AS SELECT {selected}", values)
    return typed


def _type(column: Column) -> str:
    """A column's SQL type: exact where it can be, so that cents add up."""
    values = set(filter(None, column.values))
    if column.kind is datetime:
        return "TIMESTAMP" if any(value.time() != time() for value in values) else "DATE"
    if column.kind is str:
        return "VARCHAR" if values else '"NULL"'
    places = max((-value.normalize().as_tuple().exponent for value in values), default=0)
    if places > 9 or any(abs(value) >= 10**18 for value in values):
        return "DOUBLE"
    return f"DECIMAL(38, {places})" if places > 0 else "BIGINT"
