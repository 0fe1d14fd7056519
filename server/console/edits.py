"""Reads what was typed in a card's form as a decision. Each error names its field."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

import jsonschema_rs

from surestep.explain.language import t
from surestep.explain.reasons import retold
from surestep.server.console.edit_form import FormField, form_for, form_for_answer
from surestep.state import limits
from surestep.state.base import as_number, depth, shorten, to_json
from surestep.state.edits import exact_number, read_exact_json, require_no_flag_as_number
from surestep.state.errors import DecisionError
from surestep.state.requests import Decision, Request
from surestep.state.schemas import Json, schema_problem
from surestep.tools.arguments import ABSENT, Path, at, put
from surestep.tools.schema import Parameters

_WHOLE = re.compile(r"[-+]?[0-9]{1,300}")
_NUMBER = re.compile(r"[-+]?([0-9]{1,300}(\.[0-9]{0,300})?|\.[0-9]{1,300})([eE][-+]?[0-9]{1,2})?")


class FormError(DecisionError):
    """Fields that are wrong. `details` has each one's message, under its dotted path."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(" ".join(problems.values()))
        self.details = {"fields": problems}


def read_edit(parameters: Parameters, request: Request, typed: dict[str, Any]) -> Decision:
    """The edit that the drafts of some arguments stand for. Raises `DecisionError`."""
    form, reader = form_for(parameters.schema, request.args), _Reader()
    values = {
        name: reader.read(form.part(name), draft, request.args.get(name, ABSENT), (name,))
        for name, draft in typed.items()
    }
    if reader.problems:
        raise FormError(reader.problems)
    if depth(values, limits.NESTING) > limits.NESTING:
        raise DecisionError(t("Arguments may nest {n} levels at most.", n=limits.NESTING))
    values = {k: v for k, v in values.items() if v is not request.args.get(k, ABSENT)}
    if not values:
        raise DecisionError("Nothing was changed.")
    args = {name: value for name, value in values.items() if value is not ABSENT}
    unset = tuple(name for name in values if name not in args)
    try:  # As text, 30.50 reaches a `Decimal` just as it was typed.
        as_typed = args
        for path, text in reader.numbers.items():
            as_typed = as_typed if str(at(args, path)) == text else put(as_typed, path, text)
        return reader.checked(
            parameters, request, Decision(type="edit", args=as_typed, unset=unset)
        )
    except DecisionError:
        return reader.checked(parameters, request, Decision(type="edit", args=args, unset=unset))


def read_answer(schema: Json, typed: dict[str, Any]) -> Decision:
    """The answer that the drafts of a question's fields stand for. Raises `DecisionError`."""
    form, reader, values = form_for_answer(schema), _Reader(), {}
    for name in form.fields | typed:
        field = form.part(name).model_copy(update={"declared": False})  # It goes as JSON.
        draft = typed.get(name, field.draft_of(field.default))
        if draft in (None, "") and not field.optional and field.default is None:
            reader.problems[name] = t("{name} must be filled in.", name=field.title or name)
        elif draft and field.example and not _is_in_format(draft, schema["properties"][name]):
            reader.problems[name] = f"{_like(field.title or name, field.example)}."
        elif (value := reader.read(field, draft, ABSENT, (name,))) is not ABSENT:
            values[name] = value
    if not reader.problems and (problem := schema_problem(values, schema)):
        name, _, why = problem.partition(": ")
        reader.problems[name] = f"{form.part(name).title or name}: {retold(why)}".strip(": ") + "."
    if reader.problems:
        raise FormError(reader.problems)
    return Decision(type="answer", message=to_json(values), value=values)


class _Reader:
    """Reads drafts as values, and gathers what is wrong with them."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        self.numbers: dict[Path, str] = {}
        """The text of each number that was typed where the tool declares one."""
        self._examples: dict[str, str] = {}

    def read(self, field: FormField, draft: Any, was: Any, path: Path) -> Any:
        """A draft's value, which is `was` itself if it is unchanged, or `ABSENT` for none."""
        if draft == field.draft_of(None if was is ABSENT else was) and (draft or was is not ABSENT):
            return was
        if draft in (None, "") and field.optional:
            if field.nullable:
                return None
            if draft is None or field.type != "string" or was is ABSENT:
                return ABSENT if field.default is None or was is ABSENT else field.default
        if isinstance(draft, dict) and field.type == "object":
            parts = {
                key: self.read(field.part(key), each, at(was, (key,)), (*path, key))
                for key, each in draft.items()
            }
            return {key: value for key, value in parts.items() if value is not ABSENT}
        if isinstance(draft, list) and field.type == "array":
            return self._items(field.part(""), draft, was if isinstance(was, list) else [], path)
        name = ".".join(map(str, path))
        try:
            if not isinstance(draft, str | None):
                raise ValueError(t("{name} must be sent as text.", name=name))
            return self._value(field, draft or "", field.title or name, path)
        except ValueError as error:
            self.problems[name] = str(error)
            return was

    def checked(self, parameters: Parameters, request: Request, edit: Decision) -> Decision:
        """The edit, if the tool takes it and keeps each digit of it."""
        try:
            complete = parameters.validate(request.call_args(edit)).complete
            require_no_flag_as_number(edit.args, complete)
        except ValueError as error:
            raise FormError(self._by_field(str(error))) from None
        for path, text in self.numbers.items():
            kept = as_number(at(complete, path))
            if kept is not None and kept != Decimal(text) and float(kept) == float(text):
                name = ".".join(map(str, path))
                raise FormError({name: _too_exact(name)})
        return edit

    def _items(self, field: FormField, drafts: list[Any], were: list[Any], path: Path) -> list[Any]:
        """An item that is unchanged stays as it was, also if others before it were removed."""
        before = [field.draft_of(item) for item in were]
        found = []
        for place, draft in enumerate(drafts):
            was = were[before.index(draft)] if draft in before else at(were, (place,))
            value = self.read(field, draft, was, (*path, place))
            found.append(None if value is ABSENT else value)
        return found

    def _value(self, field: FormField, text: str, name: str, path: Path) -> Any:
        if field.type == "string":
            self._examples[".".join(map(str, path))] = field.example
            return text
        if field.type == "choice":
            if text not in field.choices:
                choices = shorten(", ".join(field.choices), 300)
                raise ValueError(t("{name} must be one of: {choices}.", name=name, choices=choices))
            return field.choices[text]
        if field.type in ("integer", "number"):
            return self._number(field, unicodedata.normalize("NFKC", text).strip(), name, path)
        try:
            return read_exact_json(text)
        except ValueError:
            wanted = '{name} must be JSON, such as "text", 12 or ["a", "b"].'
            raise ValueError(t(wanted, name=name)) from None

    def _number(self, field: FormField, text: str, name: str, path: Path) -> Any:
        if field.type == "integer" and not _WHOLE.fullmatch(text):
            raise ValueError(t("{name} must be a whole number, such as 12.", name=name))
        if not _NUMBER.fullmatch(text):
            raise ValueError(t("{name} must be a number, such as 1200.50.", name=name))
        number = int(text) if _WHOLE.fullmatch(text) else exact_number(text)
        if field.declared:
            self.numbers[path] = str(number) if isinstance(number, int) else text
        elif isinstance(number, str):
            raise ValueError(_too_exact(name))
        return number

    def _by_field(self, error: str) -> dict[str, str]:
        """A validator's line, which has each problem after its path, taken apart again."""
        found = {}
        for problem in re.split(r"; (?=\S+: )", error):
            named = re.fullmatch(r"(\S+): (.*)", problem, re.DOTALL)
            name, why = named.groups() if named else ("", problem)
            if example := self._examples.get(name):
                found[name] = f"{_like(name, example)} ({retold(why)})."
            else:
                found[name] = f"{name}: {retold(why)}".removeprefix(": ").removesuffix(".") + "."
        return found


def _is_in_format(text: Any, field: Json) -> bool:
    """A schema's own check takes a `format` as a mere note."""
    return jsonschema_rs.is_valid({"format": field.get("format", "")}, text, validate_formats=True)


def _like(name: str, example: str) -> str:
    return t("{name} must be written like {example}", name=name, example=example)


def _too_exact(name: str) -> str:
    return t("{name} has more digits than this tool keeps. Round it.", name=name)
