"""Searching memories, with the index brought up to the database only when it is needed."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from surestep.memory import topics
from surestep.memory.index import Index
from surestep.models.embeddings import Embedder, same_model
from surestep.models.ranking import Lexicon, best
from surestep.models.words import keywords, spaced, terms
from surestep.state.base import digest
from surestep.state.errors import StorageError
from surestep.state.memories import SEARCHED, Memory
from surestep.state.owners import Owner
from surestep.storage import memories as stored
from surestep.storage.database import Database

if TYPE_CHECKING:
    from surestep.models.ranking import Array

NEAREST = 100
HALF_LIFE_DAYS = 30
DECAY_FLOOR = 0.8
"""Age settles ties. Without a floor it would bury an old memory that answers the question."""
_CLOSE, _NOT_FAR = 0.3, 0.15
_MEANING_WEIGHT, _NEIGHBOUR_WEIGHT = 2, 0.4
_MEMORIES_KEPT = 200_000
_BATCH = 128
_RETRY_SECONDS = 30


class Hit(NamedTuple):
    score: float
    memory: Memory


def _findable(memory: Memory) -> str:
    return " ".join(filter(None, [spaced(memory.key), memory.text, memory.cue]))


class Corpus:
    def __init__(self, revision: str, memories: Sequence[Memory]) -> None:
        self.revision = revision
        self.indexed = False
        """The index holds exactly these memories, as far as this process knows."""
        self.memories = sorted(memories, key=lambda m: (_context(m), m.at, m.place))
        self.preferences = [m for m in memories if m.kind == "preference" or m.key]
        self._places = {memory.id: place for place, memory in enumerate(self.memories)}
        self._lexicon = Lexicon((terms(f"{_findable(m)} {_day(m)}") for m in self.memories), b=0.4)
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


class Searcher:
    """Holds the corpora in use. If the index or the model fails, it ranks by words alone."""

    def __init__(self, database: Database, embedder: Embedder, index: Index) -> None:
        self._database, self._embedder, self._index = database, embedder, index
        self._corpora: dict[Owner, Corpus] = {}
        self._checked: set[str] = set()
        self._keeping = threading.Lock()
        self._indexing: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self._failure, self._retry_at = "", 0.0

    @property
    def problem(self) -> str:
        return self._embedder.problem or self._failure

    def corpus(self, owner: Owner, revision: str) -> Corpus:
        corpus = self._corpora.get(owner)
        if corpus is None or corpus.revision != revision:
            corpus = Corpus(revision, self._database.read(stored.find, [owner], SEARCHED, "active"))
        with self._keeping:
            fresh = self._corpora.pop(owner, None) is not corpus
            self._corpora[owner] = corpus
            kept = sum(len(s.memories) + 20 for s in self._corpora.values()) if fresh else 0
            while kept > _MEMORIES_KEPT and len(self._corpora) > 1:
                kept -= len(self._corpora.pop(next(iter(self._corpora))).memories) + 20
        return corpus

    def rank(
        self, corpus: Corpus, query: str, k: int, kind: str | None = None, patience: float = 1e9
    ) -> list[Hit]:
        """Rank a corpus, after `patience` seconds of indexing at most. The rest waits its turn."""
        if not corpus.memories:
            return []
        cosines: dict[str, float] = {}
        readable = self._embedder.grasp(query) > 0.5 and time.monotonic() >= self._retry_at
        if readable and (vector := self._embedder.query(query)) is not None:
            try:
                cosines = self._nearest(corpus, vector, patience)
                self._failure = "" if corpus.indexed else "Some memories are not indexed yet."
            except StorageError as error:
                self._failure = f"Ranking by words alone. {error}"
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        return corpus.rank(query, cosines, k, kind)

    def sync(self, owner: Owner, corpus: Corpus, patience: float = 1e9) -> None:
        """Make the owner's collection hold the corpus's memories and no others."""
        deadline, name = time.monotonic() + patience, self._name(owner)
        lock = self._indexing[hash(owner) % 64]
        if not lock.acquire(timeout=min(patience, threading.TIMEOUT_MAX)):
            return
        try:
            present = self._index.ids(name)
            if present and name not in self._checked and not self._fits(name, corpus, present):
                self._index.drop(name)
                present = self._index.ids(name)
            self._checked.add(name)
            self._index.remove(name, list(present - {memory.id for memory in corpus.memories}))
            missing = [memory for memory in corpus.memories if memory.id not in present]
            while missing and time.monotonic() < deadline:
                batch = missing[-_BATCH:]
                if (vectors := self._embedder.documents(list(map(_findable, batch)))) is None:
                    break
                self._index.add(name, [memory.id for memory in batch], vectors)
                del missing[-_BATCH:]
            corpus.indexed = not missing
        finally:
            lock.release()
        # Work from an old revision may have undone a rival's, or brought back a forgotten user.
        if (revision := self._database.read(stored.revisions, [owner]).get(owner)) is None:
            self.drop(owner)
        elif revision != corpus.revision and (left := deadline - time.monotonic()) > 0:
            self.sync(owner, self.corpus(owner, revision), min(left, 5))

    def drop(self, owner: Owner) -> None:
        """Delete a user's collections, or those of a named tenant and all of its users."""
        with self._keeping:
            self._corpora = {o: c for o, c in self._corpora.items() if not owner.covers(o)}
        self._index.drop(self._stem(owner))

    def clear(self) -> None:
        with self._keeping:
            self._corpora.clear()
        self._index.clear(self._prefix)
        self._failure, self._retry_at = "", 0.0

    def _nearest(self, corpus: Corpus, vector: "Array", patience: float) -> dict[str, float]:
        owner, k = corpus.memories[0].whose, min(NEAREST, len(corpus.memories))
        if corpus.indexed:
            try:
                if len(found := self._index.nearest(self._name(owner), vector, k)) == k:
                    return found
            except StorageError:
                corpus.indexed = False
        self.sync(owner, corpus, patience)
        return self._index.nearest(self._name(owner), vector, k)

    def _fits(self, name: str, corpus: Corpus, present: set[str]) -> bool:
        """Whether the collection was made by this model."""
        if not (sample := next((m for m in corpus.memories if m.id in present), None)):
            return False
        kept = self._index.vector(name, sample.id)
        fresh = self._embedder.documents([_findable(sample)])
        return kept is None or fresh is None or same_model(kept, fresh[0])

    def _name(self, owner: Owner) -> str:
        return f"{self._stem(owner)}-{digest(self._embedder.name)[:8]}"

    def _stem(self, owner: Owner) -> str:
        """How the names of an owner's collections begin. A tenant's begins those of its users."""
        names = [owner.user] if owner.tenant is None else filter(None, owner)
        kind = "" if owner.tenant is None else "tenant-"
        return self._prefix + kind + "".join(digest(self._prefix, name) for name in names)

    @cached_property
    def _prefix(self) -> str:
        return f"surestep-{self._database.write(stored.salt)[:12]}-"
