"""What a cheap model saves on the recorded conversations, if it decides as the recorded one did.

    python benchmarks/cheap_model.py [--every 10]

Each model has a prompt cache of its own. A write that the cheap model proposes is paid for twice.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from endpoint import Endpoint, Say
from peers.job import Json
from peers.meter import Meter
from peers.replaying import Script
from peers.tables import as_markdown
from recordings import Recording, recordings
from scripts import surestep_tools

from surestep import Agent, ModelOptions

STRONG, CHEAP = "strong", "cheap"
PRICE = {STRONG: 1, CHEAP: 1 / 20}
"""As of gpt-6.2-sol and gpt-6-luna, for prompts and for replies alike."""
WIDE = ModelOptions(window=128_000)


class Pair:
    """An endpoint's script for two models. The strong one repeats a write of the cheap one's."""

    def __init__(self) -> None:
        self.script, self.meters = Script(foresees=True), defaultdict[str, Meter](Meter)
        self.writes: set[str] = set()
        self._dropped: Say | None = None

    def __call__(self, request: Json) -> Say:
        meter = self.script.meter = self.meters[request["model"]]
        if said := self._dropped:
            meter.add(request, said.text + "".join(f"{c.tool}{c.args}" for c in said.calls))
            self._dropped = None
            return said
        said = self.script(request)
        if request["model"] == CHEAP and any(call.tool in self.writes for call in said.calls):
            self._dropped = said
            meter.counts["dropped"] += 1
        return said


def play(played: Sequence[Recording], with_cheap: bool) -> dict[str, Counter[str]]:
    """The counts of each conversation that was played to its end."""
    pair, agents, found = Pair(), dict[str, Agent](), {}
    models = {"default": f"openai:{STRONG}"} | ({"cheap": f"openai:{CHEAP}"} if with_cheap else {})
    with Endpoint(pair) as endpoint, tempfile.TemporaryDirectory() as home:
        os.environ.update(OPENAI_BASE_URL=endpoint.url, OPENAI_API_KEY="sk-bench")
        for recording in played:
            if recording.policy not in agents:
                tools = surestep_tools(recording.specs, pair.script.serve)
                agents[recording.policy] = Agent(
                    models, tools, recording.policy, model_options=WIDE, home=home
                )
            agent, tape = agents[recording.policy], pair.script.load(recording)
            pair.writes = {spec.name for spec in recording.specs if spec.writes}
            for meter in pair.meters.values():
                meter.new_conversation()
            for message in tape.messages():
                run = agent.run(message, thread_id=recording.id)
                while run.status == "paused":
                    run = agent.resume(recording.id, {r.id: "approve" for r in run.pending}, by="p")
            if not tape.cut_short:
                found[recording.id] = _counts(pair.meters)
            endpoint.requests.clear()
    return found


def _counts(meters: dict[str, Meter]) -> Counter[str]:
    counts = Counter[str]()
    for model, meter in meters.items():
        counts[f"{model} calls"] = meter.counts["calls"]
        counts["dropped calls"] += meter.counts["dropped"]
        for bill in ("billed, cold", "billed, warm"):
            counts[bill] += round(meter.counts[bill] * PRICE[model])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="play only every nth conversation")
    played = recordings()[:: parser.parse_args().every]
    found = {"One model": play(played, False), "With a cheap one": play(played, True)}
    whole, table = set.intersection(*map(set, found.values())), {}
    for name, counts in found.items():
        total = sum((counts[key] for key in whole), Counter[str]())
        table[name] = {"conversations": len(whole)} | {k: n / len(whole) for k, n in total.items()}
    print(as_markdown(table))


if __name__ == "__main__":
    main()
