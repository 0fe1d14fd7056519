"""The time of a search at 10,000 and at 100,000 memories, each over 100 users.

Then the time to store one fact and find it, among 1,000 and 10,000 of one user's.

Usage: python benchmarks/memory_scale.py [SMALL LARGE]
"""

import random
import sys
import tempfile
import time
from statistics import median, quantiles

from surestep.memory.store import Memories
from surestep.state.memories import Memory
from surestep.state.settings import load_settings

USERS = [f"user-{number}" for number in range(100)]
TARGET_MS, TARGET_RATIO = 30, 2
PARTS = [
    ["My sister", "The landlord", "Our team", "A neighbour", "My manager", "The dentist"],
    ["ordered", "returned", "repaired", "lost", "recommended", "borrowed", "sold", "insured"],
    ["a bicycle", "the laptop", "a piano", "the tent", "a camera", "the sofa", "a passport"],
    ["in Oslo", "in Chengdu", "at the market", "last spring", "after the move", "online"],
]


def sentence(dice: random.Random) -> str:
    return f"{' '.join(map(dice.choice, PARTS))} for {dice.randrange(10**6)} yuan."


def timed(memory: Memories, user: str, query: str) -> float:
    """Milliseconds of CPU, over all threads."""
    began = time.process_time()
    found = memory.search(query, user=user, k=10)
    spent = 1000 * (time.process_time() - began)
    if memory.problem or len(found) < 10 or any(hit.owner != user for hit in found):
        sys.exit(f"A search went wrong. {memory.problem}")
    return spent


def measure(size: int) -> float:
    dice = random.Random(size)
    with tempfile.TemporaryDirectory() as home:
        settings = load_settings(home=home, database_url=f"sqlite:///{home}/bench.db")
        memory = Memories(settings)
        for user in USERS:
            texts = [sentence(dice) for _ in range(size // len(USERS))]
            memory.store([Memory(kind="fact", text=text, owner=user) for text in texts])
        memory.reindex()
        del memory
        memory = Memories(settings)
        first = [timed(memory, user, sentence(dice)) for user in USERS]
        later = [timed(memory, dice.choice(USERS), sentence(dice)) for _ in range(1000)]
    print(
        f"{size:,} memories: median {median(later):.1f} ms, p95 {quantiles(later, n=20)[-1]:.1f} "
        f"ms; a user's first search in a process {median(first):.0f} ms"
    )
    return median(later)


def measure_storing(size: int) -> None:
    dice, user = random.Random(size), USERS[0]
    with tempfile.TemporaryDirectory() as home:
        memory = Memories(load_settings(home=home, database_url=f"sqlite:///{home}/bench.db"))
        memory.store([Memory(kind="fact", text=sentence(dice), owner=user) for _ in range(size)])
        memory.reindex()
        storing, replacing, finding = [], [], []
        for number in range(50):
            began, text = time.process_time(), sentence(dice)
            added = memory.add(text, user=user, key=f"note {number}" * (number % 2))
            storing.append(1000 * (time.process_time() - began))
            finding.append(timed(memory, user, text))
            began = time.process_time()
            memory.add(sentence(dice), user=user, replaces=added.id)
            replacing.append(1000 * (time.process_time() - began))
    print(
        f"Among {size:,} of one user's: storing a fact {median(storing):.1f} ms, "
        f"replacing it {median(replacing):.1f} ms, a search in between {median(finding):.1f} ms"
    )


if __name__ == "__main__":
    for size in (1_000, 10_000):
        measure_storing(size)
    small, large = map(measure, map(int, sys.argv[1:] or (10_000, 100_000)))
    print(f"ratio {large / small:.2f} (targets: under {TARGET_MS} ms, ratio {TARGET_RATIO})")
    sys.exit(large >= TARGET_MS or large / small > TARGET_RATIO)
