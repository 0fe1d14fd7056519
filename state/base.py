"""What every stored model shares."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError


class Frozen(BaseModel):
    """An immutable value that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


def to_json(value: Any) -> str:
    """JSON as models and people read it: Chinese stays Chinese."""
    return json.dumps(value, ensure_ascii=False, default=str)


def digest(*parts: Any) -> str:
    """A hash of JSON values that does not depend on the order of their keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def problems(error: ValidationError) -> str:
    """A validation error on one line, each problem after the field that has it."""
    found = (
        (".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, "))
        for item in error.errors()[:5]
    )
    return "; ".join(f"{field}: {message}" if field else message for field, message in found)
