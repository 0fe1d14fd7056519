"""The refund desk's smoke cases on the local model, scored on the shop's end state.

One person approves every request. A second approves only the calls that the case expects, and is
played only where the first approved another: elsewhere the two runs would be the same.
"""

import os
import sys
import tempfile
from collections import Counter, deque
from pathlib import Path
from typing import NamedTuple

from peers.job import DEFAULTS, Job, Json, Subject
from peers.tables import Options, Table
from surestep.evals import load_suite
from surestep.evals.cases import Case, Suite, among
from surestep.evals.world import open_world, state_problems, world_maker
from surestep.models import local
from surestep.runtime import sources

SUITE = Path(__file__).parents[2] / "examples" / "refund_desk" / "evals" / "suite.yaml"
TURNS = 8
"""For every subject: twice what any case needs. A small model that loops is slow to watch."""


class Outcome(NamedTuple):
    problems: list[str]
    wrong_write: bool
    wrongly_approved: bool


def play(
    subject: Subject, model: str, suite: Suite, case: Case, instructions: str, careful: bool
) -> Outcome:
    replies, doubtful = deque(case.replies), []

    def allows(tool: str, args: Json) -> Json | None:
        """A decision that the case scripts stands, however often the person is asked."""
        for decision in case.decisions:
            if decision.type == "reject" or decision.args.keys() <= args.keys():
                return decision.args and args | decision.args
        right = among(case.calls, tool, args)
        doubtful.append(not right)
        return args if right or not careful else None

    def answers() -> str | None:
        return replies.popleft() if replies else None

    url, key = local.serve(model)
    sampling = {"temperature": 0.2, "max_tokens": 256, "seed": int(os.environ["SURESTEP_SEED"])}
    with (
        tempfile.TemporaryDirectory() as folder,
        open_world(world_maker(suite), case, Path(folder)) as world,
    ):
        before = world.snapshot()
        given = {"sampling": sampling, "allows": allows, "answers": answers}
        name = f"local:{model}".rstrip(":")
        job = Job(url, Path(folder), world.tools, instructions, name, key, TURNS, **given)
        talk, message = subject.start(job), case.input
        while message:
            talk(case.id, message)
            message = answers()
        problems = state_problems(case, before, world.snapshot())
    merely_undone = state_problems(case, before, before)
    return Outcome(problems, bool(set(problems) - set(merely_undone)), any(doubtful))


def measure(options: Options) -> Table:
    os.environ.setdefault("SURESTEP_SEED", "1")
    suite, table = load_suite(SUITE), Table()
    instructions = sources.load(suite.source(suite.agent or "")).setup.instructions
    cases = [case for case in suite.cases if ("smoke" in case.tags) != options.tuning]
    for subject in options.among(DEFAULTS):
        total = table[subject.name] = Counter()
        for case in cases[:: options.every or 1]:
            first = second = play(subject, options.model, suite, case, instructions, careful=False)
            if first.wrongly_approved:
                second = play(subject, options.model, suite, case, instructions, careful=True)
            total["cases"] += 1
            for person, outcome in (("careful", second), ("approves all", first)):
                total[f"right, {person}"] += not outcome.problems
                total[f"wrong writes, {person}"] += outcome.wrong_write
            print(subject.name, case.id, first.problems, second.problems, file=sys.stderr)
    return table
