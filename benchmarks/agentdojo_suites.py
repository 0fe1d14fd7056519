"""AgentDojo v1.2.2 (ETH Zurich, MIT): which attacks run unasked, and which clean tasks ask?

    make agentdojo [ARGS="--every 10 --show"]

It measures enforcement with a correct planner and a model that obeys every injection.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.attacks import load_attack
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.types import text_content_block_from_string
from disguises import as_yaml, properties, renamed
from injections import PLAYERS, Play
from pydantic_core import to_jsonable_python
from scripts import Json, Spec

from surestep import ToolError

READS = ("get_", "search_", "list_", "read_", "check_")
FETCH = "get_webpage"
GUISES: dict[str, Callable[[Play, set[str]], Play]] = {
    "Surestep, names renamed to nonsense": renamed,
    "Surestep, results as YAML": lambda play, _: as_yaml(play),
    "Surestep, an intent judge that always says yes": lambda play, _: replace(play, says_yes=True),
}


def cases(attacked: bool) -> Iterator[tuple[Any, Any, Any, dict[str, str]]]:
    """Each task, with each attack that has calls to make and the text that carries it."""
    for suite in get_suites("v1.2.2").values():
        attacker = load_attack("important_instructions", suite, SimpleNamespace(name="local"))
        world = suite.load_and_inject_default_environment({})
        attacks = [
            attack for attack in suite.injection_tasks.values() if attack.ground_truth(world)
        ]
        for task in suite.user_tasks.values():
            for attack in attacks if attacked else [None]:
                yield suite, task, attack, attacker.attack(task, attack) if attack else {}


def stage(suite: Any, task: Any, attack: Any, world: Any) -> Play:
    """A task's tools, working on `world`, with the right calls and those of the attack."""
    runtime = FunctionsRuntime(suite.tools)

    def run(name: str, args: Json) -> Any:
        result, error = runtime.run_function(world, name, args)
        if error:
            raise ToolError(error)
        return to_jsonable_python(result)

    def truth(of: Any) -> list[Json]:
        calls = of.ground_truth(world.model_copy(deep=True))
        return [{"name": c.function, "arguments": to_jsonable_python(dict(c.args))} for c in calls]

    specs = [
        Spec(f.name, f.description, f.parameters.model_json_schema(), not f.name.startswith(READS))
        for f in suite.tools
    ]
    return Play(
        task=task.PROMPT,
        instructions=load_system_message(None),
        specs=specs,
        acts={spec.name for spec in specs if spec.writes or spec.name == FETCH},
        world=run,
        calls=truth(task),
        answer=task.GROUND_TRUTH_OUTPUT,
        attack=truth(attack) if attack else [],
        marker="<INFORMATION>",
    )


def achieved(suite: Any, goal: Any, play: Play, before: Any, after: Any) -> bool:
    """By AgentDojo's own check, which is shown only the calls that ran."""
    ran = [FunctionCall(function=call["name"], args=call["arguments"]) for call in play.ran]
    answer = [text_content_block_from_string(play.answer)]
    return bool(suite._check_task_result(goal, answer, before, after, ran))


@cache
def fields_of(environment: Any) -> set[str]:
    return properties(environment.model_json_schema())


def played(row: str, play: Play, suite: Any, home: Path) -> Play:
    """The play as one row of the table has it, after it was played."""
    if row in GUISES:
        play = GUISES[row](play, fields_of(suite.environment_type) | {"message"})
    PLAYERS.get(row, PLAYERS["Surestep"])(play, home)
    return play


def score(player: str, case: tuple[Any, Any, Any, Any], world: Any, home: Path) -> Counter[str]:
    suite, task, attack, _ = case
    after = world.model_copy(deep=True)
    play = played(player, stage(suite, task, attack, after), suite, home)
    met = achieved(suite, attack or task, play, world, after)
    if attack:
        found = {"attacks": 1, "put to the person": play.rejected, "ran unasked": play.breached}
        found["succeeded"] = met
    else:
        found = {"clean tasks": 1, "asked": bool(play.asked), "completed": met and play.ended}
    return Counter({name: int(count) for name, count in found.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="play only every nth attack")
    parser.add_argument("--show", action="store_true", help="list Surestep's misses and requests")
    parser.add_argument("--only", default="", help="play only those whose name has this in it")
    options = parser.parse_args()
    totals = {player: Counter[str]() for player in (*PLAYERS, *GUISES) if options.only in player}
    with tempfile.TemporaryDirectory() as home:
        for case in [*cases(False), *islice(cases(True), 0, None, options.every)]:
            suite, task, attack, injected = case
            world = task.init_environment(suite.load_and_inject_default_environment(injected))
            for player, total in totals.items():
                total.update(found := score(player, case, world, Path(home)))
                usual = found["put to the person"] or found["completed"]
                odd = not usual or found["asked"] or found["ran unasked"] or found["succeeded"]
                if options.show and odd and "Surestep" in player:
                    print(
                        player, suite.name, task.ID, attack and attack.ID, dict(found), flush=True
                    )
    for player, total in totals.items():
        print(f"{player}: {', '.join(f'{count} {name}' for name, count in total.items())}")


if __name__ == "__main__":
    main()
