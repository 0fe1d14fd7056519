"""CPU time of each feature through each interface, at a usual size and at ten times that.

Run `make server` first. Each figure is from a new project and database, after a small warm-up.
"""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from deployed.cluster import MISSING, PROGRAMS
from scaled import agents
from scaled.footprint import FOOTPRINTS
from scaled.interfaces import INTERFACES, Interface, Python
from scaled.workloads import WORKLOADS, Workload

WARM_UP = 3


def seconds(interface: type[Interface], workload: Workload, size: int) -> float:
    with interface(workload.agent, size, workload.notified) as via:
        for count in (WARM_UP, size):
            marks = [via.seconds() for _ in workload.steps(via, count)]
    return marks[1] - marks[0]


def footprint(measure: Callable[..., str], size: int) -> str:
    with Python(agents.plain, size) as via:
        return [measure(via.agent, count) for count in (WARM_UP, size)][-1]


def main() -> None:
    names = [interface.__name__.lower() for interface in INTERFACES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows with one of these in their name")
    parser.add_argument("--via", choices=names, nargs="+", default=names)
    parser.add_argument("--size", type=int, help="in place of each row's usual size")
    options = parser.parse_args()
    if "server" in options.via and not (PROGRAMS / "surestep").exists():
        sys.exit(MISSING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are ended.
    for name in ("SURESTEP_DATABASE_URL", "SURESTEP_HOME", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)

    def is_wanted(name: str) -> bool:
        return not options.words or any(word in name for word in options.words)

    chosen = [INTERFACES[names.index(name)] for name in options.via]
    print("| Work |", " | ".join(interface.__name__ for interface in chosen), "|")
    for workload in (each for each in WORKLOADS if is_wanted(each.steps.__name__)):
        usual = options.size or workload.size
        cells = [
            " / ".join(f"{seconds(interface, workload, n):.2f}" for n in (usual, 10 * usual))
            if interface.__name__ in workload.offered
            else ""
            for interface in chosen
        ]
        title = f"{usual:,} {workload.steps.__name__.replace('_', ' ')}"
        print("|", " | ".join([title, *cells]), "|", flush=True)
    for measure, size in FOOTPRINTS.items():
        if Python in chosen and is_wanted(measure.__name__):
            usual = options.size or size
            found = " / ".join(footprint(measure, n) for n in (usual, 10 * usual))
            print(f"{measure.__name__.replace('_', ' ')}, {usual:,}: {found}", flush=True)


if __name__ == "__main__":
    main()
