"""The command line of a benchmark made of trials."""

import argparse
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import databases

from trials.desk import KINDS_OF_TOOL
from trials.scores import Score, faulty, table
from trials.ticket import Subject, attend, new_ticket
from trials.world import World

OURS = {
    "surestep": "with_surestep:desk_agent",
    "workflow": "with_surestep:desk_workflow",
    "team": "with_surestep:on_a_team",
    "middleware": "with_middleware:Guarded",
}
PEERS = {
    "langchain": "with_langchain:LangChain",
    "ctrlrun": "with_ctrlrun:CTRLRun",
    "dbos": "with_dbos:Durable",
}
SUBJECTS = OURS | PEERS
"""Each is imported when it is used, since only `make trials` installs all the peers."""
Measure = Callable[[World, Sequence[Subject], int, int], list[Score]]


def warmed(world: World, name: str, url: str) -> list[Subject]:
    """A subject for each kind of tool. Each has done one ticket, so its forks import nothing."""
    make = pkgutil.resolve_name(f"trials.{SUBJECTS[name]}")
    subjects: list[Subject] = [make(world, url, kind) for kind in KINDS_OF_TOOL]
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
    parser.add_argument("--subject", choices=SUBJECTS, nargs="+", default=list(OURS))
    args, broken = parser.parse_args(), False
    for kind in args.database:
        for name in args.subject:
            with databases.empty_database(kind) as url, tempfile.TemporaryDirectory() as folder:
                world = World(Path(folder))
                subjects = warmed(world, name, url)
                scores = measure(world, subjects, args.trials, args.seed)
            print(table(f"{subjects[0].name} on {kind}", scores), flush=True)
            broken |= name in OURS and bool(faulty(scores))
    sys.exit(broken)
