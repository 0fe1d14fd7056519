"""The `surestep` command in a process of its own, on files or at a real terminal.

Each process is forked from one that has already imported the package, which saves seconds.
"""

import gc
import json
import multiprocessing
import os
import pty
import re
import select
import signal
import sys
import tempfile
import termios
import time
from pathlib import Path
from typing import NamedTuple

import psutil

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["surestep.cli.main", "surestep.cli.live", "surestep.runtime.assistant", "langchain_openai"]
)
_PATIENCE = 90


class Ended(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def surestep(*words, stdin="", **environment):
    """Run the command to its end, with no terminal."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_bytes(os.fsencode(stdin))
        process = _start(words, streams, environment)
        process.join(_PATIENCE)
        process.kill()
        return Ended(process.exitcode, *(path.read_bytes().decode() for path in streams[1:]))


class Terminal:
    """The command at a pseudo-terminal, with a person's eyes and hands."""

    def __init__(self, *words, **environment):
        self._near, self._far = pty.openpty()
        termios.tcsetwinsize(self._near, (30, 100))
        self.raw, self._read_to = b"", 0
        streams = [os.ttyname(self._far)] * 3
        screen = {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30"}
        self.process = _start(words, streams, screen | environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        os.close(self._near)
        os.close(self._far)

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw.decode(errors="ignore"))

    def sees(self, wanted):
        """Wait for text that comes after what was last seen."""
        deadline = time.monotonic() + _PATIENCE
        while (at := self.text.find(wanted, self._read_to)) < 0:
            alive = self.process.is_alive() and time.monotonic() < deadline
            assert self._read() or alive, f"{wanted!r} is not in:\n{self.text}"
        self._read_to = at + len(wanted)
        return self

    def types(self, keys):
        """Readline misses a Ctrl-C that comes between its prompt and its wait."""
        wait_until(lambda: psutil.Process(self.process.pid).status() != psutil.STATUS_RUNNING)
        os.write(self._near, keys.encode())
        return self

    def ends(self):
        wait_until(lambda: not self.process.is_alive() + self._read())
        return self.process.exitcode

    def _read(self):
        if ready := bool(select.select([self._near], [], [], 0.02)[0]):
            self.raw += os.read(self._near, 65536)
        return ready


def _start(words, streams, environment):
    environment = {**os.environ, "SURESTEP_EMBEDDING_MODEL": "none", **environment}
    process = _FORKS.Process(target=_main, args=(words, streams, environment))
    process.start()
    return process


def _main(words, streams, environment):
    from surestep.cli.main import main

    gc.freeze()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    os.environ.clear()
    os.environ.update(environment)
    os.setsid()  # The first terminal that it opens is then its own, and Ctrl-C reaches it.
    for number, (name, path) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
        setattr(sys, name, os.fdopen(number, "w" if number else "r", 1, "utf-8", closefd=False))
    sys.argv = ["surestep", *words]
    main()
