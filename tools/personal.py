"""What a tool marks as private: the paths in `personal=`, and each parameter that is a secret."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from surestep.state.calls import RESULT, Mark
from surestep.tools.arguments import at


def marks_of(tool: str, personal: Iterable[str], schema: Mapping[str, Any]) -> tuple[Mark, ...]:
    secrets = dict.fromkeys(".".join(path) for path in _secrets(schema, schema, (), ()) if path)
    return (
        *(Mark(tool=tool, path=path, kind="secret") for path in secrets),
        *(Mark(tool=tool, path=path, kind="personal") for path in personal),
    )


def mistake(personal: Iterable[str], parameters: list[str]) -> str | None:
    """Why a path in `personal` would mark nothing, if one would."""
    for path in personal:
        first, *rest = path.split(".")
        if first not in (*parameters, RESULT):
            how = f"Write {RESULT}.{path} for a field of its result."
            return f"personal names {path}, which is not one of its parameters. {how}"
        if stray := [name for name in rest if name in ("", "*") or "[" in name]:
            return f"personal names {path}. Leave {stray[0]!r} out: a path reaches into every list."
    return None


def _secrets(
    part: Any, whole: Mapping[str, Any], path: tuple[str, ...], entered: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    """The fields that a schema marks `password` and `writeOnly`, as it does a `SecretStr`."""
    if isinstance(part, list):
        for inner in part:
            yield from _secrets(inner, whole, path, entered)
    if not isinstance(part, Mapping):
        return
    if part.get("format") == "password" or part.get("writeOnly") is True:
        yield path
    if isinstance(ref := part.get("$ref"), str) and ref not in entered:
        yield from _secrets(at(whole, tuple(ref.split("/")[1:])), whole, path, (*entered, ref))
    for name, inner in part.get("properties", {}).items():
        yield from _secrets(inner, whole, (*path, name), entered)
    for key in ("anyOf", "oneOf", "allOf", "items", "prefixItems", "additionalProperties"):
        yield from _secrets(part.get(key), whole, path, entered)
