"""The ticket as a DBOS workflow, with no Conductor and no telemetry.

As in DBOS's guides for agents, model calls and tools are steps, and an approval is an event out and
a message in. Workflow ids are idempotency keys: the thread for a ticket, the order for a refund.
"""

import multiprocessing
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from typing import Any

from dbos import DBOS, DBOSClient, SetWorkflowID, WorkflowStatus
from filelock import FileLock, Timeout
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from trials.desk import peer_tools, scripted
from trials.ticket import DANGEROUS, Ask, Refused, Ticket
from trials.world import WAIT_SECONDS, World, ended, fork

POLL_SECONDS = 0.02
Workflow = Callable[[str], None]


def desk_workflow(world: World, kind: str) -> Workflow:
    model, tools = scripted(world), {made.name: made for made in peer_tools(world, kind)}

    @DBOS.step()
    def think(messages: list[BaseMessage]) -> Any:
        return model.invoke(messages)

    @DBOS.step()
    def use(name: str, args: dict[str, str]) -> str:
        return str(tools[name].invoke(args))

    @DBOS.workflow()
    def refund(args: dict[str, str]) -> str:
        return use("refund", args)

    def answer(key: str, name: str, args: dict[str, str]) -> str:
        if name in DANGEROUS:
            DBOS.set_event("request", Ask(key, "approval", name))
            decision = DBOS.recv(key, timeout_seconds=3600)
            DBOS.set_event(key, decision)
            if decision != "approve":
                return "Rejected."
        if name != "refund":
            return use(name, args)
        with SetWorkflowID(f"refund-{args['order_id']}"):
            return refund(args)

    @DBOS.workflow()
    def desk(message: str) -> None:
        messages: list[BaseMessage] = [HumanMessage(message)]
        while (reply := think(messages)).tool_calls:
            (made,) = reply.tool_calls
            result = answer(made["id"], made["name"], made["args"])
            messages += [reply, ToolMessage(result, tool_call_id=made["id"])]

    return desk


class Durable:
    """Every process that runs workflows is an executor with an id that no live one shares.

    DBOS has threads, which a fork would not inherit. So the benchmark's own process never launches
    it, and keeps an executor beside it until the ticket is done.
    """

    name, can_undo = "DBOS", False

    def __init__(self, world: World, url: str, kind: str) -> None:
        self.kind, self._world, self._url = kind, world, url
        self._executors: dict[Ticket, BaseProcess] = {}
        if ended(fork(lambda: self._launch(None))) != 0:
            raise RuntimeError("DBOS could not make its tables.")

    def send(self, ticket: Ticket) -> list[Ask]:
        if multiprocessing.parent_process():
            self._start(ticket)
        elif ticket not in self._executors:
            self._executors[ticket] = fork(lambda: (self._start(ticket), signal.pause()))
        with self._client() as client:
            return self._asks(client, ticket)

    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]:
        """A send never says that it came second, so the workflow publishes the one that it took."""
        ((key, word),) = decisions.items()
        with self._client() as client:
            client.send(ticket.thread, word, key, idempotency_key=key)
            for _ in _polls():
                if taken := client.get_event(ticket.thread, key, 0):
                    break
            if taken != word:
                raise Refused(f"The decision was to {taken}.")
            return self._asks(client, ticket)

    def recover(self, ticket: Ticket) -> list[Ask]:
        """A launch recovers its executor's workflows, and to start a known one does nothing."""
        return self.send(ticket)

    def _start(self, ticket: Ticket) -> None:
        with self._client() as client:
            known = _status(client, ticket)
        desk = self._launch(known and known.executor_id)
        with SetWorkflowID(ticket.thread):
            DBOS.start_workflow(desk, ticket.message)

    def _launch(self, last_executor: str | None) -> Workflow:
        """Restart the executor that had the ticket, or be a new one if that is alive."""
        for executor in filter(None, (last_executor, uuid.uuid4().hex)):
            with suppress(Timeout):
                self._alive = FileLock(self._world.folder / f"{executor}.lock")
                self._alive.acquire(blocking=False)
                break
        DBOS(
            config={
                "name": "desk",
                "application_version": "1",
                "system_database_url": self._url,
                "executor_id": executor,
                "enable_otlp": False,
                "log_level": "ERROR",
                "notification_listener_polling_interval_sec": POLL_SECONDS,
            }
        )
        desk = desk_workflow(self._world, self.kind)
        DBOS.launch()
        return desk

    def _asks(self, client: DBOSClient, ticket: Ticket) -> list[Ask]:
        """Wait until the workflow has a request open, or has ended."""
        for _ in _polls():
            ask = client.get_event(ticket.thread, "request", 0)
            if ask and not client.get_event(ticket.thread, ask.id, 0):
                return [ask]
            known = _status(client, ticket)
            if known and known.status not in ("PENDING", "ENQUEUED"):
                break
        if not multiprocessing.parent_process():
            executor = self._executors.pop(ticket)
            executor.kill()
            executor.join()
        if known.status != "SUCCESS":
            raise RuntimeError(f"The workflow ended as {known.status}.")
        return []

    @contextmanager
    def _client(self) -> Iterator[DBOSClient]:
        client = DBOSClient(system_database_url=self._url)
        try:
            yield client
        finally:
            client.destroy()


def _status(client: DBOSClient, ticket: Ticket) -> WorkflowStatus | None:
    return next(iter(client.list_workflows(workflow_ids=[ticket.thread])), None)


def _polls() -> Iterator[None]:
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(POLL_SECONDS)
    raise TimeoutError("The workflow does not go on.")
