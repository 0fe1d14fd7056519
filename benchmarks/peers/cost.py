"""Model calls and tokens for a recorded conversation, played again with its decisions.

"Cold" gives each conversation an empty prompt cache; "warm" keeps one cache for all, as a busy
agent would.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from endpoint import Endpoint
from recordings import Recording, recordings
from scripts import Spec, surestep_tools

from peers.job import DEFAULTS, Job, Subject, Talk
from peers.replaying import Script
from peers.tables import Options, Table

Menu = Callable[[list[Spec]], list[Spec]]


def replay(subject: Subject, played: Sequence[Recording], menu: Menu = list) -> dict[str, float]:
    script, agents = Script(), dict[str, Talk]()
    with Endpoint(script) as endpoint, tempfile.TemporaryDirectory() as folder:
        for recording in played:
            if (policy := recording.policy) not in agents:
                tools = surestep_tools(menu(recording.specs), script.serve)
                agents[policy] = subject.start(Job(endpoint.url, Path(folder), tools, policy))
            for message in script.load(recording).messages():
                agents[policy](recording.id, message)
            endpoint.requests.clear()
    counts = script.meter.counts
    on_offer = 1 - counts.pop("misses") / counts.pop("turns")
    means = {name: count / len(played) for name, count in counts.items()}
    return means | {"tool on offer, %": 100 * on_offer}


def measure(options: Options) -> Table:
    played = recordings()[:: options.every or 1]
    return {subject.name: replay(subject, played) for subject in options.among(DEFAULTS)}
