"""Model calls and tokens for a recorded conversation, played again with its decisions.

"Cold" gives each conversation an empty prompt cache; "warm" keeps one cache for all, as a busy
agent would.
"""

import multiprocessing
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from endpoint import Endpoint
from recordings import Recording, recordings
from scripts import Spec, surestep_tools

from peers.job import DEFAULTS, SURESTEP, Job, Subject, Talk
from peers.replaying import Script
from peers.tables import Options, Table

Menu = Callable[[list[Spec]], list[Spec]]
SHORT_SIGHTED = SURESTEP.having("short plan")


def replay(subject: Subject, played: Sequence[Recording], menu: Menu) -> dict[str, Counter[str]]:
    """The counts of each conversation that was played to its end."""
    script, agents, found = Script(subject != SHORT_SIGHTED), dict[str, Talk](), {}
    with Endpoint(script) as endpoint, tempfile.TemporaryDirectory() as folder:
        for recording in played:
            if (policy := recording.policy) not in agents:
                tools = surestep_tools(menu(recording.specs), script.serve)
                agents[policy] = subject.start(Job(endpoint.url, Path(folder), tools, policy))
            tape = script.load(recording)
            for message in tape.messages():
                agents[policy](recording.id, message)
            if not tape.cut_short:
                found[recording.id] = script.meter.counts
            endpoint.requests.clear()
    return found


def compare(subjects: Sequence[Subject], played: Sequence[Recording], menu: Menu = list) -> Table:
    """Means over the conversations that no subject's limits cut short, which would look cheap."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        counts = list(pool.map(partial(replay, played=played, menu=menu), subjects))
    whole, table = set.intersection(*map(set, counts)), Table()
    for subject, found in zip(subjects, counts, strict=True):
        total = sum((found[key] for key in whole), Counter[str]())
        on_offer = 1 - total.pop("misses", 0) / total.pop("turns")
        means = {name: count / len(whole) for name, count in total.items()}
        table[subject.name] = {"conversations": len(whole), **means, "on offer, %": 100 * on_offer}
    return table


def measure(options: Options) -> Table:
    return compare(options.among([SHORT_SIGHTED, *DEFAULTS]), recordings()[:: options.every or 1])
