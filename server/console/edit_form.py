"""The form in which a person edits a call or answers a server: fields made from a schema.

A draft is what the fields hold: text, `None` for no value, or a list or a dict of drafts. Numbers
stay text all the way through a browser, which would round them.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from surestep.explain.language import t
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
    title: str = ""
    """What it is called, if not by its name."""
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
    labels: dict[str, str] = {}
    """What some of its choices are called, by their text."""
    ticked: bool = False
    """It is a set of choices."""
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
            include={
                "type",
                "title",
                "description",
                "optional",
                "ticked",
                "example",
                "long",
                "extra",
            }
        )
        return plain | {
            "choices": [[text, self.labels.get(text, text)] for text in self.choices],
            "default": self.draft_of(self.default),
            "fields": [[name, field.shown()] for name, field in self.fields.items()],
            "item": self.item and self.item.shown(),
        }

    def part(self, key: str) -> "FormField":
        return self.fields.get(key) or self.item or FormField(type="json")

    def in_words(self, value: Any) -> str:
        """A value by the titles and labels that its form shows."""
        if isinstance(value, dict):
            parts = ((self.part(name), name, each) for name, each in value.items())
            return "\n".join(f"{f.title or name}: {f.in_words(each)}" for f, name, each in parts)
        if isinstance(value, list):
            return ", ".join(map(self.part("").in_words, value))
        return self.labels.get(text_of(value), text_of(value))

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


def form_for_answer(schema: Mapping[str, Any]) -> FormField:
    """The form for an MCP server's question, which is put in words where a call has its names."""
    form, fields = form_for(schema, {}), {}
    for name, field in form.fields.items():
        own = schema["properties"][name]
        worded = {
            "title": str(own.get("title", "")),
            "optional": field.optional and field.default is None,
            "ticked": bool(field.item and field.item.choices),
        }
        if own.get("type") == "boolean":
            worded["labels"] = {"true": t("Yes"), "false": t("No")}
        fields[name] = field.model_copy(update=worded)
    usual = {name: field.default for name, field in fields.items()}
    return form.model_copy(update={"fields": fields, "default": usual})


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
        named = zip(map(text_of, listed), schema.get("enumNames") or (), strict=False)
        labels = {text: str(label) for text, label in named if label}
        return FormField(type="choice", choices=choices, labels=labels, **about | empty)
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
        ticked = bool(item.choices and schema.get("uniqueItems"))
        return FormField(type=kind, item=item, ticked=ticked, **about)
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
            if all("const" in option for option in real):
                schema["enumNames"] = [option.get("title") for option in real]
        elif reference := schema.pop("$ref", None):
            *_, group, name = ["", *str(reference).split("/")]
            schema = {**whole.get(group, {}).get(name, {}), **schema}
        else:
            break
    return schema, nullable


def _listed(schema: Mapping[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))
