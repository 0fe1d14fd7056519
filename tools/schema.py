"""A tool's parameters: the schema that the model reads and the check that calls must pass."""

import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from surestep.state import limits
from surestep.state.base import depth, problems, require_storable
from surestep.state.errors import UsageError
from surestep.tools.arguments import ABSENT, Arguments, Path, Reader, at, canonical, put
from surestep.tools.json_schema import defaults_for, schema_problem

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


def describe(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """A docstring without its `Args:` section, and that section by parameter."""
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    examples = [f"Example: {item.snippet or ''} {item.description or ''}" for item in doc.examples]
    parts = (doc.description, *examples)
    text = " ".join(" ".join(part.split()) for part in parts if part)
    return text, {p.arg_name: " ".join((p.description or "").split()) for p in doc.params}


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function under any layers of `functools.partial`."""
    inner = getattr(inspect.unwrap(function, stop=lambda f: isinstance(f, partial)), "func", None)
    return unwrapped(inner) if callable(inner) else function


def from_function(function: Callable[..., Any], skip: Collection[str]) -> Parameters:
    hints, docs = hints_of(function), describe(unwrapped(function))[1]
    fields: dict[str, Any] = {}
    for index, (name, parameter) in enumerate(open_parameters(function).items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"A tool takes named parameters only, not {parameter}.")
        if name in skip:
            continue
        # Aliases let a parameter have a name that BaseModel reserves, such as `schema`.
        described: dict[str, Any] = {"description": docs[name]} if docs.get(name) else {}
        hint: Any = Annotated[hints.get(name, Any), Field(alias=name, **described)]
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{index}"] = (hint, default)
    try:
        return from_model(create_model("Arguments", __config__=_STRICT, **fields))
    except PydanticUserError as error:
        reason = str(error).split(". ")[0]
        raise UsageError(f"A tool's parameters must be JSON-like types. {reason}.") from None


def from_model(model: type[BaseModel], shown: type[BaseModel] | None = None) -> Parameters:
    """Parameters by a Pydantic model. If `shown` is given, a call may set only its fields."""
    names = {
        name: name if shown else field.alias or name for name, field in model.model_fields.items()
    }
    hidden = names.keys() - shown.model_fields.keys() if shown else set()

    def validate(args: dict[str, Any]) -> Arguments:
        if shown and (unknown := args.keys() - shown.model_fields.keys()):
            raise ValueError(f"{min(unknown)[:200]}: Extra inputs are not permitted")
        parsed, reader = _parse(model, args, True if shown else None), Reader()
        # An `Iterable` is validated lazily, and reading it would leave the tool nothing.
        lazy = {
            name: list(value)
            for name, value in parsed
            if name in parsed.model_fields_set and isinstance(value, Iterator)
        }
        parsed = parsed.model_copy(update=lazy) if lazy else parsed
        given = parsed.model_dump(
            by_alias=not shown, exclude_unset=True, exclude_defaults=True, warnings=False
        )
        complete = reader.read_fields(
            parsed, args, {k: v for k, v in names.items() if k not in hidden}
        )
        values = {names.get(name, name): value for name, value in parsed}
        return Arguments(values, canonical(given), complete, *reader.places)

    return Parameters((shown or model).model_json_schema(schema_generator=_Plain), validate)


def from_json_schema(
    schema: Mapping[str, Any],
    function: Callable[..., Any] | None = None,
    hidden: Collection[str] = (),
) -> Parameters:
    """Parameters by a JSON schema, less the `hidden` ones and those that `function` has bound.

    Its defaults are shown and not sent, since the receiver applies them. `function`'s own count.
    """
    bound = {*bound_keywords(function), *hidden}
    whole = {"type": "object", "properties": {}, **schema}
    if bound:
        whole["properties"] = {k: v for k, v in whole["properties"].items() if k not in bound}
        whole["required"] = [name for name in whole.get("required", ()) if name not in bound]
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
        if problem := schema_problem(args, whole):
            raise ValueError(problem)
        found = defaults_for(args, whole) | {p: v for p, v in own.items() if p[0] not in args}
        defaults = {path: value for path, value in found.items() if value is not ABSENT}
        complete = args
        for path, value in defaults.items():
            complete = put(complete, path, value)
        given = {k: v for k, v in args.items() if k not in declared or v != declared[k]}
        return Arguments(dict(args), canonical(given), canonical(complete), tuple(defaults))

    return Parameters(whole, validate)


def has_path(schema: Mapping[str, Any], path: str) -> bool:
    """Whether a dotted path starts at a parameter, and goes on by fields that the schema names."""
    first, *rest = path.split(".")
    spelled = json.dumps(schema, default=str)
    is_field = (f"{json.dumps(name)}: {{" in spelled for name in rest)
    return first in schema.get("properties", {}) and all(is_field)


def as_returned(function: Callable[..., Any], data: Any) -> Any:
    """JSON as a function's return type or, where it does not fit, as it is."""
    try:
        return TypeAdapter(_all_hints(function).get("return", Any)).validate_python(data)
    except (ValidationError, PydanticUserError):
        return data


def bound_keywords(function: Any) -> set[str]:
    """The keywords that `functools.partial` has bound, through any decorators."""
    if isinstance(function, partial):
        return function.keywords.keys() | bound_keywords(function.func)
    return bound_keywords(function.__wrapped__) if hasattr(function, "__wrapped__") else set()


def open_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's parameters but those that `functools.partial` has bound."""
    bound = bound_keywords(function)
    return {k: v for k, v in inspect.signature(function).parameters.items() if k not in bound}


def _parse(model: type[BaseModel], args: dict[str, Any], by_name: bool | None) -> BaseModel:
    """Validate arguments, refusing a key at any depth that its model would drop."""
    try:
        return model.model_validate(args, extra="forbid", by_name=by_name)
    except ValidationError as strict:
        extra = [each["loc"] for each in strict.errors() if each["type"] in _EXTRA]
        try:
            parsed = model.model_validate(args, by_name=by_name)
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


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: hint for name, hint in _all_hints(function).items() if name != "return"}


def _all_hints(function: Callable[..., Any]) -> dict[str, Any]:
    plain = unwrapped(function)
    try:
        target = plain if inspect.isroutine(plain) else type(plain).__call__
        return get_type_hints(target, include_extras=True)
    except NameError as error:
        raise UsageError(f"Cannot read a tool's annotations: {error}.") from None


class _Plain(GenerateJsonSchema):
    """Schemas without what costs tokens and tells a model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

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
