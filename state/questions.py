"""A question that a tool's server asks in mid-call, and the answers that fit its form."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from surestep.state.base import Frozen, to_json
from surestep.state.schemas import Json, schema_problem

_YES = {"yes", "y", "true", "ok", "done", "approve", "accept", "是", "好", "确认"}
_NO = {"no", "n", "false", "decline", "否", "不"}


class Question(Frozen):
    text: str
    form: Json
    """A JSON schema of the answer: an object of plain fields. With none, it asks for a yes."""
    continuation: Any = None
    """JSON by which any process can take the call up again, if its server gives that."""
    request: str = ""
    """In a write: the id of the request that puts it to a person."""

    def is_like(self, other: "Question") -> bool:
        return (self.text, self.form) == (other.text, other.form)


def spelled_out(question: Question) -> str:
    """The question with what an answer must hold, for wherever it is read as text."""
    fields, required = fields_of(question.form), question.form.get("required", ())
    lines = [f"- {name}: {describe_field(fields[name], name in required)}" for name in fields]
    how = "Answer with a JSON object of:" if len(fields) > 1 else "Answer with:"
    return "\n".join(
        [question.text, how, *lines] if fields else [question.text, "Answer yes or no."]
    )


def fields_of(form: Json) -> dict[str, Json]:
    fields: dict[str, Json] = form.get("properties", {})
    return fields


def describe_field(field: Json, required: bool) -> str:
    labels = (str(v) if v == title else f"{v} ({title})" for v, title in _options(field))
    among = (
        f"{'any' if field.get('type') == 'array' else 'one'} of {options}"
        if (options := ", ".join(labels))
        else ""
    )
    kind = {"boolean": "yes or no", "string": "text"}.get(str(field.get("type")), field.get("type"))
    usual = (
        f"by default {to_json(field['default'])}"
        if "default" in field
        else "optional" * (not required)
    )
    terms = ", ".join(filter(None, [among or field.get("format") or str(kind or ""), usual]))
    return f"{field.get('description') or field.get('title') or ''} ({terms})".strip()


def filled_in(form: Json, answer: Any) -> Json | None:
    """An answer as its form's values, or `None` for a no. Raises `ValueError` if it does not fit.

    A form with one field, or one that must be given, also takes that field's value alone.
    """
    fields = fields_of(form)
    if not isinstance(answer, dict):
        if not fields and isinstance(agrees := _typed({"type": "boolean"}, answer), bool):
            return {} if agrees else None
        if len(alone := form.get("required") or list(fields)) != 1:
            raise ValueError(
                f"give a JSON object of {', '.join(fields)}" if fields else "say yes or no"
            )
        answer = {alone[0]: answer}
    if stray := answer.keys() - fields.keys():
        raise ValueError(f"it has no field {min(stray)}")
    values = {name: _typed(fields[name], value) for name, value in answer.items()}
    if problem := schema_problem(with_defaults(form, values), form):
        raise ValueError(problem)
    return values


def with_defaults(form: Json, values: Json) -> Json:
    usual = {name: each.get("default") for name, each in fields_of(form).items()}
    return {name: value for name, value in usual.items() if value is not None} | values


def _typed(field: Json, value: Any) -> Any:
    """What a person has typed, as its field's type."""
    if not isinstance(value, str):
        return value
    word, kind = value.strip().casefold(), field.get("type")
    if kind == "array":
        with suppress(ValueError):
            return json.loads(value) if word.startswith("[") else _items(field, value)
    if kind == "boolean" and word in _YES | _NO:
        return word in _YES
    if kind in ("number", "integer") and re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", word):
        return json.loads(word)
    options = list(_options(field))
    meant = {own for own, title in options if word in (str(own).casefold(), title.casefold())}
    return meant.pop() if len(meant) == 1 and value not in dict(options) else value


def _items(field: Json, text: str) -> list[Any]:
    return [_typed(field.get("items", {}), part.strip()) for part in re.split("[,，]", text)]


def _options(field: Json) -> Iterator[tuple[Any, str]]:
    """The values to choose from, each with its title."""
    field = field["items"] if isinstance(field.get("items"), dict) else field
    values, titles = field.get("enum", []), field.get("enumNames") or field.get("enum", [])
    yield from zip(values, map(str, titles), strict=False)
    for option in (*field.get("oneOf", ()), *field.get("anyOf", ())):
        if isinstance(option, dict) and "const" in option:
            yield option["const"], str(option.get("title", option["const"]))
