"""Rows of totals, which would count everything twice."""

import re
from collections.abc import Iterator
from decimal import Decimal

from surestep.tools.builtin.tables.grids import Row
from surestep.tools.builtin.tables.source import Source
from surestep.tools.builtin.tables.spellings import any_number, is_missing

_WORD = r"(?:grand |sub-? ?)?totals?|sum|average|summe|gesamt(?:summe)?|totaal|totale|итого"
_CHINESE = r"[合总小共]\s*[计計]|汇总|平均"
_IS_TOTAL = re.compile(rf"(?:{_WORD}|{_CHINESE})[:：]?", re.IGNORECASE)
_SAYS_TOTAL = re.compile(rf"^(?:{_WORD})\b|\b(?:{_WORD}):?$|{_CHINESE}", re.IGNORECASE)


def without_totals(source: Source, body: list[Row], notes: list[str]) -> Iterator[Row]:
    """Leaves out the totals that add up, and only those: a firm may be called Total."""
    sums = _Sums()
    for row in body:
        words = [c for c in row.filled if isinstance(c, str) and not is_missing(c)]
        if row is body[-1] or any(len(w) < 60 and _SAYS_TOTAL.search(w) for w in words):
            labels = [word for word in words if not any_number(word)]
            if row.number not in source.keep and _is_total(source, row, labels, sums):
                notes.append(f"{source}: {row} is left out as a total.")
                sums.section = len(sums.rows)
                continue
        sums.rows.append(row)
        yield row


class _Sums:
    """Running sums of each column, so that many subtotals cost no more than one."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.section = 0
        self._running: dict[int, list[Decimal]] = {}

    def matches(self, row: Row) -> Iterator[bool]:
        """For each figure, whether it is the sum of all rows, or of those since the last total."""
        for at, cell in enumerate(row.cells):
            if (stated := any_number(cell)) and stated.value:
                running = self._running.setdefault(at, [Decimal(0)])
                for earlier in self.rows[len(running) - 1 :]:
                    found = any_number(earlier.cells[at])
                    running.append(running[-1] + (found.value if found else 0))
                sums = (running[-1], running[-1] - running[self.section])
                yield any(abs(total - stated.value) <= Decimal("0.005") for total in sums)


def _is_total(source: Source, row: Row, labels: list[str], sums: _Sums) -> bool:
    if not labels:
        unlike = row.cells[0] == "" and all(above.cells[0] != "" for above in sums.rows)
        return unlike and len(sums.rows) > 1 and any(sums.matches(row))
    if not any(map(_SAYS_TOTAL.search, labels)) or not (matches := list(sums.matches(row))):
        return False
    alone = len(labels) == 1
    if alone and (any if _IS_TOTAL.fullmatch(labels[0]) else all)(matches):
        return True
    if (alone and sums.rows) or (any(matches) and len(sums.rows) > 1):
        raise row.unclear(source, "may be a total of other rows")
    return False
