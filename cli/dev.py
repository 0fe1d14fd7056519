"""`dev`: LangGraph's development server, for Studio."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from surestep.cli import options as o
from surestep.state.errors import UsageError

_DEFAULTS = {
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    # The server's own default lets any page in the developer's browser read and approve.
    "CORS_ALLOW_ORIGINS": "https://smith.langchain.com,https://eu.smith.langchain.com",
}
_ENTRY = "from surestep.runtime.sources import load\n\ngraph = load({source!r}).graph\n"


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
    os.execve(
        sys.executable, [sys.executable, "-P", "-m", "langgraph_cli", *arguments], environment
    )


def _write_config(name: str, source: str, home: Path) -> Path:
    """Writes what the server needs for one agent: a file with its graph, and a configuration."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    entry, config = home / "studio_entry.py", home / "studio.json"
    entry.write_text(_ENTRY.format(source=source), encoding="utf-8")
    config.write_text(json.dumps({"dependencies": ["."], "graphs": {name: f"{entry}:graph"}}))
    return config
