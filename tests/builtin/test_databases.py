import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin import database_tools

SHOP = """
    CREATE TABLE orders (id text, total numeric);
    CREATE TABLE staff (id text, password text);
    CREATE VIEW logins AS SELECT * FROM staff;
    INSERT INTO orders VALUES ('A%1', 10.5), ('B', 2);
    INSERT INTO staff VALUES ('li', 'hunter2');
"""


@pytest.fixture(scope="module")
def server():
    """A server of its own, since these tests make roles."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres is not installed")
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *args):
            command = [Path(found).with_name(program), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder).chmod(0o777)
        run("initdb", "--no-sync", "-A", "trust", "-U", "admin")
        run("pg_ctl", "-o", f"-k {folder} -h '' -F", "-l", "log", "start")
        try:
            url = f"postgresql://{{}}@/postgres?host={folder}"
            with psycopg.connect(url.format("admin"), autocommit=True) as admin:
                admin.execute(f"{SHOP} CREATE ROLE clerk LOGIN; GRANT ALL ON orders TO clerk")
                yield url, admin
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    if request.param == "postgres":
        return request.getfixturevalue("server")[0].format("clerk")
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript(SHOP)
    return "sqlite:///shop.db"


def test_allowed_tables_are_described_and_can_be_read(url):
    (query,) = database_tools(url, ["orders"])
    assert query.description.endswith("Tables: orders(id, total).")
    sql = "WITH a AS (SELECT * FROM orders WHERE id LIKE 'A%') SELECT id, total, id FROM a;"
    assert query(sql) == {"rows": [{"id": "A%1", "total": 10.5, "id_2": "A%1"}]}


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT * INTO copy FROM orders",
        "ATTACH 'made.db' AS other",
        "VACUUM INTO 'made.db'",
        "SELECT * FROM staff",
        "SELECT * FROM logins",
        "WITH orders AS (SELECT * FROM staff) SELECT * FROM orders",
        "SELECT 1 FROM (SELECT 'hunter2' AS password) guess JOIN staff USING (password)",
        "SELECT query_to_xml('SELECT * FROM staff', true, true, '')",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM pragma_table_info('staff')",
    ],
)
def test_nothing_is_written_and_no_other_table_is_read(url, sql):
    (query,) = database_tools(url, ["orders"])
    with pytest.raises(ToolError):
        query(sql)
    assert query("SELECT count(*) AS n FROM orders") == {"rows": [{"n": 2}]}
    assert not Path("made.db").exists()


@pytest.fixture
def library():
    with closing(sqlite3.connect("library.db")) as connection:
        connection.executescript("""
            CREATE VIRTUAL TABLE notes USING fts5(body);
            CREATE VIRTUAL TABLE old USING fts4(body);
            CREATE VIRTUAL TABLE spots USING rtree(id, west, east);
            CREATE VIEW broken AS SELECT * FROM gone;
            INSERT INTO notes VALUES ('late parcel'), ('broken lamp');
            INSERT INTO old VALUES ('lost parcel');
            INSERT INTO spots VALUES (1, 0, 2), (2, 5, 7);
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master
            VALUES ('table', 'near', 'near', 0, 'CREATE VIRTUAL TABLE near USING vec0(v)');
        """)
    return "sqlite:///library.db"


@pytest.mark.parametrize("tables", [None, ["notes", "old", "spots"]])
def test_full_text_and_r_tree_tables_are_read_like_any_other(library, tables):
    (query,) = database_tools(library, tables)
    assert query.description.endswith("Tables: notes(body); old(body); spots(id, west, east).")
    for sql, value in {
        "SELECT body AS v FROM notes('lamp') ORDER BY rank": "broken lamp",
        "SELECT body AS v FROM old WHERE old MATCH 'parcel'": "lost parcel",
        "SELECT spots.id AS v FROM spots, json_each('[6]') WHERE value BETWEEN west AND east": 2,
    }.items():
        assert query(sql) == {"rows": [{"v": value}]}
    for sql in ("DELETE FROM spots", "INSERT INTO notes(notes) VALUES ('rebuild')"):
        with pytest.raises(ToolError, match="only be read"):
            query(sql)


@pytest.mark.parametrize("table", ["old", "old_content", "notes_content", "spots", "dbstat"])
def test_an_allowed_virtual_table_opens_no_other(library, table):
    (query,) = database_tools(library, ["notes"])
    with pytest.raises(ToolError, match=r"not allowed|no such table"):
        query(f"SELECT 1 FROM notes, {table}")


def test_a_query_is_limited_in_time_and_in_rows(url):
    (query,) = database_tools(url, seconds=0.5)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert len(query(endless.format("i"))["rows"]) == 200
    with pytest.raises(ToolError, match=r"took over|timeout"):
        query(endless.format("max(i)"))


def test_a_table_that_does_not_exist_is_a_usage_error(url):
    with pytest.raises(UsageError, match="order_s"):
        database_tools(url, ["order_s"])


def test_a_postgres_role_that_can_do_more_than_is_allowed_is_refused(server):
    url, admin = server
    with pytest.raises(UsageError, match="powers over the server"):
        database_tools(url.format("admin"))
    admin.execute("CREATE ROLE temp LOGIN NOINHERIT; GRANT SELECT ON orders TO temp")
    (query,) = database_tools(url.format("temp"), ["orders"])
    admin.execute("CREATE ROLE hr; GRANT SELECT (password) ON staff TO hr; GRANT hr TO temp")
    with pytest.raises(ToolError, match="can also read staff"):
        query("SELECT 1")


@pytest.mark.parametrize("bad", ["sqlite:///missing.db", "mysql://u:hunter2@/db", "shop.db"])
def test_an_unusable_url_is_a_usage_error_and_creates_nothing(bad):
    with pytest.raises(UsageError) as refusal:
        database_tools(bad)
    assert "hunter2" not in str(refusal.value)
    assert not list(Path().iterdir())
