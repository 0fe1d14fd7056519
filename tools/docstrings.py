"""What an author wrote for the model: in a docstring of any style, and in annotations."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin

import docstring_parser

from surestep.state.errors import UsageError
from surestep.tools.signatures import hint_of

_MOVED = "\0"
_HEADING = re.compile(rf"^[ \t]*\w+(?: \w+)?(?::|\n[ \t]*-{{3,}})[ \t]*\n(?=\s*{_MOVED})", re.M)
_UNDERLINE = re.compile(r"(?<=\w)[ \t]*\n[ \t]*(?:-{3,}|={3,})[ \t]*$", re.M)
_TYPE_LINE = r"^[ \t]*[:@]type {name}:.*$"


def describe(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """A docstring without the entries for its parameters, and those by name.

    Only an entry is taken out, so whatever the parser does not know stays in the description.
    """
    text, entries = _docstring(function), dict[str, str]()
    parameters = inspect.signature(function).parameters
    try:
        parsed = docstring_parser.parse(text).params
    except (docstring_parser.ParseError, IndexError, ValueError):
        parsed = []
    for entry in parsed:
        names = re.split(r"\s*,\s*", entry.arg_name)
        words = (entry.description or "").split()
        if not (words and parameters.keys() >= set(names)):
            continue
        said = r"\s+".join(map(re.escape, words))
        name = re.escape(entry.arg_name)
        text, found = re.subn(
            rf"^[ \t]*(?:[:@][^:\n]* )?{name}\b[^\n]*?\s*{said}[ \t]*$",
            _MOVED,
            text,
            count=1,
            flags=re.M,
        )
        if not found:
            continue
        text = re.sub(_TYPE_LINE.format(name=name), _MOVED, text, flags=re.M)
        is_typed = parameters[names[0]].annotation is not inspect.Parameter.empty
        kind = entry.type_name or ""
        adds_to_it = kind and not (is_typed and re.fullmatch(r"[\w.]+(\[.*\])?( \| \w+)*", kind))
        entries |= dict.fromkeys(names, " ".join([*words, *([f"({kind})"] if adds_to_it else [])]))
    text = _UNDERLINE.sub(":", _HEADING.sub("", text)).replace(_MOVED, "")
    return " ".join(text.split()), entries


def notes_in(hint: Any) -> Iterator[str]:
    """The text in an annotation at any depth, as in `Annotated[int, "In cents."] | None`."""
    if get_origin(hint) is Annotated:
        notes = (getattr(each, "documentation", each) for each in hint.__metadata__)
        yield from (" ".join(note.split()) for note in notes if isinstance(note, str))
        yield from notes_in(hint.__origin__)
    elif type(hint).__name__ == "TypeAliasType":
        yield from notes_in(hint.__value__) if get_origin(hint.__value__) is Annotated else ()
    else:
        for each in get_args(hint):
            yield from notes_in(each)


def on_result(function: Callable[..., Any]) -> list[str]:
    """The text in a function's return annotation, as words for its description."""
    with suppress(UsageError):  # No call needs that type.
        hint = hint_of(function, inspect.signature(function).return_annotation)
        if notes := list(notes_in(hint)):
            return ["Returns:", *notes]
    return []


def add_notes(field: dict[str, Any], *notes: str | None) -> None:
    """Add to the description in a field's schema whatever it does not say yet."""
    for note in filter(None, notes):
        if note not in (said := field.get("description", "")):
            field["description"] = f"{said} {note}".strip()


def _docstring(function: Callable[..., Any]) -> str:
    """That of a class or a callable object goes on in the method that takes the arguments."""
    if inspect.ismethod(function):  # `getdoc` would look the method up, and so declare it again.
        owners = type(function.__self__).__mro__
        overridden = (vars(owner).get(function.__name__) for owner in owners)
        texts = (each.__doc__ for each in (function, *overridden) if inspect.isroutine(each))
        return inspect.cleandoc(next(filter(None, texts), ""))
    text = inspect.getdoc(function) or ""
    if inspect.isroutine(function):
        return text
    method = function.__init__ if inspect.isclass(function) else type(function).__call__
    is_own = inspect.isfunction(method) and method.__module__.partition(".")[0] != "pydantic"
    more = inspect.cleandoc(method.__doc__ or "") if is_own else ""
    return f"{text}\n\n{more}".strip()
