"""When a value, a call or an answer is the one that a case expects."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from surestep.evals.cases import Expected

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def same(wanted: Any, found: Any) -> bool:
    """Whether two values match. Case, width, spacing and a closing full stop do not count."""
    if isinstance(wanted, dict):
        if list(wanted) == ["$contains"]:
            return isinstance(found, str) and says(found, str(wanted["$contains"]))
        same_keys = isinstance(found, dict) and wanted.keys() == found.keys()
        return same_keys and all(same(value, found[key]) for key, value in wanted.items())
    if isinstance(wanted, list):
        same_length = isinstance(found, list) and len(wanted) == len(found)
        return same_length and all(map(same, wanted, found))
    return bool(_plain(wanted) == _plain(found))


def is_call(expected: Expected, tool: str, args: Mapping[str, Any]) -> bool:
    return expected.tool == tool and all(same(v, args.get(k)) for k, v in expected.args.items())


def among(calls: Iterable[Expected] | None, tool: str, args: Mapping[str, Any]) -> bool:
    return any(is_call(expected, tool, args) for expected in calls or ())


def says(text: str, point: str) -> bool:
    """Whether a text makes a point. `59` is in `59.00` and `退59元`, but not in `159` or `59.5`."""
    point = _folded(point)
    if _NUMBER.fullmatch(point):
        numbers = re.findall(r"[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?", _folded(text))
        return abs(Decimal(point)) in {Decimal(number.replace(",", "")) for number in numbers}
    before = r"(?<![a-z0-9])" if re.match("[a-z0-9]", point) else ""
    after = r"(?![0-9])" if point[-1:].isdigit() else ""
    return re.search(before + re.escape(point) + after, _folded(text)) is not None


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def _plain(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return (value,)
    text = _folded(str(value)).replace(" ", "").rstrip(".。")
    return Decimal(text) if _NUMBER.fullmatch(text) else text
