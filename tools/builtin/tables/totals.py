"""Totals: arithmetic finds them, and their look rules out chance."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from operator import add, sub
from typing import Any, NamedTuple

from surestep.state.errors import ToolError
from surestep.tools.builtin.tables.columns import Column
from surestep.tools.builtin.tables.grids import Grid, Row
from surestep.tools.builtin.tables.spellings import Number

_SURE, _LIKELY = 4, 3
"""The points that leave a row out, or ask about it. Fewer give a note."""
_WORD = re.compile(r"(?i)\b((grand |sub-? ?)?totals?|^summ?e?$|average)\b:?|[合总總小共] *[计計]")
_MAYBE = "may be a total, or part of another row"
_ONE = 10_000
_SECTION = 200


class _Line(NamedTuple):
    number: int
    figures: list[int]
    labels: list[Any]
    gaps: list[int]
    dated: bool
    says: bool

    def signs(self, others: list["_Line"]) -> int:
        """Points for a word for a total, a gap that others lack, and no label of its own."""
        lacks = {*self.gaps}.difference(*(other.gaps for other in others))
        signs = (self.says > others[-1].says) + bool(lacks)
        own = (str(label) for label in self.labels if label not in others[-1].labels)
        return signs and 2 * (signs + all(map(_WORD.fullmatch, own)))


def without_totals(grid: Grid, rows: list[Row], columns: list[Column]) -> list[Row]:
    lines = list(_lines(rows, columns))
    if any(map(sum, zip(*(line.figures for line in lines), strict=True))):
        lines = [line for line in lines if any(line.figures) or line.says or line.gaps]
    points = _weigh(lines, grid.source.keep) if lines[1:] else {}
    for row in rows:
        if (score := points.get(row.number, 0)) >= _SURE:
            grid.notes.append(f"{grid.source}: {row} is left out as a total.")
        elif score == _LIKELY:
            raise ToolError(grid.doubt(row, _MAYBE), "arguments")
        elif score:
            grid.notes.insert(0, grid.doubt(row, f"is counted, but {_MAYBE}"))
    return [row for row in rows if points.get(row.number, 0) < _SURE]


def _lines(rows: list[Row], columns: list[Column]) -> Iterator[_Line]:
    amounts = [at for at, c in enumerate(columns) if c.kind is Number]
    if columns[0].cells[:3] == ["1", "2", "3"]:
        del amounts[:1]
    for row, *read in zip(rows, *(c.values for c in columns), strict=True):
        figures = [int(read[at].value * _ONE) if type(read[at]) is Number else 0 for at in amounts]
        gaps = [at for at, v in enumerate(read) if not v]
        labels = [v for v in read if v and type(v) is not Number]
        says = any(_WORD.search(v) for v in read if type(v) is str and len(v) < 60)
        if Number in (kinds := {*map(type, read)}):
            yield _Line(row.number, figures, labels, gaps, datetime in kinds, says)


def _weigh(lines: list[_Line], keep: tuple[int, ...]) -> dict[int, int]:
    points: dict[int, int] = {}
    for direction in (1, -1, 1):
        left = [line for line in lines[::direction] if points.get(line.number, 0) < _SURE]
        found = {at: score for at, score in _scan(left, keep, _SURE) if score}
        # Sums that cover a table are no chance, but may be a journal's entries.
        sums = dict(_scan(left[:5000], keep, 0))
        if len(sums) > 1 and sums.keys() >= {left[-1].number, *found}:
            bare = len({*left[-1].labels} - {*left[0].labels}) < 2
            found = dict.fromkeys(sums, _SURE) if bare else dict.fromkeys(sums, 1) | found
        points |= found
    dated = sum(not line.dated for line in lines) < min(6, len(lines) / 2)
    for line, other in zip(lines, [lines[1], *lines], strict=False):
        if not line.dated and line.number not in keep:
            signs = line.signs([other])
            apart = max(signs, points.get(other.number, 0)) >= _SURE
            if dated or line.says or (apart and line in (lines[0], lines[-1])):
                points.setdefault(line.number, _LIKELY if line.says and signs >= _SURE else 1)
    for rows in _partial([line for line in lines if points.get(line.number, 0) < _SURE]):
        points |= dict.fromkeys({*rows} - {*keep}, points.get(rows[0]) or 1)
    return points


def _partial(lines: list[_Line]) -> Iterator[list[int]]:
    """Each total that passes over "of which" rows, with those."""
    for at, line in enumerate(lines):
        block = [] if line.dated or 30 < at < len(lines) - 1 else lines[:at] or lines[1:]
        for place, figure in enumerate(map(abs, line.figures) if block else ()):
            sizes = [abs(each.figures[place]) for each in block]
            rare = at in (0, len(lines) - 1) or figure > 99 * math.gcd(*sizes)
            if rare and max(sizes) < figure < (total := sum(sizes)):
                sums = {total: [line.number]}
                for i in [i for i, n in enumerate(sizes[:99]) if n < max(sizes[: i + 1])][:12]:
                    sums = {s - sizes[i]: [*r, block[i].number] for s, r in sums.items()} | sums
                if figure in sums:
                    yield sums[figure]


def _scan(lines: list[_Line], keep: tuple[int, ...], enough: int) -> Iterator[tuple[int, int]]:
    """Each row that adds up those since the top or an earlier total."""
    kept, sums, starts = list[_Line](), [(0,) * len(lines[0].figures)], [0]
    for line in lines:
        best, start, height, last = -1, 0, len(kept), line is lines[-1]
        near = not line.dated and height - starts[-1] < _SECTION
        if kept and line.number not in keep and (last or near or line.signs(kept[-1:])):
            for at in {0, 1, *starts} - {height}:
                block, since = kept[max(at, height - _SECTION) :], [*map(sub, sums[-1], sums[at])]
                best, start = max((best, start), (_points(line, block, since, last and not at), at))
        if best >= 0:
            yield line.number, best
        if best >= enough:
            starts = [*(at for at in starts[-30:] if at <= start), height]
        else:
            kept.append(line)
            sums.append(tuple(map(add, sums[-1], line.figures)))


def _points(line: _Line, block: list[_Line], sums: list[int], whole: bool) -> int:
    """The evidence that a row is a block's total, or less than 0."""
    odds, agreeing, terms = 1.0, 0, 0
    for at, (figure, total) in enumerate(zip(line.figures, sums, strict=True)):
        step = _ONE // 100 if figure % _ONE or total % _ONE else min(_ONE, abs(figure) // 1000)
        rounding = min(step * math.isqrt(len(block)), abs(figure) // 50)
        if (figure or not any(line.figures)) and (off := abs(figure - total)) <= rounding:
            column = [each.figures[at] for each in block if each.figures[at]] or [figure]
            odds *= abs(figure or column[0] or 1) / max(math.gcd(*column), 2 * off, 1)
            count = len(column) if column[-1] != figure else bool(figure or line.says)
            agreeing, terms = agreeing + 1, max(terms, count)
        elif figure not in (0, block[-1].figures[at]):
            agreeing -= 1
    if not terms or agreeing < -2 * line.says:
        return -1
    signs = line.signs(block)
    rare = terms > 1 and odds >= (100 if signs or whole else 100 + 10 * line.number)
    record = (line.dated or agreeing < 1) and signs < _SURE and not line.says
    alone = terms < 2 and not (line.says and signs >= _SURE)
    return signs + 2 * (rare + whole - record - alone) + (whole and terms > 2)
