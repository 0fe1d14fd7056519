"""The memories that a run is shown whatever its task, as long as they are few.

A task seldom has the words of the allergy or the habit that bears on it, and a model can update
only what it sees. So these need no search, and no embedding model.
"""

import heapq
from collections.abc import Iterable
from datetime import UTC, datetime

from surestep.state.memories import Memory
from surestep.state.tokens import count_tokens

MOST, TOKENS = 16, 250


def is_in_profile(memory: Memory) -> bool:
    """A preference, or a fact that its user stated or that has a key."""
    is_personal = memory.source == "user" or (bool(memory.key) and memory.owner is not None)
    is_known = memory.kind == "preference" or (memory.kind == "fact" and is_personal)
    return is_known and not memory.free_text and memory.source != "store"


def always_shown(memories: Iterable[Memory]) -> list[Memory]:
    """As many as fit: first those for every answer, then keyed ones, preferences and facts."""
    now, room, chosen = datetime.now(UTC), TOKENS, []
    usable = (memory for memory in memories if memory.usable(now) and is_in_profile(memory))
    for memory in heapq.nlargest(MOST, usable, key=_priority):
        if (tokens := count_tokens(str(memory))) <= room:
            room -= tokens
            chosen.append(memory)
    return chosen


def _priority(memory: Memory) -> tuple[bool, bool, bool, datetime]:
    return memory.standing, bool(memory.key), memory.kind == "preference", memory.at
