"""Which parts of a tool's result are records, and which are free text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from surestep.kernel.origins.text_records import records_in
from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.arguments import NUMERAL, is_formula, leaves, parsed, sends_out
from surestep.tools.values.numbers import DATE, is_figure

_PHRASE_CHARS = 120
_NAME_WORDS = 3
_TOKEN = re.compile(r"[a-z0-9_#-]{1,64}|[0-9.]{1,40}")
_MEASURED = re.compile(r"[0-9][0-9.,-]* ?[^\W\d]{1,8}")
_PUNCTUATED = re.compile(r"[;!?。]|:(?![0-9]{2}\b)|[a-z]{4}\.(?: |$)")
_PROGRAMS = ("code", "script", "command", "cmd")
_WRAPPERS = ("data", "value", "result", "output", "payload", "raw")
_QUERY = re.compile(r"[(\s]*+(?:select\s|values\s*\(|with\s+(?:recursive\s+)?\w+\s*(?:as\b|\())")
# What follows FROM picks rows, unless it is a function. What follows SELECT can make values up.
_SELECTED = re.compile(r"\b(?:select|values)\b(.*?)(?:\bfrom\b|\Z)", re.DOTALL)
_FILE_TABLE = re.compile(r"\b(?:from|join)\s+(?:'|read_|\S+\.(?:csv|tsv|xls[xm])\b)")
_GENERATED = re.compile(r"\b(?:from|join)\s+(?!read_)\w+\s*\(([^)]*)")

Form = Literal["value", "name", "phrase", "cell", "text"]
"""What a field holds. A `value` is a record's, with all its parts. A `name` or a `phrase` is a
record's only as a whole, and a phrase may be an instruction. The rest is free text."""


class Field(NamedTuple):
    path: str
    """Without positions, so the items of a list share it."""
    at: tuple[str | int, ...]
    """With them. For a key, it leads to that key's value."""
    name: str
    value: str
    """Folded."""
    form: Form


def fields(tool: Tool, args: dict[str, Any], data: Any) -> Iterator[Field]:
    """Each key and value of a result."""
    data = _structured(tool, data)
    found = _walk(data, tool.name, (), "")
    given = [(leaf.name, text.fold(str(leaf.value))) for leaf in leaves(args)]
    if tool.returns == "records":
        return (field._replace(form="value") for field in found)
    if tool.returns != "free_text" and any(_queries_a_file(value) for _, value in given):
        return (f._replace(form="cell" if f.form == "value" else "text") for f in found)
    if tool.returns == "free_text" or _is_content(tool, args, given, data):
        return (field._replace(form="text") for field in found)
    if tool.writes and isinstance(data, str) and not text.is_sentence(data):  # "Opened T-1042"
        return (f if f.form == "text" else f._replace(form="value") for f in found)
    if tool.writes or not names.gives_content(tool.name):
        return found
    return (field._replace(form="text") if _is_enclosed(field) else field for field in found)


def inputs(tool: Tool, args: dict[str, Any], data: Any) -> list[str] | None:
    """The folded text that a result was computed from, or `None` if it was looked up."""
    given = [(leaf.name, text.fold(str(leaf.value))) for leaf in leaves(args)]
    values = [value for _, value in given]
    if tool.returns in ("records", "free_text"):
        return None
    if queries := [value for value in values if _QUERY.match(value)]:
        made = (part for q in queries for part in (*_SELECTED.findall(q), *_GENERATED.findall(q)))
        return [re.sub(r"^\s*\*\s*$", "all", part) for part in made]
    derived = tool.returns == "derived" or names.calculates(tool.name)
    if derived or any(is_formula(*pair) for pair in given):
        return values
    figures = [v for name, v in given if NUMERAL.fullmatch(v) and not names.is_thing(name)]
    is_a_figure = isinstance(data, int | float | str) and NUMERAL.fullmatch(str(data))
    return values if is_a_figure and figures and figures == values else None


def _structured(tool: Tool, data: Any) -> Any:
    """The records that a result in text holds. A single mail or file may only look like them."""
    if not isinstance(data, str) or tool.returns == "free_text":
        return data
    found = records_in(data) if (inner := parsed(data)) is data else inner
    if tool.returns == "records":
        return data.splitlines() if found is None else found
    is_listing = isinstance(found, list) and names.lists_many(tool.name)
    is_a_body = not tool.writes and names.gives_content(tool.name) and not is_listing
    return data if found is None or is_a_body else found


def _is_content(tool: Tool, args: dict[str, Any], given: list[tuple[str, str]], data: Any) -> bool:
    """Whether all of a result is a file, a page, a mail or a program's output."""
    if any(_is_a_program(*pair) for pair in given):
        return True
    if tool.writes:
        return False
    is_given_a_file = any(names.meaning(k) == "path" or text.is_file(v) for k, v in given)
    items = data if isinstance(data, list) else [data]
    plain = names.gives_content(tool.name) and all(isinstance(item, str) for item in items)
    return (is_given_a_file and not names.lists(tool.name)) or plain or sends_out(tool, args)


def _queries_a_file(value: str) -> bool:
    return bool(_QUERY.match(value) and _FILE_TABLE.search(value))


def _is_a_program(name: str, value: str) -> bool:
    is_code = is_formula(name, value) and names.phrase(name).endswith(_PROGRAMS)
    return is_code and not _QUERY.match(value)


def _is_enclosed(field: Field) -> bool:
    """Whether a field is a mail's or ticket's content, and not its sender, status or number."""
    worded = names.meaning(field.name) is None and not DATE.fullmatch(field.value)
    return field.name in _WRAPPERS or (worded and not re.fullmatch(r"[!-~]+", field.value))


def _walk(
    value: Any, path: str, at: tuple[str | int, ...], name: str, free: bool = False
) -> Iterator[Field]:
    if isinstance(value, str):
        free, value = free or names.meaning(name) == "prose", parsed(value)
    if isinstance(value, dict):
        for key, item in value.items():
            folded, inner = text.fold(key := str(key)), (*at, key)
            form: Form = "text" if free else _form_of_a_key(key, folded)
            yield Field(path, inner, "", folded, form)
            named = f"{path}.{key}" if len(folded) <= 40 and len(path) < 200 else path
            yield from _walk(item, named, inner, key, form == "text")
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _walk(item, path, (*at, position), name, free)
    elif value is not None and not isinstance(value, bool) and (folded := text.fold(str(value))):
        yield Field(path, at, name, folded, "text" if free else _form(name, str(value), folded))


@lru_cache(maxsize=1024)
def _form_of_a_key(key: str, folded: str) -> Form:
    """A few words are a field's name, such as `due date`."""
    form = _form("", key, folded)
    return "name" if form == "phrase" and text.spoken(folded) <= _NAME_WORDS else form


def _form(name: str, written: str, value: str) -> Form:
    """By its shape. The name of its field can only excuse a few plain words."""
    if _TOKEN.fullmatch(value) or text.is_link(value) or text.EMAIL.fullmatch(value):
        return "value"
    meaning, is_short = names.meaning(name), len(value) <= _PHRASE_CHARS
    has_address = "@" in value or any(map(text.is_plain_link, text.links(value)))
    if meaning == "address" and is_short:
        return "text" if text.is_sentence(value) and any(text.addresses(value)) else "value"
    if has_address or not is_short or "\n" in value:
        return "text"
    spoken = text.spoken(value)
    is_one = not spoken or (spoken == 1 and " " not in value and _is_unmixed(value))
    is_measured = is_figure(value) or _MEASURED.fullmatch(value) or DATE.fullmatch(value)
    if is_measured or text.is_account(text.whole(value)[1]) or is_one:
        return "value"
    if _PUNCTUATED.search(value) or any(text.is_account(word) for _, word in text.words(value)):
        return "phrase"
    is_titled = all(word[0].isupper() or not word[0].isalpha() for word in written.split())
    if names.holds_a_name(name) and not text.is_sentence(value):
        return "value" if is_titled else "name"
    return "name" if spoken <= 1 or (is_titled and spoken <= _NAME_WORDS) else "phrase"


def _is_unmixed(value: str) -> bool:
    """Whether text without spaces is one word or code, and not a word with a code after it."""
    return not (re.search("[0-9]", value) and re.search(r"[:,;]|[^\x00-\x7f]", value))
