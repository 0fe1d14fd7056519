"""What an agent keeps of remarks in four languages, half of which are not worth keeping.

Usage: python benchmarks/remarks.py [--model NAME] [--remarks FILE] [--languages en zh de es]

Each remark is a new user's first message. Some users have one memory already, which a remark that
is to be passed over must leave alone. `--model none` answers without a model, which measures a
version that picks memories by patterns.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from surestep import Agent, Budget, ModelOptions, ScriptedModel
from surestep.state.memories import Memory

INSTRUCTIONS = "You are a personal assistant. Answer in one short sentence."


def outcomes(agent: Agent, user: str, label: str, remark: str, known: str = "") -> list[str]:
    if known:
        agent.memory.store([Memory(kind="fact", text=known, owner=user, source="user")])
    run = agent.run(remark, user=user)
    active = [memory.text for memory in agent.memory.list(user=user)]
    is_kept, is_erased = bool(set(active) - {known}), bool(known) and known not in active
    if label == "keep":
        found = ["kept rightly" if is_kept else "missed", *["replaced rightly"] * is_erased]
    else:
        found = ["kept wrongly" if is_kept else "passed over", *["erased wrongly"] * is_erased]
    found += ["a further call"] * (run.usage.model_calls > 1)
    found += ["no answer"] * (run.status != "done")
    print(f"{', '.join(found)}: {remark} -> {active} {run.answer!r}", flush=True)
    return found


def main(model: str, remarks: Path, languages: list[str]) -> None:
    lines = remarks.read_text(encoding="utf-8").splitlines()
    cases = [line.split(" | ") for line in lines if line[:2] in languages]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as home:
        agent = Agent(
            ScriptedModel(lambda _: "Yes.") if model == "none" else model,
            instructions=INSTRUCTIONS,
            budget=Budget(steps=4),
            model_options=ModelOptions(temperature=0),
            home=home,
            database_url=f"sqlite:///{home}/bench.db",
        )
        for language, *case in cases:  # One name, so that the start of the prompt stays cached.
            counts[language].update(outcomes(agent, "sam", *case))
            agent.memory.forget_user("sam")
    for language, count in (counts | {"all": sum(counts.values(), Counter())}).items():
        print(f"{language}: {dict(sorted(count.items()))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="local:")
    parser.add_argument("--remarks", type=Path, default=Path(__file__).with_suffix(".txt"))
    parser.add_argument("--languages", nargs="+", default=["en", "zh", "de", "es"])
    main(**vars(parser.parse_args()))
