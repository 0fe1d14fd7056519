"""Every value that a thread has seen, with the most trusted place that it was seen in."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from surestep.kernel.origins.shown import Shown
from surestep.state.calls import Source
from surestep.tools.values.text import Key

TRUST: dict[Source, int] = {"nowhere": 0, "free_text": 1, "result": 3, "instructions": 4, "user": 5}


class Place(NamedTuple):
    source: Source
    detail: str = ""
    call: str = ""
    """The call whose result it is."""
    cell: bool = False
    """It is free text that may give codes and amounts: a cell of a table, or a trusted page."""

    @property
    def trust(self) -> int:
        return TRUST[self.source] + self.cell

    @property
    def is_hearsay(self) -> bool:
        return self.source == "free_text" and not self.cell


NOWHERE = Place("nowhere")
RESULT = Place("result")


def least(places: Iterable[Place]) -> Place:
    return min(places, key=lambda place: place.trust, default=NOWHERE)


def most(places: Iterable[Place]) -> Place:
    return max(places, key=lambda place: place.trust, default=NOWHERE)


def made_of(inputs: Iterable[Place], how: str) -> Place:
    """The place of a computed value, which is as trusted as its weakest input."""
    return least(inputs)._replace(detail=how, call="")


class ValueIndex:
    def __init__(self) -> None:
        self.private: dict[Key, Place] = {}
        """The values of fields such as `passport_number`."""
        self.shown = Shown()
        self._places: dict[Key, Place] = {}
        self._written: set[Key] = set()

    def __getitem__(self, key: Key) -> Place:
        """A record vouches only for as much of it as the model was shown."""
        place = self.unfiltered(key)
        vouches = place.call and not place.is_hearsay
        return NOWHERE if vouches and self.shown.hides(place.call, key) else place

    def unfiltered(self, key: Key) -> Place:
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
