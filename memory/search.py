"""Searching memories, with the index brought up to the database only when it is needed."""

import logging
import threading
import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING

from surestep.memory.corpus import NEAREST, Corpus, Hit, findable
from surestep.memory.index import Index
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
_NO_INDEX = "Ranking by words alone: the memory index cannot be used. The log says why."
"""A run's user may read this, so it does not say where the index is."""
_AGE = attrgetter("at", "place")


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
        """An owner's memories, as they were at this revision or later."""
        corpus = self._corpora.get(owner)
        if corpus is None or not self._catch_up(corpus, revision):
            found = self._database.read(stored.find, [owner], SEARCHED, "active")
            corpus = Corpus(owner, revision, found)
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
        reader = self._embedder.reader(query, corpus.is_foreign)
        if reader and time.monotonic() >= self._retry_at:
            try:
                cosines = self._nearest(corpus, reader, query, patience)
            except StorageError as error:
                logging.getLogger("surestep").warning("%s", error)
                self._failure = _NO_INDEX
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        return corpus.rank(query, cosines, k, kind)

    def sync(self, corpus: Corpus, reader: Embedder, patience: float = 1e9) -> None:
        """Make the owner's collection for this model hold the corpus's memories and no others."""
        deadline, owner = time.monotonic() + patience, corpus.owner
        lock = self._indexing[hash(owner) % 64]
        if not lock.acquire(timeout=min(patience, threading.TIMEOUT_MAX)):
            return
        try:
            revision = self._index_changes(corpus, reader, deadline)
        finally:
            lock.release()
        # Work from an old revision may have undone a rival's, or brought back a forgotten user.
        if (latest := self._database.read(stored.revisions, [owner]).get(owner)) is None:
            self.drop(owner)
        elif latest != revision and (left := deadline - time.monotonic()) > 0:
            self.sync(self.corpus(owner, latest), reader, min(left, 5))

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

    def _catch_up(self, corpus: Corpus, revision: str) -> bool:
        """Load only what has changed, if the revision says what that is."""
        with corpus.lock:
            if corpus.revision == revision:
                return True
            if (ids := stored.changed_since(corpus.revision, revision)) is None:
                return stored.changed_since(revision, corpus.revision) is not None
            found = self._database.read(stored.get_many, ids)
            new = [m for m in found if m.status == "active" and m.kind in SEARCHED]
            corpus.change(revision, ids, new)
            return not corpus.is_worn

    def _index_changes(self, corpus: Corpus, reader: Embedder, deadline: float) -> str:
        """Returns the revision that was worked from."""
        name = self._name(corpus.owner, reader)
        with corpus.lock:
            revision, memories = corpus.revision, corpus.memories
            changed = corpus.unindexed.get(name)
            corpus.unindexed[name] = set()
        is_whole = False
        try:
            if changed is None:
                changed = self._present(name, corpus, reader) ^ memories.keys()
            self._index.remove(name, [id for id in changed if id not in memories])
            missing = sorted((memories[id] for id in changed if id in memories), key=_AGE)
            while missing and time.monotonic() < deadline:
                batch = missing[-_BATCH:]
                if (vectors := reader.documents(list(map(findable, batch)))) is None:
                    break
                self._index.add(name, [memory.id for memory in batch], vectors)
                del missing[-_BATCH:]
            is_whole = not missing
        finally:
            if not is_whole:
                corpus.forget_collection(name)
        return revision

    def _nearest(
        self, corpus: Corpus, reader: Embedder, query: str, patience: float
    ) -> dict[str, float]:
        vector: Array | None = reader.query(query)
        if vector is None:
            return {}
        name, k = self._name(corpus.owner, reader), min(NEAREST, len(corpus.memories) or 1)
        if name in corpus.unindexed:
            with suppress(StorageError):
                if corpus.unindexed.get(name):
                    self.sync(corpus, reader, patience)
                if len(found := self._index.nearest(name, vector, k)) == k:
                    self._failure = ""
                    return found
            corpus.forget_collection(name)
        self.sync(corpus, reader, patience)
        found = self._index.nearest(name, vector, k)
        self._failure = "" if name in corpus.unindexed else "Some memories are not indexed yet."
        return found

    def _present(self, name: str, corpus: Corpus, reader: Embedder) -> set[str]:
        """The ids in a collection. One that another model made is emptied first."""
        present = self._index.ids(name)
        if present and name not in self._checked and not self._fits(name, corpus, reader, present):
            self._index.drop(name)
            present = self._index.ids(name)
        self._checked.add(name)
        return present

    def _fits(self, name: str, corpus: Corpus, reader: Embedder, present: set[str]) -> bool:
        """Whether the collection was made by this model."""
        if not (sample := next((m for m in corpus.memories.values() if m.id in present), None)):
            return False
        kept = self._index.vector(name, sample.id)
        fresh = reader.documents([findable(sample)])
        return kept is None or fresh is None or same_model(kept, fresh[0])

    def _name(self, owner: Owner, reader: Embedder) -> str:
        return f"{self._stem(owner)}-{digest(reader.name)[:8]}"

    def _stem(self, owner: Owner) -> str:
        """How the names of an owner's collections begin. A tenant's begins those of its users."""
        names = [owner.user] if owner.tenant is None else filter(None, owner)
        kind = "" if owner.tenant is None else "tenant-"
        return self._prefix + kind + "".join(digest(self._prefix, name) for name in names)

    @cached_property
    def _prefix(self) -> str:
        return f"surestep-{self._database.write(stored.salt)[:12]}-"
