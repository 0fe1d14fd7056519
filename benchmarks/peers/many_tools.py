"""The same with 200 tools registered, on every eighth conversation.

The other tools are drawn at random from the Berkeley Function Calling Leaderboard's.
"""

import random
import re
from typing import Any

from data import rows
from recordings import recordings
from scripts import Spec

from peers.cost import SHORT_SIGHTED, compare
from peers.job import DEFAULTS, LANGCHAIN, PYDANTIC
from peers.replaying import SEARCHES
from peers.tables import Options, Table

TOOLS = 200
_TYPES = {"dict": "object", "str": "string", "float": "number", "tuple": "array", "any": "string"}


def padded(specs: list[Spec]) -> list[Spec]:
    dice, taken = random.Random(0), {*SEARCHES, *(spec.name for spec in specs)}
    others = [
        Spec(row["name"], row["description"], _json_schema(row["parameters"]), writes=False)
        for row in rows("routing/bfcl/tools.jsonl.gz")
        if re.fullmatch(r"\w{1,64}", row["name"], re.ASCII) and row["name"] not in taken
    ]
    return dice.sample(specs + dice.sample(others, TOOLS - len(specs)), TOOLS)


def _json_schema(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    kind = {"type": _TYPES[part["type"]]} if str(part.get("type")) in _TYPES else {}
    return {key: _json_schema(value) for key, value in part.items()} | kind


def measure(options: Options) -> Table:
    searching = [peer.having("tool search") for peer in (LANGCHAIN, PYDANTIC)]
    subjects = options.among([SHORT_SIGHTED, *DEFAULTS, *searching])
    return compare(subjects, recordings()[:: options.every or 8], padded)
