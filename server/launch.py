"""Checks the settings, sets Aegra up for `langgraph.json`, and serves."""

import json
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redis
import uvicorn

from surestep.runtime import sources
from surestep.runtime.runner import Runner
from surestep.server.settings import ServerSettings
from surestep.server.triggers import Triggers
from surestep.state.documents import load_document
from surestep.state.errors import StorageError, UsageError
from surestep.storage.database import Database

served: dict[str, Runner] = {}
"""Aegra takes the graphs from here, so that each file runs once."""
_ENTRY = "from surestep.server.launch import served\n\ngraph = served[{name!r}].graph\n"
_TUNING = {
    "LEASE_DURATION_SECONDS": "10",
    "HEARTBEAT_INTERVAL_SECONDS": "3",
    "REAPER_INTERVAL_SECONDS": "2",
    "STUCK_PENDING_THRESHOLD_SECONDS": "5",
    "POSTGRES_POLL_INTERVAL_SECONDS": "1",
    "BG_JOB_MAX_RETRIES": "10",
    "CRON_POLL_INTERVAL_SECONDS": "1",
    "CRON_CLAIM_DURATION_SECONDS": "15",
    "SQLALCHEMY_POOL_SIZE": "20",
    "SQLALCHEMY_MAX_OVERFLOW": "10",
    "LANGGRAPH_MIN_POOL_SIZE": "2",
    "LANGGRAPH_MAX_POOL_SIZE": "5",
    "REDIS_MAX_CONNECTIONS": "2000",
    "ENV_MODE": "PRODUCTION",
    "LOG_LEVEL": "WARNING",
}
"""Aegra's own settings, which the environment may change."""


def serve(host: str, port: int, say: Callable[[str], None]) -> None:
    settings = ServerSettings.load()
    settings.require_tokens()
    database = Database(settings)
    if database.is_sqlite:
        raise UsageError("The server needs Postgres. Set SURESTEP_DATABASE_URL=postgresql://...")
    _reach(settings)
    database.open()
    config = _load_agents(database)
    triggers = Triggers.load(served, settings)
    if "auth" in config:
        say(f"The auth of {sources.CONFIG} is not used: SURESTEP_TOKENS says who may call.")
    with _listening(host, port) as listener, tempfile.TemporaryDirectory() as folder:
        _set_up_aegra(settings, database, config, Path(folder))
        from surestep.server.app import application
        from surestep.server.service import Service

        app = application(Service(settings, database, served, triggers))
        say(f"Serving {', '.join(served)} on {host}, port {port}.")
        options = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="on",
            timeout_graceful_shutdown=10,
            timeout_keep_alive=75,
        )
        server = uvicorn.Server(options)
        # Uvicorn raises the signal again once it has shut down.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        server.run([listener])
        if not server.started:
            raise StorageError("The server could not start. Its log says why.")


def _reach(settings: ServerSettings) -> None:
    url = settings.redis
    try:
        with redis.Redis.from_url(url, socket_timeout=10) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        raise StorageError(f"Cannot use Redis: {error}") from None


def _load_agents(database: Database) -> dict[str, Any]:
    if not (names := sources.configured()):
        raise UsageError(
            f"There is no {sources.CONFIG} here that names an agent: {sources.EXAMPLE}."
        )
    config: dict[str, Any] = load_document(sources.CONFIG)
    folders = (Path(entry).absolute() for entry in config.get("dependencies", ()))
    sys.path += [str(folder) for folder in folders if folder.is_dir()]
    for name in names:
        served[name] = runner = sources.load(name)
        if runner.setup.database.url != database.url:
            raise UsageError(f"{name} has a database of its own. Leave its database_url out.")
    for runner in served.values():
        vars(runner).pop("graph", None)  # It was wired before the runner knew its source.
    return config


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def _set_up_aegra(
    settings: ServerSettings, database: Database, given: dict[str, Any], folder: Path
) -> None:
    """Aegra reads its environment and its file once, when it is imported."""
    graphs: dict[str, str] = {}
    http: dict[str, Any] = {"cors": {"allow_origins": []}}
    for number, name in enumerate(served):
        (folder / f"graph_{number}.py").write_text(_ENTRY.format(name=name), encoding="utf-8")
        graphs[name] = f"./graph_{number}.py:graph"
    if custom := given.get("http", {}).get("app"):
        http["app"] = str(Path.cwd() / custom) if ".py:" in custom else custom
    config = {"graphs": graphs, "http": http, "auth": {"path": "surestep.server.guard:auth"}}
    (folder / "aegra.json").write_text(json.dumps(config))
    fixed = {
        "AEGRA_CONFIG": str(folder / "aegra.json"),
        "DATABASE_URL": database.url.set(drivername="postgresql").render_as_string(False),
        "REDIS_URL": settings.redis,
        "REDIS_BROKER_ENABLED": "true",
        "WORKER_COUNT": "1",
        "N_JOBS_PER_WORKER": str(settings.runs_at_once),
        "ENABLE_PROMETHEUS_METRICS": "false",
    }
    before = dict(os.environ)
    os.environ.update(_TUNING | before | fixed)
    import aegra_api.settings  # noqa: F401

    # The agents' own tools may read DATABASE_URL or REDIS_URL, and must find their own.
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)
