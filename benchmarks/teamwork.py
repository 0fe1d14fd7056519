"""Times eight one-second tasks on a team, and counts the updates that a busy workspace loses."""

import argparse
import os
import random
import statistics
import sys
import time
import uuid
from contextlib import suppress
from typing import Any, NamedTuple

import databases
from langchain_core.messages import BaseMessage
from trials.world import FORK, WAIT_SECONDS, ended, fork

from surestep import Agent, Conflict, ScriptedModel, Team, call, tool

TASKS, TARGET_SECONDS = 8, 2.0


class Count(NamedTuple):
    lost: int
    conflicts: int


@tool(effect="read")
def take_a_second() -> str:
    """Do one second of work."""
    time.sleep(1)
    return "done"


def team_of(url: str, tasks: int, at_once: int = TASKS) -> Team:
    def work(messages: list[BaseMessage]) -> Any:
        return "Done." if messages[-1].type == "tool" else call("take_a_second")

    parts = [{"worker": "worker", "instruction": f"Part {n}", "needs": []} for n in range(tasks)]
    steps = {"steps": [{"tool": "take_a_second"}]}
    worker = Agent(ScriptedModel(work, plan=lambda _: steps), [take_a_second], name="worker")
    lead = ScriptedModel(lambda _: "All done.", plan=lambda _: {"tasks": parts})
    return Team(lead, {worker: "Works."}, at_once=at_once, database_url=url)


def seconds_for(team: Team) -> float:
    began = time.perf_counter()
    run = team.run("Do all the parts")
    if run.status != "done" or sum(each.ran for each in run.calls) != TASKS:
        raise RuntimeError(f"The tasks did not all run: {run.report}")
    return time.perf_counter() - began


def count_together(url: str, processes: int, updates: int) -> Count:
    """Each process adds marks of its own to one list, reading again after each conflict."""
    team, thread = team_of(url, 0), uuid.uuid4().hex
    team.run("Open a workspace", thread_id=thread)
    space, line, tries = team.workspace(thread), FORK.Barrier(processes), FORK.Value("i", 0)
    space.put("marks", [])

    def add(mark: str) -> bool:
        with tries.get_lock():
            tries.value += 1
        if entry := space.get("marks"):
            with suppress(Conflict):
                return bool(space.put("marks", [*entry.value, mark], version=entry.version))
        return False

    def work() -> None:
        line.wait(WAIT_SECONDS)
        for number in range(updates):
            while not add(f"{os.getpid()}.{number}"):
                time.sleep(random.uniform(0, 0.5))

    if set(map(ended, [fork(work) for _ in range(processes)])) != {0}:
        raise RuntimeError("A process failed or hung.")
    kept, made = space.get("marks"), processes * updates
    return Count(made - len(set(kept.value if kept else ())), tries.value - made)


def main() -> None:
    """Exits with 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=databases.KINDS, nargs="+", default=databases.KINDS)
    missed = False
    for kind in parser.parse_args().database:
        with databases.empty_database(kind) as url:
            team = team_of(url, TASKS)
            first, *later = (seconds_for(team) for _ in range(6))
            median, in_turn = statistics.median(later), seconds_for(team_of(url, TASKS, 1))
            print(
                f"{kind}: {TASKS} tasks in {median:.2f} s (slowest of 5 {max(later):.2f} s, "
                f"first run {first:.2f} s); one at a time {in_turn:.2f} s",
                flush=True,
            )
            count = count_together(url, 20, 10)
            print(
                f"{kind}: 20 processes, 200 updates: {count.lost} lost, {count.conflicts} conflicts"
            )
            missed |= median >= TARGET_SECONDS or count.lost > 0
    sys.exit(missed)


if __name__ == "__main__":
    main()
