"""What one run costs under `surestep serve`, beside `create_agent` on the same server.

Run `make server` first. Each run is a read and a write, with a model that answers at once.
"""

import argparse
import re
import signal
import statistics
import sys
from collections import Counter
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from deployed import trials
from deployed.cluster import MISSING, PROGRAMS, Cluster

SUBJECTS = {"Surestep": "hasty", "Surestep, with memory": "desk", "create_agent": "peer"}
RUNS, ROUNDS = 20, 3
_STATEMENT = re.compile(r"LOG:  (?:statement|execute [^:]*): *(.*(?:\n\t.*)*)")


def play(cluster: Cluster, agent: str) -> None:
    client = cluster.client("li")

    def run(_: int) -> None:
        given = trials.message(f"Ship order {trials.new_order()}")
        *_, last = client.runs.stream(client.threads.create()["thread_id"], agent, input=given)
        assert last.event != "error", last

    trials.each(run, range(RUNS), at_once=4)
    trials.settle(cluster)


def milliseconds(cluster: Cluster, agent: str) -> float:
    """Of the server's own process."""
    server = psutil.Process(cluster.instances[0].pid)
    before = sum(server.cpu_times()[:2])
    play(cluster, agent)
    return (sum(server.cpu_times()[:2]) - before) * 1000 / RUNS


def statements(cluster: Cluster, agent: str) -> list[str]:
    """All that Postgres logs: each row of a batch, and the start and end of each transaction."""
    log = Path(cluster.postgres.rpartition("host=")[2], "log")
    start = log.stat().st_size
    play(cluster, agent)
    found = _STATEMENT.findall(log.read_bytes()[start:].decode())
    return [" ".join(statement.split()) for statement in found]


def log_statements(cluster: Cluster) -> None:
    with cluster.database.open().execution_options(isolation_level="AUTOCOMMIT").connect() as sql:
        sql.exec_driver_sql("ALTER SYSTEM SET log_statement = 'all'")
        sql.exec_driver_sql("SELECT pg_reload_conf()")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="list the statements by kind")
    options = parser.parse_args()
    if not (PROGRAMS / "surestep").exists():
        sys.exit(MISSING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are ended.
    with Cluster(1) as cluster:
        agents = SUBJECTS.values()
        rounds = [{a: milliseconds(cluster, a) for a in agents} for _ in range(1 + ROUNDS)][1:]
        cpu = {agent: statistics.median(each[agent] for each in rounds) for agent in agents}
        log_statements(cluster)
        for name, agent in SUBJECTS.items():
            made, ratio = statements(cluster, agent), cpu[agent] / cpu["peer"]
            print(f"{name}: {cpu[agent]:.0f} ms ({ratio:.2f}), {len(made) / RUNS:.0f} statements")
            kinds = Counter(statement[:90] for statement in made if options.show)
            for statement, count in kinds.most_common(25):
                print(f"  {count / RUNS:5.1f} {statement}")


if __name__ == "__main__":
    main()
