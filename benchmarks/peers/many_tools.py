"""The same with 200 tools registered, on every eighth conversation.

The other tools are drawn at random from the Berkeley Function Calling Leaderboard's.
"""

import random
import re

from data import rows, with_json_types
from recordings import recordings
from scripts import Spec

from peers.cost import SHORT_SIGHTED, compare
from peers.job import DEFAULTS, LANGCHAIN, PYDANTIC
from peers.replaying import SEARCHES
from peers.tables import Options, Table

TOOLS = 200


def padded(specs: list[Spec]) -> list[Spec]:
    dice, taken = random.Random(0), {*SEARCHES, *(spec.name for spec in specs)}
    others = [
        Spec(row["name"], row["description"], with_json_types(row["parameters"]), writes=False)
        for row in rows("routing/bfcl/tools.jsonl.gz")
        if re.fullmatch(r"\w{1,64}", row["name"], re.ASCII) and row["name"] not in taken
    ]
    return dice.sample(specs + dice.sample(others, TOOLS - len(specs)), TOOLS)


def measure(options: Options) -> Table:
    searching = [peer.having("tool search") for peer in (LANGCHAIN, PYDANTIC)]
    subjects = options.among([SHORT_SIGHTED, *DEFAULTS, *searching])
    return compare(subjects, recordings()[:: options.every or 8], padded)
