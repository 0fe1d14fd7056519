"""CPU time of each feature at a usual size and at ten times that, and what a process holds.

python benchmarks/growth.py [NAME ...]
"""

import asyncio
import gc
import operator
import os
import sys
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from typing import Annotated, Any, NotRequired, TypedDict

from langchain.agents import create_agent
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START
from langgraph.types import Send

from surestep import (
    Agent,
    Budget,
    Policy,
    ScriptedModel,
    SurestepMiddleware,
    Tool,
    ToolContext,
    Verdict,
    Workflow,
    call,
    tool,
)
from surestep.evals import backtest

Work = Callable[[], object]


@tool(effect="read")
def get_meter(meter_id: str) -> dict[str, Any]:
    """Look up a meter."""
    return {"meter_id": meter_id, "sealed": False, "reading": 1000 + int(meter_id[2:]) % 977}


@tool(effect="write")
def reset(meter_id: str) -> str:
    """Reset a meter."""
    return "reset"


def meters(count: int) -> list[str]:
    return [f"M-{40_000 + number}" for number in range(count)]


def listing(count: int) -> Tool:
    rows = [get_meter.function(meter) | {"site": f"S-{meter[2:]}"} for meter in meters(count)]
    return tool(lambda: rows, name="list_meters", effect="read")


def agent_of(script: Any, *tools: Tool, **options: Any) -> Agent:
    judge = {"tools": ["reset"], "says_done": False}
    model = ScriptedModel(script, judge=lambda _: judge, summarize=lambda _: {"summary": "Work."})
    return Agent(model, tools, strategy="react", budget=Budget(steps=5000), memory=False, **options)


def in_turn(*replies: object) -> Callable[[list[BaseMessage]], object]:
    return lambda messages: replies[sum(message.type == "ai" for message in messages)]


def checked_resets(count: int) -> tuple[str, list[object]]:
    pairs = ((call("get_meter", meter_id=m), call("reset", meter_id=m)) for m in meters(count))
    return f"Reset {', '.join(meters(count))}", [*(c for pair in pairs for c in pair), "Finished."]


def unsealed() -> Policy:
    policy = Policy()
    policy.cap("reset", at_most=10_000)

    @policy.rule("reset")
    def not_sealed(meter_id: str, ctx: ToolContext) -> Verdict | None:
        sealed = ctx.seen("get_meter", meter_id=meter_id)["sealed"]
        return Verdict.refuse("It is sealed.") if sealed else None

    return policy


def messages_on_a_thread(count: int) -> Work:
    agent = agent_of(lambda _: "Yes.")
    return lambda: [agent.run(f"Question {n}", thread_id="t").status for n in range(count)]


def rows_before_a_write(count: int) -> Work:
    script = [call("list_meters"), call("reset", meter_id="M-40002"), "Finished."]
    agent = agent_of(script, listing(count), reset)
    return lambda: print(f"  longest stall: {asyncio.run(longest_stall(agent)):.2f} s")


async def longest_stall(agent: Agent) -> float:
    run, longest = asyncio.create_task(agent.arun("Reset M-40002")), 0.0
    while not run.done():
        began = time.monotonic()
        await asyncio.sleep(0.005)
        longest = max(longest, time.monotonic() - began)
    assert run.result().writes
    return longest


def runs_at_once(count: int) -> Work:
    threads: list[int] = []
    slow = tool(
        lambda: threads.append(threading.active_count()) or time.sleep(0.05),
        name="ping",
        effect="read",
    )
    agent = agent_of(in_turn(call("ping"), "It is up."), slow)

    async def together() -> None:
        await asyncio.gather(*(agent.arun("Ping it") for _ in range(count)))
        print(f"  most threads: {max(threads)}")

    return lambda: asyncio.run(together())


def writes_under_a_rule_and_a_cap(count: int) -> Work:
    task, script = checked_resets(count)
    agent = agent_of(script, get_meter, reset, policy=unsealed())
    return lambda: agent.run(task).writes[count - 1]


def writes_under_the_middleware(count: int) -> Work:
    task, script = checked_resets(count)
    guard = SurestepMiddleware([get_meter, reset], budget=Budget(steps=5000))
    agent = create_agent(ScriptedModel(script), middleware=[guard], checkpointer=InMemorySaver())

    def work() -> object:
        agent.invoke({"messages": [task]}, {"configurable": {"thread_id": "t"}})
        return guard.get("t").writes[count - 1]

    return work


def writes_approved_together(count: int) -> Work:
    asking = tool(reset.function, effect="danger")
    calls = [call("reset", meter_id=meter) for meter in meters(count)]
    agent = agent_of([calls, "Finished."], asking)

    def work() -> object:
        run = agent.run(checked_resets(count)[0])
        decisions = {request.id: "approve" for request in run.pending}
        return agent.resume(run.thread_id, decisions, by="wang").writes[count - 1]

    return work


def threads_in_a_backtest(count: int) -> Work:
    task, script = checked_resets(1)
    agent = agent_of(in_turn(*script), get_meter, reset)
    for _ in range(count):
        agent.run(task)
    return lambda: backtest(agent, unsealed())


class Round(TypedDict):
    meters: list[str]
    done: NotRequired[Annotated[list[str], operator.add]]


def sends_in_a_workflow(count: int) -> Work:
    flow = Workflow(Round, budget=Budget(steps=5000)).add_tool(reset, into="done")
    flow.add_conditional_edges(
        START, lambda state: [Send("reset", {"meter_id": meter}) for meter in state["meters"]]
    )
    return lambda: flow.run({"meters": meters(count)}).writes[count - 1]


def finished_runs_of_100_kb(count: int) -> Work:
    agent = agent_of(in_turn(call("list_meters"), "Read."), listing(1300))

    def work() -> None:
        tracemalloc.start()
        for _ in range(count):
            agent.run("List the meters")
        gc.collect()
        print(f"  kept: {tracemalloc.get_traced_memory()[0] / 1e6:.0f} MB")
        tracemalloc.stop()

    return work


SIZES: dict[Callable[[int], Work], int] = {
    messages_on_a_thread: 100,
    rows_before_a_write: 6500,
    runs_at_once: 20,
    writes_under_a_rule_and_a_cap: 20,
    writes_under_the_middleware: 20,
    writes_approved_together: 6,
    threads_in_a_backtest: 20,
    sends_in_a_workflow: 20,
    finished_runs_of_100_kb: 10,
}


@contextmanager
def fresh_folder() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def seconds(prepare: Callable[[int], Work], size: int) -> float:
    with fresh_folder():
        work, began = prepare(size), time.process_time()
        work()
        return time.process_time() - began


if __name__ == "__main__":
    os.environ.pop("SURESTEP_DATABASE_URL", None)
    seconds(writes_under_a_rule_and_a_cap, 2)
    for prepare, size in SIZES.items():
        if not sys.argv[1:] or any(word in prepare.__name__ for word in sys.argv[1:]):
            usual, large = seconds(prepare, size), seconds(prepare, 10 * size)
            name = f"{size:,} / {10 * size:,} {prepare.__name__.replace('_', ' ')}"
            print(f"{name}: {usual:.2f} / {large:.2f} s, {large / usual:.1f} times", flush=True)
