"""Long-term memory as a LangGraph store, for nodes, tools and `create_agent`."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph.store import base
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    PutOp,
    SearchItem,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore

from surestep.memory import saving
from surestep.memory.store import Memories
from surestep.state.base import as_usage_error, require_storable, shorten, to_json
from surestep.state.errors import UsageError
from surestep.state.memories import SEARCHED, TEXT_CHARS, Memory
from surestep.state.owners import Owner
from surestep.storage import memories as stored

Namespace = tuple[str, ...]
_OF_A_USER, _SHARED = "memories", "shared"

running: ContextVar[tuple[Memories | None, str | None] | None] = ContextVar("running", default=None)
"""The memory and the tenant of the run whose node or tool is at work."""


class MemoryStore(BaseStore):
    """A user's memories are under `("memories", user)`, and shared ones under `("shared",)`.

    Args:
        memory: By default the running agent's, or else the data folder's.
        tenant: A name, or a function that gives it. In an agent's run it is that run's tenant.
        trusted: Writes may use the values that are put. Otherwise they count as free text.
    """

    supports_ttl = True

    def __init__(
        self,
        memory: Memories | None = None,
        *,
        tenant: str | Callable[[], str | None] | None = None,
        trusted: bool = False,
    ) -> None:
        if not isinstance(memory, Memories | None):
            raise UsageError(f"memory must be an agent's memory, not {type(memory).__name__}.")
        self._given, self._tenant, self._trusted = memory, tenant, trusted
        self._default: Memories | None = None

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return [self._do(op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    @property
    def _memory(self) -> Memories:
        if found := self._given or (running.get() or (None,))[0]:
            return found
        self._default = self._default or Memories()
        return self._default

    def _do(self, op: base.Op) -> base.Result:
        match op:
            case GetOp():
                memory = self._find(op.namespace, op.key)
                return Item(**_fields(memory)) if memory else None
            case PutOp():
                self._put(op)
                return None
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return _copy_of(self._under(())).batch([op])[0]

    def _owner(self, namespace: Namespace) -> Owner:
        tenant = self._tenant() if callable(self._tenant) else self._tenant
        tenant = run[1] if (run := running.get()) else tenant
        if namespace[:1] == (_SHARED,):
            return Owner.named(tenant, None)
        if namespace[:1] == (_OF_A_USER,) and namespace[1:]:
            return Owner.named(tenant, namespace[1])
        raise UsageError(
            f'A namespace must start with ("{_OF_A_USER}", user) or with ("{_SHARED}",), which '
            f"every user's runs recall. {namespace} does neither."
        )

    def _find(self, namespace: Namespace, key: str) -> Memory | None:
        """An item by its key, or any other memory by its id."""
        owner, read = self._owner(namespace), self._memory.database.read
        if found := read(stored.find, [owner], None, "active", key=_key(namespace, key)):
            return found[-1]
        memory = None if "\0" in key else read(stored.get, key)
        if memory and memory.whose == owner and memory.usable(datetime.now(UTC)):
            return memory if _place(memory) == (namespace, key) else None
        return None

    def _put(self, op: PutOp) -> None:
        owner, old, memory = (
            self._owner(op.namespace),
            self._find(op.namespace, op.key),
            self._memory,
        )
        if op.value is None:
            if old:
                memory.erase(memory.history(old.id))
            return
        try:
            value = json.loads(json.dumps(dict(op.value), allow_nan=False))
            require_storable(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"The value of {op.key} cannot be stored: {error}.") from None
        with as_usage_error("Bad item"):
            new = Memory(
                kind="fact",
                text=shorten(_text(value, op.index), TEXT_CHARS),
                value=value,
                key=_key(op.namespace, op.key),
                tenant=owner.tenant,
                owner=owner.user,
                source="store",
                free_text=not self._trusted,
                confidence=0 if op.index is False else 1,
                expires=None if op.ttl is None else datetime.now(UTC) + timedelta(minutes=op.ttl),
            )
        if old and old.source != "store":
            memory.database.write(saving.replace, old, new)
        else:
            memory.store([new])

    def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, end = op.namespace_prefix, op.offset + op.limit
        found: list[tuple[float | None, Memory]]
        if op.query:
            is_narrowed = op.filter or prefix[2 if prefix[:1] == (_OF_A_USER,) else 1 :]
            hits = self._memory.rank(op.query, self._owners(prefix), 10**9 if is_narrowed else end)
            found = [hit for hit in hits if _place(hit.memory)[0][: len(prefix)] == prefix]
        else:
            found = [(None, memory) for memory in reversed(self._under(prefix))]
        if op.filter:
            fitting = _copy_of(m for _, m in found).search((), filter=op.filter, limit=len(found))
            places = {(item.namespace, item.key) for item in fitting}
            found = [pair for pair in found if _place(pair[1]) in places]
        return [SearchItem(**_fields(m), score=score) for score, m in found[op.offset : end]]

    def _owners(self, prefix: Namespace) -> list[Owner]:
        if prefix not in ((), (_OF_A_USER,)):
            return [self._owner(prefix)]
        tenant = self._owner((_SHARED,))
        everyone = self._memory.database.read(stored.owners)
        return [owner for owner in everyone if tenant.covers(owner) and (owner.user or not prefix)]

    def _under(self, prefix: Namespace) -> list[Memory]:
        found = self._memory.database.read(stored.find, self._owners(prefix), SEARCHED, "active")
        return [memory for memory in found if _place(memory)[0][: len(prefix)] == prefix]


def _key(namespace: Namespace, key: str) -> str:
    """The rest of the namespace and the key, as one text."""
    return to_json([*namespace[1 if namespace[0] == _SHARED else 2 :], key])


def _place(memory: Memory) -> tuple[Namespace, str]:
    """A memory's namespace and key."""
    start = (_OF_A_USER, memory.owner) if memory.owner else (_SHARED,)
    *names, key = json.loads(memory.key) if memory.source == "store" else [memory.id]
    return (*start, *names), key


def _text(value: dict[str, Any], index: Any) -> str:
    """What is searched and shown to a model: the indexed fields, a lone text, or else the JSON."""
    parts = [text for path in index or () for text in base.get_text_at_path(value, path)]
    lone = [each for each in value.values() if isinstance(each, str) and len(value) == 1]
    return " ".join(parts or lone).strip() or to_json(value)


def _fields(memory: Memory) -> dict[str, Any]:
    namespace, key = _place(memory)
    own = {"text": str(memory), "kind": memory.kind, "free_text": memory.free_text}
    value = own if memory.value is None else deepcopy(memory.value)
    times = {"created_at": memory.at, "updated_at": memory.at}
    return {"namespace": namespace, "key": key, "value": value, **times}


def _copy_of(memories: Iterable[Memory]) -> InMemoryStore:
    """LangGraph's own store with these items, which applies filters as its users expect."""
    copy = InMemoryStore()
    copy.batch([PutOp(*_place(memory), _fields(memory)["value"]) for memory in memories])
    return copy
