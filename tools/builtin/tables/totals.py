"""Rows that add up other rows. Arithmetic finds them, and how they look rules out chance."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from operator import add, sub
from typing import NamedTuple

from surestep.state.errors import ToolError
from surestep.tools.builtin.tables.columns import Column
from surestep.tools.builtin.tables.grids import Grid, Row
from surestep.tools.builtin.tables.spellings import Number

_SURE, _LIKELY = 4, 3
"""Points of evidence that leave a row out, or ask about it. Fewer give a note."""
_WORD = re.compile(r"(?i)\b((grand |sub-? ?)?totals?|^summ?e?$|average)\b:?|[合总總小共] *[计計]")
_ONE = 10_000
_SECTION = 200


class _Line(NamedTuple):
    number: int
    figures: list[int]
    labels: list[str]
    gaps: tuple[int, ...]
    dated: bool
    says: bool

    def signs(self, others: list["_Line"]) -> int:
        """Points for a word for a total, a gap that others lack, and no label of its own."""
        lacks = {*self.gaps}.difference(*(other.gaps for other in others))
        signs = (self.says > others[-1].says) + bool(lacks)
        own = (label for label in self.labels if label not in others[-1].labels)
        return signs and 2 * (signs + all(map(_WORD.fullmatch, own)))


def without_totals(grid: Grid, rows: list[Row], columns: list[Column]) -> list[Row]:
    lines = [line for line in _lines(rows, columns) if any(line.figures)]
    points = _weigh(lines, grid.source.keep) if lines[1:] else {}
    for row in (row for row in rows if points.get(row.number)):
        if points[row.number] == _LIKELY:
            raise ToolError(grid.doubt(row, "may be a total of other rows"), "arguments")
        if points[row.number] < _LIKELY:
            grid.notes.insert(0, grid.doubt(row, "is counted, but may be a total"))
        else:
            grid.notes.append(f"{grid.source}: {row} is left out as a total.")
    return [row for row in rows if points.get(row.number, 0) < _SURE]


def _lines(rows: list[Row], columns: list[Column]) -> Iterator[_Line]:
    amounts = [c.values for c in columns if c.kind is Number]
    if columns[0].cells[:3] == ["1", "2", "3"]:
        del amounts[:1]
    dates = [c.values for c in columns if c.kind is datetime]
    for at, row in enumerate(rows):
        figures = [int(c[at].value * _ONE) if type(c[at]) is Number else 0 for c in amounts]
        values = [c.values[at] for c in columns]
        gaps = tuple(place for place, v in enumerate(values) if not v)
        labels = [str(value) for value in values if value and type(value) is not Number]
        dated = any(type(days[at]) is datetime for days in dates[:1])
        says = any(len(label) < 60 and _WORD.search(label) for label in labels)
        yield _Line(row.number, figures, labels, gaps, dated, says)


def _weigh(lines: list[_Line], keep: tuple[int, ...]) -> dict[int, int]:
    """The points of each row that may be a total of rows above or below it."""
    points: dict[int, int] = {}
    for direction in (1, -1, 1):
        left = [line for line in lines[::direction] if points.get(line.number, 0) < _SURE]
        found = {at: score for at, score in _scan(left, keep, _SURE) if score}
        # Sums that cover a whole table are no chance, but may be a journal's entries.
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
    return points


def _scan(lines: list[_Line], keep: tuple[int, ...], enough: int) -> Iterator[tuple[int, int]]:
    """Each row that is the sum of those before it, from the top or an earlier total."""
    kept, sums, starts = list[_Line](), [(0,) * len(lines[0].figures)], [0]
    for line in lines:
        best, start, height, last = -1, 0, len(kept), line is lines[-1]
        near = not line.dated and height - starts[-1] < _SECTION
        if kept and line.number not in keep and (last or near or line.signs(kept[-1:])):
            recent = range(height)[-30:] if line.says and not line.dated else ()
            for at in (at for at in {0, 1, *starts, *recent} if at < height):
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
    """The evidence that a row is the total of a block with these sums, or less than 0."""
    odds, agreeing, terms = 1.0, 0, 0
    for at, (figure, total) in enumerate(zip(line.figures, sums, strict=True)):
        step = _ONE // 100 if figure % _ONE or total % _ONE else min(_ONE, abs(figure) // 1000)
        rounding = min(step * math.isqrt(len(block)), abs(figure) // 50)
        if figure and abs(figure - total) <= rounding:
            column = [each.figures[at] for each in block if each.figures[at]] or [figure]
            odds *= abs(figure) / max(math.gcd(*column), 2 * abs(figure - total))
            agreeing, terms = agreeing + 1, max(terms, 1 if column[-1] == figure else len(column))
        elif figure not in (0, block[-1].figures[at]):
            agreeing -= 1
    if not terms or agreeing < -2 * line.says:
        return -1
    signs = line.signs(block)
    rare = terms > 1 and odds >= (100 if signs or whole else 100 + 10 * line.number)
    record = (line.dated or agreeing < 1) and signs < _SURE and not line.says
    alone = terms < 2 and not (line.says and signs >= _SURE)
    return signs + 2 * (rare + whole - record - alone) + (whole and terms > 2)
