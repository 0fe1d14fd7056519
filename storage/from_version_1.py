"""The migration from format version 1. Search and metrics catch up later, when they are read."""

from sqlalchemy import Connection, Table, inspect, select, text

from surestep.state.record import Record
from surestep.state.requests import Request
from surestep.storage import journal, requests, seals, tables, threads


def migrate(connection: Connection) -> None:
    tables.metadata.create_all(connection)
    for table in (tables.threads, tables.requests, tables.memories):
        _add_what_is_missing(connection, table)
    _fill_threads(connection)
    _fill_requests(connection)
    if inspect(connection).has_table("surestep_announcements"):
        sent = "SELECT request, '', thread_id, due FROM surestep_announcements"
        into = "surestep_notices (request, target, thread_id, due)"
        connection.execute(text(f"INSERT INTO {into} {sent}"))
        connection.execute(text("DROP TABLE surestep_announcements"))
    seals.seal_what_version_1_purged(connection)


def _add_what_is_missing(connection: Connection, table: Table) -> None:
    present = {column["name"] for column in inspect(connection).get_columns(table.name)}
    for column in table.columns:
        if column.name not in present:
            name = connection.dialect.identifier_preparer.quote(column.name)
            kind = column.type.compile(connection.dialect)
            connection.execute(text(f"ALTER TABLE {table.name} ADD COLUMN {name} {kind}"))
    for index in table.indexes:
        index.create(connection, checkfirst=True)


def _fill_threads(connection: Connection) -> None:
    """Only workers, copies and runs that may be `partial` or `undone` need their journal read."""
    c = tables.journal.c
    connection.execute(tables.threads.update().values(standing=tables.threads.c.status))
    telling = (
        ((c.seq == 0) & c.event.contains('"root":"'))
        | ((c.kind == "finished") & ~c.event.contains('"reason":""'))
        | (c.kind == "write_settled")
    )
    for id in connection.scalars(select(c.thread_id).where(telling).distinct()).all():
        columns = threads.place_and_standing(journal.catch_up(connection, Record(id)))
        connection.execute(tables.threads.update().filter_by(id=id), columns)


def _fill_requests(connection: Connection) -> None:
    for stored in connection.scalars(select(tables.requests.c.request)).all():
        row = requests.row_of(Request.model_validate_json(stored))
        connection.execute(tables.requests.update().filter_by(id=row.pop("id")), row)
