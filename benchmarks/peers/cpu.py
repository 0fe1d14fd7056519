"""CPU for a model-and-tool turn against an endpoint that answers at once.

Each framework has a process of its own. A run's whole CPU time, planning and set-up of the thread
included, is divided by its turns. After a round to warm up, the median round counts.
"""

import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from random import choices
from string import ascii_lowercase

from endpoint import Endpoint

from peers.job import DEFAULTS, LANGCHAIN, Job, Json, Subject, Talk
from peers.tables import Options, Table
from surestep import call, tool

ROUNDS = {10: 15, 200: 3}


@tool(effect="read")
def get_stock(shelf: int) -> Json:
    """Count what is on a shelf."""
    return {"shelf": shelf, "item": f"SKU-{7000 + shelf}", "count": shelf * 7 % 90}


class Model:
    def __init__(self) -> None:
        self.turns = self.taken = 0

    def __call__(self, request: Json) -> object:
        if "response_format" in request:
            steps = [{"purpose": "count the shelves", "tool": get_stock.name}]
            return {"steps": steps, "summary": "The shelves so far are counted."}
        self.taken += 1
        return call(get_stock.name, shelf=self.taken) if self.taken < self.turns else "Counted."


@cache
def _started(subject: Subject, url: str, folder: Path, turns: int) -> Talk:
    return subject.start(Job(url, Path(tempfile.mkdtemp(dir=folder)), [get_stock], turns=turns + 1))


def seconds(subject: Subject, url: str, folder: Path, turns: int) -> float:
    """Each goal is a new one, so that no remembered plan saves a call."""
    talk, depot = _started(subject, url, folder, turns), "".join(choices(ascii_lowercase, k=9))
    began = time.process_time()
    talk(depot, f"Count the stock in {depot}, shelf by shelf.")
    return time.process_time() - began


def measure(options: Options) -> Table:
    model, spawn = Model(), multiprocessing.get_context("spawn")
    subjects = options.among(
        [*DEFAULTS, *map(LANGCHAIN.having, ("summaries", "SurestepMiddleware"))]
    )
    table: dict[str, dict[str, float]] = {subject.name: {} for subject in subjects}
    with Endpoint(model) as endpoint, ExitStack() as stack:
        place = endpoint.url, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pools = {s: stack.enter_context(ProcessPoolExecutor(1, spawn)) for s in subjects}

        def each_turn(subject: Subject, turns: int) -> float:
            model.turns, model.taken = turns, 0
            spent = pools[subject].submit(seconds, subject, *place, turns).result()
            assert model.taken == turns, f"{subject.name} ended after {model.taken} turns."
            endpoint.requests.clear()
            return 1000 * spent / turns

        for turns, count in ROUNDS.items():
            rounds = [{s: each_turn(s, turns) for s in subjects} for _ in range(1 + count)][1:]
            for subject in subjects:
                median = statistics.median(found[subject] for found in rounds)
                table[subject.name][f"ms a turn at {turns}"] = median
    return dict(table)
