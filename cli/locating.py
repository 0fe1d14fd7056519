"""Finding the database and the agent, and writing commands that will find them again."""

import gc
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from surestep.cli.terminal import shell_word
from surestep.runtime import sources
from surestep.state.errors import UsageError
from surestep.state.settings import dotenv, load_settings
from surestep.storage import threads
from surestep.storage.database import Database

if TYPE_CHECKING:
    from surestep.runtime.runner import Runner

T = TypeVar("T")


def open_database(home: Path | None, agent: str | None = None) -> Database:
    """The agent's database, or the data folder's. Using it creates it: ask `exists` first."""
    _freeze_libraries()
    return load_agent(agent, home).setup.database if agent else Database(load_settings(home=home))


@cache
def _freeze_libraries() -> None:
    """Spares the collector what is loaded so far. That saves a quarter of a short command."""
    gc.freeze()


def exists(database: Database) -> bool:
    return not database.is_sqlite or Path(database.url.database or "").exists()


def rows(database: Database, query: Callable[..., list[T]], *arguments: Any) -> list[T]:
    return database.read(query, *arguments) if exists(database) else []


def get_thread(database: Database, thread_id: str) -> threads.ThreadRow | None:
    return database.read(threads.get, thread_id) if exists(database) else None


def find_thread(database: Database, thread_id: str) -> threads.ThreadRow:
    if thread := get_thread(database, thread_id):
        return thread
    raise UsageError(
        f"There is no thread {thread_id}{where(database)}. `surestep runs` lists them."
    )


def where(database: Database) -> str:
    return f" in {short(Path(database.url.database or '').parent)}" if database.is_sqlite else ""


def export_dotenv() -> None:
    load_settings()  # It says what is wrong with a file that cannot be read.
    for name, value in dotenv().items():
        os.environ.setdefault(name, value)


def load_agent(source: str | None, home: Path | None, model: str | None = None) -> "Runner":
    """Loads an agent, with `.env` in its environment as under `surestep dev`."""
    _freeze_libraries()
    gc.unfreeze()  # For good: a file that the user's code leaves open must be flushed at exit.
    export_dotenv()
    if home:
        os.environ["SURESTEP_HOME"] = str(home)
    runner = sources.load(source or _default_agent(), model)
    elsewhere = home and runner.setup.database.home != open_database(home).home
    return _moved(runner, open_database(home)) if elsewhere else runner


def _default_agent() -> str:
    """The agent meant when none is named. Beside an `agent.py` it is never the assistant."""
    names = list(sources.configured())
    if not names and Path("agent.py").is_file():
        names = ["agent.py", sources.ASSISTANT]
    if len(names) > 1:
        raise UsageError(f"Name an agent with --agent: {', '.join(names)}.")
    return names[0] if names else sources.ASSISTANT


def agent_of(
    thread_id: str, agent: str | None, home: Path | None, model: str | None = None
) -> "Runner":
    """The agent that last ran a thread, unless another is named."""
    if agent:
        runner = load_agent(agent, home, model)
        find_thread(runner.setup.database, thread_id)
        return runner
    database = open_database(home)
    return agent_on(database, find_thread(database, thread_id).agent, home, model)


def agent_on(
    database: Database, source: str, home: Path | None, model: str | None = None
) -> "Runner":
    """A runner of its own on this database, which no later load changes."""
    runner = load_agent(source or "#", home, model)
    there = runner.setup.database.url == database.url
    return runner.with_setup(runner.setup) if there else _moved(runner, database)


def command(database: Database, source: str, name: str, target: str, *options: str) -> str:
    """A command line that works as printed from this folder. It never holds a password."""
    options = (*options, *_leading_to(database, source))
    words = (*options, "--", target) if target.startswith("-") else (target, *options)
    return " ".join(map(shell_word, (*_program(), name, *words)))


@cache
def _leading_to(database: Database, source: str) -> tuple[str, ...]:
    """The options by which a command finds a database. A list of requests needs them many times."""
    if database.url != Database(load_settings(home=database.home)).url:
        return "--agent", source
    if {database.home, open_database(None).home} != {Path(".surestep").absolute()}:
        return "--home", short(database.home)
    return ()


def _moved(runner: "Runner", database: Database) -> "Runner":
    from surestep.memory.store import Memories

    memory = runner.setup.memory and Memories(database=database, embedder=runner.setup.embedder)
    return runner.with_setup(replace(runner.setup, database=database, memory=memory))


def _program() -> list[str]:
    own = Path(sysconfig.get_path("scripts"), f"surestep{sysconfig.get_config_var('EXE')}")
    found = shutil.which("surestep")
    if found and (not own.exists() or own.samefile(found)):
        return ["surestep"]
    return [short(own)] if own.exists() else [sys.executable, "-m", "surestep.cli"]


def short(path: Path) -> str:
    inside = path.is_relative_to(Path.cwd()) and path != Path.cwd()
    return str(path.relative_to(Path.cwd()) if inside else path)
