"""Putting memories away, so that of two that contradict each other only the newer stays active."""

from collections.abc import Sequence
from itertools import groupby

from sqlalchemy import Connection

from surestep.memory.conflicts import contradicts, key_of
from surestep.models.words import keywords
from surestep.state.base import shorten
from surestep.state.errors import UsageError
from surestep.state.memories import LEAST_CONFIDENCE, Memory
from surestep.state.owners import Owner
from surestep.storage import memories as stored


def save(connection: Connection, memories: Sequence[Memory]) -> list[Memory]:
    """Store memories. Returns them as stored."""
    filed: list[Memory] = []
    in_order = sorted(memories, key=lambda m: (m.whose.key, m.at, m.place))
    for owner, group in groupby(in_order, lambda memory: memory.whose):
        own = [m.model_copy(update={"key": key_of(m), "id": _id(connection, m)}) for m in group]
        if any(memory.kind != "recipe" for memory in own):
            stored.revise(connection, owner)
        stored.delete_expired(connection, owner)
        changed = _settle(connection, owner, own)
        stored.put(connection, list(changed.values()))
        filed += (changed.get(memory.id, memory) for memory in own)
    return filed


def replace_document(
    connection: Connection, owner: Owner, name: str, passages: Sequence[Memory]
) -> None:
    stored.delete_document(connection, owner, name)
    stored.put(connection, passages)


def review(connection: Connection, id: str, accept: bool, tenant: str | None) -> Memory:
    memory = stored.get(connection, id)
    if not memory or memory.status != "review" or tenant not in (None, memory.tenant):
        raise UsageError(f"No memory {id} waits for review.")
    if not accept:
        stored.delete(connection, id)
        return memory
    confidence = max(memory.confidence, LEAST_CONFIDENCE)
    accepted = memory.model_copy(update={"status": "active", "confidence": confidence})
    return save(connection, [accepted])[0]


def replaceable(connection: Connection, owner: Owner) -> list[Memory]:
    """An owner's preferences and profile."""
    found = stored.find(connection, [owner], ["preference"], "active")
    found += stored.find(connection, [owner], None, "active", keyed=True)
    return list(filter(_can_replace, found))


def _id(connection: Connection, memory: Memory) -> str:
    """A memory's id, or a new one if it is a copy of another owner's, which it would overwrite."""
    holder = None if memory.id == memory.fresh_id else stored.get(connection, memory.id)
    return memory.fresh_id if holder and holder.whose != memory.whose else memory.id


def _settle(connection: Connection, owner: Owner, new: list[Memory]) -> dict[str, Memory]:
    """The rows to write: the new memories, and the old ones that they replace."""
    changed: dict[str, Memory] = {}
    found = replaceable(connection, owner) if any(map(_can_replace, new)) else []
    rivals = {memory.id: memory for memory in found}
    for memory in new:
        if memory.status == "review" and stored.get(connection, memory.id):
            continue
        if _can_replace(memory):
            rivals.pop(memory.id, None)
            if any(old.at > memory.at and contradicts(old, memory) for old in rivals.values()):
                memory = _replaced(memory)
            else:
                for old in list(rivals.values()):
                    if old.at <= memory.at and contradicts(memory, old):
                        changed[old.id] = _replaced(rivals.pop(old.id))
                        memory = _succeeding(memory, old)
                rivals[memory.id] = memory
        changed[memory.id] = memory
    return changed


def _can_replace(memory: Memory) -> bool:
    trusted = memory.status == "active" and memory.confidence >= LEAST_CONFIDENCE
    return trusted and (memory.kind == "preference" or bool(memory.key))


def _succeeding(new: Memory, old: Memory) -> Memory:
    """Give a memory the words of the one it replaces: what found that one must find this."""
    words = () if new.key else sorted(keywords(f"{old.text} {old.cue}") - keywords(new.text))
    return new.model_copy(update={"cue": shorten(" ".join([new.cue, *words]).strip(), 200)})


def _replaced(memory: Memory) -> Memory:
    return memory.model_copy(update={"status": "replaced"})
