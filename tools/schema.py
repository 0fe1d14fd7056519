"""A tool's parameters: the schema that the model reads and the check that calls must pass."""

import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import cache, partial
from types import NoneType
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    ValidationError,
    WrapValidator,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaError, core_schema

from surestep.state import limits
from surestep.state.base import depth, problems, require_storable, to_json
from surestep.state.errors import UsageError
from surestep.state.schemas import Schema
from surestep.tools.arguments import ABSENT, Arguments, Path, Reader, at, canonical, put
from surestep.tools.docstrings import add_notes, describe, notes_in
from surestep.tools.json_schema import as_one_object, defaults_for
from surestep.tools.signatures import (
    bound_keywords,
    hint_of,
    open_parameters,
    require_keywords,
    unwrapped,
)

log = logging.getLogger("surestep")
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
_EXTRA = ("extra_forbidden", "unexpected_keyword_argument")


@dataclass(frozen=True)
class Parameters:
    schema: dict[str, Any]
    _validate: Callable[[dict[str, Any]], Arguments]

    @property
    def names(self) -> list[str]:
        return list(self.schema.get("properties", {}))

    def validate(self, args: dict[str, Any], earlier: Mapping[str, Any] | None = None) -> Arguments:
        """Check a call's arguments. Raises `ValueError` with a line that the model can act on.

        With `earlier`, the `complete` form that the call once had, its defaults stay as they were.
        """
        now = self._checked(args)
        moved = [p for p in now.defaults if at(earlier, p) not in (ABSENT, at(now.complete, p))]
        for path in moved:
            parents = (path[:length] for length in range(1, len(path) + 1))
            if place := next((each for each in parents if at(args, each) is ABSENT), None):
                args = put(args, place, at(earlier, place))
        try:
            return self._checked(args) if moved else now
        except ValueError:
            if set(moved) <= set(now.generated):  # A factory's value need not fit its own field.
                return now
            raise

    def _checked(self, args: dict[str, Any]) -> Arguments:
        if depth(args, limits.NESTING) > limits.NESTING:
            raise ValueError(f"the arguments nest deeper than {limits.NESTING} levels")
        if len(json.dumps(args, ensure_ascii=False, default=str)) > limits.ARGUMENT_CHARS:
            raise ValueError(f"the arguments are longer than {limits.ARGUMENT_CHARS:,} characters")
        try:
            arguments = self._validate(args)
            require_storable(arguments.complete)
            return arguments
        except ValidationError as error:
            raise ValueError(problems(error)) from None
        except Exception as error:  # A user's validator may raise anything.
            raise ValueError(str(error) or type(error).__name__) from None


def from_function(function: Callable[..., Any], skip: Collection[str]) -> Parameters:
    """Parameters by a function's annotations and docstring."""
    fields: dict[str, Any] = {}
    for index, (name, parameter) in enumerate(open_parameters(function).items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"A tool takes named parameters only, not {parameter}.")
        if name in skip:
            continue
        hint = hint_of(function, parameter.annotation)
        default = ... if parameter.default is parameter.empty else parameter.default
        if isinstance(default, FieldInfo):
            hint, default = Annotated[hint, default], ...
        elif default is None and NoneType not in get_args(hint):  # As in `limit: int = None`.
            hint = Annotated[hint, WrapValidator(_or_none)]
        # Aliases let a parameter have a name that BaseModel reserves, such as `schema`.
        hint = Annotated[hint, Field(alias=name, validation_alias=name, serialization_alias=name)]
        fields[f"field_{index}"] = hint if default is ... else (hint, default)
    require_keywords(function)
    try:
        model = _model_of(fields)
        parameters = from_model(model)
    except (PydanticUserError, SchemaError, TypeError) as error:
        reason = " ".join(str(error).partition("For further")[0].split()).split(". ")[0]
        raise UsageError(f"A tool's parameters must be JSON-like types. {reason}.") from None
    if advice := next(_unspellable(model.__pydantic_core_schema__), None):
        raise UsageError(f"No JSON equals {advice}.")
    for info in model.model_fields.values():
        if info.is_required() and info.alias not in parameters.names:
            raise UsageError(f"`{info.alias}` is hidden from the model, so it needs a default.")
    _add_entries(parameters.schema, function)
    return parameters


def _or_none(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        if value is None:
            return None
        raise


def _model_of(fields: dict[str, Any]) -> type[BaseModel]:
    try:
        return create_model("Arguments", __config__=_STRICT, **fields)
    except SchemaError:  # The usual engine reads no pattern that looks ahead or refers back.
        config = _STRICT | ConfigDict(regex_engine="python-re")
        return create_model("Arguments", __config__=config, **fields)


def from_model(model: type[BaseModel], shown: type[BaseModel] | None = None) -> Parameters:
    """Parameters by a Pydantic model. If `shown` is given, a call may set only its fields."""
    names = {
        name: name if shown else field.alias or name for name, field in model.model_fields.items()
    }
    hidden = names.keys() - shown.model_fields.keys() if shown else set()
    schema = (shown or model).model_json_schema(schema_generator=_Plain)
    checker = cache(lambda: Schema(schema))

    def validate(args: dict[str, Any]) -> Arguments:
        if shown and (unknown := args.keys() - shown.model_fields.keys()):
            raise ValueError(f"{min(unknown)[:200]}: Extra inputs are not permitted")
        parsed, reader = _parse(model, args, True if shown else None, checker), Reader()
        parsed = _made_eager(parsed)
        given = parsed.model_dump(
            by_alias=not shown, exclude_unset=True, exclude_defaults=True, warnings=False
        )
        complete = reader.read_fields(
            parsed, args, {k: v for k, v in names.items() if k not in hidden}
        )
        values = {names.get(name, name): value for name, value in parsed}
        return Arguments(values, canonical(given), complete, *reader.places)

    return Parameters(as_one_object(checker()) if "$ref" in schema else schema, validate)


def readable(schema: Any) -> Schema:
    """A tool's JSON schema, mended where it must be. Raises `UsageError` if it cannot be."""
    try:
        checker = Schema(schema)
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"A tool's parameters are not a JSON schema: {error}.") from None
    if "object" not in checker.document.get("type", "object"):
        raise UsageError("A tool's parameters must be a JSON schema of the type object.")
    return checker


def mended(schema: Any, tool: str) -> dict[str, Any]:
    """Somebody else's schema without its faults, which the user is told of and cannot fix."""
    checker = readable(schema)
    if checker.faults:
        faults = "; ".join(checker.faults)
        log.warning("A part of the schema of %s is not valid, and is not checked: %s", tool, faults)
    return checker.document


def from_json_schema(
    schema: Mapping[str, Any],
    function: Callable[..., Any] | None = None,
    hidden: Collection[str] = (),
) -> Parameters:
    """Parameters by a JSON schema, less the `hidden` ones and those that `function` has bound.

    Its defaults are shown and not sent, since the receiver applies them. `function`'s own count.
    """
    bound, checker = {*bound_keywords(function), *hidden}, readable(schema)
    if checker.faults:
        raise UsageError(f"A tool's parameters are not a valid JSON schema: {checker.faults[0]}.")
    if bound:
        checker = Schema(_without(checker.document, bound))
    whole: dict[str, Any] = deepcopy(_without(as_one_object(checker), bound)) | {"type": "object"}
    needed = _needed(function, whole, hidden) if function else []
    if function:
        _add_entries(whole, function)
    declared = {
        name: field["default"]
        for name, field in whole["properties"].items()
        if isinstance(field, dict) and "default" in field
    }
    own = {
        (name,): Reader().read(parameter.default, None, is_default=True)
        for name, parameter in (open_parameters(function) if function else {}).items()
        if name in whole["properties"] and parameter.default is not parameter.empty
    }

    def validate(args: dict[str, Any]) -> Arguments:
        if taken := bound & args.keys():
            raise ValueError(f"{min(taken)}: Extra inputs are not permitted")
        if problem := checker.problem(args):
            raise ValueError(problem)
        if missing := [name for name in needed if name not in args and name not in declared]:
            raise ValueError(f"{missing[0]}: Field required")
        found = defaults_for(args, checker) | {p: v for p, v in own.items() if p[0] not in args}
        defaults = {path: value for path, value in found.items() if value is not ABSENT}
        complete = args
        for path, value in defaults.items():
            complete = put(complete, path, value)
        given = {k: v for k, v in args.items() if k not in declared or v != declared[k]}
        values = {name: deepcopy(declared[name]) for name in needed if name in declared} | args
        return Arguments(values, canonical(given), canonical(complete), tuple(defaults))

    return Parameters(whole, validate)


def has_path(schema: Mapping[str, Any], path: str) -> bool:
    """Whether a dotted path starts at a parameter, and goes on by fields that the schema names."""
    first, *rest = path.split(".")
    spelled = json.dumps(schema, default=str)
    is_field = (f"{json.dumps(name)}: {{" in spelled for name in rest)
    return first in schema.get("properties", {}) and all(is_field)


def _made_eager(value: Any) -> Any:
    """Lists in place of each `Iterable`, which is validated lazily and can be read only once."""
    if type(value).__name__ == "ValidatorIterator":
        return [*map(_made_eager, value)]
    if type(value) is tuple:
        return tuple(map(_made_eager, value))
    is_record = isinstance(value, BaseModel) or is_dataclass(type(value))
    parts = getattr(value, "__dict__", {}) if is_record else value
    if isinstance(parts, dict | list):
        for key, old in parts.items() if isinstance(parts, dict) else enumerate(parts):
            if not isinstance(old, str | int | float) and (new := _made_eager(old)) is not old:
                parts[key] = new
    return value


def _unspellable(part: Any) -> Iterator[str]:
    """What a core schema wants that Pydantic makes of no JSON, with advice."""
    if isinstance(part, dict) and part.get("type") == "is-subclass":
        yield "a class. Take its name"
    elif isinstance(part, dict) and part.get("type") == "literal":
        for each in part["expected"]:
            if isinstance(each, bytes) or (isinstance(each, Enum) and each != each.value):
                yield f"Literal[{each!r}]. Use plain values, or a StrEnum"
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _unspellable(inner)


def _without(schema: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    if not names:
        return schema
    kept = {name: each for name, each in schema.get("properties", {}).items() if name not in names}
    required = [name for name in schema.get("required", ()) if name not in names]
    return schema | {"properties": kept, "required": required}


def _needed(
    function: Callable[..., Any], schema: dict[str, Any], hidden: Collection[str]
) -> list[str]:
    """The parameters that a function must be given. Raises `UsageError` if a schema cannot fit."""
    taken = [each for name, each in open_parameters(function).items() if name not in hidden]
    named = [each for each in taken if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    needed = [each.name for each in named if each.default is each.empty]
    keywords = {each.name for each in named if each.kind is not each.POSITIONAL_ONLY}
    if lacking := set(needed) - (keywords & {*schema["properties"], *schema.get("required", ())}):
        raise UsageError(f"A tool needs `{min(lacking)}`, which its schema cannot give it by name.")
    stray = schema["properties"].keys() - keywords
    if stray and not any(each.kind is each.VAR_KEYWORD for each in taken):
        raise UsageError(f"A tool's schema has `{min(stray)}`, which its function does not take.")
    return needed


def _add_entries(schema: dict[str, Any], function: Callable[..., Any]) -> None:
    for name, entry in describe(unwrapped(function))[1].items():
        add_notes(schema["properties"].get(name, {}), entry)


def _parse(
    model: type[BaseModel], args: dict[str, Any], by_name: bool | None, shown: Callable[[], Schema]
) -> BaseModel:
    """Validate arguments. A strict type takes the JSON that its schema asks for, such as a date."""
    try:
        return _parse_whole(partial(model.model_validate, args, by_name=by_name), args)
    except ValidationError:
        as_json = partial(model.model_validate_json, to_json(args), by_name=True, strict=False)
        parsed = _parse_whole(as_json, args)
        if problem := shown().problem(args):
            raise ValueError(problem) from None
        defaults_for(args, shown())  # Refuses a key that the model was not shown.
        return parsed


def _parse_whole(validate: Callable[..., BaseModel], args: dict[str, Any]) -> BaseModel:
    """Validate arguments, refusing a key at any depth that its model would drop."""
    try:
        return validate(extra="forbid")
    except ValidationError as strict:
        extra = [each["loc"] for each in strict.errors() if each["type"] in _EXTRA]
        try:
            parsed = validate()
        except ValidationError:
            raise strict from None
        kept = Reader().read(parsed, args)
        if not extra or any(at(kept, _place(args, loc)) is ABSENT for loc in extra):
            raise
        return parsed


def _place(args: Any, location: Path) -> Path:
    """An error's location without the names of union members that Pydantic puts in it."""
    path: Path = ()
    for step in location:
        path = path if at(args, (*path, step)) is ABSENT else (*path, step)
    return path


class _Plain(GenerateJsonSchema):
    """Schemas without what costs tokens and tells a model nothing."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        field = super().default_schema(schema)
        try:
            json.dumps(field.get("default"), allow_nan=False)
        except ValueError:  # Infinity is not JSON.
            del field["default"]
        return field

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        fields = schema["cls"].model_fields.items()
        hints = {info.alias or name: info.rebuild_annotation() for name, info in fields}
        return _with_notes(super().model_schema(schema), hints)

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        return _with_notes(super().dataclass_schema(schema), _hints(schema))

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return _with_notes(super().typed_dict_schema(schema), _hints(schema))

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        names = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}
        names |= {"lt": "exclusiveMaximum", "multiple_of": "multipleOf"}
        bounds = {names[key]: canonical(value) for key, value in schema.items() if key in names}
        return {"type": "number", **bounds}

    def generate(self, schema: Any, mode: Any = "validation") -> JsonSchemaValue:
        whole = super().generate(schema, mode)
        for part in (whole, *whole.get("$defs", {}).values()):
            part.pop("title", None)
        whole.pop("additionalProperties", None)
        whole.pop("description", None)
        return whole

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _hints(schema: Mapping[str, Any]) -> dict[str, Any]:
    with suppress(NameError, TypeError):
        return get_type_hints(schema.get("cls"), include_extras=True)
    return {}


def _with_notes(schema: JsonSchemaValue, hints: Mapping[str, Any]) -> JsonSchemaValue:
    for name, field in schema.get("properties", {}).items():
        add_notes(field, *notes_in(hints.get(name)))
    return schema
