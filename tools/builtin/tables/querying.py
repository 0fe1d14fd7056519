"""SQL over tables. DuckDB gets their values, and opens no file or address."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from threading import Timer
from typing import Any

from pydantic_core import from_json, to_json

from surestep.state.errors import ToolError

from ..rows import distinct, quoted
from ..workspace import Sandbox
from .columns import MEASURED, NAMED, STARRED, SUMMED, Column
from .loading import Table, load, stack
from .saving import Sheet
from .spellings import is_currency

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoload_known_extensions": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": 2,
    "lock_configuration": True,
}
_SIZING = r"ORDER_DEFAULT|\w+(SCENDING|THAN\w*|BETWEEN)|(arg_?)?(min|max)(_by)?|sum|avg"
_USAGE = "Give one SELECT, with each file in single quotes: SELECT * FROM 'sales.csv' LIMIT 5"


def run_query(space: Sandbox, sql: str, limit: int, seconds: float) -> Sheet:
    import duckdb

    notes = list[str]()
    with duckdb.connect(config=_SEALED) as db:
        timer = Timer(seconds, db.interrupt)
        try:
            tree = from_json(db.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
            if len(tree.get("statements", ())) != 1:
                raise ToolError(tree.get("error_message", "One SELECT only."), "arguments", _USAGE)
            for path in _table_names(tree):
                table = stack(load(space, [name := ".".join(path)]), sourced="*" in name)
                notes += _notes(table, tree)
                _create(db, path, table)
            timer.start()
            names = distinct(c[0] for c in db.execute(sql).description)
            return Sheet("", names, db.fetchmany(limit), notes)
        except duckdb.InterruptException:
            raise ToolError(f"The query took over {seconds:g} s.") from None
        except duckdb.Error as error:
            why = str(error).partition("\nLINE ")[0].strip()
            raise ToolError(why[:300], "arguments", _USAGE) from None
        finally:
            timer.cancel()


def _nodes(tree: Any) -> list[Any]:
    parts = [tree]
    for part in parts:
        parts += part.values() if type(part) is dict else part if type(part) is list else ()
    return [part for part in parts if type(part) is dict]


def _table_names(tree: Any) -> list[list[str]]:
    """An unquoted `sales.csv` is `csv` in the schema `sales`."""
    defined = {e["key"].lower() for n in _nodes(tree) for e in n.get("cte_map", {}).get("map", ())}
    named = (n["qualified_name"]["path"] for n in _nodes(tree) if n.get("type") == "BASE_TABLE")
    once = {".".join(path).lower(): path for path in named}
    return [once[name] for name in once if name not in defined]


def _referred(part: Any) -> set[str]:
    """The columns that a part names. `*` is any."""
    found = (n for n in _nodes(part) if re.match("COLUMN_REF|STAR|POSIT", n.get("class", "")))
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


def _create(db: Any, path: list[str], table: Table) -> None:
    if path[1:]:
        db.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(path[0])}")
    typed = (f"unnest(?::JSON::VARCHAR[])::{_type(c)} {quoted(c.name)}" for c in table.columns)
    sql = f"CREATE TABLE {'.'.join(map(quoted, path))} AS SELECT {', '.join(typed)}"
    db.execute(sql, [to_json(c.values).decode() for c in table.columns])


def _type(column: Column) -> str:
    values = [*filter(None, column.values)]
    if column.kind is datetime:
        return "TIMESTAMP" if any(v.time() != time() for v in values) else "DATE"
    if column.kind is str:
        return "VARCHAR" if values else '"NULL"'
    size = sum(map(abs, values), Decimal())  # Keeps the most places.
    places = -int(size.as_tuple().exponent)
    exact = f"DECIMAL(38, {places})" if places else "BIGINT"
    return exact if size < 1e18 and places < 10 else "DOUBLE"
