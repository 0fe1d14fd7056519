"""Ranking by words, and the arithmetic that fuses it with vectors."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


class Lexicon:
    """BM25 over documents that are lists of terms."""

    def __init__(self, documents: Iterable[list[str]], k1: float = 1.2, b: float = 0.75) -> None:
        places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        lengths = []
        for number, document in enumerate(documents):
            lengths.append(len(document))
            for term, count in Counter(document).items():
                places[term].append((number, count))
        self.size = len(lengths)
        self._places = dict(places)
        self._damping = k1 * (1 - b + b * np.array(lengths) * self.size / max(sum(lengths), 1))
        self._postings: dict[str, tuple[NDArray[np.intp], Array]] = {}

    def rarity(self, term: str) -> float:
        holders = len(self._places.get(term, ()))
        return math.log(1 + (self.size - holders + 0.5) / (holders + 0.5))

    def scores(self, query: Iterable[str]) -> Array:
        total = np.zeros(self.size, dtype=np.float32)
        for term in sorted(self._places.keys() & set(query)):
            if term not in self._postings:
                numbers, counts = np.array(self._places[term]).T
                weights = self.rarity(term) * counts / (counts + self._damping[numbers])
                self._postings[term] = (numbers, weights)
            numbers, weights = self._postings[term]
            total[numbers] += weights
        return total


def standardized(scores: Array) -> Array:
    """Scores as standard deviations above their mean, so that two kinds can be added."""
    spread = float(scores.std())
    return (scores - scores.mean()) / spread if spread > 1e-6 else np.zeros_like(scores)


def best(scores: Array, k: int) -> list[int]:
    """The places of the `k` highest scores, highest first."""
    return [int(place) for place in np.argsort(-scores, kind="stable")[:k]]
