"""`serve`: the agents of `langgraph.json`, on Postgres and Redis."""

import os
import sys
from typing import Annotated

import typer

from surestep.state.errors import UsageError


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
    if sys.version_info < (3, 12):
        raise UsageError("The server needs Python 3.12 or later, and the `server` extra.")
    _serve(host, port)


def _serve(host: str, port: int) -> None:
    os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"  # Read when LangGraph is imported.
    from surestep.cli.locating import export_dotenv
    from surestep.cli.terminal import console, line
    from surestep.tools.extras import require

    require("server", "aegra_api", "psycopg", "standardwebhooks")
    from surestep.server import launch

    export_dotenv()
    launch.serve(host, port, lambda text: console(stderr=True).print(line(text)))
