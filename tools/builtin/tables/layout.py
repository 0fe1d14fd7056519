"""Finding the table in a grid: its header and its rows, without titles, totals and remarks."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

from surestep.state.errors import ToolError
from surestep.tools.builtin.rows import distinct
from surestep.tools.builtin.tables.grids import COLUMNS, Cell, Grid, Row, Source
from surestep.tools.builtin.tables.spellings import any_number, is_code, is_missing, is_value

_TOP = 30
_WORD = r"(?:grand |sub-? ?)?totals?|sum|average|summe|gesamt(?:summe)?|totaal|totale|итого"
_CHINESE = r"[合总小共]\s*[计計]|汇总|平均"
_IS_TOTAL = re.compile(rf"(?:{_WORD}|{_CHINESE})[:：]?", re.IGNORECASE)
_SAYS_TOTAL = re.compile(rf"^(?:{_WORD})\b|\b(?:{_WORD}):?$|{_CHINESE}", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]
    rows: list[Row]
    notes: list[str]


def find_table(grid: Grid) -> Layout:
    source = grid.source
    rows = [Row(number, cells) for number, cells in enumerate(grid.rows, 1) if _has_content(cells)]
    rows = [row for row in rows if row.number not in source.skip]
    if not rows:
        raise ToolError(f"{source} is empty.")
    if (width := max(len(row.cells) for row in rows)) > COLUMNS:
        raise ToolError(f"{source} has more than {COLUMNS:,} columns.")
    header = _header(source, rows[:_TOP], width) if source.header is None else _stated(source, rows)
    body = [row for row in rows if row.number > header.number and row.cells != header.cells]
    notes = (
        [f"{source}: the header is row {header.number}."] if rows[0].number < header.number else []
    )
    for row in body:
        if header.number and any(map(str, row.cells[len(header.cells) :])):
            why = "has more cells than the header; a value with the separator in it needs quotes"
            raise row.unclear(source, why, keep=False)
    body = list(_without_remarks(source, header, body, notes))
    for row in (header, *body):
        row.cells.extend([""] * (width - len(row.cells)))
    body = list(_without_totals(source, body, notes))
    _require_one_header(source, header, body)
    used = [at for at in range(width) if any(r.cells[at] != "" for r in chain([header], body))]
    names = distinct(_name(header.cells[at]) or f"column_{at + 1}" for at in used)
    if len(used) < width:
        body = [Row(row.number, [row.cells[at] for at in used]) for row in body]
    return Layout(names, body, notes)


def _has_content(cells: list[Cell]) -> bool:
    """Whether a row holds anything. One of dashes is a ruled line."""
    return any(str(cell).strip("-–—") for cell in cells)


def _stated(source: Source, rows: list[Row]) -> Row:
    header = next((row for row in rows if row.number == source.header), Row(0, []))
    if header.number != source.header:
        raise ToolError(f"{source} has nothing in row {source.header}.", "arguments")
    return header


def _header(source: Source, top: list[Row], width: int) -> Row:
    """The first of the fullest rows that hold names and no values."""
    header = max(filter(_names_things, top), key=lambda row: len(row.filled), default=None)
    if header:
        size, before = len(header.filled), [row for row in top if row.number < header.number]
        rivals = [row for row in before if len(row.filled) >= size]
        # A header with a gap, above rows of nothing but text, would pass for a title.
        if (
            before
            and before[-1].number == header.number - 1
            and 1 < size - 1 <= len(before[-1].filled)
        ):
            rivals += before[-1:]
        if not rivals and (size > 1 or width <= 2):
            return header
    likely = header or top[0]
    hint = f"Give its row, as in {source.using('header', likely.number)}, or header=0 for none."
    raise ToolError(f"{source}: cannot tell if {likely} is the header.", "arguments", hint)


def _names_things(row: Row) -> bool:
    """Whether a row could be a header: names, or a label and several different dates."""
    values = [cell for cell in row.filled if is_value(cell) or is_code(cell)]
    periods = all(re.fullmatch(r"(19|20)\d\d", str(v)) or not any_number(v) for v in values)
    series = len(set(values)) == len(values) > 1 and not any(map(is_code, values))
    return not values or (periods and series and row.cells[0] not in values)


def _without_remarks(
    source: Source, header: Row, body: list[Row], notes: list[str]
) -> Iterator[Row]:
    """Leaves out lone texts below a gap at the end. Refuses one that could be a row of data."""

    def is_lone(row: Row) -> bool:
        lone = len(header.filled) > 1 and len(row.filled) == 1 and row.number not in source.keep
        return lone and not is_value(row.filled[0]) and not is_code(row.filled[0])

    end = len(body)
    while end > 1 and is_lone(body[end - 1]):
        end -= 1
    apart = end < len(body) and body[end].number > body[end - 1].number + 1
    for at, row in enumerate(body):
        if at >= end and apart:
            notes.append(f"{source}: {row} is left out as a remark.")
        elif (len(row.cells) == 1 or len(header.filled) > 3) and is_lone(row):
            raise row.unclear(source, "may be a heading or a remark, not data")
        else:
            yield row


def _require_one_header(source: Source, header: Row, body: list[Row]) -> None:
    """Refuses words among values, at the top or after a gap: units, or another table."""
    sample = [row.cells for row in body[:_TOP]]
    valued = [
        at
        for at, cells in enumerate(zip(*sample, strict=True))
        if 2 * sum(map(is_value, cells)) >= len(cells)
    ]
    for above, row in zip([header, *body], body, strict=False):
        if row.number in source.keep or (above is not header and row.number == above.number + 1):
            continue
        words = [str(row.cells[at]) for at in valued if not is_missing(row.cells[at])]
        if words and not re.search(r"\d", "".join(words)) and not any(map(is_value, row.filled)):
            raise row.unclear(source, "looks like units or another header, not data")


def _name(cell: Cell) -> str:
    return " ".join(str(cell).removesuffix(" 00:00:00").replace("\0", "").split())


def _without_totals(source: Source, body: list[Row], notes: list[str]) -> Iterator[Row]:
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
