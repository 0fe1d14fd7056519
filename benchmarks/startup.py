"""How long `surestep --help` takes, beside an empty Python process. The target is 0.3 s."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

COMMANDS = {
    "surestep --help": [Path(sys.executable).with_name("surestep"), "--help"],
    "python -c pass": [sys.executable, "-c", "pass"],
}


def seconds(command: list[str | Path]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    for name, command in COMMANDS.items():
        before = sum(os.times()[2:4])
        times = [seconds(command) for _ in range(21)]
        cpu = (sum(os.times()[2:4]) - before) / len(times)
        print(f"{name}: median {statistics.median(times):.2f} s, CPU {cpu:.2f} s")
