"""Ranking by words, and the arithmetic that fuses it with vectors."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


class Lexicon:
    """BM25 over documents that are lists of terms. More can be added, though not during a query."""

    def __init__(self, documents: Iterable[list[str]], k1: float = 1.2, b: float = 0.75) -> None:
        self._k1, self._b = k1, b
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("i"))
        """For each term: a document's number, the count in it, the next one's number, and so on."""
        self.lengths: Array = np.zeros(0, np.float32)
        self.add(documents)

    def add(self, documents: Iterable[list[str]]) -> None:
        lengths = []
        for number, document in enumerate(documents, len(self.lengths)):
            lengths.append(len(document))
            for term, count in Counter(document).items():
                self._postings[term].extend((number, count))
        self.lengths = np.append(self.lengths, np.array(lengths, np.float32))

    def coverage(self, query: Collection[str]) -> float:
        """The share of a query's terms that some document holds."""
        return sum(term in self._postings for term in query) / max(len(query), 1)

    def scores(self, query: Iterable[str]) -> Array:
        return self._bm25(self._matches(query), self.lengths, self._b)

    def group_scores(self, query: Iterable[str], groups: NDArray[np.intp]) -> Array:
        """For each document, the score of its whole group. `groups` has each one's number."""
        totals = (np.bincount(groups[numbers], counts) for numbers, counts in self._matches(query))
        matches = ((total.nonzero()[0], total[total > 0]) for total in totals)
        return self._bm25(matches, np.bincount(groups, self.lengths), 0.75)[groups]

    def _matches(self, query: Iterable[str]) -> Iterator[Any]:
        """For each term, the documents that hold it and how often."""
        for term in sorted(self._postings.keys() & set(query)):
            yield np.array(self._postings[term], np.intp).reshape(-1, 2).T

    def _bm25(self, matches: Iterable[Any], lengths: NDArray[Any], b: float) -> Array:
        total = np.zeros(len(lengths), dtype=np.float32)
        damping = self._k1 * (1 - b + lengths * (b * len(lengths) / max(lengths.sum(), 1)))
        for numbers, counts in matches:
            rarity = math.log(1 + (len(lengths) - len(numbers) + 0.5) / (len(numbers) + 0.5))
            total[numbers] += rarity * counts / (counts + damping[numbers])
        return total


def standardized(scores: Array) -> Array:
    """Scores as standard deviations above their mean, so that two kinds can be added."""
    spread = float(scores.std())
    return (scores - scores.mean()) / spread if spread > 1e-6 else np.zeros_like(scores)


def scaled(scores: Array) -> Array:
    """Scores as shares of the highest."""
    return scores / max(float(scores.max(initial=0)), 1e-6)


def best(scores: Array, k: int) -> list[int]:
    """The places of the `k` highest scores, highest first."""
    return [int(place) for place in np.argsort(-scores, kind="stable")[:k]]
