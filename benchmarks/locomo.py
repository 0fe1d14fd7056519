"""Recall@10 of evidence turns on LoCoMo, categories 1 to 4, with default settings.

Each turn is one memory. The clock is set to the last day of each conversation, so
that decay has its full effect.
"""

import re
import sys
import tempfile
from datetime import UTC, datetime
from statistics import mean
from typing import Any
from unittest.mock import patch

from data import rows

from surestep.memory.store import Memories
from surestep.state.memories import Memory
from surestep.state.settings import load_settings

TARGET = 0.8


def turns(user: str, conversation: dict[str, Any]) -> dict[str, Memory]:
    found = {}
    for name in filter(re.compile(r"session_\d+").fullmatch, conversation):
        at = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
        for place, turn in enumerate(conversation[name]):
            text, when = f"{turn['speaker']}: {turn['text']}", at.replace(tzinfo=UTC)
            found[turn["dia_id"]] = Memory(
                kind="fact", text=text, owner=user, thread_id=name, place=place, at=when
            )
    return found


def recalls(memory: Memories, row: dict[str, Any]) -> list[float]:
    user = row["sample_id"]
    known = turns(user, row["conversation"])
    memory.store(list(known.values()))
    scores = []
    with patch("surestep.memory.corpus.datetime") as clock:
        clock.now.return_value = max(turn.at for turn in known.values())
        for question in row["qa"]:
            named = re.findall(r"D\d+:\d+", " ".join(question["evidence"]))
            evidence = [known[name].id for name in named if name in known]
            if evidence and question["category"] <= 4:
                found = {hit.id for hit in memory.search(question["question"], user=user, k=10)}
                scores.append(mean(id in found for id in evidence))
    return scores


def main() -> bool:
    with tempfile.TemporaryDirectory() as home:
        memory = Memories(load_settings(home=home, database_url=f"sqlite:///{home}/bench.db"))
        scores = [s for row in rows("locomo/conversations.jsonl.gz") for s in recalls(memory, row)]
    print(
        f"{len(scores)} questions, recall@10 {mean(scores):.3f} (target {TARGET})", memory.problem
    )
    return mean(scores) >= TARGET


if __name__ == "__main__":
    sys.exit(not main())
