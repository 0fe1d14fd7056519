"""Whether a real model can use skills, roles and the cache of answers, and serve as the cheap one.

Usage: python benchmarks/features_live.py [--model NAME] [TRIAL ...]

Each trial is a few messages, played once. It shows that a feature works, and gives no rate.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from surestep import Agent, Budget, ModelOptions, Run, ScriptedModel, Team, tool
from surestep.tools.builtin import skill_tools

SKILLS = {
    "late-fees": ("Works out the fee for a late loan.", "The fee is 3 euros for each day late."),
    "lost-cards": ("Says how to replace a lost card.", "A new card is issued at desk 7."),
}


@tool(effect="read", cache=3_600)
def get_loan(loan_id: str) -> dict[str, str]:
    """Look up a loan: its book and the day it is due."""
    return {"book": {"L-204": "Middlemarch", "L-205": "Kindred"}[loan_id], "due": "9 March"}


@tool(effect="write")
def renew_loan(loan_id: str) -> str:
    """Renew a loan."""
    return "Renewed."


def skills(model: str, options: dict[str, Any]) -> None:
    for name, (description, text) in SKILLS.items():
        (folder := Path(options["home"], "skills", name)).mkdir(parents=True)
        head = f"---\nname: {name}\ndescription: {description}\n---"
        (folder / "SKILL.md").write_text(f"{head}\n{text}\n", encoding="utf-8")
    agent = Agent(model, skill_tools(folder.parent), **options)
    show(agent.run("My book is 4 days late. What do I owe?"))
    show(agent.run("I lost my card. Where do I get a new one?"))


def roles(model: str, options: dict[str, Any]) -> None:
    run = Team(model, tools=[get_loan, renew_loan], **options).run("Which book is loan L-204?")
    show(run, *(f"{step.tool}: {step.role}" for step in run.plan))


def cache(model: str, options: dict[str, Any]) -> None:
    agent = Agent(model, [get_loan, renew_loan], cache_answers=True, **options)
    for question in ("Which book is L-204?", "Hi, which book is L-204?", "Which book is L-205?"):
        run = agent.run(question, user="sam")
        show(run, f"from the cache: {bool(run.cached_from)}")


def cheap(model: str, options: dict[str, Any]) -> None:
    """The default model is a script, so that any other answer is the cheap model's."""
    default = ScriptedModel(lambda _: "The default model took over.")
    agent = Agent({"default": default, "cheap": model}, [get_loan, renew_loan], **options)
    show(agent.run("When is loan L-204 due?"))
    show(agent.run("Extend loan L-205."))


def show(run: Run, *more: str) -> None:
    calls = ", ".join(map(str, run.calls))
    print(f"{run.status}, {run.usage.model_calls} model calls: {calls} {run.answer!r}", *more)


TRIALS = {trial.__name__: trial for trial in (skills, roles, cache, cheap)}


def main(model: str, trials: list[str]) -> None:
    for name in trials or TRIALS:
        print(f"{name}:", flush=True)
        with tempfile.TemporaryDirectory() as home:
            options = {
                "instructions": "You work at a library. Answer in one short sentence.",
                "budget": Budget(steps=6),
                "model_options": ModelOptions(temperature=0),
                "home": home,
                "database_url": f"sqlite:///{home}/bench.db",
            }
            TRIALS[name](model, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="local:")
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(TRIALS))
    main(**vars(parser.parse_args()))
