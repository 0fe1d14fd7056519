"""A SQLite file, opened read-only."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from surestep.state import limits
from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import SHOWN, quoted

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB ?"


class SQLite:
    def __init__(self, path: str, allowed: list[str] | None, seconds: float) -> None:
        self._path = Path(path).expanduser().resolve()
        self._allowed = allowed
        self._seconds = seconds

    def columns(self) -> dict[str, list[str]]:
        with self._connect() as connection:
            present = [name for (name,) in connection.execute(_TABLES, ["sqlite_*"])]
        tables = present if self._allowed is None else self._allowed
        return {name: self.query(f"SELECT * FROM {quoted(name)} WHERE 0")[0] for name in tables}

    def query(self, sql: str) -> tuple[list[str], list[Any]]:
        with self._connect() as connection:
            owners = dict(connection.execute("SELECT rootpage, tbl_name FROM sqlite_master"))
            connection.set_authorizer(_reads_only)
            if self._allowed is not None:
                self._check(connection.execute(f"EXPLAIN {sql}").fetchall(), owners)
            cursor = connection.execute(sql)
            return [column[0] for column in cursor.description or ()], cursor.fetchmany(SHOWN + 1)

    def _check(self, program: list[Any], owners: dict[int, str]) -> None:
        """Refuses a compiled query that opens another table. The authorizer misses `USING`."""
        allowed = {name.lower() for name in self._allowed or ()}
        if not program or len(program[0]) != 8:
            raise ToolError("Only a SELECT can be run.", "arguments")
        for _, opcode, _, page, *_ in program:
            if opcode == "VOpen":
                raise ToolError("Virtual tables are not allowed.", "permission")
            table = owners.get(page, "sqlite_master")
            if opcode in ("OpenRead", "ReopenIdx") and table.lower() not in allowed:
                raise ToolError(f"The table {table} is not allowed.", "permission")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        deadline = time.monotonic() + self._seconds
        if not self._path.is_file():
            raise ToolError(f"There is no database at {self._path}.")
        try:
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.RESULT_CHARS)
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
                connection.execute("BEGIN")
                yield connection
        except sqlite3.Error as error:
            match getattr(error, "sqlite_errorname", ""):
                case "SQLITE_INTERRUPT":
                    raise ToolError(f"The query took over {self._seconds:g} s.") from None
                case "SQLITE_AUTH" | "SQLITE_READONLY":
                    raise ToolError("The database can only be read.", "permission") from None
                case "SQLITE_BUSY":
                    raise ToolError("The database is locked.", "transient") from None
            raise ToolError(f"SQLite: {error}", "arguments") from None


def _reads_only(action: int, table: str | None, *_: str | None) -> int:
    # SQLite reports setting up a function such as json_each as an update of its own catalogue.
    setup = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or setup else sqlite3.SQLITE_DENY
