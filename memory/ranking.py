"""One owner's active memories at one revision, ranked by relevance, age and confidence."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from surestep.memory import topics
from surestep.models.ranking import Lexicon, best
from surestep.models.words import keywords, spaced, terms
from surestep.state.memories import Memory

NEAREST = 100
HALF_LIFE_DAYS = 30
DECAY_FLOOR = 0.8
"""Age settles ties. Without a floor it would bury an old memory that answers the question."""
_CLOSE, _NOT_FAR = 0.3, 0.15
_MEANING_WEIGHT, _NEIGHBOUR_WEIGHT = 2, 0.4


class Hit(NamedTuple):
    score: float
    memory: Memory


def findable(memory: Memory) -> str:
    return " ".join(filter(None, [spaced(memory.key), memory.text, memory.cue]))


class Corpus:
    def __init__(self, revision: str, memories: Sequence[Memory]) -> None:
        self.revision = revision
        self.indexed = False
        """The index holds exactly these memories, as far as this process knows."""
        self.memories = sorted(memories, key=lambda m: (_context(m), m.at, m.place))
        self.preferences = [m for m in memories if m.kind == "preference" or m.key]
        self._places = {memory.id: place for place, memory in enumerate(self.memories)}
        self._lexicon = Lexicon((terms(f"{findable(m)} {_day(m)}") for m in self.memories), b=0.4)
        contexts = np.array([_context(memory) for memory in self.memories], dtype=object)
        self._follows = (contexts[1:] == contexts[:-1]) & (contexts[1:] != "")
        self._times = np.array([memory.at.timestamp() for memory in self.memories])
        self._ages = np.array([memory.kind != "knowledge" for memory in self.memories])
        self._confidence = np.array([memory.confidence for memory in self.memories])

    def rank(
        self, query: str, cosines: Mapping[str, float], k: int, kind: str | None = None
    ) -> list[Hit]:
        """The best `k` that bear on the query, given the cosines of those nearest to it."""
        now = datetime.now(UTC)
        meaning = np.full(len(self.memories), np.nan)
        for id in cosines.keys() & self._places.keys():
            meaning[self._places[id]] = cosines[id]
        least = min(cosines.values()) if len(cosines) >= NEAREST else _NOT_FAR
        words = self._lexicon.scores(terms(query))
        scores = words / max(float(words.max(initial=0)), 1e-6)
        scores += _MEANING_WEIGHT * np.nan_to_num(meaning - least).clip(0)

        wanted = keywords(query)
        shares_a_word = self._lexicon.scores(wanted) > 0
        relevant = (meaning >= _CLOSE) | (shares_a_word & ~(meaning < _NOT_FAR))
        occasions = topics.occasions(query) if self.preferences else set()
        for memory in self.preferences:
            if occasions & topics.of(memory):
                place = self._places[memory.id]
                relevant[place], scores[place] = True, scores[place] + 1

        # An answer often stands next to the words that were asked for.
        before = np.append(0, scores[:-1] * self._follows)
        after = np.append(scores[1:] * self._follows, 0)
        scores += _NEIGHBOUR_WEIGHT * np.maximum(before, after)
        days = (now.timestamp() - self._times).clip(0) / 86_400 * self._ages
        decay = DECAY_FLOOR + (1 - DECAY_FLOOR) * 0.5 ** (days / HALF_LIFE_DAYS)
        final = (scores * decay * self._confidence + 1) * relevant
        hits: list[Hit] = []
        for place in best(final, int(relevant.sum())):
            memory = self.memories[place]
            if len(hits) == k:
                break
            if memory.usable(now) and not memory.tentative and kind in (None, memory.kind):
                hits.append(Hit(float(final[place]) - 1, memory))
        return hits


def _context(memory: Memory) -> str:
    return memory.source if memory.kind == "knowledge" else memory.thread_id


def _day(memory: Memory) -> str:
    """A fact can be asked for by when it was said."""
    return f"{memory.at.day} {memory.at:%B %Y}" if memory.kind == "fact" else ""
