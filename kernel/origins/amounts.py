"""Which of the numbers in results can vouch for an amount in a call.

Among enough numbers every amount is found. So only a few count: those of the records that the
call names, the latest others, and as many simple sums of them as still leave a guess unlikely.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal
from itertools import chain, combinations, product, zip_longest
from typing import NamedTuple

from surestep.kernel.origins.index import NOWHERE, Place, made_of
from surestep.tools.values.numbers import spell
from surestep.tools.values.text import Key

_NEAR = {True: 14, False: 120}
_OWN = {True: 16, False: 160}
_ALL = {True: 24, False: 200}
"""How many numbers may vouch at once, by whether they are easy to guess: of those nearby, of
those in the records that a call names, and of all, sums and the user's included."""
_OWN_SUMS = 10
"""The records that a call names have room for so many sums in any case."""
_OPERANDS, _MENTIONS, _FACTORS, _LIST_ITEMS = 24, 32, 4, 8

Position = tuple[object, ...]
"""A result's call, and the keys that lead from there to a part of it."""
_DIRECTLY = object()
"""Ends the position of the figures that stand in a part itself, and not deeper."""


class Figure(NamedTuple):
    number: Decimal
    place: Place
    counts: bool = False
    """It says how many, so it multiplies and is not added."""


Sum = tuple[Decimal, str, tuple[Figure, ...]]


class Amounts:
    def __init__(self) -> None:
        self._within: dict[Position, list[Figure]] = defaultdict(list)
        self._mentions: dict[Key, tuple[Position, ...]] = {}
        self._latest: list[Figure] = []
        self._totals: deque[Sum] = deque(maxlen=_FACTORS)
        self._told: set[Decimal] = set()
        self._said: deque[Figure] = deque(maxlen=_LIST_ITEMS)
        self._percents: deque[Figure] = deque(maxlen=_FACTORS)

    def told(self, figure: Figure, is_operand: bool) -> None:
        """Take in a number of the user's or of the instructions. It always vouches for itself."""
        self._told.add(figure.number)
        if is_operand and figure not in self._said:
            self._said.appendleft(figure)

    def percent(self, figure: Figure) -> None:
        if 0 < figure.number < 100 and figure not in self._percents:
            self._percents.appendleft(figure)

    def mention(self, key: Key, at: Position) -> None:
        """Note where a value stands, so that a call with that value names the record around it."""
        self._mentions[key] = (at, *self._mentions.get(key, ())[: _MENTIONS - 1])

    def read(self, found: Sequence[tuple[Position, Figure]]) -> None:
        """Take in the numbers of one result. A long column does not count among the latest."""
        for at, figure in found:
            for part in (*(at[:length] for length in range(1, len(at) + 1)), (*at[:-1], _DIRECTLY)):
                self._within[part].append(figure)
        columns = sorted(_columns(figure for _, figure in found), key=len)
        self._totals.extendleft(_total(column) for column in reversed(columns) if column[1:])
        earlier = ([figure] for figure in self._latest)
        self._latest = _fitting([*columns, *earlier], _NEAR)[: _ALL[False]]

    def vouches(self, number: Decimal, named: Iterable[Key]) -> bool:
        """Whether a number is in or near a record that these values name, or among the latest."""
        return any(figure.number == number for figure in self._candidates(named)[1])

    def explain(
        self,
        target: Decimal,
        place_of: Callable[[Decimal], Place],
        named: Iterable[Key] = (),
        counts: Iterable[int] = (),
    ) -> Place:
        """The place of an amount that one step of arithmetic gives, if a guess would seldom do."""
        own, near = (
            [figure for figure in figures if place_of(figure.number).trust]
            for figures in self._candidates(named)
        )
        times = [Figure(Decimal(count), Place("user"), counts=True) for count in counts]
        is_easy = _is_easy(target)
        passing = (*self._told, *(figure.number for figure in (*own, *near)))
        taken = {number for number in passing if _is_easy(number) == is_easy}
        limit = max(_ALL[is_easy], len(taken) + (_OWN_SUMS if own else 0))
        sums = chain(self._sums(own, times) if own else (), self._sums(near, times), self._totals)
        for number, how, inputs in sums:
            if number > 0 and _is_easy(number) == is_easy:
                taken.add(number)
            if len(taken) > limit:
                break
            if number == target:
                return made_of((figure.place for figure in inputs), how)
        return NOWHERE

    def _candidates(self, named: Iterable[Key]) -> tuple[list[Figure], list[Figure]]:
        """The figures of the last record that each value names; then all that may vouch.

        A value that few records have comes first, since it says most.
        """
        last, records, outer = [], [], []
        for key in sorted(named, key=lambda key: len(self._mentions.get(key, ()))):
            rings = [ring for at in self._mentions.get(key, ()) if (ring := self._around(at))]
            last += [ring[0] for ring in rings[:1]]
            records += [ring[0] for ring in rings]
            outer += [ring[1:] for ring in rings]
        outward = [group for ring in zip_longest(*outer, fillvalue=[]) for group in ring]
        others = [*outward, *([figure] for figure in self._latest)]
        own = _fitting([*last, *records], _OWN)
        return _fitting(last, _OWN), _fitting(others, _NEAR, own)

    def _around(self, at: Position) -> list[list[Figure]]:
        """The groups of figures around a value, from its own record outwards."""
        parts = (at[:length] for length in range(len(at), 0, -1))
        groups = (self._within.get(key) for part in parts for key in (part, (*part, _DIRECTLY)))
        return [group for group in groups if group]

    def _sums(self, figures: list[Figure], times: list[Figure]) -> Iterator[Sum]:
        """The likeliest first."""
        distinct: dict[tuple[Decimal, bool], Figure] = {}
        for figure in (*times, *figures, *self._said):
            distinct.setdefault((figure.number, figure.counts), figure)
        amounts = [f for f in distinct.values() if not f.counts and f.number != 1][:_OPERANDS]
        counts = [f for f in distinct.values() if f.counts and f.number > 1][:_FACTORS]
        lists = [column for column in _columns(figures) if column[1:] and not column[0].counts]
        pairs = [sorted(pair, key=lambda f: -f.number) for pair in combinations(amounts, 2)]
        asked = [percent for percent in self._percents if percent.place.source == "user"]
        yield from map(_total, lists)
        yield from _shares(amounts, asked)
        yield from (_times(a, count) for count in counts for a in amounts)
        yield from ((a.number + b.number, _written(a, "+", b), (a, b)) for a, b in pairs)
        yield from ((a.number - b.number, _written(a, "-", b), (a, b)) for a, b in pairs)
        yield from _shares(amounts, [p for p in self._percents if p not in asked])
        for column in (column for column in lists if len(column) <= _LIST_ITEMS):
            yield from (_total(c) for n in range(2, len(column)) for c in combinations(column, n))
        yield from (_times(a, b) for a, b in pairs if b.number == b.number.to_integral())


def _is_easy(number: Decimal) -> bool:
    """Whether a number is whole and has three digits at most, trailing zeros apart."""
    return number == number.to_integral() and len(number.normalize().as_tuple().digits) <= 3


def _fitting(
    groups: Iterable[list[Figure]], limits: dict[bool, int], first: Sequence[Figure] = ()
) -> list[Figure]:
    """The figures of each group in turn, unless they would pass the limit for their sort."""
    kept = {id(figure): figure for figure in first}
    numbers = {sort: {f.number for f in first if _is_easy(f.number) == sort} for sort in limits}
    for group in (group for group in groups if len(group) <= _MENTIONS * _ALL[True]):
        for sort, limit in limits.items():
            figures = [figure for figure in group if _is_easy(figure.number) == sort]
            if figures and len(both := numbers[sort] | {f.number for f in figures}) <= limit:
                numbers[sort] = both
                kept |= {id(figure): figure for figure in figures}
    return list(kept.values())


def _columns(figures: Iterable[Figure]) -> list[list[Figure]]:
    columns = defaultdict(list)
    for figure in figures:
        columns[figure.place.detail].append(figure)
    return list(columns.values())


def _total(figures: Sequence[Figure]) -> Sum:
    how = f"a sum of {len(figures)} of {figures[0].place.detail}"
    return sum((figure.number for figure in figures), Decimal()), how, tuple(figures)


def _times(a: Figure, b: Figure) -> Sum:
    return a.number * b.number, _written(a, "×", b), (a, b)


def _shares(amounts: list[Figure], percents: list[Figure]) -> Iterator[Sum]:
    for percent, a in product(percents, amounts):
        for share in (percent.number, 100 - percent.number, 100 + percent.number):
            cents = (a.number * share).to_integral(ROUND_HALF_UP)
            yield cents / 100, f"{spell(share)}% of {spell(a.number)}", (a, percent)


def _written(a: Figure, sign: str, b: Figure) -> str:
    return f"{spell(a.number)} {sign} {spell(b.number)}"
