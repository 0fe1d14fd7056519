"""What every stored model shares."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from surestep.state import limits
from surestep.state.cuts import start_of
from surestep.state.errors import UsageError

M = TypeVar("M", bound=BaseModel)
Status = Literal["running", "paused", "done", "stopped", "failed"]
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


class Frozen(BaseModel):
    """An immutable value that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def to_json(value: Any) -> str:
    """JSON as models and people read it: Chinese stays Chinese."""
    return _ENCODER.encode(value)


def as_number(value: Any) -> Decimal | None:
    """A finite number of a usual size, also from the text that JSON makes of a `Decimal`."""
    with suppress(ArithmeticError, ValueError):
        if isinstance(value, int | float | str | Decimal) and not isinstance(value, bool):
            number = Decimal(str(value))
            return number if number.is_finite() and abs(number.adjusted()) < 60 else None
    return None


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


@contextmanager
def as_usage_error(what: str) -> Iterator[None]:
    """Raises a validation error as a `UsageError` that starts with `what`."""
    try:
        yield
    except ValidationError as error:
        raise UsageError(f"{what}: {problems(error)}") from None


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, and never part of a value that the mask would hide."""
    return text if len(text) <= limit else start_of(text, limit - 1) + "…"


def depth(value: Any, limit: int) -> int:
    """How deeply a JSON value nests, counted no further than just past `limit`."""
    level, found = [value], 0
    while found <= limit and (level := [v for v in level if isinstance(v, dict | list | tuple)]):
        level = [inner for v in level for inner in (v.values() if isinstance(v, dict) else v)]
        found += 1
    return found


def require_storable(value: Any) -> None:
    """Raises `ValueError`, saying why, for a value that would not come back whole from JSON."""
    if depth(value, limits.NESTING + 2) > limits.NESTING + 2:
        raise ValueError(f"it nests deeper than {limits.NESTING} levels")
    try:
        to_json(value).encode()
    except UnicodeEncodeError:
        raise ValueError("it holds half a surrogate pair, which is not valid Unicode") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"it is not JSON: {str(error).partition(';')[0]}") from None


def storable(model: M) -> M:
    """The model or, if its text cannot be stored, a cleaned copy."""
    try:
        model.model_dump_json()
    except ValueError:
        return model.model_validate(portable(model.model_dump(), numbers=False))
    return model


def portable(value: Any, numbers: bool = True) -> Any:
    """JSON that any checkpointer and client can hold: a number past 64 bits becomes its digits."""
    match value:
        case dict():
            return {portable(key, numbers): portable(item, numbers) for key, item in value.items()}
        case list() | tuple():
            return [portable(item, numbers) for item in value]
        case int() if numbers and not -(2**63) <= value < 2**63:
            return str(Decimal(value))
        case str():
            return clean(value)
    return value


def clean(text: str) -> str:
    """Text that can be stored: half a surrogate pair becomes a question mark."""
    return text.encode(errors="replace").decode()
