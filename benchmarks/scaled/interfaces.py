"""Four ways to the same features, each on a project of its own."""

import asyncio
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import httpx
import psutil
from console_scale import server_of
from deployed import trials
from deployed.cluster import Cluster
from planted import Sink
from waiting import until

from scaled import agents
from surestep import Run
from surestep.evals import backtest, evaluate, load_suite, recording
from surestep.evals.replay import replay
from surestep.explain.masking import family_mask, read_family
from surestep.explain.search import find_requests, find_threads
from surestep.explain.stats import stats
from surestep.explain.why import explain
from surestep.runtime.purging import purge
from surestep.state.record import Record
from surestep.state.run import run_of
from surestep.state.search import Search
from surestep.state.settings import load_settings
from surestep.storage import journal, threads
from surestep.storage.database import Database

USER = "li"
PATIENCE = 1800
Goal = str | list[Any] | dict[str, Any]


class Interface(ExitStack):
    """A project folder with one agent. `agent` and `database` are for setting up and checking."""

    def __init__(self, make: Callable[[int], Any], size: int, notified: bool = False) -> None:
        """If `notified`, notices go to `webhook`."""
        super().__init__()
        if notified:
            self.webhook = self.enter_context(Sink())
            self.enter_context(patch.dict(os.environ, SURESTEP_NOTIFY_URL=self.webhook.url))
        self._records: dict[str, Record] = {}
        self.source = f"{Path(agents.__file__).read_text()}\nagent = {make.__name__}({size})\n"

    def __enter__(self) -> Self:
        with ExitStack() as if_it_fails:
            if_it_fails.callback(self.close)
            self.open()
            self.database = Database(load_settings())
            self.callback(self.database.close)
            if_it_fails.pop_all()
        return self

    def open(self) -> None:
        self.enter_context(chdir(self.enter_context(tempfile.TemporaryDirectory())))
        self.write_project(Path())

    def write_project(self, folder: Path) -> None:
        (folder / "agent.py").write_text(self.source)
        graphs = {"dependencies": ["."], "graphs": {"agent": "./agent.py:agent"}}
        (folder / "langgraph.json").write_text(json.dumps(graphs))

    @cached_property
    def agent(self) -> Any:
        return runpy.run_path(str(Path("agent.py").absolute()))["agent"]

    def record(self, thread: str) -> Record:
        known = self._records.setdefault(thread, Record(thread))
        return self.database.read(journal.catch_up, known)

    def last_run(self, thread: str) -> Run:
        return run_of(self.record(thread))

    def seconds(self) -> float:
        """CPU time so far, of the processes that do this interface's work."""
        raise NotImplementedError


class Python(Interface):
    def seconds(self) -> float:
        return time.process_time()

    def say(self, *goals: Goal) -> str:
        thread = uuid.uuid4().hex
        for goal in goals:
            if hasattr(self.agent, "run"):
                self.agent.run(goal, thread_id=thread, user=USER)
            else:
                self.agent.invoke({"messages": [goal]}, {"configurable": {"thread_id": thread}})
        return thread

    def say_at_once(self, goals: Sequence[str]) -> list[str]:
        async def together() -> list[Run]:
            return await asyncio.gather(*(self.agent.arun(goal, user=USER) for goal in goals))

        return [run.thread_id for run in asyncio.run(together())]

    def approve(self, thread: str, batch: str) -> None:
        self.agent.resume(thread, {batch: "approve"}, by=USER)

    def why(self, thread: str) -> object:
        return explain(self.database, thread, None)

    def replay(self, thread: str) -> None:
        assert replay(self.agent, thread).differs_at is None

    def undo(self, thread: str) -> None:
        self.agent.undo(thread, by=USER)

    def case(self, thread: str) -> object:
        family = read_family(self.database, thread, unmasked=True)
        made = recording.case_from(family, family_mask(self.database, family), thread)
        return recording.as_yaml(made)

    def backtest(self) -> object:
        return backtest(self.agent)

    def evaluate(self, suite: Path) -> None:
        evaluate(self.agent, load_suite(suite)).check()

    def learn(self) -> object:
        return self.agent.learn()

    def search_memory(self, words: str) -> object:
        return self.agent.memory.search(words, user=USER)

    def search_runs(self, words: str) -> object:
        return find_threads(self.database, None, Search(words=words), patience=None)

    def pending(self) -> object:
        return find_requests(self.database, None, Search(), patience=None)

    def stats(self) -> object:
        return stats(self.database, 30, None)

    def purge(self) -> object:
        return purge(self.database, user=USER)


class Command(Interface):
    def seconds(self) -> float:
        return sum(os.times()[2:4])

    def call(self, *words: str, given: str | None = None) -> str:
        command = [Path(sys.executable).with_name("surestep"), *words]
        ended = subprocess.run(command, input=given, capture_output=True, text=True)
        assert ended.returncode in (0, 3), ended.stdout[-2000:] + ended.stderr[-2000:]
        return ended.stdout

    def say(self, *goals: Any) -> str:
        whose = "--thread", (thread := uuid.uuid4().hex), "--user", USER
        if len(goals) > 1:
            self.call("chat", *whose, given="\n".join(goals))
        elif isinstance(goals[0], str):
            self.call("run", goals[0], *whose)
        else:
            Path("input.json").write_text(json.dumps(goals[0]))
            self.call("run", "input.json", *whose)
        return thread

    def approve(self, thread: str, batch: str) -> None:
        self.call("approve", batch)

    def why(self, thread: str) -> object:
        return self.call("why", thread)

    def replay(self, thread: str) -> None:
        self.call("replay", thread)

    def undo(self, thread: str) -> None:
        self.call("undo", thread)

    def case(self, thread: str) -> object:
        return self.call("case", thread)

    def backtest(self) -> object:
        return self.call("backtest")

    def evaluate(self, suite: Path) -> None:
        self.call("eval", str(suite))

    def learn(self) -> object:
        return self.call("memory", "learn")

    def search_memory(self, words: str) -> object:
        return self.call("memory", "search", words, "--user", USER)

    def search_runs(self, words: str) -> object:
        return self.call("runs", "--search", words)

    def pending(self) -> object:
        return self.call("pending")

    def stats(self) -> object:
        return self.call("stats")

    def purge(self) -> object:
        return self.call("purge", "--user", USER, "--yes")


class Console(Interface):
    """The endpoints of `surestep console`. A run's end is awaited in the database, at no cost."""

    def open(self) -> None:
        super().open()
        command = [Path(sys.executable).with_name("surestep"), "console", "--port=0", "--by", USER]
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.callback(process.kill)
        link = next(line for line in process.stdout or () if "#token=" in line)
        self.connect(*link.strip().split("#token="))
        self.processes = [psutil.Process(process.pid)]

    def connect(self, url: str, token: str) -> None:
        headers = {"authorization": f"Bearer {token}"}
        client = httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False)
        self.http = self.enter_context(client)

    def seconds(self) -> float:
        total = 0.0
        for process in [each for top in self.processes for each in (top, *top.children())]:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    def get(self, name: str, **query: Any) -> Any:
        reply = self.http.get(f"api/{name}", params=query)
        assert reply.is_success, reply.text
        return reply.json()

    def post(self, name: str, **fields: Any) -> Any:
        """It waits while the console is full, or still closing the run before."""
        while (reply := self.http.post(f"api/{name}", json=fields)).status_code in (409, 429):
            time.sleep(0.2)
        assert reply.is_success, reply.text
        return reply.json()

    def wait_for(self, thread: str, runs: int = 1, ends: str = "done|paused") -> str:
        def has_ended() -> bool:
            row = self.database.read(threads.get, thread)
            assert not row or row.status not in ("failed", "stopped"), self.last_run(thread).report
            if not row or not re.fullmatch(ends, row.status):
                return False
            return len(self.record(thread).runs) == runs

        until(has_ended, PATIENCE)
        return thread

    def start(self, goal: Goal) -> str:
        text = goal if isinstance(goal, str) else json.dumps(goal)
        return str(self.post("start", agent="agent", goal=text, user=USER)["thread"])

    def say(self, *goals: Goal) -> str:
        thread = self.wait_for(self.start(goals[0]))
        for number, goal in enumerate(goals[1:], 1):
            self.post("reply", thread=thread, text=goal, after=number)
            self.wait_for(thread, number + 1)
        return thread

    def say_at_once(self, goals: Sequence[str]) -> list[str]:
        return [self.wait_for(thread) for thread in [self.start(goal) for goal in goals]]

    def approve(self, thread: str, batch: str) -> None:
        self.get("inbox")
        self.post("decide", id=batch, thread=thread, choice="approve")
        self.wait_for(thread, ends="done")

    def why(self, thread: str) -> object:
        return self.get("run", thread=thread)

    def undo(self, thread: str) -> None:
        self.post("undo", thread=thread, number=1)

    def case(self, thread: str) -> object:
        return self.get("case", thread=thread, number=1)

    def search_memory(self, words: str) -> object:
        return self.get("memories", words=words, user=USER)

    def search_runs(self, words: str) -> object:
        return self.get("runs", words=words)

    def pending(self) -> object:
        return self.get("inbox")

    def stats(self) -> object:
        return self.get("metrics", days=30)


class Server(Console):
    """`surestep serve`, with its Postgres, Redis and Chroma. Its console has what its API lacks."""

    def open(self) -> None:
        project, token = Path(self.enter_context(tempfile.TemporaryDirectory())), uuid.uuid4().hex
        self.write_project(project)
        (project / "triggers.yaml").write_text("triggers: []")
        passed = ("HF_", "SURESTEP_NOTIFY_URL")
        settings = {name: text for name, text in os.environ.items() if name.startswith(passed)}
        settings |= {"SURESTEP_TOKENS": f"{USER}:{token}:approve", "SURESTEP_EMBEDDING_MODEL": ""}
        cluster = self.enter_context(Cluster(1, project=project, **settings))
        cluster.tokens[USER] = token
        self.enter_context(chdir(cluster.folder))
        shared = ("SURESTEP_DATABASE_URL", "SURESTEP_CHROMA_URL")
        self.enter_context(patch.dict(os.environ, {name: cluster.env[name] for name in shared}))
        self.connect(f"{cluster.urls[0]}/console/", token)
        self.client = cluster.client(USER)
        self.processes = [server_of(cluster.database), *psutil.Process().children()]

    def say(self, *goals: Goal) -> str:
        thread = self.client.threads.create()["thread_id"]
        for goal in goals:
            messages = [{"role": "user", "content": goal}] if isinstance(goal, str) else goal
            self.stream(thread, input=goal if isinstance(goal, dict) else {"messages": messages})
        return thread

    def stream(self, thread: str, **options: Any) -> None:
        *_, last = self.client.runs.stream(thread, "agent", stream_mode="updates", **options)
        assert last.event != "error", last

    def say_at_once(self, goals: Sequence[str]) -> list[str]:
        return trials.each(self.say, goals, at_once=50)

    def approve(self, thread: str, batch: str) -> None:
        self.stream(thread, command={"resume": {batch: "approve"}})

    def pending(self) -> object:
        return self.client.http.get("/requests")


INTERFACES: list[type[Interface]] = [Python, Command, Console, Server]
