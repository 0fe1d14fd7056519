"""Times the console's endpoints and the commands on a large database.

A few real runs are recorded and then copied in SQL, each copy with an order, a user and a time of
its own. A tenth of them wait for an approval.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import databases
import psutil
from sqlalchemy import Connection, Integer, Table, Text, cast, func, literal, select
from starlette.testclient import TestClient

from surestep import Agent, ScriptedModel, call, tool
from surestep.explain.search import INDEX
from surestep.server.console import Identity, console_app
from surestep.storage import tables
from surestep.storage.database import Database
from surestep.storage.measures import MEASURES

MARK = "7000000"
"""Stands in the recorded runs wherever a copy has its own number."""
SCENES, DAYS, USERS = 10, 28, 500
PEOPLE = {
    "operator": Identity(user="ops", may_approve=True, operator=True),
    "approver": Identity(user="wang", may_approve=True, tenant="acme"),
    "user": Identity(user="user-7", tenant="acme"),
}


@tool(effect="read")
def get_order(order_id: str) -> dict[str, Any]:
    """Look an order up."""
    items = [
        {"sku": f"KT-{n}", "name": name, "price": 29.5} for n, name in enumerate(["Jug", "壶"])
    ]
    address = {"street": "5 Elm Street", "city": "Leeds", "email": "li@example.com"}
    return {"id": order_id, "total": 59, "state": "delivered", "items": items, "to": address}


@tool(effect="read")
def get_policy(topic: str) -> str:
    """Read a page of the shop's terms."""
    return (
        "Goods that arrive damaged are refunded in full within thirty days of delivery, to the "
        "means of payment used. We may ask for a photograph. Postage is repaid when the fault is "
        "ours. Perishable or personalised goods cannot be returned unless they are defective."
    )


@tool(effect="danger")
def refund(order_id: str, amount: float) -> str:
    """Pay an order's money back."""
    return f"Paid {amount} for {order_id}."


def record_scenes(tenant: str | None) -> Agent:
    """The first waits, the second is rejected, and the others are approved."""
    for scene in range(SCENES):
        order = f"A-{scene}{MARK}"
        looks = call("get_order", order_id=order), call("get_policy", topic="damage")
        answer = f"I am sorry about the jug. The outcome for order {order} is on its way by mail."
        model = ScriptedModel([*looks, call("refund", order_id=order, amount=59), answer])
        agent = Agent(model, [get_order, get_policy, refund], strategy="react", memory=False)
        task = f"The jug of order {order} came cracked, 请给我退款. Call me on 13812345678."
        run = agent.run(task, thread_id=f"t{scene}-{MARK}", tenant=tenant, user="user-0")
        if scene:
            decision = "reject" if scene == 1 else "approve"
            agent.resume(run.thread_id, {run.pending[0].id: decision}, by="wang")
    return agent


def copy_threads(connection: Connection, first: int, last: int, of_all: int) -> None:
    """Add copies `first` to `last` of every recorded thread."""
    numbers = select(literal(first).label("n")).cte(recursive=True)
    numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < last))
    n = numbers.c.n
    own, earlier = cast(n + int(MARK), Text), (of_all - n) * (DAYS * 86_400 / of_all)
    recorded = [f"t{scene}-{MARK}" for scene in range(SCENES)]

    def copied(column: Any, unique: list[str]) -> Any:
        if column.name == "owner":
            return "user-" + cast(n % USERS, Text)
        if column.name in ("at", "updated", "measured", "indexed"):
            return column - earlier
        if column.name == "day":
            return cast(func.floor((column.table.c.at - earlier) / 86_400), Integer)
        if not isinstance(column.type, Text):
            return column
        for token in unique:
            column = func.replace(column, token, literal(token[:8]) + own)
        return func.replace(column, MARK, own)

    for thread in recorded:
        unique = [*connection.scalars(select(tables.requests.c.id).filter_by(thread_id=thread))]
        unique += connection.scalars(select(tables.ledger.c.key).filter_by(root=thread))
        for table, key in _filed_by_thread():
            rows = select(*(copied(column, unique) for column in table.c))
            rows = rows.select_from(numbers.join(table, table.c[key] == thread))
            connection.execute(table.insert().from_select(list(table.c), rows))


def _filed_by_thread() -> Iterator[tuple[Table, str]]:
    yield from ((tables.threads, "id"), (tables.ledger, "root"))
    yield from (
        (each, "thread_id") for each in tables.metadata.sorted_tables if "thread_id" in each.c
    )


def build(runs: int, tenant: str | None = "acme") -> Agent:
    agent, copies = record_scenes(tenant), runs // SCENES - 1
    database = agent.setup.database
    for index in (INDEX, MEASURES):
        index.catch_up(database)
    for first in range(1, copies + 1, 100):
        database.write(copy_threads, first, min(first + 99, copies), copies)
    if not database.is_sqlite:
        with database.open().connect().execution_options(isolation_level="AUTOCOMMIT") as open:
            open.exec_driver_sql("VACUUM ANALYZE")  # As autovacuum would have, over the weeks.
    return agent


class Cost(NamedTuple):
    """In milliseconds. The CPU time is of this process, its commands and the database server."""

    cpu: float
    clock: float

    def __str__(self) -> str:
        return f"{self.cpu:6,.0f} ms CPU {self.clock:6,.0f} ms"


def server_of(database: Database) -> psutil.Process | None:
    if database.is_sqlite:
        return None
    return psutil.Process(database.read(Connection.scalar, select(func.pg_backend_pid()))).parent()


def cpu_seconds(server: psutil.Process | None) -> float:
    """Children that have ended are counted with their parent."""
    total = sum(os.times()[:4])
    for process in [server, *server.children()] if server else []:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def cost_of(work: Callable[[], object], server: psutil.Process | None) -> Cost:
    """The medians of three tries."""

    def once() -> tuple[float, float]:
        spent, began = cpu_seconds(server), time.perf_counter()
        work()
        took = time.perf_counter() - began
        return cpu_seconds(server) - spent, took

    return Cost(*(median(each) * 1000 for each in zip(once(), once(), once(), strict=True)))


def time_endpoints(agent: Agent) -> Iterator[tuple[str, str]]:
    """Each for the one of three people to whom it costs most."""
    server = server_of(agent.setup.database)
    app = console_app({"desk": agent}, lambda request: PEOPLE[request.headers["authorization"]])
    order, day = f"A-0{int(MARK) + 42}", datetime.now(UTC) - timedelta(days=9)
    dates = {"since": day.isoformat(), "until": (day + timedelta(days=1)).isoformat()}
    asked: list[tuple[str, str, dict[str, Any]]] = [
        ("The count on every page", "waiting", {}),
        ("Runs", "runs", {}),
        ("Runs, the last page", "runs", {"page": 10**6}),
        ("Runs, by status and dates", "runs", {"status": "partial failed"} | dates),
        ("Runs, search for one order", "runs", {"words": order}),
        ("Runs, search for words that all have", "runs", {"words": "退款 wang photograph"}),
        ("Runs, unmasked search", "runs", {"words": "13812345678", "unmasked": True}),
        ("A run", "run", {"thread": f"t2-{int(MARK) + 7}"}),
        ("Inbox", "inbox", {}),
        ("Inbox, the last page", "inbox", {"page": 10**6}),
        ("Inbox, search for one order", "inbox", {"words": order}),
        ("Inbox, search for words that all have", "inbox", {"words": "refund photograph"}),
        ("Inbox, decided", "inbox", {"status": "decided"}),
        ("Inbox, decided, search", "inbox", {"status": "decided", "words": "wang"}),
        ("Metrics, 30 days", "metrics", {"days": 30}),
    ]
    with TestClient(app) as client:

        def get(who: str, name: str, query: dict[str, Any]) -> None:
            reply = client.get(f"/api/{name}", params=query, headers={"authorization": who})
            assert reply.is_success and not reply.json().get("behind"), reply.text
            assert who == "user" or reply.json().get("total") != 0, f"{query} found nothing."

        for title, name, query in asked:
            yield title, str(max(cost_of(partial(get, who, name, query), server) for who in PEOPLE))


def time_commands(server: psutil.Process | None) -> Iterator[tuple[str, str]]:
    def run(*words: str) -> None:
        command = [sys.executable, "-m", "surestep.cli", *words]
        subprocess.run(command, check=True, capture_output=True)

    for words in ("pending", "runs", "runs --search A-07000042", "stats"):
        yield f"surestep {words}", str(cost_of(partial(run, *words.split()), server))
    threads = (f"t3-{int(MARK) + n}" for n in range(1, 4))
    written = _bytes_written()
    cost = cost_of(lambda: run("purge", next(threads), "--yes"), server)
    megabytes = (_bytes_written() - written) / 3e6
    yield "surestep purge THREAD", f"{cost}, {megabytes:,.1f} MB written by the command"


def _bytes_written() -> int:
    """On Linux this counts the children that have ended too."""
    return int(psutil.Process().io_counters().write_chars)


def time_catching_up(database: Database) -> Iterator[tuple[str, str]]:
    some = select(tables.threads.c.id).order_by(tables.threads.c.updated).limit(500)
    for title, index in (("Indexing", INDEX), ("Measuring", MEASURES)):
        behind = tables.threads.update().where(tables.threads.c.id.in_(some))
        count = database.write(Connection.execute, behind.values({index.mark: None})).rowcount
        began = time.process_time()
        index.catch_up(database)
        yield f"{title} a thread, once", f"{(time.process_time() - began) / count * 1e3:.1f} ms CPU"


@contextmanager
def empty_database(kind: str) -> Iterator[None]:
    with ExitStack() as stack:
        os.environ["SURESTEP_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.pop("SURESTEP_DATABASE_URL", None)
        if kind == "postgres":
            os.environ["SURESTEP_DATABASE_URL"] = stack.enter_context(databases.postgres_server())
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--database", choices=databases.KINDS, nargs="+", default=databases.KINDS)
    options = parser.parse_args()
    os.environ["SURESTEP_EMBEDDING_MODEL"] = "none"
    for kind in options.database:
        for runs in options.runs:
            with empty_database(kind):
                agent = build(runs)
                print(f"\n{runs:,} runs on {kind}, at a load of {os.getloadavg()[0]:.1f}")
                database = agent.setup.database
                commands = time_commands(server_of(database))
                for timed in (time_endpoints(agent), commands, time_catching_up(database)):
                    for title, result in timed:
                        print(f"  {title:<42}{result}", flush=True)
                database.close()


if __name__ == "__main__":
    main()
