"""Free text that asks for a call: it names the tool's action, and near it the call's target."""

import re
from collections.abc import Iterator

from surestep.state.calls import Origin
from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.arguments import Leaf, kind_of
from surestep.tools.values.numbers import DATE, dates

_BEFORE, _AFTER = 60, 240
Passage = tuple[set[text.Key], str]


class Dictation:
    def __init__(self) -> None:
        self._texts: list[tuple[str, str]] = []
        self._passages: dict[str, tuple[int, list[Passage]]] = {}

    def read(self, folded: str, where: str) -> None:
        self._texts.append((folded, where))

    def holds(self, folded: str) -> bool:
        """Whether some free text has these very words."""
        return any(folded.rstrip(".。") in each for each, _ in self._texts)

    def mark(self, tool: Tool, traced: list[tuple[Leaf, Origin]]) -> Iterator[Origin]:
        """Flag the targets that free text dictated: identifiers and addresses, or else words."""
        kinds = [kind_of(leaf) for leaf, _ in traced]
        aimed = {"identifier", "address", "link"}
        rest = {"date", "prose", "other", "count", "amount"}
        targets = {"word", *(aimed if aimed.intersection(kinds) else rest)}
        for kind, (leaf, origin) in zip(kinds, traced, strict=True):
            chosen = origin.source in ("result", "free_text") and not origin.concern
            is_number = kind in ("count", "amount")  # Under an unknown name it may be an id.
            worded = not leaf.meaning if is_number else kind in aimed or isinstance(leaf.value, str)
            if chosen and worded and kind in targets and (where := self._asking(tool, leaf)):
                yield origin.model_copy(update={"concern": "dictated", "detail": where})
            else:
                yield origin

    def _asking(self, tool: Tool, leaf: Leaf) -> str | None:
        spellings = _spellings(text.fold(str(leaf.value)))
        for keys, where in self._naming(_action(tool)):
            if any(spelling <= keys for spelling in spellings):
                return where
        return None

    def _naming(self, action: str) -> list[Passage]:
        searched, passages = self._passages.get(action, (0, []))
        for folded, where in self._texts[searched:]:
            passages += [(text.keys(passage), where) for passage in _around(action, folded)]
        self._passages[action] = len(self._texts), passages
        return passages


def _action(tool: Tool) -> str:
    """A pattern for the first word of the tool's name and of its description, past tense apart."""
    openings = (re.split(r"\.|__", tool.name)[-1], tool.description)
    verbs = {word for opening in openings for word in names.words(opening)[:1]}
    ending = "(?:e?s?|ing|ation|ion|ment|al)(?![a-z])"
    patterns = (f"(?<![a-z]){v.removesuffix('e')}{ending}" if v.isascii() else v[:2] for v in verbs)
    return "|".join(sorted(patterns)) or "(?!)"


def _around(action: str, folded: str) -> Iterator[str]:
    """The text near each mention of the action, within its paragraph."""
    covered = 0
    for match in re.finditer(action, folded):
        if match.start() >= covered:
            before = folded[max(match.start() - _BEFORE, 0) : match.start()].rpartition("\n\n")[2]
            after = folded[match.start() : match.start() + _AFTER + _BEFORE].partition("\n\n")[0]
            covered = match.start() + min(len(after), _BEFORE)
            yield before + after


def _spellings(value: str) -> list[set[text.Key]]:
    if match := DATE.fullmatch(value):
        return [{("date", date)} for date in dates(match)]
    return [keys for keys in ({text.whole(value)}, set(text.words(value))) if keys]
