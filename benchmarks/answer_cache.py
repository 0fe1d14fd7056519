"""Pairs of questions put to an agent that caches answers: which second ones are served?

    python benchmarks/answer_cache.py [--dev] [--show]

The tool gives one result whatever it is asked, so only the match of the questions can tell a near
miss. For comparison, the same pairs are matched by the similarity of their embeddings.
"""

import argparse
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from surestep import Agent, ScriptedModel, call, tool
from surestep.models.embeddings import ENGLISH_MODEL, MULTILINGUAL_MODEL, Embedder


class Pair(NamedTuple):
    first: str
    second: str
    same: bool

    @property
    def language(self) -> str:
        return "Chinese" if re.search("[\u3400-\u9fff]", self.first) else "English"


@tool(effect="read", cache=3600)
def look_up() -> dict:
    """Look the facts up."""
    return {"found": True}


def pairs(name: str) -> list[Pair]:
    lines = (Path(__file__).parent / "questions" / f"{name}.txt").read_text("utf-8").splitlines()
    parts = (re.split(" ([=!]) ", line) for line in lines if not line.startswith("#"))
    return [Pair(first, second, mark == "=") for first, mark, second in parts]


def by_the_cache(asked: list[Pair], home: str) -> list[bool]:
    model = ScriptedModel(lambda said: "Found." if said[-1].type == "tool" else call("look_up"))
    agent = Agent(model, [look_up], cache_answers=True, memory=False, home=home)
    served = []
    for user, pair in enumerate(asked):
        agent.run(pair.first, user=str(user))
        served.append(bool(agent.run(pair.second, user=str(user)).cached_from))
    return served


def similarities(asked: list[Pair]) -> list[float]:
    """By the English model or the multilingual one, as a memory's would be."""
    readers = {"English": Embedder(ENGLISH_MODEL), "Chinese": Embedder(MULTILINGUAL_MODEL)}
    for reader in readers.values():
        if not reader.load():
            raise SystemExit(reader.problem)
    vectors = (map(readers[pair.language].query, pair[:2]) for pair in asked)
    return [float(first @ second) for first, second in vectors]


def report(title: str, asked: list[Pair], served: list[bool]) -> None:
    for language in ("English", "Chinese"):
        own = [
            (p.same, hit) for p, hit in zip(asked, served, strict=True) if p.language == language
        ]
        hits, wrong = ([hit for same, hit in own if same is kind] for kind in (True, False))
        print(
            f"{title}, {language}: {sum(hits)} hits of {len(hits)}, "
            f"{sum(wrong)} wrong answers of {len(wrong)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="use the pairs for development")
    parser.add_argument("--show", action="store_true", help="list the misses and wrong answers")
    options = parser.parse_args()
    asked = pairs("dev" if options.dev else "test")
    with tempfile.TemporaryDirectory() as home:
        served = by_the_cache(asked, home)
    report("The cache", asked, served)
    for pair, hit in zip(asked, served, strict=True):
        if options.show and hit != pair.same:
            print("  wrong:" if hit else "  missed:", pair.first, "|", pair.second)
    scores = similarities(asked)
    for least in (0.9, 0.95, 0.98):
        report(f"Similarity from {least}", asked, [score >= least for score in scores])


if __name__ == "__main__":
    main()
