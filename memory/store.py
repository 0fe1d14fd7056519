"""`agent.memory`: what is kept across threads. Nothing heavy loads until there is work for it."""

import builtins
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, get_args

from surestep.memory import index, saving
from surestep.memory.passages import passages
from surestep.models.embeddings import Embedder
from surestep.state import limits
from surestep.state.base import as_usage_error
from surestep.state.errors import StorageError, UsageError
from surestep.state.memories import Kind, Memory, Status
from surestep.state.owners import Owner
from surestep.state.settings import Settings, load_settings
from surestep.storage import lesson_trials
from surestep.storage import memories as stored
from surestep.storage.database import Database
from surestep.storage.lesson_trials import LessonScore

if TYPE_CHECKING:
    from surestep.memory.corpus import Hit
    from surestep.memory.search import Searcher

QUERY_CHARS = 2_000


class Memories:
    """Long-term memory. Any number of threads and processes may use one data folder at once.

    Each tenant has users and shared memories of its own, and so do the runs that name no tenant.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        database: Database | None = None,
        embedder: Embedder | None = None,
    ) -> None:
        settings = settings or load_settings()
        self.database = database or Database(settings)
        self._embedder = embedder or Embedder(settings.embedding_model)
        url = settings.chroma_url and settings.chroma_url.get_secret_value()
        self._index = index.RemoteIndex(url) if url else index.folder(self.database.home)
        self._searcher: Searcher | None = None
        self._loading = threading.Lock()

    @property
    def problem(self) -> str:
        """Why the last search ranked by words alone, if it had to."""
        return self._searcher.problem if self._searcher else ""

    @property
    def searcher(self) -> "Searcher":
        from surestep.memory.search import Searcher

        with self._loading:
            self._searcher = self._searcher or Searcher(self.database, self._embedder, self._index)
            return self._searcher

    def add(
        self,
        text: str,
        *,
        tenant: str | None = None,
        user: str | None = None,
        shared: bool = False,
        kind: Kind = "fact",
        key: str = "",
        confidence: float = 1.0,
        ttl: timedelta | None = None,
        replaces: str | None = None,
    ) -> Memory:
        """Remember something for one `user`, or as `shared` with all. It takes the place of the
        memory with the same `key`, and of the one whose id is `replaces`."""
        if (user is None) != shared:
            raise UsageError("A memory needs a user, or else to be shared with every user.")
        if kind not in ("preference", "fact", "lesson"):
            raise UsageError(f"The kind must be preference, fact or lesson, not {kind}.")
        if ttl is not None and not (isinstance(ttl, timedelta) and 0 <= ttl.days < 1_000_000):
            raise UsageError("ttl must be a positive timedelta, such as timedelta(days=30).")
        expires = None if ttl is None else datetime.now(UTC) + ttl
        fields = {"kind": kind, "key": key, "confidence": confidence, "expires": expires}
        new = _memory(_owner(tenant, user), text=text, **fields)
        if replaces is None:
            return self.store([new])[0]
        if (old := self._get(replaces, tenant)).whose != new.whose:
            raise UsageError(f"Memory {replaces} has another owner.")
        return self.database.write(saving.replace, old, new)

    def store(self, memories: Sequence[Memory]) -> list[Memory]:
        """Store many at once, such as those of an export."""
        return self.database.write(saving.save, memories) if memories else []

    def add_document(
        self,
        name: str,
        text: str,
        *,
        tenant: str | None = None,
        user: str | None = None,
        trusted: bool = False,
    ) -> int:
        """Put a document in the knowledge collection, in place of any of the same name. It is
        for every user of its tenant unless one is named. Unless `trusted`, it counts as free text,
        like a web page. Returns the number of passages."""
        if len(text) > limits.RESULT_CHARS:
            raise UsageError(f"{name} is longer than {limits.RESULT_CHARS:,} characters.")
        if "\0" in text:
            raise UsageError(f"{name} is not plain text. Save it as text or Markdown, in UTF-8.")
        owner = _owner(tenant, user)
        about = {"kind": "knowledge", "at": datetime.now(UTC), "free_text": not trusted}
        parts = enumerate(dict.fromkeys(passages(text)))
        found = [_memory(owner, text=part, source=name, place=n, **about) for n, part in parts]
        if not found:
            raise UsageError(f"{name} has no text.")
        self.database.write(saving.replace_document, owner, found[0].source, found)
        with suppress(StorageError):  # The next search tries again, and reports it.
            self._sync(owner)
        return len(found)

    def search(
        self,
        query: str,
        *,
        tenant: str | None = None,
        user: str | None = None,
        kind: Kind | None = None,
        k: int = 5,
    ) -> list[Memory]:
        """Up to `k` of the user's and the shared memories that bear on a query, best first."""
        if k < 0:
            raise UsageError(f"k must not be negative, but is {k}.")
        _check(kind, Kind)
        reader = _owner(tenant, user)
        return [hit.memory for hit in self.rank(query, [reader, reader.shared], k, kind)]

    def rank(
        self, query: str, owners: Sequence[Owner], k: int, kind: Kind | None = None
    ) -> builtins.list["Hit"]:
        """As `search`, among the memories of exactly these owners, and with the scores."""
        hits = []
        for owner, revision in self.database.read(stored.revisions, owners).items():
            corpus = self.searcher.corpus(owner, revision)
            hits += self.searcher.rank(corpus, query[:QUERY_CHARS], k, kind)
        return sorted(hits, key=lambda hit: -hit.score)[:k]

    def profile(self, user: str, *, tenant: str | None = None) -> dict[str, str]:
        """The user's memories that have a key, read exactly."""
        found = self.database.read(
            stored.find, [_owner(tenant, user or "")], None, "active", keyed=True
        )
        now = datetime.now(UTC)
        return {m.key: m.text for m in found if m.usable(now) and m.source != "store"}

    def list(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        kind: Kind | None = None,
        status: Status | None = "active",
    ) -> list[Memory]:
        """One user's memories or, with none named, the shared ones. Oldest first."""
        _check(kind, Kind)
        _check(status, Status)
        return self.database.read(stored.find, [_owner(tenant, user)], kind and [kind], status)

    def list_all(
        self,
        *,
        tenant: str | None = None,
        kind: Kind | None = None,
        status: Status | None = "active",
    ) -> builtins.list[Memory]:
        """The memories of all users of a tenant or, with none named, all that there are."""
        _check(kind, Kind)
        _check(status, Status)
        within = None if tenant is None else _owner(tenant, None)
        return self.database.read(stored.find, None, kind and [kind], status, within=within)

    def waiting(self, *, tenant: str | None = None) -> builtins.list[Memory]:
        """Those of `list_all` that wait for review."""
        return self.list_all(tenant=tenant, status="review")

    def review(self, id: str, *, accept: bool, tenant: str | None = None) -> Memory:
        """Make a waiting memory active, or delete it. With `tenant`, no other's is found."""
        return self.database.write(saving.review, id, accept, tenant)

    def history(self, id: str, *, tenant: str | None = None) -> builtins.list[Memory]:
        """All versions of a memory, oldest first. With `tenant`, no other's is found."""
        memory = self._get(id, tenant)
        return self.database.read(saving.versions, memory) or [memory]

    def restore(self, id: str, *, tenant: str | None = None) -> Memory:
        """Make a replaced, forgotten or retired memory active, in place of any later version."""
        return self.database.write(saving.restore, self._get(id, tenant))

    def scores(self, lessons: Iterable[Memory]) -> dict[str, LessonScore]:
        """For the id of each lesson among these: in how many runs it `helped`, and `failed` to."""
        ids = [memory.id for memory in lessons if memory.kind == "lesson"]
        return self.database.read(lesson_trials.scores, ids)

    def forget(self, id: str, *, tenant: str | None = None) -> None:
        """Delete one memory. With `tenant`, no other's is found."""
        self.erase([self._get(id, tenant)])

    def erase(self, memories: Sequence[Memory]) -> None:
        """Delete some memories of one owner."""
        self.database.write(lambda c: [stored.delete(c, memory.id) for memory in memories])
        self._erase(memories[0].whose, drops=memories[0].owner is not None)

    def forget_document(
        self, name: str, *, tenant: str | None = None, user: str | None = None
    ) -> int:
        owner = _owner(tenant, user)
        if not (count := self.database.write(stored.delete_document, owner, name)):
            raise UsageError(f"There is no document {name}.")
        self._erase(owner, drops=user is not None)
        return count

    def forget_user(self, user: str, *, tenant: str | None = None) -> int:
        """Erase all of a user's memories from database and index. Returns how many there were."""
        return self.forget_owner(_owner(tenant, user or ""))

    def forget_tenant(self, tenant: str) -> int:
        """Erase a tenant's shared memories and those of all its users, as `forget_user` does."""
        return self.forget_owner(_owner(tenant or "", None))

    def forget_owner(self, owner: Owner) -> int:
        count = self.database.write(stored.delete_owner, owner)
        self._erase(owner, drops=True)
        return count

    def reindex(self) -> int:
        """Build the index again from the database. Returns the number of memories in it."""
        if not self._embedder.load() and self._embedder.problem:
            raise StorageError(f"The index was left as it is. {self._embedder.problem}")
        self.searcher.clear()
        count = sum(map(self._sync, self.database.read(stored.owners)))
        if self._embedder.problem:
            raise StorageError(f"The index is incomplete. {self._embedder.problem}")
        return count

    def _get(self, id: str, tenant: str | None) -> Memory:
        memory = self.database.read(stored.get, id)
        if not memory or tenant not in (None, memory.tenant):
            raise UsageError(f"There is no memory {id}.")
        return memory

    def _sync(self, owner: Owner) -> int:
        revision = self.database.read(stored.revisions, [owner]).get(owner)
        if not revision:
            return 0
        corpus = self.searcher.corpus(owner, revision)
        reader = self._embedder.reader("", corpus.is_foreign)
        if not (corpus.memories and reader and reader.load()):
            return 0
        self.searcher.sync(corpus, reader)
        return len(corpus.memories)

    def _erase(self, owner: Owner, drops: bool) -> None:
        """Clear what deleted rows leave. Chroma only marks a vector, so whole collections go."""
        emptied = self.database.read(stored.empty_log)
        if drops:
            self.searcher.drop(owner)
        if not emptied:
            raise StorageError("Deleted, but a reader keeps a copy in SQLite's log. Try again.")


def _memory(owner: Owner, **fields: Any) -> Memory:
    with as_usage_error("Bad memory"):
        return Memory(tenant=owner.tenant, owner=owner.user, **fields)


def _owner(tenant: str | None, user: str | None) -> Owner:
    if user is not None and not (isinstance(user, str) and user.strip()):
        raise UsageError("A user's name must be text, and not empty.")
    return Owner.named(tenant, user)


def _check(value: str | None, choices: Any) -> None:
    if value is not None and value not in get_args(choices):
        raise UsageError(f"{value} is not one of {', '.join(get_args(choices))}.")
