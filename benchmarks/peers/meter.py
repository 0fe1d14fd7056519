"""Counts the tokens of requests, and bills a prefix that was sent before at a tenth."""

from collections import Counter
from functools import lru_cache
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from peers.job import Json
from surestep.state.base import to_json

CACHED = 0.1
_TOKENIZER = Tokenizer.from_file(
    hf_hub_download("HuggingFaceTB/SmolLM2-1.7B-Instruct", "tokenizer.json")
).compile()


@lru_cache(maxsize=10_000)
def _tokens(text: str) -> int:
    return len(_TOKENIZER.encode(text).ids)


class Meter:
    """As at OpenAI, a prompt is its tools, then its response format, then its messages."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._ever: dict[int, Any] = {}
        self._here: dict[int, Any] = {}

    def new_conversation(self) -> None:
        self.counts, self._here = Counter(), {}

    def add(self, request: Json, reply: str) -> None:
        fixed = [*request.get("tools", ()), *filter(None, [request.get("response_format")])]
        parts = [*map(to_json, fixed), *map(_text, request["messages"])]
        sizes, written = list(map(_tokens, parts)), _tokens(reply)
        self.counts.update({"calls": 1, "prompt tokens": sum(sizes)})
        for name, cache in (("billed, cold", self._here), ("billed, warm", self._ever)):
            cached = sum(sizes[: _remember(cache, parts)])
            self.counts[name] += round(sum(sizes) - (1 - CACHED) * cached + written)


def _text(message: Json) -> str:
    """What a chat template shows of a message, which has no call ids."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    calls = (call["function"] for call in message.get("tool_calls") or ())
    return f"{message['role']}: {text}" + "".join(c["name"] + c["arguments"] for c in calls)


def _remember(tree: dict[int, Any], parts: list[str]) -> int:
    """Says how many of the first parts were there already."""
    known = 0
    for key in map(hash, parts):
        known += key in tree
        tree = tree.setdefault(key, {})
    return known
