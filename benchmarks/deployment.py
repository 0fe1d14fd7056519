"""Two instances under kills, races and restarts, and how many runs a second they manage.

Run `make server` first. Each trial raises if a promise is broken.
"""

import argparse
import signal
import sys
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from deployed import trials
from deployed.cluster import MISSING, PROGRAMS, Cluster

LATENCY = 0.2


def load(cluster: Cluster, runs: int) -> None:
    trials.at_once(cluster, 4)
    instances = [psutil.Process(process.pid) for process in cluster.instances.values()]
    before = sum(sum(each.cpu_times()[:2]) for each in instances)
    seconds = trials.at_once(cluster, runs)
    cpu = sum(sum(each.cpu_times()[:2]) for each in instances) - before
    memory = " + ".join(f"{each.memory_info().rss / 1e6:.0f}" for each in instances)
    print(
        f"{runs} runs at once on {len(instances)}: {seconds:.1f} s, {runs / seconds:.1f} a second, "
        f"{cpu / runs * 1000:.0f} ms of the instances' CPU each, {memory} MB, "
        f"machine's load {psutil.getloadavg()[0]:.1f}"
    )


def faults(cluster: Cluster, resumes: int, kills: int) -> None:
    print(f"{resumes} double resumes, decided as:", dict(trials.double_resumes(cluster, resumes)))
    for service in ("postgres", "redis"):
        ended = trials.restart_under_load(cluster, service, 40)
        print(f"Restart of {service}, accepted runs ended as:", dict(ended))
    for _ in range(kills):
        cluster.revive()
        print(f"kill -9 in a write: a doubt after {trials.kill_in_a_write(cluster):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--resumes", type=int, default=50)
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("--only", choices=["load", "faults"])
    options = parser.parse_args()
    if not (PROGRAMS / "surestep").exists():
        sys.exit(MISSING)
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are ended.
    if options.only != "load":
        with Cluster(2, LATENCY) as cluster:
            faults(cluster, options.resumes, options.kills)
    for instances in () if options.only == "faults" else (2, 1):
        with Cluster(instances, LATENCY) as cluster:
            load(cluster, options.runs)


if __name__ == "__main__":
    main()
