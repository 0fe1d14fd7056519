"""The `console`, `dev` and `serve` commands."""

import json
import os
import subprocess
import sys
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

_DEFAULTS = {
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    # The server's own default lets any page in the developer's browser read and approve.
    "CORS_ALLOW_ORIGINS": "https://smith.langchain.com,https://eu.smith.langchain.com",
}
_ENTRY = "from surestep.runtime.sources import load\n\ngraph = load({source!r}).graph\n"


def console(
    agent: o.AgentArgument = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. 0 takes a free one.")
    ] = 8460,
    by: o.By = None,
    roles: o.ApproverRoles = None,
    home: o.Home = None,
) -> None:
    """Serve the inbox, runs, memory and metrics to a browser."""
    from surestep.tools.extras import require

    require("console", "starlette", "uvicorn", "standardwebhooks")
    from surestep.cli import asking, locating, terminal
    from surestep.runtime import sources
    from surestep.runtime.control import valid_name, valid_roles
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

    serve(
        agents,
        database,
        load,
        valid_name(asking.decider(by), "--by"),
        valid_roles(roles or ()),
        port,
        ready,
    )


def _loader(database: "Database", home: Path | None) -> Callable[[str], "Runner"]:
    """A function that loads the agent at a source. One that fails waits for its file to change."""
    from surestep.cli import locating
    from surestep.runtime.sources import file_of

    loading = threading.Lock()

    runners: dict[str, Runner] = {}

    @cache
    def tried(source: str, changed: float) -> "Runner | str":
        try:
            return locating.agent_on(database, source, home)
        except UsageError as error:
            return str(error)

    def load(source: str) -> "Runner":
        file = Path(file_of(source))
        with loading:
            changed = file.stat().st_mtime if file.is_file() else 0
            found = runners.get(source) or tried(source, changed)
            if isinstance(found, str):
                raise UsageError(found)
            return runners.setdefault(source, found)

    return load


def dev(
    agent: o.AgentArgument = None,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="On 127.0.0.1.")] = 2024,
    browser: Annotated[bool, typer.Option(help="Open Studio.")] = True,
    reload: Annotated[bool, typer.Option(help="Restart when code changes.")] = True,
    home: o.Home = None,
) -> None:
    """Serve agents to LangGraph Studio, for development."""
    from surestep.cli.locating import load_agent
    from surestep.runtime.sources import CONFIG, configured
    from surestep.tools.extras import require

    require("studio", "langgraph_cli", "langgraph_api")
    if agent:
        runner = load_agent(agent, home)
        config = _write_config(runner.name, runner.setup.source, runner.setup.database.home)
    elif configured():
        config = CONFIG
    else:
        raise UsageError(f"There is no {CONFIG} here. Name an agent: surestep dev file.py:name")
    arguments = ["dev", "--config", str(config), "--port", str(port)]
    arguments += ["--no-browser"] * (not browser) + ["--no-reload"] * (not reload)
    environment = _DEFAULTS | dict(os.environ) | ({"SURESTEP_HOME": str(home)} if home else {})
    command = [sys.executable, "-P", "-m", "langgraph_cli", *arguments]
    if sys.platform == "win32":  # Its `exec` would return to the shell at once.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


def _write_config(name: str, source: str, home: Path) -> Path:
    """Writes what the server needs for one agent: a file with its graph, and a configuration."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    entry, config = home / "studio_entry.py", home / "studio.json"
    entry.write_text(_ENTRY.format(source=source), encoding="utf-8")
    config.write_text(json.dumps({"dependencies": ["."], "graphs": {name: f"{entry}:graph"}}))
    return config


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Use 0.0.0.0 to let other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="To listen on.")] = 2026,
) -> None:
    """Serve the agents of langgraph.json. Start more instances for more workers.

    It needs SURESTEP_TOKENS (name:token or name:token:approve, with commas between),
    SURESTEP_DATABASE_URL (Postgres) and SURESTEP_REDIS_URL.
    """
    if sys.platform == "win32":  # Psycopg's async connections fail on its event loop.
        raise UsageError("The server does not run on Windows. Use WSL or the Docker image.")
    if sys.version_info < (3, 12):
        raise UsageError("The server needs Python 3.12 or later, and the `server` extra.")
    _serve(host, port)


def _serve(host: str, port: int) -> None:
    os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"  # Read when LangGraph is imported.
    from surestep.cli import terminal
    from surestep.cli.locating import export_dotenv
    from surestep.tools.extras import require

    require("server", "aegra_api", "psycopg", "standardwebhooks")
    from surestep.server import launch

    export_dotenv()
    launch.serve(host, port, lambda text: terminal.console(stderr=True).print(terminal.line(text)))
