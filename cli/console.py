"""The `console` command."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surestep.cli import options as o
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.runtime.runner import Runner
    from surestep.storage.database import Database


def console(
    agent: o.AgentArgument = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. 0 takes a free one.")
    ] = 8460,
    by: o.By = None,
    home: o.Home = None,
) -> None:
    """Serve the inbox, runs, memory and metrics to a browser."""
    from surestep.tools.extras import require

    require("console", "starlette", "uvicorn", "standardwebhooks")
    from surestep.cli import asking, locating, terminal
    from surestep.runtime import sources
    from surestep.runtime.control import valid_name
    from surestep.server.console.local import serve

    database, agents = locating.open_database(home, agent), {}
    load = _loader(database, home)
    for name in [agent] if agent else list(sources.configured()) or [sources.ASSISTANT]:
        try:
            runner = load(name)
        except UsageError as error:
            terminal.complain(f"No run can be started with {name}. {error}", "Warning")
        else:
            agents[runner.name if agent else name] = runner

    def ready(link: str) -> None:
        print(f"The console{locating.where(database)} is at:\n\n  {link}\n", flush=True)
        print("Whoever has this link can approve. Ctrl-C ends it.", flush=True)

    serve(agents, database, load, valid_name(asking.decider(by), "--by"), port, ready)


def _loader(database: "Database", home: Path | None) -> Callable[[str], "Runner"]:
    """A function that loads the agent at a source, and tries each source only once."""
    from surestep.cli import locating

    loading = threading.Lock()

    @cache
    def loaded(source: str) -> "Runner | str":
        try:
            return locating.agent_on(database, source, home)
        except UsageError as error:
            return str(error)

    def load(source: str) -> "Runner":
        with loading:
            found = loaded(source)
        if isinstance(found, str):
            raise UsageError(found)
        return found

    return load
