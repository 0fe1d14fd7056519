"""Every value that a thread has seen, with the most trusted place that it was seen in."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from surestep.state.calls import Source
from surestep.tools.values.text import Key

TRUST: dict[Source, int] = {"nowhere": 0, "free_text": 1, "result": 2, "instructions": 3, "user": 4}


class Place(NamedTuple):
    source: Source
    detail: str = ""

    @property
    def trust(self) -> int:
        return TRUST[self.source]


NOWHERE = Place("nowhere")
RESULT = Place("result")


def least(places: Iterable[Place]) -> Place:
    return min(places, key=lambda place: place.trust, default=NOWHERE)


def most(places: Iterable[Place]) -> Place:
    return max(places, key=lambda place: place.trust, default=NOWHERE)


class ValueIndex:
    def __init__(self) -> None:
        self.private: dict[Key, Place] = {}
        """The values of fields such as `passport_number`."""
        self._places: dict[Key, Place] = {}
        self._written: set[Key] = set()

    def __getitem__(self, key: Key) -> Place:
        return self._places.get(key, NOWHERE)

    @property
    def seen(self) -> Collection[Key]:
        """Every value, even those that came from nowhere."""
        return self._places.keys()

    def add(self, keys: Iterable[Key], place: Place) -> None:
        trust = place.trust
        for key in keys:
            if key in self._written and trust <= RESULT.trust:
                continue
            if key not in self._places or trust > self._places[key].trust:
                self._places[key] = place

    def wrote(self, keys: Iterable[Key]) -> None:
        """Note that the run stored these values, so that no later result can vouch for them."""
        self._written.update(keys)
