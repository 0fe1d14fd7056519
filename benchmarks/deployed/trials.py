"""What a deployment must come through. Each trial asserts its promise, as an SDK client sees it."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from langgraph_sdk.client import SyncLangGraphClient as Client
from langgraph_sdk.errors import APIStatusError, BadRequestError
from sqlalchemy import text
from waiting import until

from deployed.cluster import Cluster
from surestep.storage import requests, threads

_numbers = itertools.count(1000)
_ACTIVE = text("SELECT count(*) FROM runs WHERE status IN ('pending', 'running')")


def new_order() -> str:
    return f"A-{next(_numbers)}"


def message(words: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": words}]}


def run(client: Client, thread: str | None, agent: str = "desk", **options: Any) -> dict[str, Any]:
    """The state that a run ends in. `runs.wait` would take up to two seconds longer."""
    made: list[Any] = []
    thread = thread or client.threads.create()["thread_id"]
    parts = list(client.runs.stream(thread, agent, on_run_created=made.append, **options))
    assert not [part.data for part in parts if part.event == "error"], parts[-1]
    return client.runs.join(thread, made[0]["run_id"])


def begin(client: Client, words: str) -> str:
    thread = client.threads.create()["thread_id"]
    client.runs.create(thread, "desk", input=message(words))
    return thread


def paused(cluster: Cluster, agent: str = "desk") -> tuple[str, str, str]:
    """The order, thread and request of a refund that li has asked for."""
    order, client = new_order(), cluster.client("li")
    thread = client.threads.create()["thread_id"]
    state = run(client, thread, agent, input=message(f"Refund order {order}"))
    return order, thread, state["pending"][0]["id"]


def status(cluster: Cluster, thread: str) -> str | None:
    found = cluster.database.read(threads.get, thread)
    return found and found.status


def settle(cluster: Cluster, seconds: float = 900) -> None:
    def idle() -> bool:
        time.sleep(0.1)
        return not cluster.database.read(lambda connection: connection.scalar(_ACTIVE))

    until(idle, seconds)


def each(work: Callable[[Any], Any], items: Iterable[Any], at_once: int = 16) -> list[Any]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def kill_in_a_write(cluster: Cluster) -> float:
    """The seconds from `kill -9` to the other instance's doubt. Leaves one instance dead."""
    order = new_order()
    (hold := cluster.folder / f"hold-{order}").touch()
    thread = begin(cluster.client("li"), f"Ship order {order}")
    pid = int(until(hold.read_text, 60))
    killed = next(number for number, process in cluster.instances.items() if process.pid == pid)
    cluster.instances[killed].kill()
    began, wang = time.monotonic(), cluster.client("wang", 1 - killed)
    hold.unlink()
    (first,) = until(lambda: [r for r in wang.http.get("/requests") if r["thread_id"] == thread])
    until(lambda: time.sleep(0.2) or wang.threads.get(thread)["status"] == "interrupted", 60)
    seconds = time.monotonic() - began
    (doubt,) = wang.threads.get_state(thread)["values"]["pending"]
    assert (doubt["kind"], doubt["id"]) == ("doubt", first["id"])
    state = run(wang, thread, command={"resume": {doubt["id"]: "happened"}})
    assert (state["status"], cluster.effects(order)) == ("done", [f"ship {order} li"])
    assert [said["type"] for said in state["messages"]].count("human") == 1
    return seconds


def double_resumes(cluster: Cluster, count: int) -> Counter[str]:
    """Two approvers decide at once, on two instances. In every other pair they disagree."""
    cases = each(lambda _: paused(cluster), range(count), 10)

    def resume(given: tuple[str, int, str, str, str]) -> None:
        name, instance, thread, request, word = given
        with suppress(BadRequestError):  # The other's run had begun, so nothing waits.
            command: Any = {"resume": {request: word}}
            cluster.client(name, instance).runs.create(thread, "desk", command=command)

    said = {}
    for number, (_, thread, request) in enumerate(cases):
        said[request] = {"wang": "approve", "陈": "reject" if number % 2 else "approve"}
        pair = [(by, n, thread, request, said[request][by]) for n, by in enumerate(said[request])]
        each(resume, pair[:: 1 if number % 4 < 2 else -1])
    settle(cluster)
    outcomes, won = cluster.database.read(requests.outcomes, said), Counter[str]()
    for order, thread, request in cases:
        word = outcomes[request].decision.type
        assert said[request][outcomes[request].by] == word
        assert cluster.effects(order) == [f"refund {order} li"] * (word == "approve")
        assert cluster.client("li").threads.get_state(thread)["values"]["status"] == "done"
        won[word] += 1
    return won


def restart_under_load(cluster: Cluster, service: str, count: int) -> Counter[str]:
    """Runs keep coming while the service is down for two seconds. An approval waits meanwhile."""
    order, thread, request = paused(cluster)
    accepted: dict[str, str] = {}

    def submit(number: int) -> None:
        with suppress(APIStatusError):
            order = new_order()
            accepted[order] = begin(cluster.client("li", number % 2), f"Ship order {order}")

    with ThreadPoolExecutor(8) as pool:
        first = pool.map(submit, range(count))
        until(lambda: any(map(cluster.effects, list(accepted))), 60)
        with cluster.down(service):
            later = pool.map(submit, range(count // 4))
            time.sleep(2)
        list(first), list(later)
    settle(cluster)
    wang, ended = cluster.client("wang", 1), Counter[str]()
    for shipped, each_thread in accepted.items():
        state = wang.threads.get_state(each_thread)["values"]
        ended[state["status"]] += 1
        for doubt in state.get("pending", ()):
            assert doubt["kind"] == "doubt"
            word = "happened" if cluster.effects(shipped) else "not_happened"
            state = run(wang, each_thread, command={"resume": {doubt["id"]: word}})
        found = state["status"], cluster.effects(shipped)
        assert found == ("done", [f"ship {shipped} li"]), (found, state)
    assert run(wang, thread, command={"resume": {request: "approve"}})["status"] == "done"
    assert cluster.effects(order) == [f"refund {order} li"]
    return ended


def at_once(cluster: Cluster, count: int) -> float:
    """The seconds until all of the runs are done."""
    orders, began = [new_order() for _ in range(count)], time.monotonic()
    clients = itertools.cycle([cluster.client("li", number) for number in cluster.instances])
    started = each(lambda order: begin(next(clients), f"Ship order {order}"), orders)
    settle(cluster)
    seconds = time.monotonic() - began
    for order, thread in zip(orders, started, strict=True):
        assert (status(cluster, thread), cluster.effects(order)) == ("done", [f"ship {order} li"])
    return seconds
