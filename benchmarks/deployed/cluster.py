"""Postgres, Redis, Chroma and instances of `surestep serve`, each a process of its own."""

import base64
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import databases
import httpx
from endpoint import Endpoint, Say
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient
from waiting import until

from surestep import call
from surestep.state.settings import Settings
from surestep.storage.database import Database

PROGRAMS = Path(__file__).parents[2] / "build/server/bin"
PROJECT = Path(__file__).with_name("project")
MISSING = "The server is not installed. Run `make server`."
ROLES = {
    **dict.fromkeys(("li", "zhao", "flood", "echo", "mara"), ""),
    **dict.fromkeys(("wang", "陈"), "approve"),
    "billing": "billing",
    "osei": "approve+billing",
    **{f"li@{tenant}": f":{tenant}" for tenant in ("ritz.fr", "savoy")},
    **{f"wang@{tenant}": f"approve:{tenant}" for tenant in ("ritz.fr", "savoy")},
}
_TOOLS = ("refund", "ship", "forward", "flag")


def model(request: dict[str, Any], latency: float) -> Say:
    """Plans, looks the order up, does what the user's first word says, and answers."""
    messages = request["messages"]
    said = next(m["content"] for m in messages if m["role"] == "user")
    said = said.rpartition("End of memory.")[2]
    tool = next((name for name in _TOOLS if name.title() in said), None)
    if not request.get("tools") and "response_format" in request:
        steps = [{"tool": "get_order", "needs": []}, {"tool": tool, "needs": [1]}]
        is_plan = "steps" in str(request["response_format"])
        verdict = {"steps": steps if tool else []} if is_plan else {"tools": [tool] * bool(tool)}
        return Say(str(verdict).replace("'", '"'), delay=latency)
    orders = list(dict.fromkeys(re.findall(r"A-\d+", said)))
    turns = sum(m["role"] == "assistant" for m in messages)
    if said.startswith("I prefer") and request.get("tools") and not turns:
        return Say(calls=[call("remember", quote=said, answer="Noted.")], delay=latency)
    if not (tool and orders and request.get("tools")) or turns > 1:
        return Say("That is all.", delay=latency)
    email = {"email": found[0]} if (found := re.search(r"\w+@[\w.]+", said)) else {}
    calls = [call(tool, order_id=each, **email) for each in orders]
    return Say(calls=calls if turns else [call("get_order", order_id=orders[0])], delay=latency)


class Cluster(ExitStack):
    def __init__(
        self,
        instances: int = 2,
        latency: float = 0,
        pooled: bool = False,
        project: Path = PROJECT,
        **settings: str,
    ) -> None:
        """With `pooled`, the first instance reaches Postgres through PgBouncer."""
        super().__init__()
        self._pooled, self._project = pooled, project
        self.tokens = {name: secrets.token_hex(16) for name in ROLES}
        self.secret = base64.b64encode(secrets.token_bytes(32)).decode()
        self.ports = [_free_port() for _ in range(instances)]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        self.instances: dict[int, subprocess.Popen[bytes]] = {}
        self.latency, self._settings = latency, settings
        self._clients: dict[tuple[str, int], SyncLangGraphClient] = {}

    def __enter__(self) -> "Cluster":
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self) -> None:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        shutil.copytree(self._project, self.folder, dirs_exist_ok=True)
        self.log, self.redis_url = self.folder / "log.txt", f"unix://{self.folder}/redis.sock"
        self.postgres = self.enter_context(databases.postgres_server())
        self._routes = [self.postgres] * len(self.ports)
        if self._pooled:
            self._routes[0] = self.enter_context(databases.pgbouncer(self.postgres, 20))
        self.endpoint = self.enter_context(Endpoint(lambda body: model(body, self.latency)))
        self.database = Database(Settings(database_url=self.postgres))
        self.callback(self.database.close)
        self.chroma_port = _free_port()
        people = (f"{n.partition('@')[0]}:{self.tokens[n]}:{roles}" for n, roles in ROLES.items())
        self.env = self.endpoint.env | {
            "PATH": os.environ["PATH"],
            "SURESTEP_DATABASE_URL": self.postgres,
            "SURESTEP_REDIS_URL": self.redis_url,
            "SURESTEP_CHROMA_URL": f"http://127.0.0.1:{self.chroma_port}",
            "SURESTEP_EMBEDDING_MODEL": "none",
            "SURESTEP_TOKENS": ",".join(people),
            "SURESTEP_WEBHOOK_SECRET": self.secret,
            **self._settings,
        }
        self._spawn("chroma", "run", "--host", "127.0.0.1", "--port", str(self.chroma_port))
        self._start_redis()
        self.revive()
        until(lambda: _answers(f"{self.env['SURESTEP_CHROMA_URL']}/api/v2/heartbeat"), 120)

    def revive(self) -> None:
        """Start each instance that is not running."""
        for number, port in enumerate(self.ports):
            if number not in self.instances or self.instances[number].poll() is not None:
                self.instances[number] = self._spawn(
                    "surestep",
                    "serve",
                    f"--port={port}",
                    SURESTEP_DATABASE_URL=self._routes[number],
                )
        for url, process in zip(self.urls, self.instances.values(), strict=True):
            until(lambda u=url, p=process: p.poll() is not None or _answers(f"{u}/ready"), 240)
            assert process.poll() is None, self.log.read_text()[-4000:]

    @contextmanager
    def down(self, service: str) -> Iterator[None]:
        """Ends `postgres` or `redis` as a crash would. Redis comes back with nothing in it."""
        if service == "postgres":
            with databases.postgres_down(self.postgres):
                yield
            return
        _end(self._redis)
        try:
            yield
        finally:
            self._start_redis()

    def client(self, name: str, instance: int = 0) -> SyncLangGraphClient:
        if (name, instance) not in self._clients:
            made = get_sync_client(url=self.urls[instance], api_key=self.tokens[name], timeout=120)
            self._clients[name, instance] = self.enter_context(made)
        return self._clients[name, instance]

    def effects(self, order: str) -> list[str]:
        path = self.folder / "effects.txt"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line for line in lines if f" {order} " in line]

    def _start_redis(self) -> None:
        path = self.redis_url.removeprefix("unix://")
        Path(path).unlink(missing_ok=True)
        self._redis = self._spawn("redis-server", "--port", "0", "--unixsocket", path, "--save", "")
        until(Path(path).exists)

    def _spawn(self, program: str, *words: str, **env: str) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            command = [PROGRAMS / program, *words]
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.env | env, stdout=log, stderr=log
            )
        self.callback(_end, process)
        return process


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
