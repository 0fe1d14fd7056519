"""The few sums that can explain an amount. Each one added lets more random amounts pass."""

from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from itertools import combinations
from typing import TypeVar

from surestep.kernel.origins.index import NOWHERE, Place, least, most
from surestep.tools.values.numbers import spell

_AMOUNTS = 24
_FACTORS = 4
_LISTS = 8
_LIST_ITEMS = 8
_CENT = Decimal("0.01")
K = TypeVar("K")
Working = tuple[str, tuple[Place, ...]]


class Arithmetic:
    """The latest amounts, counts, percentages and lists of prices."""

    def __init__(self) -> None:
        self._amounts: dict[Decimal, Place] = {}
        self._counts: dict[Decimal, Place] = {}
        self._percents: dict[Decimal, Place] = {}
        self._lists: dict[tuple[Decimal, ...], Place] = {}

    def amount(self, number: Decimal, place: Place) -> None:
        if number and place.trust:
            _keep(self._amounts, abs(number), place, _AMOUNTS)

    def count(self, number: Decimal, place: Place) -> None:
        if number > 1 and place.trust:
            _keep(self._counts, number, place, _FACTORS)

    def percent(self, number: Decimal, place: Place) -> None:
        if 0 < number < 100 and place.trust:
            _keep(self._percents, number, place, _FACTORS)

    def prices(self, numbers: tuple[Decimal, ...], place: Place) -> None:
        if len(numbers) > 1 and place.trust:
            _keep(self._lists, numbers, place, _LISTS)

    def explain(self, target: Decimal) -> Place:
        """The most trusted working that gives `target`. It is as trusted as its weakest input."""
        workings = self._workings(abs(target))
        return most(Place(least(inputs).source, how) for how, inputs in workings)

    def _workings(self, target: Decimal) -> Iterator[Working]:
        for a, place in self._amounts.items():
            if (b := target - a) in self._amounts and b < a:
                yield f"{spell(a)} + {spell(b)}", (place, self._amounts[b])
            if (b := a - target) in self._amounts:
                yield f"{spell(a)} - {spell(b)}", (place, self._amounts[b])
            for count, other in self._counts.items():
                if a * count == target:
                    yield f"{spell(a)} × {spell(count)}", (place, other)
            for percent, other in self._percents.items():
                for share in (percent, 100 - percent, 100 + percent):
                    if _same_cents(a * share / 100, target):
                        yield f"{spell(share)}% of {spell(a)}", (place, other)
        for prices, place in self._lists.items():
            sizes = range(2, len(prices)) if len(prices) <= _LIST_ITEMS else ()
            for chosen in (prices, *(c for size in sizes for c in combinations(prices, size))):
                if sum(chosen) == target:
                    yield f"a sum of {len(chosen)} of {place.detail}", (place,)


def _keep(latest: dict[K, Place], key: K, place: Place, limit: int) -> None:
    latest[key] = most([latest.pop(key, NOWHERE), place])
    if len(latest) > limit:
        del latest[next(iter(latest))]


def _same_cents(exact: Decimal, target: Decimal) -> bool:
    return abs(exact - target) < _CENT and (exact * 100).to_integral(ROUND_HALF_UP) == target * 100
