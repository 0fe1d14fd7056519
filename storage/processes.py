"""Names for processes, by which a crash can be told from a slow attempt."""

import os
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

UNTRACEABLE = "elsewhere"
"""Stands for work that may go on where it cannot be seen, such as a request that timed out."""


def this_process() -> str:
    return _name(os.getpid())


def is_alive(name: str | None) -> bool | None:
    """Whether the named process still runs, or `None` if that cannot be known from here."""
    if name is None:
        return False
    there, _, rest = name.partition(" ")
    if there != place():
        return None
    pid, born = rest.split()[:2]
    try:
        process = psutil.Process(int(pid))
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        return True if abs(_birth(process) - float(born)) < 1 else None
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return None


def describe(name: str) -> str:
    """A process's name for people."""
    there, pid, *_ = name.split()
    return f"process {pid} on {there.partition('/')[0]}"


@cache
def _name(pid: int) -> str:
    return f"{place()} {pid} {_birth(psutil.Process(pid)):.2f}"


def _birth(process: psutil.Process) -> float:
    """When a process began. Linux dates that from its boot, which moves when the clock is set."""
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


@cache
def place() -> str:
    """Where process ids mean the same: one boot of one host, inside one container."""
    namespace, boot = Path("/proc/self/ns/pid"), Path("/proc/sys/kernel/random/boot_id")
    host = socket.gethostname().replace(" ", "-")
    if boot.exists():
        return f"{host}/{boot.read_text()[:8]}/{namespace.stat().st_ino}"
    with suppress(OSError, RuntimeError):  # Laptops often have the same name.
        return f"{host}/{Path.home().stat().st_ino}"
    return host
