"""A SQLite file, opened read-only."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from surestep.state import limits
from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import SHOWN, quoted

log = logging.getLogger("surestep")
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_HOUSEKEEPING = {(sqlite3.SQLITE_UPDATE, "sqlite_master"), (sqlite3.SQLITE_PRAGMA, "data_version")}
"""How SQLite reports setting up a function such as json_each, and what FTS5 asks as it reads."""
_VIRTUAL = "SELECT name FROM sqlite_master WHERE type = 'table' AND NOT rootpage"
_READING_NO_TABLE = {"json_each('0')": "", "json_tree('0')": ""}
_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB ?"


class SQLite:
    def __init__(self, path: str, allowed: list[str] | None, seconds: float) -> None:
        self._path = Path(path).expanduser().resolve()
        self._allowed = allowed
        self._seconds = seconds

    def columns(self) -> dict[str, list[str]]:
        """Those of the allowed tables, or else of all that can be read."""
        if self._allowed is not None:
            return {name: self._columns_of(name) for name in self._allowed}
        with self._connect() as connection:
            present = [name for (name,) in connection.execute(_TABLES, ["sqlite_*"])]
            listed = connection.execute("PRAGMA table_list")
            inner = {name for _, name, kind, *_ in listed if kind == "shadow"}
        found = {}
        for name in (each for each in present if each not in inner):
            try:
                found[name] = self._columns_of(name)
            except ToolError as error:
                if error.kind != "arguments":
                    raise
                log.warning("The table %s cannot be read, and is left out. %s", name, error)
        return found

    def query(self, sql: str) -> tuple[list[str], list[Any]]:
        with self._connect() as connection:
            owners = _owners(connection)
            connection.set_authorizer(_reads_only)
            if self._allowed is not None:
                self._check(connection.execute(f"EXPLAIN {sql}").fetchall(), owners)
            cursor = connection.execute(sql)
            return [column[0] for column in cursor.description or ()], cursor.fetchmany(SHOWN + 1)

    def _columns_of(self, table: str) -> list[str]:
        return self.query(f"SELECT * FROM {quoted(table)} WHERE 0")[0]

    def _check(self, program: list[Any], owners: dict[int | str, str]) -> None:
        """Refuses a compiled query that opens another table. The authorizer misses `USING`."""
        allowed = {name.lower() for name in self._allowed or ()}
        if not program or len(program[0]) != 8:
            raise ToolError("Only a SELECT can be run.", "arguments")
        for _, opcode, _, page, _, handle, *_ in program:
            if opcode not in ("OpenRead", "ReopenIdx", "VOpen"):
                continue
            table = owners.get(handle if opcode == "VOpen" else page, "sqlite_master")
            if table and table.lower() not in allowed:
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


def _owners(connection: sqlite3.Connection) -> dict[int | str, str]:
    """Each table by what a compiled query opens: its page or, if it is virtual, its handle.

    This also sets the virtual ones up, for which R-tree prepares writes that it never runs.
    """
    owners = dict(connection.execute("SELECT rootpage, tbl_name FROM sqlite_master"))
    virtual = {quoted(name): name for (name,) in connection.execute(_VIRTUAL)}
    for source, name in (virtual | _READING_NO_TABLE).items():
        with suppress(sqlite3.OperationalError):  # It needs an extension.
            program = connection.execute(f"EXPLAIN SELECT * FROM {source}")
            owners |= {step[5]: name for step in program if step[1] == "VOpen"}
    return owners


def _reads_only(action: int, subject: str | None, *_: str | None) -> int:
    may = action in _READING or (action, subject) in _HOUSEKEEPING
    return sqlite3.SQLITE_OK if may else sqlite3.SQLITE_DENY
