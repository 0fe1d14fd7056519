"""The Chroma index: a collection for each owner and model, holding ids and vectors but no text.

A `PersistentClient` neither sees nor respects another process's writes. So processes take turns
at the folder under a file lock, and one that finds another's stamp in it opens the folder afresh.
"""

import base64
import os
import shutil
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit
from weakref import WeakValueDictionary

from filelock import FileLock

from surestep.memory import segments
from surestep.state.base import shorten
from surestep.state.errors import StorageError, UsageError
from surestep.state.forking import on_fork

if TYPE_CHECKING:
    from surestep.models.ranking import Array

_WAIT_SECONDS = 10
_PAGE = 250
_BREADTH = 20_000
"""How many vectors a search may look at. A narrow one misses a lone fact among many alike."""


class Index:
    """Vectors by id, in named collections. Every method raises `StorageError` if Chroma fails."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._client: Any = None

    def ids(self, name: str) -> set[str]:
        with self._collection(name, writes=True) as collection:
            found: set[str] = set()
            while page := collection.get(include=[], limit=_PAGE, offset=len(found))["ids"]:
                found.update(page)
            return found

    def vector(self, name: str, id: str) -> "Array | None":
        with self._collection(name, writes=False) as collection:
            return next(iter(collection.get([id], include=["embeddings"])["embeddings"]), None)

    def add(self, name: str, ids: Sequence[str], vectors: "Array") -> None:
        with self._collection(name, writes=True) as collection:
            collection.upsert(list(ids), vectors)

    def remove(self, name: str, ids: Sequence[str]) -> None:
        for at in range(0, len(ids), _PAGE):
            with self._collection(name, writes=True) as collection:
                collection.delete(list(ids[at : at + _PAGE]))

    def nearest(self, name: str, vector: "Array", k: int) -> dict[str, float]:
        """The `k` nearest ids, each with its cosine."""
        with self._collection(name, writes=False) as collection:
            found = collection.query(vector[None], n_results=k, include=["distances"])
        return {id: 1 - far for id, far in zip(found["ids"][0], found["distances"][0], strict=True)}

    def drop(self, prefix: str) -> None:
        with self._turn(writes=True):
            for collection in self._client.list_collections():
                if collection.name.startswith(prefix):
                    self._client.delete_collection(collection.name)

    def clear(self, prefix: str) -> None:
        self.drop(prefix)

    @contextmanager
    def _collection(self, name: str, writes: bool) -> Iterator[Any]:
        with self._turn(writes):
            if writes:
                layout = {"hnsw": {"space": "ip", "ef_search": _BREADTH}}
                collection = self._client.get_or_create_collection(
                    name, configuration=layout, embedding_function=None
                )
                if (graph := collection.configuration_json.get("hnsw")) and (
                    graph["ef_search"] < _BREADTH
                ):
                    collection.modify(configuration={"hnsw": {"ef_search": _BREADTH}})
                yield collection
            else:
                yield self._client.get_collection(name, embedding_function=None)

    @contextmanager
    def _turn(self, writes: bool) -> Iterator[None]:
        with self._errors():
            self._client = self._client or self._connect()
            yield

    def _connect(self) -> Any:
        raise NotImplementedError

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (StorageError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # A panic in Chroma's Rust is not an Exception.
            cause = shorten(" ".join(str(error).split()) or type(error).__name__, 160)
            full = f"Cannot use the memory index at {self._where}: {cause}"
            raise StorageError(full, "The memory index cannot be used. The log says why.") from None


class RemoteIndex(Index):
    """A Chroma server. A name and password in its URL are sent as basic authentication."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise UsageError("The Chroma URL must look like http://host:8000.") from None
        login, _, host = parts.netloc.rpartition("@")
        super().__init__(f"{parts.scheme}://{host}{parts.path.rstrip('/')}")
        token = base64.b64encode(unquote(login).encode()).decode()
        self._headers = {"Authorization": f"Basic {token}"} if login else {}

    def _connect(self) -> Any:
        import chromadb
        import httpx

        # Chroma's client waits for ever, so a silent server is found out before it is made.
        beat = f"{self._where}/api/v2/heartbeat"
        httpx.get(beat, headers=self._headers, timeout=_WAIT_SECONDS).raise_for_status()
        settings = chromadb.config.Settings(anonymized_telemetry=False)
        client: Any = chromadb.HttpClient(self._where, headers=self._headers, settings=settings)
        client._server._session.timeout = _WAIT_SECONDS
        return client


class EmbeddedIndex(Index):
    """Embedded Chroma. Get it from `folder`, since a process must have one for each path."""

    def __init__(self, home: Path) -> None:
        self._path, self._stamp = home / "chroma", home / "chroma.stamp"
        super().__init__(str(self._path))
        self._threads = threading.RLock()
        self._processes = self._file_lock()
        self._seen = ""
        self._segments: dict[str, Path] = {}

    def _file_lock(self) -> FileLock:
        return FileLock(self._path.with_suffix(".lock"), timeout=6 * _WAIT_SECONDS)

    def drop(self, prefix: str) -> None:
        """Deletes collections, and the vectors that Chroma would leave of them on disk."""
        if not self._path.exists():
            return
        with self._locked():
            try:
                super().drop(prefix)
                self._close()
                with self._errors():
                    segments.sweep(self._path)
            except StorageError:
                self.clear(prefix)

    def clear(self, prefix: str) -> None:
        """Deletes the whole folder, which works on a damaged one too."""
        with self._locked():
            self._close()
            self._sign()
            if self._path.exists():
                shutil.rmtree(self._path)

    @contextmanager
    def _collection(self, name: str, writes: bool) -> Iterator[Any]:
        with super()._collection(name, writes) as collection:
            if (id := str(collection.id)) not in self._segments:
                self._segments[id] = segments.locate(self._path, id)
            try:
                yield collection
            finally:
                segments.blank_spare_slots(self._segments[id])

    @contextmanager
    def _turn(self, writes: bool) -> Iterator[None]:
        with self._locked():
            stamp = self._stamp.read_text() if self._stamp.exists() else ""
            if stamp != self._seen or not self._path.exists():
                self._close()
            self._seen = stamp
            if writes:
                self._sign()
            with super()._turn(writes):
                yield

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, self._errors():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._processes:
                yield

    def _sign(self) -> None:
        self._seen = uuid.uuid4().hex
        self._stamp.write_text(self._seen)

    def _connect(self) -> Any:
        import chromadb
        from chromadb.api.shared_system_client import SharedSystemClient

        if _first_to_connect() != os.getpid():
            raise StorageError(
                "Embedded Chroma does not work in a fork of a process that used it. "
                "Start processes with spawn, or set SURESTEP_CHROMA_URL."
            )
        self._path.mkdir(mode=0o700, exist_ok=True)
        settings = chromadb.config.Settings(anonymized_telemetry=False)
        try:
            return chromadb.PersistentClient(self._path, settings)
        except BaseException:
            # Chroma would hand the half-started system to every later client of this path.
            SharedSystemClient._identifier_to_system.pop(str(self._path), None)
            raise

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Waits for the search at work, closes Chroma, and keeps other threads from opening it."""
        with self._threads:
            self._close()
            yield
            self._processes = self._file_lock()  # A child may not use its parent's.

    def _close(self) -> None:
        self._segments.clear()
        client, self._client = self._client, None
        if client:
            client.close()

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():  # By then Chroma's modules may be gone, and so may this one's names.
            self._close()


_folders: WeakValueDictionary[str, EmbeddedIndex] = WeakValueDictionary()
_making = threading.Lock()
_forking = ExitStack()
_first_to_connect = cache(os.getpid)


def _before_fork() -> None:
    """Leaves a child no client: Chroma's threads stay behind, so even freeing one would hang it."""
    _making.acquire()
    for each in _folders.values():
        _forking.enter_context(each.closed())


def _after_fork() -> None:
    _forking.close()
    _making.release()


on_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def folder(home: Path) -> EmbeddedIndex:
    with _making:
        return _folders.setdefault(os.path.realpath(home), EmbeddedIndex(home.resolve()))
