"""One owner's memories, held ready to rank, and kept up one change at a time."""

import re
import threading
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from surestep.memory.profile import is_in_profile
from surestep.models.languages import has_foreign_share, is_foreign
from surestep.models.ranking import Lexicon, scaled
from surestep.models.words import keywords, spaced, terms
from surestep.state.memories import Memory
from surestep.state.owners import Owner

NEAREST = 100
HALF_LIFE_DAYS = 30
DECAY_FLOOR = 0.9
"""Age settles ties. Without a floor it would bury an old memory that answers the question."""
_CLOSE, _NOT_FAR = 0.3, 0.15
_MEANING_WEIGHT, _CONTEXT_WEIGHT, _LABEL_WEIGHT = 3, 0.5, 0.3
_NEIGHBOUR_WEIGHTS = (0.5, 0.3)
_LENGTH_EXPONENT = 0.15
_LABEL = re.compile(r"([^:：]{1,80})(?:: |：)")
_ROW = np.dtype(
    [
        ("context", np.intp),
        ("before", np.intp),
        ("after", np.intp),
        ("time", float),
        ("confidence", float),
    ]
)
"""`before` and `after` are its neighbours in its thread or document, or -1. A document's passage
has the time infinity, so that it never ages. A memory that is gone has the confidence 0."""


class Hit(NamedTuple):
    score: float
    memory: Memory


def findable(memory: Memory) -> str:
    """The text by which a memory is found."""
    key = "" if memory.source == "store" else spaced(memory.key)
    return " ".join(filter(None, [key, memory.text, memory.cue]))


class Corpus:
    """Safe across threads. `memories` and `profile` are replaced whole, never changed."""

    def __init__(self, owner: Owner, revision: str, memories: Sequence[Memory]) -> None:
        self.owner, self.revision = owner, revision
        self.memories: dict[str, Memory] = {}
        self.profile: dict[str, Memory] = {}
        self.unindexed: dict[str, set[str]] = {}
        """For each collection that has held all of this corpus: the ids changed since."""
        self.lock = threading.RLock()
        self._ids: list[str] = []
        self._places: dict[str, int] = {}
        self._foreign: set[str] = set()
        self._last: dict[str, int] = {}
        self._rows = np.zeros(0, _ROW)
        self._words, self._labels = Lexicon((), b=0.4), Lexicon(())
        self.change(revision, (), memories)

    @property
    def is_foreign(self) -> bool:
        return has_foreign_share(len(self._foreign), len(self.memories))

    @property
    def is_worn(self) -> bool:
        """Whether so much of it is gone that it should be built again."""
        return len(self._ids) > 2 * len(self.memories) + 100

    def change(self, revision: str, gone: Collection[str], new: Sequence[Memory]) -> None:
        """Take out the memories with these ids, and put in the new."""
        with self.lock:
            memories, profile = self.memories.copy(), self.profile.copy()
            for id in filter(memories.__contains__, gone):
                self._rows["confidence"][self._places.pop(id)] = 0
                self._foreign.discard(memories.pop(id).id)
                profile.pop(id, None)
            self._append(sorted(new, key=lambda memory: (memory.at, memory.place)))
            memories.update((memory.id, memory) for memory in new)
            profile.update((memory.id, memory) for memory in new if is_in_profile(memory))
            for ids in self.unindexed.values():
                ids.update(gone)
            self.memories, self.profile, self.revision = memories, profile, revision

    def forget_collection(self, name: str) -> None:
        """Have the collection compared with all of the corpus before its next use."""
        with self.lock:
            self.unindexed.pop(name, None)

    def rank(
        self, query: str, cosines: Mapping[str, float], k: int, kind: str | None = None
    ) -> list[Hit]:
        """The best `k` that bear on the query, given the cosines of those nearest to it."""
        now, hits = datetime.now(UTC), list[Hit]()
        with self.lock:
            meaning = np.full(len(self._ids), np.nan)
            for id in cosines.keys() & self._places.keys():
                meaning[self._places[id]] = cosines[id]
            least = min(cosines.values()) if len(cosines) >= NEAREST else _NOT_FAR
            scores = self._scores(terms(query), np.nan_to_num(meaning - least).clip(0), now)
            shares_a_word = self._words.scores(keywords(query)) > 0
            relevant = (meaning >= _CLOSE) | (shares_a_word & ~(meaning < _NOT_FAR))
            places = np.flatnonzero(relevant & (self._rows["confidence"] > 0))
            for place in places[np.argsort(-scores[places], kind="stable")]:
                memory = self.memories[self._ids[place]]
                if len(hits) == k:
                    break
                if memory.usable(now) and kind in (None, memory.kind):
                    hits.append(Hit(float(scores[place]), memory))
        return hits

    def _scores(self, query: list[str], meaning: Any, now: datetime) -> Any:
        rows = self._rows
        own = scaled(self._words.scores(query) * (rows["confidence"] > 0))
        own = own + _MEANING_WEIGHT * meaning
        scores = own + _CONTEXT_WEIGHT * scaled(self._words.group_scores(query, rows["context"]))
        # An answer often stands near the words that were asked for.
        before = after = own
        for weight in _NEIGHBOUR_WEIGHTS:
            before, after = np.append(before, 0)[rows["before"]], np.append(after, 0)[rows["after"]]
            scores += weight * np.maximum(before, after)
        scores *= 1 + _LABEL_WEIGHT * (self._labels.scores(query) > 0)
        scores *= self._words.lengths**_LENGTH_EXPONENT
        days = (now.timestamp() - rows["time"]).clip(0) / 86_400
        decay = DECAY_FLOOR + (1 - DECAY_FLOOR) * 0.5 ** (days / HALF_LIFE_DAYS)
        return scores * decay * rows["confidence"]

    def _append(self, new: Sequence[Memory]) -> None:
        self._rows = rows = np.append(self._rows, np.zeros(len(new), _ROW))
        for place, memory in enumerate(new, len(self._ids)):
            is_passage = memory.kind == "knowledge"
            context = (memory.source if is_passage else memory.thread_id) or memory.id
            before, self._last[context] = self._last.get(context, -1), place
            first = rows["context"][before] if before >= 0 else place
            time = np.inf if is_passage else memory.at.timestamp()
            rows[place] = first, before, -1, time, memory.confidence
            if before >= 0:
                rows["after"][before] = place
            self._places[memory.id] = place
        self._ids += (memory.id for memory in new)
        self._foreign.update(memory.id for memory in new if is_foreign(memory.text))
        self._words.add(terms(f"{findable(memory)} {_day(memory)}") or [""] for memory in new)
        self._labels.add(terms(_label(memory)) for memory in new)


def _label(memory: Memory) -> str:
    """What stands before a colon says what a memory is about: its key, heading or speaker."""
    return found[1] if (found := _LABEL.match(str(memory))) else ""


def _day(memory: Memory) -> str:
    """A fact can be asked for by when it was said."""
    return f"{memory.at.day} {memory.at:%B %Y}" if memory.kind == "fact" else ""
