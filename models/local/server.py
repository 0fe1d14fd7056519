"""The child process: reads one line of orders, reports one line, and serves until stdin closes."""

import json
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from surestep.models.faults import one_line
from surestep.models.local import WINDOW, cores


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    orders = json.loads(sys.stdin.readline())
    parent = threading.Thread(target=_end_with_parent, args=[os.dup(0)], daemon=True)
    # On Windows, a read that waits on standard input would hold up the loading of libraries.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    parent.start()
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        from surestep.models.local.weights import find_weights

        server = _start(*find_weights(orders["source"]), orders["key"])
    except Exception as error:
        print(json.dumps({"error": one_line(str(error))}), file=report, flush=True)
        os._exit(1)
    # Ctrl-C stops a download, but from here on it is meant for the parent's run alone.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    print(json.dumps({"url": f"{server.listening_address}/v1"}), file=report, flush=True)
    parent.join()


def _end_with_parent(pipe: int) -> None:
    """Exits when the pipe closes, which it does however the parent ends."""
    os.read(pipe, 1)
    os._exit(0)


def _start(weights: Path, template: str, key: str) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path, params.model_alias = str(weights), {weights.stem}
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.offline, params.ui, params.use_jinja, params.verbosity = True, False, True, 1
    params.n_ctx, params.n_parallel = WINDOW, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = cores()
    params.chat_template, params.warmup = template, False
    # Prompts that were pushed out, such as the planner's, wait here and are not read again.
    params.cache_ram_mib = 2048
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            log.seek(0)
            why = log.readline().decode(errors="replace") or error
            raise RuntimeError(f"llama.cpp cannot load {weights}: {why}") from None


if __name__ == "__main__":
    main()
