"""JSON and YAML that people write by hand."""

import json
from collections import Counter
from typing import Any

import yaml

from surestep.state import limits
from surestep.state.errors import UsageError


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML would drop silently, and aliases, which can explode."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("aliases (*name) are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        _once_each([(str(key.value), None) for key, _ in node.value])
        return super().construct_mapping(node, deep)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {repeated[0]} is given twice")
    return dict(pairs)


def parse_document(text: str, name: str) -> Any:
    """The value in a file's text: JSON if the name says so, else YAML."""
    if len(text) > limits.ARGUMENT_CHARS:
        raise UsageError(f"{name} is longer than {limits.ARGUMENT_CHARS:,} characters.")
    try:
        if name.lower().endswith(".json"):
            return json.loads(text, object_pairs_hook=_once_each)
        return yaml.load(text, _Loader)
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply.") from None
    except (ValueError, yaml.YAMLError) as error:
        raise UsageError(f"{name}: {' '.join(str(error).split())}") from None
