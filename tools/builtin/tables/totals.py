"""Finds totals. Evidence is in digits: 2 is odds of 100 to 1 against chance."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from math import gcd, isqrt, log10
from typing import Any, NamedTuple

DOUBTFUL, SURE = 2, 4
WORD = re.compile(r"(?i)\b((grand |sub-? ?)?totals?|^summ?e?$|average)\b:?|[合总總小共累] *[计計]")
ONE, _NEAR = 10_000, 200
_Weights = dict[int, float]
_Matches = Iterator[tuple[float, list[int]]]


class Line(NamedTuple):
    number: int
    figures: tuple[int, ...]
    values: tuple[Any, ...]
    gaps: tuple[int, ...]
    dated: bool
    word: str  # Its label, if that speaks of a total.

    def labels(self, unlike: "Line") -> set[str]:
        return {v for v in self.values if type(v) is str and v not in unlike.values}

    def signs(self, others: list["Line"]) -> int:
        """The evidence of a word, a gap that others lack, and no label of its own."""
        signs = 3 * (self.word not in ("", others[-1].word))
        signs += any(all(at not in other.gaps for other in others) for at in self.gaps)
        return signs and signs + 2 * all(map(WORD.fullmatch, self.labels(others[-1])))


class _Total(NamedTuple):
    """The line `end` as the sum of those from `start`, but for `parts`."""

    score: float  # With the totals `before` it.
    evidence: float
    start: int
    end: int
    parts: list[int]
    before: Any


def weigh(lines: list[Line], weights: _Weights) -> _Weights:
    """Each row's evidence: by arithmetic, or else by its look."""
    while left := [line for line in lines if not weights.get(line.number)]:
        ways = [(_chain(order, weights), order) for order in (left, left[::-1])]
        if not (found := dict(_verdicts(*max(ways, key=lambda way: way[0].score)))):
            break
        weights = found | weights
    dated = sum(not line.dated for line in lines) < min(6, len(lines) / 2)
    for other, line in pairwise(lines[1:2] + lines):
        edge = not line.dated and (line is lines[0] or line is lines[-1])
        signs = edge and line.signs([*lines[1:-1], other])
        follows = weights.get(other.number, 0) >= SURE
        if line.word or dated > line.dated or signs or (edge and follows):
            weights.setdefault(line.number, SURE if signs > SURE else DOUBTFUL)
        if follows and line.figures == other.figures:  # Brought forward.
            weights[line.number] = weights.get(line.number) or DOUBTFUL
    return weights


def _chain(lines: list[Line], settled: _Weights) -> _Total:
    """The last of the likeliest run of totals."""
    sums = [[0, *accumulate(c)] for c in zip(*(line.figures for line in lines), strict=True)]
    places = [(c, {total: at for at, total in enumerate(c)}) for c in sums]
    ending = dict.fromkeys((-1, 0), best := _Total(0, 0, 0, -1, [], None))
    for end, line in enumerate(lines):
        starts = {place.get(2 * c[end] - c[end + 1], end) for c, place in places}
        if end - best.end < _NEAR or line.word or line is lines[-1]:
            starts |= {0, 1, best.start, best.end + 1}
        for start in starts:
            before = ending.get(start - 1, best)
            if line.number in settled or not before.end < start < end:
                continue
            block = lines[max(start, end - _NEAR) : end]
            # Chance has more tries if a block may begin anywhere.
            tries = len(block) / 2 if start - 1 == before.end else 3 * len(lines)
            tries = 3 if start == 1 else 0.1 if end - start + 1 == len(lines) else tries
            for odds, parts in _matches(line, block, [c[end] - c[start] for c in sums]):
                own = odds + line.signs(block) - log10(tries)
                total = _Total(before.score + own, own, start, end, parts, before)
                ending[end] = max(total, ending.get(end, total))
                best = max(best, total)
    return best


def _matches(line: Line, block: list[Line], sums: list[int]) -> _Matches:
    """The evidence that a line adds up a block, and the rows left over."""
    digits, against = [], 0
    for at, figure in enumerate(line.figures):
        size, off = abs(figure), abs(figure - sums[at])
        step = ONE // 100 if figure % ONE or sums[at] % ONE else min(ONE, size // 1000)
        if off <= min(step * isqrt(len(block)), size // 50) and (size or not any(line.figures)):
            terms = [abs(each.figures[at]) for each in block if each.figures[at]] or [1]
            odds = max(size, *terms) ** 2 / max(terms) / max(gcd(*terms), 2 * off)
            digits.append(log10(odds) if terms[1:] else bool(line.word) - 1)
        elif figure not in (0, block[-1].figures[at]):
            against += 1
            if 2 * off < size == max(map(abs, line.figures)) < abs(sums[at]):
                sizes = {each.number: each.figures[at] * figure // size for each in block}
                yield from _parts(sizes, size, off)
    if digits:
        yield max(digits) + (len(digits) - 1) / 2 - 1.5 * against, []


def _parts(terms: dict[int, int], size: int, excess: int) -> _Matches:
    """Seeks "of which" rows that make up an excess. A sum that dwarfs its terms needs none."""
    sums, largest = {0: [0]}, 0
    for number, term in sorted(terms.items()):
        if 0 < term < (largest := max(largest, term)) and len(sums) < 999:
            sums |= {s + term: [*rows, number] for s, rows in sums.items()}
    if 0 < largest < size:
        off = min(abs(s - excess) for s in sums)
        odds = size / max(gcd(*terms.values()), 2 * off) / len(sums)
        yield log10(max(odds, 1) * (size / largest) ** 3 / 10), sums.get(excess, [0])


def _verdicts(last: _Total, lines: list[Line]) -> Iterator[tuple[int, float]]:
    """Totals vouch for each other, most of all if they cover the table."""
    chain, score = [], last.score
    while last.before:
        chain.append(last)
        last = last.before
    covered = sum(t.end - t.start + 1 for t in chain) >= len(lines) - (len(chain) > 1)
    for _, evidence, start, end, parts, _ in chain:
        line, block = lines[end], lines[start:end]
        weight = min(score, evidence + 2) + covered * min(len(chain) + 0.2, 2.2)
        weight -= line.dated and not parts
        weight += weight >= 3 and block == lines[:-1]
        # A record may be the sum of others, as in a journal.
        record = not covered or len(line.labels(lines[0])) > 1
        if parts or (record and not line.signs(block)):
            weight = min(weight, DOUBTFUL)
        if weight >= DOUBTFUL:
            yield from ((each.number, weight * (each.number in parts)) for each in block)
            yield line.number, weight
