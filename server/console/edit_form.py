"""The form in which a person edits a call: fields made from its tool's schema.

A draft is what the fields hold: text, `None` for no value, or a list or a dict of drafts. Numbers
stay text all the way through a browser, which would round them.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from surestep.state.base import Frozen, to_json

Draft = str | list[Any] | dict[str, Any] | None
FieldType = Literal["string", "integer", "number", "choice", "object", "array", "json"]
_DEEPEST = 6
_MOST_ITEMS = 200
_LINE_CHARS = 40
_BY_CLASS = {str: "string", bool: "boolean", int: "number", float: "number"}
_BY_CLASS |= {dict: "object", list: "array"}
_EXAMPLES = {
    "date": "2027-01-31",
    "date-time": "2027-01-31T14:30:00+08:00",
    "time": "14:30",
    "duration": "PT1H30M",
    "email": "name@example.com",
    "uri": "https://example.com/page",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}


class FormField(Frozen):
    type: FieldType
    description: str = ""
    optional: bool = False
    """It may be left empty."""
    nullable: bool = False
    """Left empty it is null, where another optional field is left out."""
    default: Any = None
    declared: bool = True
    """Its type is the schema's word, and not just that of the value which it has now."""
    choices: dict[str, Any] = {}
    """The values that it takes, by their text."""
    example: str = ""
    """A value in the format that it takes."""
    long: bool = False
    extra: bool = False
    """Its object has it, but the schema does not list it."""
    fields: dict[str, "FormField"] = {}
    item: "FormField | None" = None
    """Each item of an array, or each value of an object that takes any key."""

    def shown(self) -> dict[str, Any]:
        """As the page takes it. Names stand in lists, since a browser reorders numeric keys."""
        plain = self.model_dump(
            include={"type", "description", "optional", "example", "long", "extra"}
        )
        return plain | {
            "choices": list(self.choices),
            "default": self.draft_of(self.default),
            "fields": [[name, field.shown()] for name, field in self.fields.items()],
            "item": self.item and self.item.shown(),
        }

    def part(self, key: str) -> "FormField":
        return self.fields.get(key) or self.item or FormField(type="json")

    def draft_of(self, value: Any) -> Draft:
        if value is None:
            return None
        if self.type == "object" and isinstance(value, dict):
            return {key: self.part(key).draft_of(item) for key, item in value.items()}
        if self.type == "array" and isinstance(value, list):
            return [self.part("").draft_of(item) for item in value]
        return to_json(value) if self.type == "json" and isinstance(value, str) else text_of(value)


def form_for(schema: Mapping[str, Any], args: dict[str, Any]) -> FormField:
    """The form for a call's arguments, as one object."""
    return _field({**schema, "type": "object"}, [args], schema, ())


def text_of(value: Any) -> str:
    """A value as a person reads it."""
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, indent=2)
    return value if isinstance(value, str) else to_json(value)


def _field(
    given: Any, values: Sequence[Any], whole: Mapping[str, Any], above: tuple[Any, ...]
) -> FormField:
    """The field for a place in a schema. Where that names no type, the `values` there do."""
    schema, nullable = _resolved(given, whole)
    values = [value for value in values if value is not None]
    classes = {_BY_CLASS.get(type(value)) for value in values}
    kind = schema.get("type") or (classes.pop() if len(classes) == 1 else None)
    about: dict[str, Any] = {
        "description": str(schema.get("description", "")),
        "optional": nullable,
        "nullable": nullable,
        "default": schema.get("default"),
        "declared": "type" in schema,
    }
    listed = [True, False] if kind == "boolean" else _listed(schema)
    if choices := {text_of(each): each for each in listed if each is not None}:
        empty = {"optional": True, "nullable": True} if None in listed else {}
        return FormField(type="choice", choices=choices, **about | empty)
    if kind in ("integer", "number"):
        return FormField(type=kind, **about)
    if kind == "string":
        texts = [value for value in values if isinstance(value, str)]
        long = any(len(text) > _LINE_CHARS or "\n" in text or "\r" in text for text in texts)
        long = long or schema.get("maxLength", 0) > 5 * _LINE_CHARS
        return FormField(
            type=kind, long=long, example=_EXAMPLES.get(schema.get("format", ""), ""), **about
        )
    # A type that holds itself is opened only as far as it has values.
    is_endless = len(above) >= _DEEPEST or (not values and schema in above)
    items = [item for value in values if isinstance(value, list) for item in value]
    if kind == "array" and not (is_endless or "prefixItems" in schema or items[_MOST_ITEMS:]):
        item = _field(schema.get("items"), items, whole, (*above, schema))
        return FormField(type=kind, item=item, **about)
    if kind == "object" and not is_endless:
        return FormField(type=kind, **about | _members(schema, values, whole, (*above, schema)))
    return FormField(type="json", **about)


def _members(
    schema: Mapping[str, Any],
    values: Sequence[Any],
    whole: Mapping[str, Any],
    above: tuple[Any, ...],
) -> dict[str, Any]:
    """An object's `fields`, and its `item` if it takes keys that are not listed."""
    objects, others = [v for v in values if isinstance(v, dict)], schema.get("additionalProperties")
    listed, fields = schema.get("properties") or {}, {}
    for name in dict.fromkeys([*listed, *(key for each in objects for key in each)]):
        field = _field(listed.get(name, others), [o.get(name) for o in objects], whole, above)
        is_optional = field.optional or name not in schema.get("required", ())
        fields[name] = field.model_copy(
            update={"optional": is_optional, "extra": name not in listed}
        )
    is_open = others is not False and bool(others or (not listed and above[1:]))
    return {"fields": fields, "item": _field(others, [], whole, above) if is_open else None}


def _resolved(given: Any, whole: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """A schema with its reference followed and `X | None` as `X`, and whether it takes null."""
    schema, nullable = dict(given) if isinstance(given, Mapping) else {}, False
    for _ in range(_DEEPEST):
        if isinstance(types := schema.get("type"), list):
            schema["anyOf"] = [{"type": each} for each in schema.pop("type") and types]
        options = schema.pop("anyOf", None) or schema.pop("oneOf", None) or schema.pop("allOf", ())
        real = [o for o in options if isinstance(o, Mapping) and o.get("type") != "null"]
        nullable |= len(real) < len(options)
        if len(real) == 1:
            schema = {**real[0], **schema}
        elif real and all(map(_listed, real)):
            schema["enum"] = [choice for option in real for choice in _listed(option)]
        elif reference := schema.pop("$ref", None):
            *_, group, name = ["", *str(reference).split("/")]
            schema = {**whole.get(group, {}).get(name, {}), **schema}
        else:
            break
    return schema, nullable


def _listed(schema: Mapping[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))
