"""Memory. A user has their own, an approver their tenant's shared ones too, and an operator all."""

from collections.abc import Iterable
from typing import Any, Literal

from starlette.exceptions import HTTPException

from surestep.explain.reasons import retold
from surestep.server.console.backend import Backend, Identity
from surestep.state.memories import PAST, Memory
from surestep.state.owners import Owner, valid_name
from surestep.storage import browsing
from surestep.storage import memories as stored

_SHOWN = {"id", "kind", "owner", "source", "status", "at", "expires", "free_text", "tentative"}
_SHOWN |= {"tenant", "standing", "tool"}
_ALIKE = 10
_MOST_OWNERS = 500


def memories(
    backend: Backend,
    who: Identity,
    /,
    words: str = "",
    status: Literal["active", "review", "past"] = "active",
    tenant: str | None = None,
    user: str | None = None,
    shared: bool = False,
) -> list[dict[str, Any]]:
    """Those that hold the words, and then those that a run would recall for them.

    `user` or `shared` keeps to one owner's, within `tenant`.
    """
    owners, asking = _owners(who), Owner(who.tenant, who.user)
    if user or shared:
        asking = Owner.named(tenant, user)
        owners = [asking] if owners is None or asking in owners else []
    statuses = PAST if status == "past" else (status,)
    found = backend.database.read(browsing.latest_memories, owners, statuses, words)
    if words.strip() and status == "active" and owners != []:
        found += backend.memory.search(words, tenant=asking.tenant, user=asking.user, k=_ALIKE)
    own = {memory.id: memory for memory in found if owners is None or memory.whose in owners}
    return _shown(backend, own.values())


def memory_versions(backend: Backend, who: Identity, /, id: str) -> list[dict[str, Any]]:
    """A memory with those that it replaced and those that replaced it, newest first."""
    return _shown(backend, reversed(backend.memory.history(_own(backend, who, id))))


def memory_owners(backend: Backend, who: Identity, /) -> list[dict[str, str | None]]:
    """Those by whom this person can filter. Any further one is found by searching for the name."""
    owners = _owners(who) or backend.database.read(browsing.memory_owners, _MOST_OWNERS)
    return [owner._asdict() for owner in owners]


def review(backend: Backend, who: Identity, /, id: str, accept: bool) -> None:
    backend.memory.review(_own(backend, who, id), accept=accept)


def forget(backend: Backend, who: Identity, /, id: str) -> None:
    backend.memory.forget(_own(backend, who, id))


def restore(backend: Backend, who: Identity, /, id: str) -> None:
    backend.memory.restore(_own(backend, who, id))


def _shown(backend: Backend, memories: Iterable[Memory]) -> list[dict[str, Any]]:
    scores = backend.memory.scores(memories := list(memories))
    return [
        memory.model_dump(include=_SHOWN)
        | {
            "text": str(memory),
            "may_have_versions": bool(memory.first_version or memory.key or memory.status in PAST),
            "score": scores[memory.id]._asdict() if memory.id in scores else None,
            "evidence": [
                each.model_dump() | {"what": retold(each.what)} for each in memory.evidence
            ],
        }
        for memory in memories
    ]


def _owners(who: Identity) -> list[Owner] | None:
    if who.operator and who.tenant is None:
        return None
    own = Owner(who.tenant, who.user)
    return [own, own.shared] if who.may_approve else [own]


def _may_see(who: Identity, memory: Memory) -> bool:
    return (owners := _owners(who)) is None or memory.whose in owners


def _own(backend: Backend, who: Identity, id: str) -> str:
    memory = backend.database.read(stored.get, valid_name(id, "A memory's id"))
    if not (memory and _may_see(who, memory)):
        raise HTTPException(404, "There is no such memory.")
    return id
