"""Memory. A user has their own, an approver their tenant's shared ones too, and an operator all."""

from typing import Any, Literal

from starlette.exceptions import HTTPException

from surestep.server.console.backend import Backend, Identity
from surestep.state.memories import Memory
from surestep.state.owners import Owner, valid_name
from surestep.storage import browsing
from surestep.storage import memories as stored

_SHOWN = {"id", "kind", "owner", "source", "status", "at", "expires", "free_text", "tentative"}
_SHOWN |= {"tenant"}
_ALIKE = 10


def memories(
    backend: Backend,
    who: Identity,
    /,
    words: str = "",
    status: Literal["active", "review"] = "active",
) -> list[dict[str, Any]]:
    """Those that hold the words, and then those that a run of this user's would recall."""
    found = backend.database.read(browsing.latest_memories, _owners(who), status, words)
    if words.strip() and status == "active":
        found += backend.memory.search(words, tenant=who.tenant, user=who.user, k=_ALIKE)
    own = {memory.id: memory for memory in found if _may_see(who, memory)}
    return [memory.model_dump(include=_SHOWN) | {"text": str(memory)} for memory in own.values()]


def review(backend: Backend, who: Identity, /, id: str, accept: bool) -> None:
    backend.memory.review(_own(backend, who, id), accept=accept)


def forget(backend: Backend, who: Identity, /, id: str) -> None:
    backend.memory.forget(_own(backend, who, id))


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
