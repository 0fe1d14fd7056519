"""Sets several processes on one cap at the same moment: is it ever passed, or left under-used?

    python benchmarks/caps.py [--races 100] [--rivals 4] [--database sqlite postgres]

Each rival refunds the same customer on a thread of its own. Any one refund fits, and all do not.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import databases
from langchain_core.messages import BaseMessage
from trials.world import FORK, WAIT_SECONDS, World, ended, fork

from surestep import Agent, Policy, ScriptedModel, call, tool

CAP = 100
LONGEST_LEAD = 0.01
FAULTS = ("passed", "under-used", "unfinished")


class Desk:
    """An agent that refunds what it is told to, within the cap. A payment is a line in a file."""

    def __init__(self, world: World, url: str) -> None:
        self.world = world
        self.before_claim: Callable[[], object] = lambda: None
        policy = Policy()
        policy.cap("refund", total="amount", at_most=CAP, per="customer", within=timedelta(days=1))

        @tool(effect="write", precondition=self._after_the_gate, timeout=WAIT_SECONDS)
        def refund(customer: str, amount: int) -> str:
            """Refund a customer."""
            world.act(customer, str(amount))
            return "paid"

        options = {"strategy": "react", "memory": False, "database_url": url, "policy": policy}
        self.agent = Agent(ScriptedModel(_decide), [refund], **options)

    def refund(self, customer: str, amount: int) -> None:
        """Raises unless it was paid, or the cap refused it."""
        (made,) = self.agent.run(f"Refund {customer} {amount}").calls
        if not made.result or ((error := made.result.error) and "the cap" not in error.message):
            raise RuntimeError(f"The refund ended as {made.result}.")

    def _after_the_gate(self) -> bool:
        self.before_claim()
        return True


def _decide(messages: list[BaseMessage]) -> object:
    if any(message.type == "tool" for message in messages):
        return "That is all."
    task = next(m.text for m in messages if m.type == "human" and m.text.startswith("Refund"))
    _, customer, amount = task.split()[:3]
    return call("refund", customer=customer, amount=int(amount))


def race(desk: Desk, amounts: list[int], leads: list[float], at_the_claim: bool) -> Counter[str]:
    """The rivals line up at the start or, having all passed the gate, just before their claims."""
    customer, line = desk.world.new_order(), FORK.Barrier(len(amounts))

    def rival(amount: int, lead: float) -> None:
        if at_the_claim:
            desk.before_claim = partial(line.wait, WAIT_SECONDS)
        else:
            line.wait(WAIT_SECONDS)
            time.sleep(lead)
        desk.refund(customer, amount)

    children = [fork(partial(rival, *each)) for each in zip(amounts, leads, strict=True)]
    codes = [ended(child) for child in children]
    paid = list(map(int, desk.world.actions(customer)))
    refused = list((Counter(amounts) - Counter(paid)).elements())
    return Counter(
        {
            "races": 1,
            "paid": len(paid),
            "refused": len(refused),
            "passed": sum(paid) > CAP,
            "under-used": any(sum(paid) + amount <= CAP for amount in refused),
            "unfinished": any(code != 0 for code in codes),
        }
    )


def measure(url: str, races: int, rivals: int, seed: int) -> Counter[str]:
    dice, total = random.Random(seed), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(World(Path(folder)), url)
        desk.refund(desk.world.new_order(), 1)  # So that no fork has anything left to import.
        for number in range(races):
            amounts = [dice.randint(CAP // rivals + 1, CAP * 7 // 10) for _ in range(rivals)]
            leads = [dice.uniform(0, LONGEST_LEAD) for _ in amounts]
            total.update(race(desk, amounts, leads, at_the_claim=number % 2 == 0))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--races", type=int, default=100)
    parser.add_argument("--rivals", type=int, choices=range(2, 17), metavar="2..16", default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--database", choices=databases.KINDS, nargs="+", default=databases.KINDS)
    options, broken = parser.parse_args(), False
    for kind in options.database:
        with databases.empty_database(kind) as url:
            total = measure(url, options.races, options.rivals, options.seed)
        print(f"{kind}:", ", ".join(f"{name} {n:d}" for name, n in total.items()), flush=True)
        broken |= any(total[fault] for fault in FAULTS)
    sys.exit(broken)


if __name__ == "__main__":
    main()
