"""SQL over tables. DuckDB is handed their values, and can itself open no file and no address."""

import json
import re
import threading
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from surestep.state.base import shorten
from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct, quoted
from surestep.tools.builtin.tables.columns import KINDS, Column, settle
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
_SIZING = r"ORDER_DEFAULT|\w+(SCENDING|THAN\w*|BETWEEN)|SUMMARY|(arg_?)?(min|max)(_by)?|sum|avg"
_MATCHING, _DATE = ("COMPARE_EQUAL", "COMPARE_IN", "FUNCTION"), r'"text": "(19|20)\d\d[-%]'
_REFERENCES = ("COLUMN_REF", "STAR", "POSITIONAL_REFERENCE")
_USAGE = "Give one SELECT, with each file in single quotes: SELECT * FROM 'sales.csv' LIMIT 5"


def run_query(space: Sandbox, sql: str, limit: int, seconds: float) -> Sheet:
    """Loads the files that a SELECT names, runs it, and gives at most `limit` rows."""
    import duckdb

    described, notes = [], list[str]()
    with duckdb.connect(config=_SEALED) as connection:
        timer = threading.Timer(seconds, connection.interrupt)
        try:
            nodes = _nodes(*connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0])
            if len(nodes[-1].get("statements", ())) != 1:
                why = nodes[-1].get("error_message", "Only one SELECT can be run.")
                raise ToolError(shorten(why, 300), "arguments", _USAGE)
            for path in _table_names(nodes):
                found = load(space, [name := ".".join(path)])
                table = stack(found) if "*" in name else found[0]
                notes += _notes(table, nodes)
                described += [f"{quoted(c.name)} {KINDS[c.kind]}" for c in table.columns]
                _create(connection, path, table)
            timer.start()
            names = [column[0] for column in connection.execute(sql).description]
            return Sheet("", distinct(names), connection.fetchmany(limit), notes)
        except duckdb.InterruptException:
            raise ToolError(f"The query took over {seconds:g} s.") from None
        except duckdb.Error as error:
            why = " ".join(str(error).partition("\nLINE ")[0].split())
            hint = shorten(", ".join(described), 1000) or _USAGE
            raise ToolError(shorten(why, 300), "arguments", hint) from None
        finally:
            timer.cancel()


def _nodes(tree: str) -> list[dict[str, Any]]:
    """Each node of a syntax tree in JSON, the root last."""
    nodes: list[dict[str, Any]] = []
    json.loads(tree, object_hook=lambda node: nodes.append(node) or node)  # type: ignore[func-returns-value]
    return nodes


def _table_names(nodes: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    """The tables that a query names. An unquoted `sales.csv` is `csv` in the schema `sales`."""
    defined = {e["key"].lower() for n in nodes for e in n.get("cte_map", {}).get("map", ())}
    tables = (node for node in nodes if node.get("type") == "BASE_TABLE")
    named = (tuple(filter(None, (node["schema_name"], node["table_name"]))) for node in tables)
    once = {".".join(path).lower(): path for path in named}
    return [path for name, path in once.items() if name not in defined]


def _referred(part: Any) -> set[str]:
    """The names of the columns in a part of a query. `*` stands for any."""
    found = (node for node in _nodes(json.dumps(part)) if node.get("class") in _REFERENCES)
    return {node.get("column_names", "*")[-1].casefold() for node in found}


def _measured(nodes: list[dict[str, Any]]) -> set[str]:
    """The columns that a query sorts by, compares by size or with a date, or adds up."""
    kinds = ((n, n.get("function_name") or n.get("show_type") or n.get("type")) for n in nodes)
    sizing = [node for node, kind in kinds if re.fullmatch(_SIZING, str(kind))]
    sizing += [n for n in nodes if n.get("type") in _MATCHING and re.search(_DATE, json.dumps(n))]
    names = _referred(sizing)
    places = {n.get("expression", {}).get("literal", {}).get("text") for n in sizing} - {None}
    for place, item in (each for n in nodes for each in enumerate(n.get("select_list", ()), 1)):
        placed = str(place) in places or (places and item["type"] == "STAR")
        names |= _referred(item) if placed or item["alias"].casefold() in names else set()
    return names


def _notes(table: Table, nodes: list[dict[str, Any]]) -> Iterator[str]:
    """What bears on a query's result. It may not use a doubtful column, though `*` may show one."""
    used = _referred(nodes[-1]) | {c.casefold() for n in nodes for c in n.get("using_columns", ())}
    measured, starred = _measured(nodes), "*" in _referred([n.get("select_list") for n in nodes])
    for column in map(settle, table.columns):
        if (key := column.name.casefold()) in used or starred:
            if column.doubt and (measured & {key, "*"} or (column.ambiguous and key in used)):
                raise ToolError(column.doubt, "arguments")
            notes = (f"{table.name}: {column.name} {note}" for note in column.notes)
            yield from [column.doubt] if column.ambiguous else notes
        elif column.kind is str and any(n.get("function_name") in ("sum", "avg") for n in nodes):
            units = sorted(set(filter(None, column.values)))
            if len(units) > 1 and all(is_currency(unit.upper()) for unit in units):
                yield f"{table.name} has rows in {', '.join(units)}. Add up by {column.name}."
    yield from table.notes


def _create(connection: Any, path: tuple[str, ...], table: Table) -> None:
    if len(path) > 1:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(path[0])}")
    selected = ", ".join(
        f"unnest(?::JSON::VARCHAR[])::{_type(column)} AS {quoted(column.name)}"
        for column in table.columns
    )
    values = [json.dumps(column.values, default=str) for column in table.columns]
    connection.execute(f"CREATE TABLE {'.'.join(map(quoted, path))} AS SELECT {selected}", values)


def _type(column: Column) -> str:
    """A column's SQL type: exact wherever the figures allow it, so that cents add up."""
    values = set(filter(None, column.values))
    if column.kind is datetime:
        return "TIMESTAMP" if any(value.time() != time() for value in values) else "DATE"
    if column.kind is str:
        return "VARCHAR" if values else '"NULL"'
    places = max((-value.normalize().as_tuple().exponent for value in values), default=0)
    if places > 9 or any(abs(value) >= 10**18 for value in values):
        return "DOUBLE"
    return f"DECIMAL(38, {places})" if places > 0 else "BIGINT"
