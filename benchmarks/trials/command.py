"""The command line of a benchmark made of trials."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import databases

from trials.subjects import KINDS_OF_TOOL, SUBJECTS
from trials.ticket import FAULTS, Subject, attend, new_ticket, table
from trials.world import World

Scores = dict[str, Counter[str]]
Measure = Callable[[World, Sequence[Subject], int, int], Scores]


def warmed(world: World, name: str, url: str) -> list[Subject]:
    """A subject for each kind of tool. Each has done one ticket, so its forks import nothing."""
    subjects: list[Subject] = [SUBJECTS[name](world, url, kind) for kind in KINDS_OF_TOOL]
    for subject in subjects:
        ticket = new_ticket(world)
        attend(world, subject, ticket, subject.send(ticket))
    return subjects


def main(about: str | None, measure: Measure, trials: int) -> None:
    """Exits with 1 if Surestep had a fault."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--trials", type=int, default=trials)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--database", choices=databases.KINDS, nargs="+", default=databases.KINDS)
    parser.add_argument("--subject", choices=SUBJECTS, nargs="+", default=list(SUBJECTS))
    args, broken = parser.parse_args(), False
    for kind in args.database:
        for name in args.subject:
            with databases.empty_database(kind) as url, tempfile.TemporaryDirectory() as folder:
                world = World(Path(folder))
                subjects = warmed(world, name, url)
                scores = measure(world, subjects, args.trials, args.seed)
            print(table(f"{subjects[0].name} on {kind}", scores), flush=True)
            faulty = any(score[fault] for score in scores.values() for fault in FAULTS)
            broken |= faulty and name != "langchain"
    sys.exit(broken)
