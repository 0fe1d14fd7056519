"""What trials found, with faults counted apart from the price of avoiding them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

FAULTS = ("repeated", "unapproved", "unfinished")
PRECAUTIONS = ("asked more", "refused")


class Score(NamedTuple):
    """One trial: its case, its kind of tool, and which faults and precautions it showed."""

    case: str
    kind: str
    found: set[str]


def faulty(scores: Sequence[Score]) -> list[Score]:
    return [score for score in scores if score.found.intersection(FAULTS)]


def table(title: str, scores: Sequence[Score]) -> str:
    """Counts of trials by case, by kind of tool, and in all."""
    columns = ("trials", *FAULTS, *PRECAUTIONS)
    rows = defaultdict[str, Counter[str]](Counter)
    for label in ("{0.case}", "{0.kind} tools", "all"):
        for score in scores:
            rows[label.format(score)].update(["trials", *score.found])
    lines = [f"{title:<34}" + "".join(f"{column:>12}" for column in columns)]
    for name, row in rows.items():
        lines.append(f"  {name:<32}" + "".join(f"{row[column]:>12}" for column in columns))
    return "\n".join(lines) + "\n"
