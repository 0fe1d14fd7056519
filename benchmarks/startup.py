"""How long `surestep --help` takes, beside an empty Python process. The target is 0.3 s."""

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
        times = [seconds(command) for _ in range(21)]
        print(f"{name}: median {statistics.median(times):.3f} s, least {min(times):.3f} s")
