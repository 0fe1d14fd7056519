"""`schedule`: cron jobs on a running server. They belong to the holder of the token."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from surestep.cli import options as o
from surestep.state.errors import SurestepError, UsageError

app = typer.Typer(no_args_is_help=True, help="Add, list and remove a server's cron jobs.")
_LOCAL = "http://127.0.0.1:2026"
_MOST = 1000
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help=f"By default SURESTEP_URL, or {_LOCAL}."),
]


@app.command()
def add(
    cron: Annotated[str, typer.Argument(metavar="CRON", help='Such as "0 9 * * mon-fri".')],
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="Text, or a workflow's JSON.")],
    zone: Annotated[
        str, typer.Option("--timezone", "-z", metavar="ZONE", help="Such as Asia/Shanghai.")
    ] = "UTC",
    agent: Annotated[
        str | None, typer.Option("--agent", "-a", metavar="NAME", help="If it has several.")
    ] = None,
    url: Url = None,
    as_json: o.Json = False,
) -> None:
    """Run a goal at each tick, on a thread of its own."""
    from surestep.state.goal import Goal

    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise UsageError(f"There is no time zone {zone}. Write one like Europe/Paris.") from None
    task = Goal.parse(goal).task
    with _server(url) as http:
        names = sorted({each["graph_id"] for each in http.post("/assistants/search", json={})})
        if agent not in names and (agent or len(names) > 1):
            raise UsageError(f"Name an agent with --agent: {', '.join(names)}.")
        name = agent or names[0]
        job = {"assistant_id": name, "schedule": cron, "timezone": zone, "input": {"goal": task}}
        _show([http.post("/runs/crons", json=job | {"metadata": {"agent": name}})], as_json)


@app.command("list")
def list_jobs(url: Url = None, as_json: o.Json = False) -> None:
    """Show each job, and when it runs next."""
    with _server(url) as http:
        _show(http.post("/runs/crons/search", json={"limit": _MOST}), as_json)


@app.command()
def remove(id: Annotated[str, typer.Argument(metavar="ID")], url: Url = None) -> None:
    """Remove a job. The runs that it has started stay."""
    from urllib.parse import quote

    with _server(url) as http:
        http.delete(f"/runs/crons/{quote(id, safe='')}")
    print("Removed.")


@contextmanager
def _server(url: str | None) -> Iterator[Any]:
    import httpx
    from langgraph_sdk import get_sync_client
    from langgraph_sdk.errors import APIStatusError

    from surestep.cli.locating import export_dotenv

    export_dotenv()
    url = url or os.environ.get("SURESTEP_URL") or _LOCAL
    token = os.environ.get("SURESTEP_TOKEN", "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise UsageError("Set SURESTEP_TOKEN to your token for the server.")
    try:
        with get_sync_client(url=url, api_key=token, timeout=30) as client:
            yield client.http
    except APIStatusError as error:
        kind = UsageError if error.status_code < 500 else SurestepError
        why = "it does not know this token." if error.status_code == 401 else error
        raise kind(f"The server refused: {why}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SurestepError(f"Cannot reach the server at {url}: {error}") from None


def _show(jobs: list[dict[str, Any]], as_json: bool) -> None:
    from surestep.cli.terminal import console, line, print_json

    if as_json:
        print_json(jobs)
        return
    if not jobs:
        print("There are no jobs.")
    for job in jobs:
        zone, given = job["payload"].get("timezone") or "UTC", job["payload"].get("input") or {}
        due = datetime.fromisoformat(job["next_run_date"]).astimezone(ZoneInfo(zone))
        when = f"next {due:%a %Y-%m-%d %H:%M} {zone}" if job["enabled"] else "off"
        agent = job["metadata"].get("agent", job["assistant_id"])
        console().print(line(f"{job['cron_id']}  {job['schedule']}  {when}"))
        console().print("  ", line(f"{agent}: {given.get('goal', given)}"), sep="")
