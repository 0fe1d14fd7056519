"""Whether a changed preference wins, through whole runs with default settings.

A user says one thing, then another in a second thread, then sets a task in a third. The new one
wins if that task's prompt no longer holds the old one, or holds the new one above it. A case
is lost if the old one was not recalled for the task even before the change.

Usage: python benchmarks/preferences.py [CASES] [--model NAME]
Without a model, which is asked about indirect corrections, it measures the rules alone.
The rules were developed on preferences.txt, the default, and not on preferences_unseen.txt.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from surestep import Agent, ScriptedModel

WINS = ("replaced", "shown above the old")


def outcome(agent: Agent, user: str, old: str, new: str, task: str) -> str:
    def prompt_for_task() -> str:
        return agent.run(task, user=user).answer

    agent.run(old, user=user)
    before = [kept.text for kept in agent.memory.list(user=user)]
    if not any(text in prompt_for_task() for text in before):
        return "OLD NOT RECALLED"
    agent.run(new, user=user)
    after = [kept.text for kept in agent.memory.list(user=user) if kept.text not in before]
    prompt = prompt_for_task()
    olds, news = ([prompt.find(t) for t in texts if t in prompt] for texts in (before, after))
    if not news:
        return "OLD WINS" if olds else "NEITHER SHOWN"
    return WINS[0] if not olds else WINS[1] if max(news) < min(olds) else "OLD WINS"


def main(path: Path, model: str | None) -> bool:
    lines = path.read_text(encoding="utf-8").splitlines()
    cases = [line.split(" | ") for line in lines if line and not line.startswith("#")]
    counts: dict[str, Counter[str]] = {"English": Counter(), "Chinese": Counter()}
    echo = ScriptedModel(lambda messages: "\n".join(message.text for message in messages[1:]))
    with tempfile.TemporaryDirectory() as home:
        models = {"default": echo, "summarize": model or echo}
        agent = Agent(models, home=home, database_url=f"sqlite:///{home}/bench.db")
        for number, case in enumerate(cases):
            result = outcome(agent, f"user-{number}", *case)
            counts["English" if case[1].isascii() else "Chinese"][result] += 1
            if result not in WINS:
                print(f"{result}: {' | '.join(case)}")
    for language, count in counts.items():
        print(f"{language}: {count.total()} cases, {dict(count)}")
    return all(result in WINS for count in counts.values() for result in count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("path", nargs="?", type=Path, default=Path(__file__).with_suffix(".txt"))
    parser.add_argument("--model")
    sys.exit(not main(**vars(parser.parse_args())))
