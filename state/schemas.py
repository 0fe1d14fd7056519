"""JSON schemas of any draft, checked by the specification. No reference is ever fetched."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pydantic_core import to_jsonable_python

from surestep.state.base import shorten, to_json

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

Json = dict[str, Any]
_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_INNER = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames"}
_INNER |= {"items", "prefixItems", "additionalItems", "unevaluatedItems"}
_INNER |= {"additionalProperties", "unevaluatedProperties"}
_INNER, _BY_NAME = _INNER | {"components"}, _BY_NAME | {"schemas"}  # Where OpenAPI refers to.
_ANNOTATIONS = {"title", "description", "examples", "format", "deprecated", "$id", "$comment"}
_TYPES = {"dict": "object", "list": "array", "tuple": "array", "str": "string"}
_TYPES |= {"int": "integer", "float": "number", "bool": "boolean"}
_TAG, _LOOSE_PATTERN = "x-surestep-part", "x-surestep-pattern"
_PATTERN_SECONDS = 1
_MISREAD = re.compile(r"\[[^\]]*(?:&&|--|~~)|\\u[dD][89abAB]")
"""What the validator's engine takes for an operation on sets, or does not see as one character."""


class Schema:
    """A schema that can be checked by. Raises `ValueError` for one that is past mending."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.document: Json = to_jsonable_python(dict(given))
        """In today's spelling, and without the keywords that are not valid."""
        self.faults: list[str] = []
        """What was wrong with those, if they would have checked anything."""
        declared = str(self.document.get("$schema"))
        for _, part in _parts(self.document):
            _respell(part, has_plain_ids="draft-03" in declared or "draft-04" in declared)
        self._parts = dict(_parts(self.document))
        has_tuples = any(isinstance(part.get("items"), list) for part in self._parts.values())
        newer = "201909" if has_tuples or "2019-09" in declared else "202012"
        self._draft = "7" if "/draft-0" in declared else newer
        self._validator = self._mended()

    def problem(self, value: Any) -> str | None:
        """Why a value does not fit, after the place that is at fault."""
        try:
            if self._validator.is_valid(value):
                return None
            error = _most_telling(next(self._validator.iter_errors(value)))
        except ValueError as unreadable:
            return f"it is not JSON: {unreadable}"
        given = to_json(error.instance) if isinstance(error.instance, str) else ""
        why = error.message.replace(given, shorten(given, 80))
        where = ".".join(map(str, error.instance_path))
        return shorten(f"{where}: {why}" if where else why, 400)

    def parts_for(self, value: Any) -> dict[str, list[Json]]:
        """The subschemas that apply to each place of a valid value, by JSON pointer."""
        found: dict[str, list[Json]] = {}
        for entry in self._validator.evaluate(value).annotations():
            if isinstance(said := entry["annotations"], dict) and _TAG in said:
                found.setdefault(entry["instanceLocation"], []).append(self._tagged[said[_TAG]])
        return found

    def target(self, reference: str) -> Any:
        """What a reference such as `#/$defs/Line` points to, or `None`."""
        start, *steps = unquote(reference).split("/")
        found: Any = self.document
        with suppress(LookupError, TypeError, ValueError):
            for step in (each.replace("~1", "/").replace("~0", "~") for each in steps):
                found = found[int(step) if isinstance(found, list) else step]
            return found if start == "#" else None
        return None

    @cached_property
    def _tagged(self) -> list[Json]:
        return list(self._parts.values())

    def _mended(self) -> Any:
        """A validator, for which each keyword that it cannot read is taken out."""
        import jsonschema_rs

        while True:
            try:
                return _compiled(self._draft, self._for_checking())
            except jsonschema_rs.ValidationError as error:
                if not (culprits := list(self._culprits(error))):
                    raise ValueError(error.message) from None
                for place, keyword, why in culprits:
                    said = self._parts[place].pop(keyword)
                    if said not in (None, []) and keyword not in _ANNOTATIONS:
                        where = ".".join(map(str, (*place, keyword)))
                        self.faults.append(shorten(f"{where}: {why}", 300))
                self._parts = dict(_parts(self.document))

    def _culprits(self, error: Any) -> Iterator[tuple[tuple[Any, ...], str, str]]:
        """The keywords that a failure to compile points to, each with its place and its fault."""
        path = tuple(getattr(error, "instance_path", ()))
        for length in reversed(range(len(path))):
            if path[length] in self._parts.get(path[:length], ()):
                yield path[:length], path[length], error.message
                return
        for place, part in self._parts.items():
            if "$ref" in part and self.target(str(part["$ref"])) is None:
                yield place, "$ref", f"{part['$ref']} is not in the schema"
            if "pattern" in part and not _is_a_pattern(part["pattern"]):
                yield place, "pattern", f"{part['pattern']} is not a regular expression"

    def _for_checking(self) -> Json:
        copy = deepcopy(self.document)
        for number, (_, part) in enumerate(list(_parts(copy))):
            part.pop("$schema", None)
            part[_TAG] = number
            if _is_loose(part.get("pattern")):
                part[_LOOSE_PATTERN] = part.pop("pattern")
            if isinstance(by_pattern := part.get("patternProperties"), dict):
                for old in list(by_pattern):  # It takes the dash of `[\w-.]` for a range.
                    by_pattern[re.sub(r"(\\[wds])-", r"\1\\-", old)] = by_pattern.pop(old)
        return copy


def schema_problem(value: Any, schema: Mapping[str, Any]) -> str | None:
    """Why a value does not fit a JSON schema, if it does not."""
    return _kept(to_json(schema)).problem(value)


@lru_cache(maxsize=256)
def _kept(spelled: str) -> Schema:
    return Schema(json.loads(spelled))


def _parts(part: Any, place: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Json]]:
    """A schema and all its subschemas, each with its place."""
    if isinstance(part, list):
        for number, each in enumerate(part):
            yield from _parts(each, (*place, number))
    elif isinstance(part, dict):
        yield place, part
        for keyword, value in part.items():
            if keyword in _INNER:
                yield from _parts(value, (*place, keyword))
            elif isinstance(value, dict) and (keyword in _BY_NAME or keyword == "dependencies"):
                for name, each in value.items():
                    yield from _parts(each, (*place, keyword, name))


def _respell(part: Json, has_plain_ids: bool) -> None:
    """Put what drafts 3 and 4, OpenAPI, Python and Gemini say in the words of later drafts."""
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and bound in part:
            part[exclusive] = part.pop(bound)
    renamed = {"divisibleBy": "multipleOf"} | ({"id": "$id"} if has_plain_ids else {})
    part.update({new: part.pop(old) for old, new in renamed.items() if old in part})
    if "extends" in part and "allOf" not in part:
        part["allOf"] = bases if isinstance(bases := part.pop("extends"), list) else [bases]
    if isinstance(kind := part.get("type"), str):
        part["type"] = _TYPES.get(kind.lower(), kind.lower())
    if part.get("type") == "any":
        del part["type"]
    if isinstance(part.get("type"), str) and part.pop("nullable", False) is True:
        part["type"] = list(dict.fromkeys([part["type"], "null"]))
    required = part.pop("required", None)
    required = required if isinstance(required, list) else [required]
    fields = part["properties"] if isinstance(part.get("properties"), dict) else {}
    for name, field in fields.items():
        if isinstance(field, str):  # Only its type.
            fields[name] = {"type": field}
        elif not isinstance(field, dict):
            fields[name] = {"not": {}} if field is False else {}
        elif field.get("required") is True:
            required.append(name)
    if names := list(dict.fromkeys(name for name in required if isinstance(name, str))):
        part["required"] = names


def _compiled(draft: str, schema: Json) -> Any:
    import jsonschema_rs

    return getattr(jsonschema_rs, f"Draft{draft}Validator")(
        schema,
        validate_formats=False,
        retriever=_never_fetched,
        keywords={_LOOSE_PATTERN: _LoosePattern},
    )


def _never_fetched(uri: str) -> None:
    raise LookupError("a schema must hold all that it refers to")


def _is_a_pattern(pattern: Any) -> bool:
    return isinstance(pattern, str) and (_is_standard(pattern) or _is_loose(pattern))


@lru_cache(maxsize=1024)
def _is_standard(pattern: str) -> bool:
    with suppress(ValueError):
        return not _MISREAD.search(pattern) and bool(_compiled("7", {"pattern": pattern}))
    return False


def _is_loose(pattern: Any) -> bool:
    r"""Whether only a more forgiving engine reads a pattern, such as `[\w-.]` or Python's `\Z`."""
    if not isinstance(pattern, str) or _is_standard(pattern):
        return False
    import regex

    with suppress(regex.error):
        return bool(regex.compile(_as_pythons(pattern)))
    return False


def _as_pythons(pattern: str) -> str:
    """A pattern without JavaScript's own spellings."""
    pattern = re.sub(r"\\k<(\w+)>", r"(?P=\1)", pattern).replace("[^]", r"[\s\S]")
    pair = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
    return re.sub(pair, lambda found: json.loads(f'"{found[0]}"'), pattern)


class _LoosePattern:
    def __init__(self, parent: Json, pattern: str, place: list[str | int]) -> None:
        self._pattern = pattern

    def validate(self, value: Any) -> None:
        import regex

        if isinstance(value, str) and not regex.search(
            _as_pythons(self._pattern), value, timeout=_PATTERN_SECONDS
        ):
            raise ValueError(f"{to_json(value)} does not match {to_json(self._pattern)}")


def _most_telling(error: "ValidationError") -> "ValidationError":
    """Of the ways that `anyOf` offers, the fault of the only one that has the value's type."""
    near = [
        faults[0]
        for faults in getattr(error.kind, "context", ())
        if faults
        and not any(
            f.kind.name == "type" and f.instance_path == error.instance_path for f in faults
        )
    ]
    return _most_telling(near[0]) if len(near) == 1 else error
