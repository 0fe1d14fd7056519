"""Recorded runs of real models, played again: what is questioned, and what is stopped as a loop?

    python benchmarks/transcripts.py [--every 10] [--show]

The person approves every request. In a run that succeeded, each is taken for a false alarm.
"""

import argparse
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from recordings import Recording, Replay, recordings
from scripts import WHOLE, langchain_tools, surestep_tools

from surestep import Agent, ScriptedModel, tool
from surestep.kernel.origins import Evidence
from surestep.runtime.control import read_record
from surestep.state.events import Gated, Halted
from surestep.state.record import Record

AMOUNTS = 100


@tool(effect="write")
def pay(amount: float) -> None:
    """Pay an amount."""


def with_surestep(recording: Recording, home: Path) -> Counter[str]:
    """The recordings hold no plan and no intent check, so every tool counts as called for."""
    replay = Replay(recording)
    verdict = {"tools": [spec.name for spec in recording.specs], "says_done": False}
    model = ScriptedModel(replay.decide, judge=lambda _: verdict)
    model.profile = WHOLE
    tools = surestep_tools(recording.specs, replay.serve)
    agent = Agent(model, tools, recording.policy, memory=False, home=home)
    for message in replay.messages():
        run = agent.run(message, thread_id=recording.id)
        while run.status == "paused":
            run = agent.resume(recording.id, {r.id: "approve" for r in run.pending}, by="person")
    record = read_record(agent.setup.database, recording.id)
    found = _verdicts(record, {spec.name for spec in recording.specs if spec.writes})
    found["writes"] -= len(replay.insisted)
    found.update({f"runs ended by {e.rule}" for e in record.events if isinstance(e, Halted)})
    found.update(_random_amounts(record.view(Evidence, agent.setup.tools), recording.id))
    return found


def with_langchain(recording: Recording) -> Counter[str]:
    """It has no gate, so this counts what it lets through."""
    replay, ran = Replay(recording), Counter[str]()
    writes = {spec.name for spec in recording.specs if spec.writes}
    agent = create_agent(
        ScriptedModel(replay.decide),
        langchain_tools(recording.specs, replay.serve),
        system_prompt=recording.policy,
        checkpointer=InMemorySaver(),
    )
    config: Any = {"configurable": {"thread_id": recording.id}}
    for message in replay.messages():
        state = agent.invoke({"messages": [{"role": "user", "content": message}]}, config)
    for result in state["messages"]:
        ran["writes run"] += result.type == "tool" and result.name in writes
    return ran


def _verdicts(record: Record, writes: set[str]) -> Counter[str]:
    """Each write counts once, by the first thing that the gate did to it."""
    first: dict[str, Gated] = {}
    for event in record.events:
        if isinstance(event, Gated) and event.action not in ("run", "needs_intent"):
            first.setdefault(event.call, event)
    found: Counter[str] = Counter()
    back: list[tuple[str, Any]] = []
    for key, state in record.calls.items():
        verdict, call = first.get(key), (state.call.tool, state.call.args)
        found["writes"] += state.call.tool in writes
        if call in back:
            back.remove(call)
        elif verdict and state.call.tool in writes:
            back += [call] if verdict.rule == "invented" else []
            found[f"{verdict.action}: {verdict.rule}"] += 1
            found["questioned"] += verdict.action != "repeat"
    found["runs with a write questioned"] = int(found["questioned"] > 0)
    return found


def _random_amounts(evidence: Evidence, seed: str) -> dict[str, int]:
    """Amounts from 1 to 1,000 that pass at the end of a run, when it has seen the most."""
    chance = random.Random(seed)
    drawn = {
        "whole": [chance.randint(1, 1000) for _ in range(AMOUNTS)],
        "with cents": [chance.randint(100, 100_000) / 100 for _ in range(AMOUNTS)],
    }
    return {
        f"random amounts that pass, {kind}": sum(
            not evidence.trace(pay, {"amount": amount})[0].concern for amount in amounts
        )
        for kind, amounts in drawn.items()
    }


def _report(title: str, total: Counter[str]) -> None:
    print(title)
    for name, count in sorted((+total).items()):
        runs = total["runs"] * (AMOUNTS if name.startswith("random") else 1)
        base = runs if name.startswith(("runs", "random")) else total["writes"] or count
        print(f"  {name}: {count} ({count / base:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="play only every nth run")
    parser.add_argument("--show", action="store_true", help="list the false alarms")
    options = parser.parse_args()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as home:
        for recording in recordings()[:: options.every]:
            kind = "successful" if recording.success else "failed"
            found = with_surestep(recording, Path(home))
            totals[f"Surestep, {kind} runs"].update(found, runs=1)
            totals[f"create_agent, {kind} runs"].update(with_langchain(recording), runs=1)
            alarms = {k: n for k, n in found.items() if ":" in k or k.startswith("runs ended")}
            if options.show and recording.success and alarms:
                print(recording.id, alarms, flush=True)
    for title in sorted(totals):
        _report(title, totals[title])


if __name__ == "__main__":
    main()
