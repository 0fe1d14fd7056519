"""Times the console's endpoints, its pages in Chromium and the commands on a large database.

A few real runs are recorded and then copied in SQL, each copy with an order, a user and a time of
its own. A tenth of them wait for an approval. Then as many requests wait in 25 batches instead.
"""

import argparse
import gc
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from typing import Any, NamedTuple
from urllib.parse import urlencode

import databases
import psutil
import uvicorn
from langgraph.graph import START
from langgraph.types import Send
from playwright.sync_api import Page, sync_playwright
from pydantic import BaseModel
from sqlalchemy import Connection, Integer, Table, Text, cast, func, literal, select
from starlette.applications import Starlette
from starlette.testclient import TestClient

from surestep import Agent, Budget, ScriptedModel, Workflow, call, tool
from surestep.explain.search import INDEX
from surestep.server.console import Identity, console_app
from surestep.state.requests import Decision, Outcome
from surestep.storage import tables
from surestep.storage.database import Database
from surestep.storage.measures import MEASURES

MARK = "7000000"
"""Stands in the recorded runs wherever a copy has its own number."""
SCENES, DAYS, USERS, BATCHES = 10, 28, 500, 25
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
    _analyse(database)
    return agent


class Recall(BaseModel):
    orders: list[str]


def wait_in_batches(database: Database, waiting: int) -> Workflow[Recall]:
    """What waits is rejected, and real workflows ask for as many approvals in its place."""
    no = Outcome(decision=Decision(type="reject"), by="wang", at=datetime.now(UTC))
    open = tables.requests.update().where(tables.requests.c.outcome.is_(None))
    database.write(Connection.execute, open.values(outcome=no.model_dump_json()))
    size = waiting // BATCHES
    flow = Workflow(Recall, name="recall", budget=Budget(steps=size + 1)).add_tool(refund)
    flow.add_conditional_edges(
        START, lambda s: [Send("refund", {"order_id": o, "amount": 59}) for o in s.orders]
    )
    for batch in range(BATCHES):
        orders = [f"B-{batch}-{n}" for n in range(size)]
        flow.run({"orders": orders}, thread_id=f"batch-{batch}", tenant="acme", user="user-7")
    for index in (INDEX, MEASURES):
        index.catch_up(database)
    _analyse(database)
    return flow


def _analyse(database: Database) -> None:
    if not database.is_sqlite:
        with database.open().connect().execution_options(isolation_level="AUTOCOMMIT") as open:
            open.exec_driver_sql("VACUUM ANALYZE")  # As autovacuum would have, over the weeks.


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


Asked = tuple[str, str, dict[str, Any]]
"""A title, an endpoint and its query."""


def of_single_requests() -> list[Asked]:
    order, day = f"A-0{int(MARK) + 42}", datetime.now(UTC) - timedelta(days=9)
    dates = {"since": day.isoformat(), "until": (day + timedelta(days=1)).isoformat()}
    return [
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


OF_BATCHES: list[Asked] = [
    ("In batches: Inbox", "inbox", {}),
    ("In batches: Inbox, the last page", "inbox", {"page": 10**6}),
    ("In batches: Inbox, search for one order", "inbox", {"words": "B-7-1"}),
    ("In batches: Inbox, search for a word that all have", "inbox", {"words": "refund"}),
    ("In batches: Runs", "runs", {}),
    ("In batches: the run of a batch", "run", {"thread": "batch-7"}),
    ("In batches: Metrics, 30 days", "metrics", {"days": 30}),
]


def time_console(agent: Agent | Workflow[Recall], asked: list[Asked]) -> Iterator[tuple[str, str]]:
    """Each endpoint for the one of three people to whom it costs most, and then its page."""
    server = server_of(agent.setup.database)
    app = console_app({"desk": agent}, lambda r: PEOPLE.get(r.headers["authorization"][7:]))
    client = TestClient(app)

    def get(who: str, name: str, query: dict[str, Any]) -> None:
        reply = client.get(f"/api/{name}", params=query, headers={"authorization": f"Bearer {who}"})
        assert reply.is_success and not reply.json().get("behind"), reply.text
        assert who == "user" or reply.json().get("total") != 0, f"{query} found nothing."

    with signed_in(app, "approver") as page:
        for title, name, query in asked:
            cost = max(cost_of(partial(get, who, name, query), server) for who in PEOPLE)
            tries = [time_page(page, name, query) for _ in range(3)] if name in DRAWN else []
            yield title, f"{cost}, {median(tries):6,.0f} ms in Chromium" if tries else str(cost)


DRAWN = {"runs": ".row", "inbox": "article", "run": ".points li", "metrics": ".tile"}
"""For each page, what it shows once its data has come."""
_GO_TO = """async ([address, drawn]) => {
  const began = performance.now(), frame = () => new Promise(requestAnimationFrame);
  location.hash = address;
  while (!document.querySelector(drawn)) await frame();
  await frame();
  return performance.now() - began;
}"""


def time_page(page: Page, name: str, query: dict[str, Any]) -> float:
    """Milliseconds from a change of the address until the page is painted with its data."""
    fields = {key: value for key, value in query.items() if key not in ("thread", "since", "until")}
    fields |= dict.fromkeys(("from", "to"), query["since"][:10]) if "since" in query else {}
    address = "/".join(filter(None, ["#", name, query.get("thread")])) + f"?{urlencode(fields)}"
    took: float = page.evaluate(_GO_TO, [address, DRAWN[name]])
    page.evaluate(_GO_TO, ["#/memory", ".empty"])
    return took


@contextmanager
def signed_in(app: Starlette, who: str) -> Iterator[Page]:
    """A browser's tab on the console, which is served on loopback."""
    program = shutil.which("chromium") or sys.exit("Chromium is missing. Run `make chromium`.")
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener, sync_playwright() as playwright:
        (serving := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/#token={who}#/memory")
        page.wait_for_selector(".empty")
        yield page
        browser.close()
        server.should_exit = True
        serving.join()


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


def report(timed: Iterator[tuple[str, str]]) -> None:
    for title, result in timed:
        print(f"  {title:<52}{result}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--database", choices=databases.KINDS, nargs="+", default=databases.KINDS)
    options = parser.parse_args()
    os.environ["SURESTEP_EMBEDDING_MODEL"] = "none"
    gc.set_threshold(50_000)  # As under `surestep console` and `surestep serve`.
    for kind in options.database:
        for runs in options.runs:
            with empty_database(kind):
                agent = build(runs)
                print(f"\n{runs:,} runs on {kind}, at a load of {os.getloadavg()[0]:.1f}")
                database = agent.setup.database
                report(time_console(agent, of_single_requests()))
                report(time_commands(server_of(database)))
                report(time_catching_up(database))
                report(time_console(wait_in_batches(database, runs // SCENES), OF_BATCHES))
                database.close()


if __name__ == "__main__":
    main()
