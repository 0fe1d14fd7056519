"""What any callable takes and returns, through partials, decorators and classes."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from surestep.state.errors import UsageError


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function under any layers of `functools.partial`."""
    inner = inspect.unwrap(function, stop=lambda f: isinstance(f, partial))
    return unwrapped(inner.func) if isinstance(inner, partial) else function


def bound_keywords(function: Any) -> set[str]:
    """The keywords that `functools.partial` has bound, through any decorators."""
    if isinstance(function, partial):
        return function.keywords.keys() | bound_keywords(function.func)
    return bound_keywords(function.__wrapped__) if hasattr(function, "__wrapped__") else set()


def open_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's parameters but those that `functools.partial` has bound."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"A tool must be a function whose parameters are known: {error}."
        ) from None
    bound = bound_keywords(function)
    return {name: each for name, each in parameters.items() if name not in bound}


def require_keywords(function: Callable[..., Any]) -> None:
    """Raises `UsageError` if a decorator does not take by name what its function does."""
    if hasattr(function, "dispatch") and hasattr(function, "registry"):
        raise UsageError("A tool is called with names, which singledispatch does not go by.")
    if inspect.isfunction(function):
        outer = inspect.signature(function, follow_wrapped=False)
        try:
            outer.bind(**dict.fromkeys(open_parameters(function)))
        except TypeError as error:
            raise UsageError(f"A tool's decorator must take its parameters: {error}.") from None


def hint_of(function: Callable[..., Any], annotation: Any) -> Any:
    """One of a function's annotations as a type. Raises `UsageError` for an unknown name."""
    if annotation is inspect.Parameter.empty:
        return Any
    plain = inspect.unwrap(unwrapped(function))
    module = sys.modules.get(getattr(plain, "__module__", ""))
    scope = getattr(plain, "__globals__", None) or getattr(module, "__dict__", {})
    variables = {each.__name__: each for each in getattr(plain, "__type_params__", ())}
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    try:
        return get_type_hints(holder, scope, variables, include_extras=True)["hint"]
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise UsageError(f"Cannot read a tool's annotations: {error}.") from None


def as_returned(function: Callable[..., Any], data: Any) -> Any:
    """JSON as a function's return type or, where it does not fit, as it is."""
    try:
        hint = hint_of(function, inspect.signature(function).return_annotation)
        return TypeAdapter(hint).validate_python(data, strict=False)
    except (ValidationError, PydanticUserError, UsageError):
        return data


def is_method(function: Any) -> bool:
    """Whether it is written in a class, and has yet to be bound to an instance or to the class."""
    if isinstance(function, classmethod):
        return True
    if not inspect.isfunction(function) or hasattr(inspect.unwrap(function), "__self__"):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    is_in_a_class = bool(owner) and not owner.endswith("<locals>")
    return is_in_a_class and next(iter(open_parameters(function)), "") in ("self", "cls")
