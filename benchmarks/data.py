"""The outside data that benchmarks read."""

import gzip
import json
import os
import sys
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("SURESTEP_BENCH_DATA") or Path(__file__).parents[2] / "shared" / "data")


def rows(name: str) -> list[Any]:
    """The objects in a `.jsonl.gz` file of the data folder."""
    if not (path := DATA / name).is_file():
        sys.exit(f"{path} is missing. Set SURESTEP_BENCH_DATA to the data folder.")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
