"""Queries on a user's database. The database enforces the limits; the SQL text is never judged."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin.databases.postgres import Postgres
from surestep.tools.builtin.databases.sqlite import SQLite
from surestep.tools.builtin.rows import shown
from surestep.tools.contract import Tool, tool

_DESCRIBED_CHARS = 1500


def database_tools(
    url: str,
    tables: Iterable[str] | None = None,
    *,
    name: str = "query_database",
    seconds: float = 10,
) -> list[Tool]:
    """A tool that reads `tables`, or all that it can, from a SQLite or Postgres database."""
    allowed = None if tables is None else [tables] if isinstance(tables, str) else list(tables)
    database = _open(url, allowed, seconds)
    try:
        columns = database.columns()
    except ToolError as error:
        raise UsageError(str(error)) from None

    def query(sql: str) -> Any:
        return shown(*database.query(sql))

    listing = "; ".join(f"{table}({', '.join(names)})" for table, names in columns.items())
    if len(listing) > _DESCRIBED_CHARS:
        listing = f"{', '.join(columns)}. For a table's columns: SELECT * FROM it LIMIT 1"
    description = f"Read the {type(database).__name__} database with one SELECT. Tables: {listing}."
    made = tool(
        query,
        effect="read",
        name=name,
        description=description,
        group="database",
        returns="derived",
        sends=False,
        timeout=seconds + 10,
    )
    return [made]


def _open(url: str, allowed: list[str] | None, seconds: float) -> SQLite | Postgres:
    usage = "The database to query needs a URL such as sqlite:///shop.db or postgresql://..."
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise UsageError(usage) from None
    if parsed.get_backend_name() == "sqlite" and parsed.database:
        return SQLite(parsed.database, allowed, seconds)
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return Postgres(f"postgresql://{url.partition('://')[2]}", allowed, seconds)
    raise UsageError(usage)
