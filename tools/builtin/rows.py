"""A query's rows as a model is shown them."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from surestep.tools.arguments import canonical

SHOWN = 200


def shown(names: Sequence[str], rows: Sequence[Sequence[Any]], notes: Iterable[str] = ()) -> Any:
    """Rows as a result. Give it one more than `SHOWN`, so that it can say there are more."""
    notes, keys = list(notes), distinct(names)
    if len(rows) > SHOWN:
        notes.append(f"Only the first {SHOWN} rows are shown. Count and sum in SQL.")
    records = [dict(zip(keys, map(_plain, row), strict=True)) for row in rows[:SHOWN]]
    return ({"notes": notes} if notes else {}) | {"rows": records}


def distinct(names: Iterable[str]) -> list[str]:
    """Numbers the names that repeat: `id, id` becomes `id, id_2`."""
    taken: dict[str, str] = {}
    for name in names:
        unique, number = name, 1
        while unique.casefold() in taken:
            number += 1
            unique = f"{name}_{number}"
        taken[unique.casefold()] = unique
    return list(taken.values())


def quoted(name: str) -> str:
    """A name as SQL."""
    return '"' + name.replace('"', '""') + '"'


def _plain(value: Any) -> Any:
    return canonical(value) if isinstance(value, Decimal) and value.is_finite() else value
