"""Throwaway databases for tests and benchmarks: SQLite files, and a real Postgres server."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

KINDS = ("sqlite", "postgres")
MISSING = "Postgres is not installed. Run `make postgres`."
_NOBODY = 65534


def postgres_programs() -> Path | None:
    """The folder with `initdb`: on the PATH, where Debian puts it, or from `make postgres`."""
    folders = [*Path("/usr/lib/postgresql").glob("*/bin"), Path(sys.prefix, "postgres/bin")]
    folders.append(Path(__file__).parents[1] / "build/server/bin")
    search = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
    found = shutil.which("initdb", path=search)
    return Path(found).resolve().parent if found else None


@contextmanager
def postgres_server() -> Iterator[str]:
    """Runs a server on a socket in a private folder. Gives the URL of its `postgres` database."""
    if postgres_programs() is None:
        sys.exit(MISSING)
    # Not under TMPDIR: a socket's path must be short, and open to the server's user.
    with tempfile.TemporaryDirectory(prefix="surestep-postgres-", dir="/tmp") as folder:
        if os.geteuid() == 0:
            os.chown(folder, _NOBODY, _NOBODY)
        first = ("--username=postgres", "--auth=trust", "--no-sync", "--locale=C", "-EUTF8")
        _run(folder, "initdb", *first)
        _start(folder)
        try:
            yield f"postgresql://postgres@/postgres?host={folder}"
        finally:
            _run(folder, "pg_ctl", "stop", "--mode=immediate")


@contextmanager
def postgres_down(url: str) -> Iterator[None]:
    """Ends one of these servers as a crash would, and starts it again afterwards."""
    folder = url.rpartition("host=")[2]
    _run(folder, "pg_ctl", "stop", "--mode=immediate")
    try:
        yield
    finally:
        _start(folder)


@contextmanager
def postgres_database(server: str) -> Iterator[str]:
    """The URL of a new, empty database on that server."""
    name = f"db_{uuid.uuid4().hex}"
    _administer(server, f"CREATE DATABASE {name}")
    try:
        yield server.replace("/postgres?", f"/{name}?")
    finally:
        _administer(server, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def empty_database(kind: str) -> Iterator[str]:
    if kind == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/surestep.db"
    else:
        with postgres_server() as server:
            yield server


def _administer(server: str, statement: str) -> None:
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(statement)


def _start(folder: str) -> None:
    options = f"-k {folder} -c listen_addresses= -c fsync=off -c max_connections=300"
    _run(folder, "pg_ctl", "start", "--log", f"{folder}/log", "--options", options)


def _run(folder: str, program: str, *args: str) -> None:
    user = _NOBODY if os.geteuid() == 0 else None  # Postgres will not run as root.
    command = [f"{postgres_programs()}/{program}", "--pgdata", f"{folder}/data", *args]
    subprocess.run(
        command, user=user, group=user, cwd=folder, check=True, stdout=subprocess.DEVNULL
    )
