"""Finding the few tools that a task needs among many, with no model call."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from surestep.models.embeddings import Embedder
from surestep.models.ranking import Array, Lexicon, best, spaced, standardized, terms
from surestep.state.errors import UsageError
from surestep.state.settings import load_settings
from surestep.tools.contract import Tool

_QUERY_CHARS = 4_000
_CLAUSES = 6
_CLAUSE_END = re.compile(
    r"(?<=[.!?;])\s+|[。！？；\n]|,? (?:and )?(?:then|also|finally)\b|然后|并且|另外"
)


@dataclass(frozen=True)
class Ranking:
    tools: list[Tool]
    sure: bool
    """False when no tool is much like the query, so that the order says little."""


class ToolIndex:
    """Ranks tools by shared words and by meaning. Built on first use; safe across threads."""

    def __init__(self, tools: Sequence[Tool], embedder: Embedder) -> None:
        self.tools = tuple(tools)
        self._embedder = embedder
        self._lexicon: Lexicon | None = None
        self._vectors: Array | None = None
        self._building = threading.Lock()

    def rank(self, query: str, k: int, allowed: Callable[[Tool], bool] | None = None) -> Ranking:
        if k < 0:
            raise UsageError(f"k must not be negative, but is {k}.")
        places = [n for n, tool in enumerate(self.tools) if allowed is None or allowed(tool)]
        if not places:
            return Ranking([], sure=True)
        query = query[:_QUERY_CHARS]
        scores = self._scores(query)
        chosen = [self.tools[places[n]] for n in best(scores[places], k)]
        return Ranking(chosen, sure=len(places) <= k or float(scores[places].max()) > 3)

    def _scores(self, query: str) -> Array:
        with self._building:
            lexicon = self._lexicon = self._lexicon or Lexicon(map(_words, self.tools))
        scores = standardized(lexicon.scores(terms(query)))
        grasp = self._embedder.grasp(query)
        if grasp > 0.5 and (vector := self._embedder.query(query)) is not None:
            with self._building:
                if self._vectors is None:
                    self._vectors = self._embedder.documents([_gist(t) for t in self.tools])
            if self._vectors is not None:
                scores += grasp * standardized(self._vectors @ vector)
        return scores


def search(tools: Sequence[Tool], query: str, k: int) -> list[Tool]:
    if stray := [item for item in tools if not isinstance(item, Tool)]:
        raise UsageError(f"search takes tools made with @tool, not {type(stray[0]).__name__}.")
    return _index(tuple(tools), load_settings().embedding_model).rank(query, k).tools


@lru_cache(maxsize=4)
def _index(tools: tuple[Tool, ...], model: str | None) -> ToolIndex:
    return ToolIndex(tools, Embedder(model))


def _gist(tool: Tool) -> str:
    return f"{spaced(tool.name)}: {tool.description}"


def _words(tool: Tool) -> list[str]:
    return terms(
        " ".join([tool.name, tool.group, tool.description, *_prose(tool.parameters.schema)])
    )


def _prose(schema: Any, depth: int = 8) -> Iterator[str]:
    """The names, descriptions and choices in a JSON schema."""
    if not depth or not isinstance(schema, dict | list):
        return
    if isinstance(schema, dict):
        for key in ("description", "enum"):
            if isinstance(schema.get(key), str | list):
                yield str(schema[key])
        if isinstance(schema.get("properties"), dict):
            yield from schema["properties"]
    for inner in schema.values() if isinstance(schema, dict) else schema:
        yield from _prose(inner, depth - 1)
