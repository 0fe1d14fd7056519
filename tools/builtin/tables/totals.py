"""Rows that add up other rows. Arithmetic finds them, and how they look rules out chance."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from operator import add, sub
from typing import NamedTuple

from surestep.tools.builtin.tables.grids import Cell, Number, Row
from surestep.tools.builtin.tables.spellings import MARKS, is_missing, number

SURE, LIKELY = 4, 3
"""Points of evidence. With fewer but some, a row may be a total."""
_WORD = re.compile(r"(?i)\b((grand |sub-? ?)?totals?|^sum$|average)\b:?|[合总總小共] *[计計][:：]?")
_ONE = 10_000
_SECTION = 200


class _Line(NamedTuple):
    number: int
    figures: tuple[int, ...]
    labels: tuple[Cell, ...]
    dated: bool
    says: bool

    def signs(self, others: Sequence["_Line"]) -> int:
        """Points for a word for a total, for labels left out, and for having no other to add."""
        gaps = (any(map(is_missing, compress(self.labels, other.labels))) for other in others)
        if (self.dated and not self.says) or not ((lacks := all(gaps)) or self.says):
            return 0
        news = (str(c) for c in self.labels if c not in others[-1].labels and not is_missing(c))
        return 2 * (self.says + lacks + all(map(_WORD.fullmatch, news)))


def find_totals(rows: list[Row], kinds: list[type], keep: Sequence[int]) -> dict[int, int]:
    """The points of each row that may be a total, below or above what it adds up, by number."""
    lines, points = [line for line in _lines(rows, kinds) if any(line.figures)], dict[int, int]()
    for direction in (1, -1, 1) if lines else ():
        ordered = lines[::direction]
        found = {at: score for at, score in _scan(ordered, keep, SURE) if score}
        # Sums that divide a whole table among them are no chance, whatever they look like.
        sums = dict.fromkeys(dict(_scan(ordered, keep, 0)), SURE) if len(lines) < 5000 else {}
        tiled = len(sums) > 1 and sums.keys() >= {ordered[-1].number, *found}
        points |= sums if tiled else found
        lines = [line for line in lines if points.get(line.number, 0) < SURE]
    for line, other in zip(lines, [*lines[1:2], *lines[:-1]], strict=False):
        end = line is lines[0] or line is lines[-1]
        if (line.says or end) and not line.dated and line.number not in keep:
            signs = line.signs([other])
            if signs >= SURE or (signs and (other.dated or len(line.labels) == 1)):
                points.setdefault(line.number, LIKELY if line.says and signs >= SURE else 1)
    return points


def _lines(rows: list[Row], kinds: list[type]) -> Iterator[_Line]:
    columns = list(zip(kinds, zip(*(row.cells for row in rows), strict=True), strict=False))
    figures = [_figures(cells) for kind, cells in columns if kind is Number]
    if kinds[0] is Number and figures[0][:3] == [_ONE, 2 * _ONE, 3 * _ONE]:
        del figures[0]  # The rows are numbered.
    labels = [cells for kind, cells in columns if kind is not Number] or [("",) * len(rows)]
    texts = {c for _, cells in columns for c in cells if type(c) is str}
    said = {t for t in texts if 1 < len(t.strip("0123456789-.: ")) < 60 and _WORD.search(t)}
    day = next((at for at, kind in enumerate(kinds) if kind not in (str, Number)), None)
    for row, own, words in zip(rows, zip(*figures), zip(*labels), strict=False):  # noqa: B905
        dated = day is not None and any(map(str.isdigit, str(row.cells[day])))
        yield _Line(row.number, own, words, dated, not said.isdisjoint(row.cells))


def _figures(cells: Sequence[Cell]) -> list[int]:
    mark = max(MARKS, key=lambda mark: sum(bool(number(cell, mark)) for cell in cells[:200]))
    return [int(found.value * _ONE) if (found := number(cell, mark)) else 0 for cell in cells]


def _scan(lines: list[_Line], keep: Sequence[int], enough: int) -> Iterator[tuple[int, int]]:
    """Each row that is the sum of those before it, from the top or from an earlier total."""
    kept, sums, starts = list[_Line](), [(0,) * len(lines[0].figures)], [0]
    for line in lines:
        best, start, height, last = -1, 0, len(kept), line is lines[-1]
        signs = line.signs(kept[-1:]) if kept else 0
        near = not line.dated and height - starts[-1] < _SECTION
        if (signs or last or near) and line.number not in keep:
            recent = range(height)[-30:] if signs >= SURE else ()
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
    """The evidence that a row is the total of a block of rows with these sums, or less than 0."""
    odds, agreeing, terms = 1.0, 0, 0
    for at, (figure, total) in enumerate(zip(line.figures, sums, strict=True)):
        # Rounding may put it out by a few cents or, if it is large and has none, by a few ones.
        step = min(_ONE, abs(figure) // 1000) if figure % _ONE == total % _ONE == 0 else _ONE // 100
        slack = min(step * math.isqrt(len(block)), abs(figure) // 50)
        if figure and abs(figure - total) <= slack:
            column = [each.figures[at] for each in block if each.figures[at]] or [figure]
            odds *= abs(figure) / max(math.gcd(*column), 2 * abs(figure - total))
            agreeing, terms = agreeing + 1, max(terms, 1 if column[-1] == figure else len(column))
        elif figure not in (0, block[-1].figures[at]):
            agreeing -= 1
    if not terms:
        return -1
    signs = line.signs(block)
    rare = terms > 1 and odds >= (100 if signs or whole else 100 + 10 * line.number)
    record = (line.dated or agreeing < 1) and signs < SURE
    alone = terms < 2 and not (line.says and signs >= SURE)
    return signs + 2 * (rare + whole - record - alone) + (whole and terms > 2)
