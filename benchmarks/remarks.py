"""What an agent keeps of remarks in four languages, half of which are not worth keeping.

Usage: python benchmarks/remarks.py [--model NAME] [--remarks FILE] [--every N] [--tools]
                                    [--window TOKENS]

Each remark is a new user's first message. Some users have memories already. A remark that is
labelled `keep` or `forget` outdates the first of those, and one labelled `add` or `pass` none.
With `--tools` the agent plans, and with a `--window` over 8,192 the model is given `remember`.
`--model none` answers without a model, which measures a version that picks memories by patterns.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from surestep import Agent, Budget, ModelOptions, ScriptedModel, tool
from surestep.state.memories import Memory

INSTRUCTIONS = "You are a personal assistant. Answer in one short sentence."


@tool(effect="read")
def get_weather(city: str) -> str:
    """Get the weather forecast for a city."""
    return "Cloudy, 14 °C."


@tool(effect="danger")
def add_event(day: str, title: str) -> str:
    """Add an event to the calendar."""
    return "Added."


def outcomes(agent: Agent, user: str, label: str, remark: str, *known: str) -> list[str]:
    agent.memory.store([Memory(kind="fact", text=t, owner=user, source="user") for t in known])
    run = agent.run(remark, user=user)
    active = {memory.text for memory in agent.memory.list(user=user)}
    is_kept, erased = bool(active - set(known)), set(known) - active
    if label in ("keep", "add"):
        found = ["kept rightly" if is_kept else "missed"]
    else:
        found = ["kept wrongly" if is_kept else "passed over"]
    outdated = set(known[:1] if label in ("keep", "forget") else ())
    found += ["erased rightly"] * len(erased & outdated) + ["not erased"] * len(outdated - erased)
    found += ["erased wrongly"] * len(erased - outdated)
    found += ["warned"] * bool(run.warnings)
    found += ["no answer"] * (run.status != "done")
    print(f"{', '.join(found)}: {remark} -> {sorted(active)} {run.answer!r}", end=" ")
    print(f"({run.usage.model_calls} calls)", *run.calls, flush=True)
    return found + ["model calls"] * run.usage.model_calls


def main(model: str, remarks: Path, every: int, tools: bool, window: int | None) -> None:
    lines = remarks.read_text(encoding="utf-8").splitlines()
    cases = [line.split(" | ") for line in lines if not line.startswith("#")]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as home:
        agent = Agent(
            ScriptedModel(lambda _: "Yes.") if model == "none" else model,
            [get_weather, add_event] if tools else [],
            instructions=INSTRUCTIONS,
            budget=Budget(steps=4),
            model_options=ModelOptions(temperature=0, window=window),
            home=home,
            database_url=f"sqlite:///{home}/bench.db",
        )
        for language, *case in cases[::every]:  # One name, so that the prompt's start stays cached.
            counts[language].update(outcomes(agent, "sam", *case))
            agent.memory.forget_user("sam")
    for language, count in (counts | {"all": sum(counts.values(), Counter())}).items():
        print(f"{language}: {dict(sorted(count.items()))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="local:")
    parser.add_argument("--remarks", type=Path, default=Path(__file__).with_suffix(".txt"))
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--tools", action="store_true")
    parser.add_argument("--window", type=int)
    main(**vars(parser.parse_args()))
