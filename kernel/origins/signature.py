"""What a tool's declaration says of each value in a call."""

from collections.abc import Iterator
from typing import Any

from surestep.tools.contract import Tool
from surestep.tools.values import text
from surestep.tools.values.arguments import Leaf, leaves


class Signature:
    def __init__(self, tool: Tool) -> None:
        self.first = next(iter(tool.parameters.names), "")
        self._offered: set[tuple[str, str]] = set()
        self._fractional: set[str] = set()
        self._descriptions: dict[str, str] = {}
        schema = tool.parameters.schema
        for name, part in _parts(schema, schema, "", frozenset()):
            given = [*part.get("enum", ()), *(part[k] for k in ("const", "default") if k in part)]
            self._offered.update((leaf.name, str(leaf.value)) for leaf in leaves(given, name=name))
            if "number" in str(part.get("type")):
                self._fractional.add(name)
            self._descriptions[name] = f"{self._descriptions.get(name, tool.description)} " + str(
                part.get("description", "")
            )

    def offers(self, leaf: Leaf) -> bool:
        """Whether a value is an `enum`, a `const` or a `default`. Examples are not offers."""
        return (leaf.name, str(leaf.value)) in self._offered

    def suggests(self, leaf: Leaf) -> bool:
        """Whether a description names this very word, as in "either air or sea"."""
        described = text.words(text.fold(self._descriptions.get(leaf.name, "")))
        return text.whole(text.fold(str(leaf.value))) in described

    def takes_fractions(self, leaf: Leaf) -> bool:
        return leaf.name in self._fractional


def _parts(
    part: Any, whole: Any, name: str, followed: frozenset[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each part of a schema, with the name of the parameter or field that it describes."""
    if isinstance(part, list):
        for item in part:
            yield from _parts(item, whole, name, followed)
    if not isinstance(part, dict):
        return
    yield name, part
    for key, inner in part.get("properties", {}).items():
        yield from _parts(inner, whole, key, followed)
    for key in ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
        yield from _parts(part.get(key), whole, name, followed)
    if (ref := part.get("$ref")) and ref not in followed:
        target = whole
        for step in ref.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        yield from _parts(target, whole, name, followed | {ref})
