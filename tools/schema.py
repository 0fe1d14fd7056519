"""A tool's parameters: the schema that the model reads and the check that calls must pass."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, get_args, get_type_hints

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
from pydantic_core import core_schema, to_jsonable_python

from surestep.state import limits
from surestep.state.base import depth, problems, shorten
from surestep.state.errors import UsageError

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass(frozen=True)
class Arguments:
    """Arguments that passed validation."""

    values: dict[str, Any]
    """As the function takes them."""
    canonical: dict[str, Any]
    """As JSON with one spelling for each value, and without defaults."""


@dataclass(frozen=True)
class Parameters:
    schema: dict[str, Any]
    _validate: Callable[[dict[str, Any]], Arguments]

    @property
    def names(self) -> list[str]:
        return list(self.schema.get("properties", {}))

    def validate(self, args: dict[str, Any]) -> Arguments:
        """Raises `ValueError` with a line that the model can act on."""
        if depth(args, limits.NESTING) > limits.NESTING:
            raise ValueError(f"the arguments nest deeper than {limits.NESTING} levels")
        if len(json.dumps(args, ensure_ascii=False, default=str)) > limits.ARGUMENT_CHARS:
            raise ValueError(f"the arguments are longer than {limits.ARGUMENT_CHARS:,} characters")
        try:
            return self._validate(args)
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


def context_parameter(function: Callable[..., Any], context: type) -> str | None:
    """The name of the parameter that is annotated with `context`, if there is one."""
    hints = _hints(function).items()
    return next((name for name, hint in hints if context in (hint, *get_args(hint))), None)


def from_function(function: Callable[..., Any], skip: str | None) -> Parameters:
    hints, docs = _hints(function), describe(function)[1]
    fields: dict[str, Any] = {}
    for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"A tool takes named parameters only, not {parameter}.")
        if name == skip:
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


def from_model(model: type[BaseModel]) -> Parameters:
    def validate(args: dict[str, Any]) -> Arguments:
        parsed = model.model_validate(args)
        values = {model.model_fields[name].alias or name: value for name, value in parsed}
        given = parsed.model_dump(by_alias=True, exclude_unset=True, exclude_defaults=True)
        return Arguments(values, canonical(given))

    return Parameters(model.model_json_schema(schema_generator=_Plain), validate)


def from_json_schema(schema: Mapping[str, Any]) -> Parameters:
    whole = {"type": "object", "properties": {}, **schema}
    defaults = {
        name: field["default"]
        for name, field in whole["properties"].items()
        if isinstance(field, dict) and "default" in field
    }

    def validate(args: dict[str, Any]) -> Arguments:
        # Unless the schema allows other arguments, refuse them: they would change an identity.
        closed = {"additionalProperties": False} if whole["properties"] else {}
        if problem := schema_problem(args, closed | whole):
            raise ValueError(problem)
        given = {k: v for k, v in args.items() if k not in defaults or v != defaults[k]}
        return Arguments(dict(args), canonical(given))

    return Parameters(whole, validate)


def schema_problem(value: Any, schema: Mapping[str, Any]) -> str | None:
    """Why a value does not fit a JSON schema. Remote references are never fetched."""
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema)
    errors = kind(schema, registry=referencing.Registry()).iter_errors(value)
    if error := jsonschema.exceptions.best_match(errors):
        where = ".".join(map(str, error.absolute_path))
        return shorten(f"{where}: {error.message}" if where else error.message, 400)
    return None


def canonical(value: Any) -> Any:
    """JSON in which `59`, `59.0` and `Decimal("59.00")` are the same, as are equal sets."""
    match value:
        case dict():
            return {str(key): canonical(item) for key, item in value.items()}
        case list() | tuple():
            return [canonical(item) for item in value]
        case set() | frozenset():
            return sorted(map(canonical, value), key=repr)
        case float() | Decimal():
            number = Decimal(str(value))
            if not number.is_finite() or abs(number.adjusted()) > 300:
                raise ValueError(f"{value} is not a usable number")
            if number == number.to_integral_value():
                return int(number)
            exact = Decimal(str(float(number))) == number
            return float(number) if exact else f"{number:f}".rstrip("0")
    secret = getattr(value, "get_secret_value", None)
    return to_jsonable_python(secret() if secret else value, fallback=str)


def as_returned(function: Callable[..., Any], data: Any) -> Any:
    """JSON as a function's return type or, where it does not fit, as it is."""
    try:
        return TypeAdapter(_all_hints(function).get("return", Any)).validate_python(data)
    except (ValidationError, PydanticUserError):
        return data


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: hint for name, hint in _all_hints(function).items() if name != "return"}


def _all_hints(function: Callable[..., Any]) -> dict[str, Any]:
    plain = getattr(function, "func", function)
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
