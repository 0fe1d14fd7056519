"""Putting memories away. One that gives way to a newer one stays as history."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from surestep.models.words import keywords
from surestep.state.base import shorten
from surestep.state.errors import UsageError
from surestep.state.memories import LEAST_CONFIDENCE, PAST, SEARCHED, Memory, Status
from surestep.state.owners import Owner
from surestep.storage import lesson_trials
from surestep.storage import memories as stored

LIFETIME = {
    "preference": timedelta(days=730),
    "fact": timedelta(days=365),
    "lesson": timedelta(days=90),
}
"""Of what is learned in a run. What code adds stays until its own `ttl`."""
RESTORABLE = timedelta(days=30)
"""How long a memory that its user asked to have forgotten is kept."""
_CUE_CHARS = 300


def save(connection: Connection, memories: Sequence[Memory]) -> list[Memory]:
    """Store memories, each in place of an older one with its key. Returns them as stored."""
    filed: list[Memory] = []
    in_order = sorted(memories, key=lambda m: (m.whose.key, m.at, m.place))
    for owner, group in groupby(in_order, lambda memory: memory.whose):
        own = [memory.model_copy(update={"id": _id(connection, memory)}) for memory in group]
        if is_searched := any(memory.kind in SEARCHED for memory in own):
            stored.lock(connection, owner)
        expired = stored.delete_expired(connection, owner)
        changed = _settle(connection, owner, own)
        stored.put(connection, list(changed.values()))
        if is_searched:
            stored.revise(connection, owner, [*expired, *changed])
        filed += (changed.get(memory.id, memory) for memory in own)
    return filed


def replace(connection: Connection, old: Memory, new: Memory) -> Memory:
    """Store a memory in place of every active version of another."""
    stored.lock(connection, old.whose)
    rivals = (m for m in versions(connection, old) if m.status == "active")
    update(connection, [_changed(rival, status="replaced") for rival in rivals])
    new = _changed(succeeding(new, old), key=new.key or old.key)
    return save(connection, [_changed(new, id=new.fresh_id)])[0]


def succeeding(new: Memory, old: Memory) -> Memory:
    """A memory as a later version of another: whatever found that one must find this."""
    words = () if new.key else sorted(keywords(f"{old.text} {old.cue}") - keywords(new.text))
    cue = shorten(" ".join([new.cue, *words]).strip(), _CUE_CHARS)
    standing = new.standing or old.standing
    return _changed(new, cue=cue, first_version=old.lineage, standing=standing)


def withdraw(connection: Connection, memory: Memory) -> list[Memory]:
    """Forget all versions of a memory, at its user's wish. They can be restored for a while."""
    stored.lock(connection, memory.whose)
    until = datetime.now(UTC) + RESTORABLE
    forgotten = [
        _changed(each, status="forgotten", expires=min(each.expires or until, until))
        for each in versions(connection, memory)
    ]
    return update(connection, forgotten)


def restore(connection: Connection, memory: Memory) -> Memory:
    """Make a memory of the history active again, in place of any that followed it."""
    stored.lock(connection, memory.whose)
    known = versions(connection, memory)
    if not any(each.id == memory.id and each.status in PAST for each in known):
        raise UsageError(f"Memory {memory.id} is not replaced, forgotten or retired.")
    expires = memory.expires
    if memory.status == "forgotten":
        lifetime = LIFETIME.get(memory.kind) if memory.source == "user" else None
        expires = datetime.now(UTC) + lifetime if lifetime else None
    lesson_trials.clear(connection, memory.id)
    rivals = [_changed(each, status="replaced") for each in known if each.status == "active"]
    return update(connection, [_changed(memory, status="active", expires=expires), *rivals])[0]


def versions(connection: Connection, memory: Memory) -> list[Memory]:
    """A memory with those that it replaced and those that replaced it, oldest first."""
    if memory.key:
        return stored.find(connection, [memory.whose], key=memory.key)
    return stored.of_lineage(connection, memory.whose, memory.lineage)


def update(connection: Connection, memories: list[Memory]) -> list[Memory]:
    """Write changed memories of one owner as they are."""
    if memories:
        stored.revise(connection, memories[0].whose, [memory.id for memory in memories])
        stored.put(connection, memories)
    return memories


def replace_document(
    connection: Connection, owner: Owner, name: str, passages: Sequence[Memory]
) -> None:
    stored.delete_document(connection, owner, name)
    stored.put(connection, passages)


def review(connection: Connection, id: str, accept: bool, tenant: str | None) -> Memory:
    """A distilled lesson that is rejected is retired, so that its evidence is not used again."""
    memory = stored.get(connection, id)
    if not memory or memory.status != "review" or tenant not in (None, memory.tenant):
        raise UsageError(f"No memory {id} waits for review.")
    if not (accept or memory.evidence):
        stored.delete(connection, id)
        return memory
    status: Status = "active" if accept else "retired"
    confidence = max(memory.confidence, LEAST_CONFIDENCE)
    return save(connection, [_changed(memory, status=status, confidence=confidence)])[0]


def _id(connection: Connection, memory: Memory) -> str:
    """A memory's id, or a new one if it is a copy of another owner's, which it would overwrite."""
    holder = None if memory.id == memory.fresh_id else stored.get(connection, memory.id)
    return memory.fresh_id if holder and holder.whose != memory.whose else memory.id


def _settle(connection: Connection, owner: Owner, new: list[Memory]) -> dict[str, Memory]:
    """The rows to write: the new memories, and the old ones whose keys they take."""
    changed: dict[str, Memory] = {}
    holders: dict[str, list[Memory]] = {}
    for memory in new:
        is_learned = memory.status == "review" or (memory.kind, memory.source) == ("lesson", "run")
        known = stored.get(connection, memory.id) if is_learned else None
        if known and (memory.status == "review" or known.status == "retired"):
            continue
        if _holds_its_key(memory):
            if memory.key not in holders:
                found = stored.find(connection, [owner], None, "active", key=memory.key)
                holders[memory.key] = list(filter(_holds_its_key, found))
            rivals = [old for old in holders[memory.key] if old.id != memory.id]
            *older, newest = sorted([*rivals, memory], key=lambda each: each.at)
            changed |= {old.id: _changed(old, status="replaced") for old in older}
            memory, holders[memory.key] = newest, [newest]
        changed[memory.id] = memory
    return changed


def _holds_its_key(memory: Memory) -> bool:
    is_trusted = memory.confidence >= LEAST_CONFIDENCE or memory.source == "store"
    return bool(memory.key) and memory.status == "active" and is_trusted


def _changed(memory: Memory, **fields: Any) -> Memory:
    return memory.model_copy(update=fields)
