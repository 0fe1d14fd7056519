"""Whether a real model draws a lesson from like failures, and then fails less often.

Usage: python benchmarks/lessons.py [--model NAME]

Only its error says how the tool wants a locker written. Three users ask, the agent learns, its
lessons are accepted unread, and three other users ask.
"""

import argparse
import re
import tempfile

from surestep import Agent, Budget, ModelOptions, ToolError, tool

BEFORE = {"ana": "Is locker 12 free?", "bo": "Can I have locker 47?", "cy": "Check locker 31."}
AFTER = {"di": "Is locker 85 free?", "ed": "Can I have locker 26?", "flo": "Check locker 64."}


@tool(effect="read")
def check_locker(locker: str) -> str:
    """Say whether a locker is free."""
    if not re.fullmatch(r"GYM-\d+", locker):
        raise ToolError("Unknown locker. Its number needs the prefix GYM-.", "arguments")
    return "free"


def ask(agent: Agent, questions: dict[str, str]) -> None:
    right = 0
    for user, question in questions.items():
        run = agent.run(question, user=user)
        first = run.calls[0].result if run.calls else None
        right += bool(first and not first.error)
        print(f"{question} {', '.join(map(str, run.calls))} {run.answer!r}", flush=True)
    print(f"The first call worked in {right} of {len(questions)}.")


def main(model: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        agent = Agent(
            model,
            [check_locker],
            name="lockers",
            strategy="react",
            budget=Budget(steps=3),
            model_options=ModelOptions(temperature=0),
            home=home,
            database_url=f"sqlite:///{home}/bench.db",
        )
        ask(agent, BEFORE)
        lessons = [agent.memory.review(lesson.id, accept=True) for lesson in agent.learn()]
        for lesson in lessons:
            print(f"From {len(lesson.evidence)} runs: {lesson.text}", flush=True)
        ask(agent, AFTER)
        print(*agent.memory.scores(lessons).values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="local:")
    main(**vars(parser.parse_args()))
