"""The outside data that benchmarks read."""

import gzip
import json
import os
import sys
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("SURESTEP_BENCH_DATA") or Path(__file__).parents[2] / "shared" / "data")
JSON_TYPES = {"dict": "object", "tuple": "array", "str": "string", "any": "string"}
JSON_TYPES |= {"int": "integer", "float": "number", "bool": "boolean"}


def rows(name: str) -> list[Any]:
    """The objects in a `.jsonl.gz` file of the data folder."""
    if not (path := DATA / name).is_file():
        sys.exit(f"{path} is missing. Set SURESTEP_BENCH_DATA to the data folder.")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def with_json_types(schema: Any) -> Any:
    """The routing sets name many types as Python does."""
    if not isinstance(schema, dict):
        return schema
    inner = {name: with_json_types(value) for name, value in schema.items()}
    kind = inner.get("type")
    return inner | {"type": JSON_TYPES.get(kind, kind)} if isinstance(kind, str) else inner
