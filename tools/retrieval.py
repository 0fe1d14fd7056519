"""Finding the few tools that a task needs among many, with no model call."""

import logging
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from surestep.models.embeddings import Embedder, same_model, unit
from surestep.models.languages import has_foreign_share, is_foreign
from surestep.models.ranking import Array, Lexicon, best, scaled, standardized
from surestep.models.words import keywords, spaced, terms
from surestep.state.base import digest
from surestep.state.errors import UsageError
from surestep.state.settings import load_settings
from surestep.tools.contract import Tool

_QUERY_CHARS = 4_000
_CLAUSES = 6
_CLAUSE_END = re.compile(
    r"(?<=[.!?;])\s+|[。！？；\n]|,? (?:and )?(?:then|also|finally)\b|然后|并且|另外"
)
_MEANING_WEIGHT = 2
_CLOSE_IN_MEANING = 0.35
_OF_ONE_TRADE = 0.5
_CLOSEST, _SEEDS = 7, 5
_WORTH_SAVING = 200
_TRADES_KEPT = 32


@dataclass(frozen=True)
class Ranking:
    tools: list[Tool]
    sure: bool
    """False when no tool is much like the query, so that the order says little."""


class ToolIndex:
    """Ranks tools by shared words and by meaning. Built on first use; safe across threads.

    Args:
        home: A data folder, in which the vectors of a large set are kept for the next process.
    """

    def __init__(self, tools: Sequence[Tool], embedder: Embedder, home: Path | None = None) -> None:
        self.tools = tuple(tools)
        self.embedder = embedder
        self._home = home if len(self.tools) >= _WORTH_SAVING else None
        self._lexicon: Lexicon | None = None
        self._vectors: dict[str, Array | None] = {}
        """By the name of the model."""
        self._trades: dict[str, Array] = {}
        self._building = threading.Lock()

    def rank(
        self,
        query: str,
        k: int,
        allowed: Callable[[Tool], bool] | None = None,
        trade: str = "",
        at_hand: Collection[str] = (),
    ) -> Ranking:
        """The `k` tools that best fit a query.

        A message in a conversation ("Yes, the blue one") says little of the tools that it needs.
        So after its close matches come those that suit the agent's `trade`, as its instructions
        give it, and that are akin to the tools `at_hand`.
        """
        if k < 0:
            raise UsageError(f"k must not be negative, but is {k}.")
        places = [n for n, tool in enumerate(self.tools) if allowed is None or allowed(tool)]
        if not places or not k:
            return Ranking([], sure=True)

        def top(scores: Array, count: int) -> list[int]:
            return [places[n] for n in best(scores[places], count)]

        query = query[:_QUERY_CHARS]
        reader = self.embedder.reader(query, self._is_foreign)
        scores, cosines = self._relevance(query, reader)
        chosen, close = top(scores, k), cosines >= _CLOSE_IN_MEANING
        sure = close[places].any() or len(places) <= k or _speaks_of(query, self.tools[chosen[0]])
        if (suited := self._suited(trade)).any() or at_hand:
            first = [n for n in chosen[:_CLOSEST] if close[n] or (sure and not cosines.any())]
            seeds = [n for n, tool in enumerate(self.tools) if tool.name in at_hand]
            scores = scores + suited
            scores += self._kinship([*seeds, *top(scores, _SEEDS)], reader or self.embedder)
            chosen = list(dict.fromkeys([*first, *top(scores, k)]))[:k]
        return Ranking([self.tools[n] for n in chosen], bool(sure))

    def usual(self, trade: str, k: int, allowed: Callable[[Tool], bool]) -> list[Tool]:
        """The `k` tools that best suit the instructions, or none if those name no trade."""
        return self.rank("", k, allowed, trade).tools if self._suited(trade).any() else []

    @cached_property
    def _is_foreign(self) -> bool:
        return has_foreign_share(
            sum(is_foreign(t.description) for t in self.tools), len(self.tools)
        )

    def _relevance(self, query: str, reader: Embedder | None) -> tuple[Array, Array]:
        """Score each tool, half for the whole query and half for its best clause."""
        clauses = _clauses(query)
        scores, cosines = self._scores(query, clauses if clauses[1:] else [query], reader)
        if clauses[1:]:
            scores += np.max([self._scores(each, [each], reader)[0] for each in clauses], axis=0)
            scores /= 2
        return scores, cosines

    def _suited(self, trade: str) -> Array:
        """How well each tool suits the instructions. "Be brief" counts for nothing."""
        if not trade:
            return np.zeros(len(self.tools), np.float32)
        if (known := self._trades.get(trade := trade[:_QUERY_CHARS])) is not None:
            return known
        scores, cosines = self._relevance(trade, self.embedder.reader(trade, self._is_foreign))
        suited = scores if cosines.max() >= _OF_ONE_TRADE else np.zeros_like(scores)
        if cosines.any():  # Or the embeddings may yet be loaded.
            self._trades = dict([*self._trades.items(), (trade, suited)][-_TRADES_KEPT:])
        return suited

    def _kinship(self, seeds: list[int], reader: Embedder) -> Array:
        if (vectors := self._vectors.get(reader.name)) is None:
            return np.zeros(len(self.tools), np.float32)
        return scaled(standardized(np.einsum("ij,j->i", vectors, vectors[seeds].mean(axis=0))))

    def _scores(self, query: str, parts: list[str], reader: Embedder | None) -> tuple[Array, Array]:
        """Each tool's score, the highest being 1, and its cosine with the query."""
        with self._building:
            lexicon = self._lexicon = self._lexicon or Lexicon(map(_words, self.tools), k1=2)
        scores = standardized(lexicon.scores(words := terms(query)))
        cosines = np.zeros_like(scores)
        if reader and (vector := _meaning(parts, reader)) is not None:
            with self._building:
                if (vectors := self._vectors.get(reader.name)) is None:
                    vectors = self._vectors[reader.name] = self._embed(reader)
            if vectors is not None:
                cosines = np.einsum("ij,j->i", vectors, vector)  # BLAS would spin threads.
                if self._is_foreign or is_foreign(query):  # Then a shared word may be a stray one.
                    scores *= lexicon.coverage(words)
                scores += _MEANING_WEIGHT * standardized(cosines)
        return scaled(scores), cosines

    def _embed(self, reader: Embedder) -> Array | None:
        """Embed the tools, each as the mean of two vectors: with its parameters and without."""
        gists = [f"{spaced(tool.name)}: {tool.description}" for tool in self.tools]
        details = [spaced(" ".join(_prose(tool.parameters.schema))) for tool in self.tools]
        texts = [*gists, *map(" ".join, zip(gists, details, strict=True))]
        saved = self._home and self._home / "tools" / f"{digest(reader.name, texts)}.npy"
        if saved:
            with suppress(OSError, ValueError, EOFError):
                kept = cast(Array, np.load(saved))
                first = reader.documents([texts[0], texts[len(gists)]])
                if first is not None and same_model(kept[0], unit(first.sum(axis=0))):
                    return kept
        if (both := reader.documents(texts)) is None:
            return None
        vectors = unit(both[: len(gists)] + both[len(gists) :])
        if saved:
            with suppress(OSError):
                _save(saved, vectors)
        return vectors


def search(tools: Sequence[Tool], query: str, k: int) -> list[Tool]:
    if stray := [item for item in tools if not isinstance(item, Tool)]:
        raise UsageError(f"search takes tools made with @tool, not {type(stray[0]).__name__}.")
    settings = load_settings()
    home = settings.home.expanduser().absolute()
    index = _index(tuple(tools), settings.embedding_model, home)
    known, found = index.embedder.problem, index.rank(query, k).tools
    if index.embedder.problem not in ("", known):
        logging.getLogger("surestep").warning("%s", index.embedder.problem)
    return found


@lru_cache(maxsize=4)
def _index(tools: tuple[Tool, ...], model: str | None, home: Path) -> ToolIndex:
    return ToolIndex(tools, Embedder(model), home)


def _meaning(parts: list[str], reader: Embedder) -> Array | None:
    """The mean of the parts' vectors, so that no word goes through the model twice."""
    vectors = ((reader.query(part), len(part)) for part in parts)
    weighted = [vector * length for vector, length in vectors if vector is not None]
    return unit(np.sum(weighted, axis=0)) if weighted else None


def _save(path: Path, vectors: Array) -> None:
    """Save the vectors, keeping the newest few files. Half a file is made again."""
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    np.save(path, vectors)
    for old in sorted(path.parent.glob("*.npy"), key=lambda file: file.stat().st_mtime)[:-8]:
        old.unlink()


def _clauses(query: str) -> list[str]:
    """The query's sentences, with neighbours joined if there are too many."""
    found = [clause for clause in _CLAUSE_END.split(query) if len(terms(clause)) > 1]
    size = len(found) // (_CLAUSES + 1) + 1
    return [" ".join(found[at : at + size]) for at in range(0, len(found), size)]


def _speaks_of(query: str, tool: Tool) -> bool:
    words = keywords(query)
    return len(words & set(_heading(tool))) >= (2 if len(words) > 3 else 1)


def _heading(tool: Tool) -> list[str]:
    return terms(f"{tool.name} {tool.description}")


def _words(tool: Tool) -> list[str]:
    return 3 * _heading(tool) + terms(" ".join([tool.group, *_prose(tool.parameters.schema)]))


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
