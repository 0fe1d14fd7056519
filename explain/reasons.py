"""Stored reasons and the narrator's lines, which are English, retold in the reader's language.

Their wordings are the keys of `zh/reasons.json` and `zh/narrator.json`. What fits none, such as a
rule's own words, stays as it is.
"""

import json
import re
from functools import cache
from importlib.resources import files

from surestep.explain.language import is_english, t

_LONGEST = 2_000
_FULL_STOP = re.compile(r"[.!?。]\s+")
_SLOTS = {"tool": r"\S+", "name": r"\S+", "n": r"[-\d.,]+", "m": r"[-\d.,]+", "why": r".+?"}
_SLOTS |= {"each": r".+?", "calls": r".+"}
"""What a slot may hold. Any other takes a few words. What fills `why` is retold in turn, as
is each part of `each`."""
_WORDS = r".{1,600}?"


def retold(text: str) -> str:
    """A stored reason in the reader's language, sentence by sentence."""
    if is_english() or len(text) > _LONGEST:
        return text
    parts, at = [], 0
    while at < len(text):
        found = [(m, wording) for wording, known in _wordings() if (m := known.match(text, at))]
        if found:
            match, wording = min(found, key=lambda each: (each[0].end(), -len(each[1])))
            slots = {slot: _filling(slot, said) for slot, said in match.groupdict().items()}
            parts.append(t(wording, **slots))
            at = match.end()
        else:
            stop = _FULL_STOP.search(text, at)
            parts.append(text[at : stop.end() if stop else None])
            at += len(parts[-1])
    return "".join(parts)


def _filling(slot: str, said: str) -> str:
    if slot == "each":
        return "; ".join(map(retold, said.split("; ")))
    return retold(said) if slot == "why" else said


@cache
def _wordings() -> list[tuple[str, re.Pattern[str]]]:
    folder = files("surestep.explain") / "zh"
    parts = (json.loads((folder / name).read_bytes()) for name in ("reasons.json", "narrator.json"))
    return [(wording, _pattern(wording)) for part in parts for wording in part]


def _pattern(wording: str) -> re.Pattern[str]:
    """A sentence may be followed by another. A phrase must be all that is left."""
    pieces = re.split(r"\{(\w+)\}", wording)
    body = "".join(
        f"(?P<{piece}>{_SLOTS.get(piece, _WORDS)})" if place % 2 else re.escape(piece)
        for place, piece in enumerate(pieces)
    )
    return re.compile(body + (r"(?:\s+|$)" if wording.endswith(".") else "$"))
