"""Postgres, in a read-only transaction, as a role that can read no more than is allowed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from surestep.state.errors import ErrorKind, ToolError
from surestep.tools.builtin.rows import SHOWN
from surestep.tools.extras import require

if TYPE_CHECKING:
    import psycopg

# A query can switch to any role that the user is a member of, so all of those count.
_ROLES = "SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')"
_POWERFUL = f"""
    SELECT rolname FROM ({_ROLES}) r
    WHERE rolsuper OR rolreplication OR rolname ~ '^pg_.*(_server_|signal_backend)'
"""
_READABLE = f"""
    SELECT c.oid, c.oid::regclass::text, array(
        SELECT quote_ident(attname) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            AND has_column_privilege(c.oid, attnum, 'SELECT') ORDER BY attnum
    ), coalesce(pg_partition_root(c.oid)::oid, c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
        AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
        AND NOT EXISTS (
            SELECT FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
        )
        AND EXISTS (SELECT FROM ({_ROLES}) r WHERE has_any_column_privilege(r.oid, c.oid, 'SELECT'))
    ORDER BY 2
"""
_KINDS: dict[str, ErrorKind] = {"42501": "permission", "25006": "permission", "57014": "business"}
_ADVICE = "Connect as a role that has only SELECT, and only on the tables to be read."


class Postgres:
    def __init__(self, url: str, allowed: list[str] | None, seconds: float) -> None:
        require("postgres", "psycopg")
        self._url = url
        self._allowed = allowed
        self._seconds = seconds

    def columns(self) -> dict[str, list[str]]:
        with self._connect() as connection:
            return self._readable(connection)

    def query(self, sql: str) -> tuple[list[str], list[Any]]:
        with self._connect() as connection:
            self._readable(connection)
            # The server accepts one query as a cursor and nothing else, and sends only its start.
            with connection.cursor("query") as cursor:
                rows = cursor.execute(sql.encode()).fetchmany(SHOWN + 1)
                return [column.name for column in cursor.description or ()], rows

    def _readable(self, connection: "psycopg.Connection[Any]") -> dict[str, list[str]]:
        """The tables that the role can read. Refuses one that can do more; grants change."""
        if connection.execute(_POWERFUL).fetchone():
            raise ToolError(f"The role has powers over the server. {_ADVICE}", "permission")
        readable = connection.execute(_READABLE).fetchall()
        if self._allowed is not None:
            wanted = "SELECT to_regclass(name)::oid, name FROM unnest(%s::text[]) name"
            allowed = connection.execute(wanted, [self._allowed]).fetchall()
            oids, found = {oid for oid, _ in allowed}, {row[0] for row in readable}
            if absent := [name for oid, name in allowed if oid not in found]:
                raise ToolError(f"The role can read no table {absent[0]}.", "permission")
            if extra := [name for oid, name, _, root in readable if not {oid, root} & oids]:
                why = f"The role can also read {', '.join(extra[:5])}. {_ADVICE}"
                raise ToolError(why, "permission")
        return {name: columns for _, name, columns, _ in readable}

    @contextmanager
    def _connect(self) -> Iterator["psycopg.Connection[Any]"]:
        import psycopg

        try:
            connection = psycopg.connect(self._url, connect_timeout=5)
        except psycopg.OperationalError as error:
            why = f"Cannot connect to the database: {str(error).splitlines()[0]}"
            raise ToolError(why, "transient") from None
        except psycopg.Error:  # Its message would quote the URL, password included.
            raise ToolError("The database's URL cannot be read.") from None
        try:
            with closing(connection):  # Never commits.
                connection.read_only = True
                limit = "SELECT set_config('statement_timeout', %s, true)"
                connection.execute(limit, [str(int(self._seconds * 1000))])
                yield connection
        except psycopg.Error as error:
            why = error.diag.message_primary or str(error)
            kind = _KINDS.get(error.sqlstate or "", "arguments")
            raise ToolError(f"Postgres: {why}", kind, error.diag.message_hint or "") from None
