"""A GGUF model served by llama.cpp in a child process, which ends when this one does."""

import importlib.util
import json
import os
import secrets
import subprocess
import sys
import threading
from subprocess import PIPE
from typing import NamedTuple

from surestep.state.errors import ModelError

WINDOW = 8192

_NEEDS = ("xllamacpp", "gguf", "ml_dtypes", "safetensors")


class _Server(NamedTuple):
    process: "subprocess.Popen[str]"
    url: str
    key: str


_servers: dict[str, _Server] = {}
_starting = threading.Lock()


def serve(source: str) -> tuple[str, str]:
    """The base URL and key of this process's server for a model, started if need be. Blocks.

    Args:
        source: A path, `OWNER/REPO[/FILE]` on the Hub, or nothing for the default model.
    """
    with _starting:
        server = _servers.get(source)
        if server is None or server.process.poll() is not None:
            server = _servers[source] = _start(source)
    return server.url, server.key


def cores() -> int:
    """The threads to give llama.cpp: the real cores, which large machines count twice."""
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 2
    return usable if usable <= 4 else max(4, usable // 2)


def _start(source: str) -> _Server:
    if not all(map(importlib.util.find_spec, _NEEDS)):
        raise ModelError(
            'The local model needs the "local" extra: install Surestep again with it, '
            "as in pip install '.[local]' in its folder.",
            "setup",
        )
    key = secrets.token_urlsafe()
    # -P keeps the user's own modules, such as a gguf.py, off the child's path.
    command = [sys.executable, "-P", "-m", "surestep.models.local.server"]
    # Threads that spin while they wait are several times slower once other work shares the cores.
    env = {"OMP_WAIT_POLICY": "passive", **os.environ}
    process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=env)
    assert process.stdin and process.stdout
    print(json.dumps({"source": source, "key": key}), file=process.stdin, flush=True)
    with process.stdout:
        report = json.loads(process.stdout.readline() or "{}")
    if "url" not in report:
        process.stdin.close()
        code = process.wait()
        why = report.get("error") or f"its process ended with code {code}"
        raise ModelError(f"Cannot start the local model: {why}.", "setup")
    return _Server(process, report["url"], key)
