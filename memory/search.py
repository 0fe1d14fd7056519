"""Searching memories, with the index brought up to the database only when it is needed."""

import threading
import time
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from surestep.memory.index import Index
from surestep.memory.ranking import NEAREST, Corpus, Hit, findable
from surestep.models.embeddings import Embedder, same_model
from surestep.state.base import digest
from surestep.state.errors import StorageError
from surestep.state.memories import SEARCHED
from surestep.state.owners import Owner
from surestep.storage import memories as stored
from surestep.storage.database import Database

if TYPE_CHECKING:
    from surestep.models.ranking import Array

_MEMORIES_KEPT = 200_000
_BATCH = 128
_RETRY_SECONDS = 30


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
                if (vectors := self._embedder.documents(list(map(findable, batch)))) is None:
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
        fresh = self._embedder.documents([findable(sample)])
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
