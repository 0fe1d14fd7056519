"""SQL over tables. DuckDB gets their values, and opens no file or address."""

import json
import re
import threading
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct, quoted
from surestep.tools.builtin.tables.columns import MEASURED, NAMED, STARRED, SUMMED, Column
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
    """At most `limit` rows of a SELECT over the files that it names."""
    import duckdb

    notes = list[str]()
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
                _create(connection, path, table)
            timer.start()
            names = [c[0] for c in connection.execute(sql).description]
            return Sheet("", distinct(names), connection.fetchmany(limit), notes)
        except duckdb.InterruptException:
            raise ToolError(f"The query took over {seconds:g} s.") from None
        except duckdb.Error as error:
            why = " ".join(str(error).partition("\nLINE ")[0].split())
            raise ToolError(why[:300], "arguments", _USAGE) from None
        finally:
            timer.cancel()


def _nodes(tree: Any) -> list[dict[str, Any]]:
    parts = [tree]
    for part in parts:
        parts += part.values() if type(part) is dict else part if type(part) is list else ()
    return [part for part in parts if type(part) is dict]


def _table_names(tree: Any) -> list[tuple[str, ...]]:
    """A query's tables. An unquoted `sales.csv` is `csv` in the schema `sales`."""
    defined = {e["key"].lower() for n in _nodes(tree) for e in n.get("cte_map", {}).get("map", ())}
    tables = (n for n in _nodes(tree) if n.get("type") == "BASE_TABLE")
    named = (tuple(filter(None, (n["schema_name"], n["table_name"]))) for n in tables)
    once = {".".join(path).lower(): path for path in named}
    return [path for name, path in once.items() if name not in defined]


def _referred(part: Any) -> set[str]:
    """The columns that part of a query names. `*` stands for any."""
    found = (n for n in _nodes(part) if n.get("class") in _REFERENCES)
    return {n.get("column_names", "*")[-1].lower() for n in found}


def _notes(table: Table, tree: Any) -> Iterator[str]:
    actions = [(str(n.get("function_name") or n.get("type")), n) for n in _nodes(tree)]
    measured = _referred([n for action, n in actions if re.fullmatch(_SIZING, action)])
    summed = _referred([n for action, n in actions if action in ("sum", "avg")])
    used = _referred(tree) | {c.lower() for _, n in actions for c in n.get("using_columns", ())}
    for column in table.columns:
        key = column.name.lower()
        words = sorted(set(filter(None, column.values))) if column.kind is str else []
        if measured & {key, "*"}:
            yield from column.check(SUMMED if key in summed else MEASURED)
            if any(map(str.isnumeric, str(words[:9]))):
                yield f"{column.name} is compared as text."
        elif used & {key, "*"}:
            yield from column.check(NAMED if key in used else STARRED)
        if measured and words[1:] and all(map(is_currency, words)):
            yield f"There are rows in {', '.join(words)}. Add up each {column.name} apart."
    yield from table.notes


def _create(connection: Any, path: tuple[str, ...], table: Table) -> None:
    if path[1:]:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(path[0])}")
    typed = (f"unnest(?::JSON::VARCHAR[])::{_type(c)} {quoted(c.name)}" for c in table.columns)
    selected = ", ".join(typed)
    values = [json.dumps(c.values, default=str) for c in table.columns]
    connection.execute(f"CREATE TABLE {'.'.join(map(quoted, path))} AS SELECT {selected}", values)


def _type(column: Column) -> str:
    values = set(filter(None, column.values))
    if column.kind is datetime:
        return "TIMESTAMP" if any(v.time() != time() for v in values) else "DATE"
    if column.kind is str:
        return "VARCHAR" if values else '"NULL"'
    places = max((-v.normalize().as_tuple().exponent for v in values), default=0)
    if places > 9 or any(abs(v) >= 10**18 for v in values):
        return "DOUBLE"
    return f"DECIMAL(38, {places})" if places > 0 else "BIGINT"
