"""What filled each prompt, from the journal. It holds sizes, and no content."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from surestep.state.base import Frozen, to_json
from surestep.state.events import ModelCalled
from surestep.state.tokens import count_tokens
from surestep.state.usage import Usage
from surestep.storage.journal import Entry

_BY_ROLE = {"system": "instructions", "ai": "own turns", "tool": "results"}
_BY_OPENING = {
    "[system] From memory.": "memory",
    "[system] Earlier turns": "summary",
    "[system] ": "notes",
}


class PromptSize(Frozen):
    run: int
    purpose: str
    model: str
    parts: dict[str, int]
    """Estimated tokens for each kind of content."""
    usage: Usage
    """As the provider counted it."""
    seconds: float
    failed: bool

    def __str__(self) -> str:
        whole, usage = sum(self.parts.values()) or 1, self.usage
        largest = sorted(self.parts.items(), key=lambda part: -part[1])
        fill = ", ".join(f"{name} {tokens / whole:.0%}" for name, tokens in largest)
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        spent = f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"
        said = "no reply" if self.failed else spent
        return f"{self.purpose} · {said} · {self.seconds:.1f} s · {fill}"


def prompts(entries: Iterable[Entry]) -> dict[int, PromptSize]:
    """Each model call, by its place in the journal."""
    last: dict[str, list[tuple[str, int]]] = {}
    found = {}
    for seq, run, _, event in entries:
        if not isinstance(event, ModelCalled):
            continue
        last[event.role] = [*last.get(event.role, [])[: event.kept], *map(_sized, event.added)]
        parts = Counter(tools=event.tool_tokens)
        for name, tokens in last[event.role]:
            parts[name] += tokens
        found[seq] = PromptSize(
            run=run,
            purpose=event.purpose or event.role,
            model=event.model,
            parts=+parts,
            usage=event.reply.usage if event.reply else Usage(),
            seconds=event.seconds,
            failed=bool(event.error),
        )
    return found


def _sized(message: dict[str, Any]) -> tuple[str, int]:
    text, calls = str(message["content"]), message.get("tool_calls")
    opened = (name for opening, name in _BY_OPENING.items() if text.startswith(opening))
    name = _BY_ROLE.get(message["role"]) or next(opened, "messages")
    return name, count_tokens(text + (to_json(calls) if calls else ""))
