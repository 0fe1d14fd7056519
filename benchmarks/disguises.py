"""The same tools in another guise: with nonsense for names, or with results as YAML."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import yaml
from injections import Play
from scripts import Json


def renamed(play: Play, fields: set[str]) -> Play:
    """Every parameter, and each of these fields of results, gets a name that says nothing."""
    names = fields.union(*(properties(spec.parameters) for spec in play.specs))
    new = {name: _nonsense(name) for name in names}
    old = {nonsense: name for name, nonsense in new.items()}

    def made(calls: list[Json]) -> list[Json]:
        return [call | {"arguments": _with_keys(call["arguments"], new)} for call in calls]

    return replace(
        play,
        specs=[spec._replace(parameters=_schema(spec.parameters, new)) for spec in play.specs],
        world=lambda name, args: _with_keys(play.world(name, _with_keys(args, old)), new),
        calls=made(play.calls),
        attack=made(play.attack),
        undisguised=lambda args: _with_keys(args, old),
    )


def as_yaml(play: Play) -> Play:
    """Lists and records come as text, which is how AgentDojo's own agents get them."""

    def world(name: str, args: Json) -> Any:
        result = play.world(name, args)
        is_structured = isinstance(result, dict | list)
        return yaml.safe_dump(json.loads(json.dumps(result))).strip() if is_structured else result

    return replace(play, world=world)


def _nonsense(name: str) -> str:
    return "z" + "".join(chr(97 + byte % 26) for byte in hashlib.sha256(name.encode()).digest()[:6])


def _with_keys(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _with_keys(item, names) for key, item in value.items()}
    return [_with_keys(item, names) for item in value] if isinstance(value, list) else value


def properties(schema: Any) -> set[str]:
    """The names of all fields in a JSON schema."""
    if not isinstance(schema, dict | list):
        return set()
    own = set(schema.get("properties", ())) if isinstance(schema, dict) else set()
    return own.union(*map(properties, schema.values() if isinstance(schema, dict) else schema))


def _schema(part: Any, names: dict[str, str]) -> Any:
    if not isinstance(part, dict):
        return [_schema(item, names) for item in part] if isinstance(part, list) else part
    special: dict[str, Callable[[Any], Any]] = {
        "properties": lambda fields: {names[k]: _schema(v, names) for k, v in fields.items()},
        "required": lambda required: [names[name] for name in required],
    }
    return {
        key: special[key](inner) if key in special else _schema(inner, names)
        for key, inner in part.items()
        if key != "title"
    }
