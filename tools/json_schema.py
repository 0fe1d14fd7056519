"""A JSON schema as a tool's parameters: one flat object for the model, unknown keys, defaults."""

from collections.abc import Iterator
from typing import Any

from surestep.state.base import shorten, to_json
from surestep.state.schemas import Json, Schema
from surestep.tools.arguments import ABSENT, Path, at

_COMPOSING = ("$ref", "allOf", "anyOf", "oneOf")


def as_one_object(schema: Schema) -> Json:
    """The schema with all its parameters in `properties`, since providers take no other at the top.

    Where it offers alternatives, each one's parameters are optional, and its description says so.
    """
    flat = {"type": "object", "properties": {}} | schema.document
    if not flat.keys() & _COMPOSING:
        return flat
    parts = list(_composed(schema, schema.document, True, ()))
    properties: dict[str, Any] = {}
    for name in dict.fromkeys(name for part, _ in parts for name in part.get("properties", {})):
        ways = [
            (p["properties"][name], sure) for p, sure in parts if name in p.get("properties", {})
        ]
        options = list({to_json(way): way for way, sure in ways if not sure}.values())
        either = {"anyOf": options} if options[1:] else next(iter(options), {})
        always = {key: value for way, sure in ways if sure for key, value in way.items()}
        properties[name] = always or either
    required = [name for part, sure in parts if sure for name in part.get("required", ())]
    choices = [" and ".join(p["required"]) for p, sure in parts if not sure and "required" in p]
    said = [part.get("description") for part, sure in parts if sure]
    said += [f"Give {'; or '.join(dict.fromkeys(choices))}."] if choices else []
    flat = {key: value for key, value in flat.items() if key not in _COMPOSING}
    flat |= {"properties": properties, "required": list(dict.fromkeys(required))}
    return flat | ({"description": " ".join(filter(None, said))} if any(said) else {})


def defaults_for(value: Any, schema: Schema) -> dict[Path, Any]:
    """The defaults of what a valid value leaves out, by place.

    Raises `ValueError` for a key that an object neither lists nor says that it allows, since the
    receiver would drop it.
    """
    found: dict[Path, Any] = {}
    applying = schema.parts_for(value)

    def walk(item: Any, path: Path, pointer: str) -> None:
        if isinstance(item, list):
            for number, inner in enumerate(item):
                walk(inner, (*path, number), f"{pointer}/{number}")
        if not isinstance(item, dict):
            return
        parts = applying.get(pointer, [])
        listed = [part["properties"] for part in parts if part.get("properties")]
        known = {key for part in parts for key in _named(part)}
        for key, inner in item.items():
            if listed and key not in known and not any(map(_allows_others, parts)):
                where = shorten(".".join(map(str, (*path, key))), 200)
                raise ValueError(f"{where}: Extra inputs are not permitted")
            walk(inner, (*path, key), f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
        for key, declared in (pair for fields in listed for pair in fields.items()):
            if key not in item and (default := at(declared, ("default",))) not in (ABSENT, None):
                found.setdefault((*path, key), default)

    walk(value, (), "")
    return found


def _composed(
    schema: Schema, part: Any, sure: bool, inside: tuple[int, ...]
) -> Iterator[tuple[Json, bool]]:
    """A schema and those that it is composed of, each with whether it always applies."""
    if not isinstance(part, dict) or id(part) in inside:
        return
    yield part, sure
    inside = (*inside, id(part))
    for each in [schema.target(part.get("$ref", "")), *part.get("allOf", ())]:
        yield from _composed(schema, each, sure, inside)
    for each in [*part.get("anyOf", ()), *part.get("oneOf", ())]:
        yield from _composed(schema, each, False, inside)


def _named(part: Json) -> list[str]:
    dependent = (name for names in part.get("dependentRequired", {}).values() for name in names)
    return [*part.get("properties", ()), *part.get("required", ()), *dependent]


def _allows_others(part: Json) -> bool:
    words = ("additionalProperties", "unevaluatedProperties", "patternProperties")
    return any(part.get(word, False) is not False for word in words)
