"""A person's edit of the arguments that a request shows, applied to the call and checked after."""

import json
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from surestep.state.base import digest, portable


def apply_edit(given: Any, shown: Any, wanted: Any) -> Any:
    """The call's own arguments, with only what the person changed in those that were shown.

    A client may send the rest back as it was. That is not taken, or validators would run twice on
    it, and defaults would count as set.
    """
    if _is_unchanged(wanted, shown):
        return given
    every = given, shown, wanted
    if all(isinstance(each, dict) for each in every) and given.keys() <= shown.keys():
        return {
            key: apply_edit(given[key], shown[key], item) if key in given else item
            for key, item in wanted.items()
            if key in given or key not in shown or not _is_unchanged(item, shown[key])
        }
    if all(isinstance(each, list) for each in every) and len(set(map(len, every))) == 1:
        return list(map(apply_edit, *every))
    return wanted


def is_as_edited(validated: Any, shown: Any, wanted: Any) -> bool:
    """Whether each validated value is one that the person typed or, if they left it out, saw."""
    if isinstance(validated, dict) and isinstance(wanted, dict):
        seen = shown if isinstance(shown, dict) else {}
        return all(
            is_as_edited(item, seen.get(key), wanted.get(key, seen.get(key)))
            for key, item in validated.items()
        )
    if isinstance(validated, list) and isinstance(wanted, list):
        before = shown if isinstance(shown, list) else []
        padded = [*before, *[None] * len(wanted)]
        return len(validated) == len(wanted) and all(map(is_as_edited, validated, padded, wanted))
    if _is_unchanged(wanted, shown):
        return digest(validated) == digest(shown)
    return bool(_meaning(validated) == _meaning(wanted))


def require_no_flag_as_number(typed: Any, validated: Any, path: str = "") -> None:
    """Raises `ValueError` where validation has made 1 of `true` or 0 of `false`."""
    if isinstance(typed, bool) and type(validated) in (int, float):
        raise ValueError(f"{path[1:]}: it must be a number, not {json.dumps(typed)}")
    if isinstance(typed, dict) and isinstance(validated, dict):
        for key in typed.keys() & validated.keys():
            require_no_flag_as_number(typed[key], validated[key], f"{path}.{key}")
    elif isinstance(typed, list) and isinstance(validated, list):
        for place, (one, other) in enumerate(zip(typed, validated, strict=False)):
            require_no_flag_as_number(one, other, f"{path}.{place}")


def exact_number(text: str) -> float | str:
    """A decimal as JSON can carry it: a number if that keeps its value, or else its digits."""
    return float(text) if Decimal(str(float(text))) == Decimal(text) else text


def read_exact_json(text: str) -> Any:
    """JSON that a person typed, with no number rounded. Raises `ValueError` if it is none."""
    try:
        return json.loads(text, parse_float=exact_number, parse_constant=str)
    except (RecursionError, ArithmeticError):
        raise ValueError("it is too deep or too large") from None


def _is_unchanged(wanted: Any, shown: Any) -> bool:
    """A server's client is shown a long number as text."""
    return digest(wanted) in (digest(shown), digest(portable(shown)))


def _meaning(value: Any) -> Any:
    """A person may type `"59.50"` for `59.5`, and leave the seconds off a time."""
    text = str(value).strip()
    for parse in (Decimal, datetime.fromisoformat):
        with suppress(ValueError, ArithmeticError):
            if (parsed := parse(text)) == parsed:
                return parsed
    return text.casefold()
