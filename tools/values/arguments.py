"""What kind of thing each value in a call's arguments is."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

from surestep.state import limits
from surestep.state.base import depth
from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.hosts import is_trusted
from surestep.tools.values.numbers import DATE

Kind = Literal["link", "address", "identifier", "amount", "date", "prose", "other"]
NUMERAL = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")


class Leaf(NamedTuple):
    path: str
    name: str
    """The nearest key above it that is not a position in a list."""
    value: Any


def leaves(value: Any, path: str = "", name: str = "") -> Iterator[Leaf]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else key, _name(key, name))
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from leaves(item, f"{path}.{position}", name)
    else:
        yield Leaf(path, name, value)


def parsed(value: Any) -> Any:
    """The object or list that a JSON string holds, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            inner = json.loads(value)
        except (ValueError, RecursionError):
            return value
        return inner if depth(inner, limits.NESTING) <= limits.NESTING else value
    return value


def kind_of(leaf: Leaf) -> Kind:
    """What kind of value a leaf is: by its shape where that settles it, or else by its name."""
    meaning = names.meaning(leaf.name)
    if leaf.value is None or isinstance(leaf.value, bool):
        return "other"
    value = text.fold(str(leaf.value))
    if not value:
        return "other"
    if text.EMAIL.fullmatch(value):
        return "address"
    if meaning == "link" or (text.is_link(value) and text.is_plain_link(value)):
        return "link"
    if DATE.fullmatch(value):
        return "date"
    if meaning == "prose":
        return "prose"
    if meaning == "address":
        return "address"
    if meaning == "money" and len(value) < 40 and re.fullmatch(r"\D{0,4}[0-9.,]+\D{0,4}", value):
        return "amount"
    if meaning in ("measure", "label", "path", "formula"):
        return "prose" if text.is_sentence(value) else "other"
    if text.is_account(text.whole(value)[1]):
        return "address"
    if meaning == "id" and not text.is_sentence(value):
        return "identifier"
    if not isinstance(leaf.value, str):
        return "amount" if abs(leaf.value) >= 100 or leaf.value % 1 else "other"
    if text.is_sentence(value):
        return "prose"
    kind, word = text.whole(value)
    shaped = kind == "word" and " " not in value and text.is_identifier(word)
    return "identifier" if shaped else "other"


def is_formula(name: str, value: str) -> bool:
    """Whether a value is an expression, a query or a program, and not a coupon's `code`."""
    return names.meaning(name) == "formula" or (name == "code" and bool(re.search("[(=*]", value)))


def keyed(value: Any, path: str = "") -> Iterator[Leaf]:
    """The keys that are values themselves, as in `{"li@example.com": 20}`."""
    items = enumerate(value) if isinstance(value, list) else ()
    for key, item in value.items() if isinstance(value, dict) else items:
        leaf = Leaf(f"{path}.{key}" if path else str(key), "", key)
        if isinstance(key, str) and _is_value(leaf):
            yield leaf
        yield from keyed(item, leaf.path)


def sends_out(tool: Tool, args: dict[str, Any], trusted_hosts: Collection[str] = ()) -> bool:
    """Whether a read sends data out: it says so, or else it is given a link.

    One that is given only links to trusted hosts does not.
    """
    if tool.writes or tool.sends is False:
        return False
    texts = [leaf for leaf in leaves(args) if isinstance(leaf.value, str)]
    sent = [leaf.value for leaf in texts if tool.sends or _holds_link(leaf)]
    return not all(is_trusted(each, trusted_hosts) for each in sent) if sent else bool(tool.sends)


def without_prose(args: dict[str, Any]) -> dict[str, Any]:
    """The arguments that say what a write does, without those that only put it into words."""
    return {key: _stripped(value) for key, value in args.items() if not _is_prose(key, value)}


def _name(key: str, above: str) -> str:
    """The name that says what a value is. In `{"recipient": {"id": 7}}` it is the outer key."""
    plain = key in ("id", "name", "value") and names.meaning(above) in ("address", "money")
    return above if plain else key


def _is_value(key: Leaf) -> bool:
    is_name = re.fullmatch(r"[A-Za-z_]+[0-9]{0,3}(?:_\w+)?", key.value)
    is_number = bool(NUMERAL.fullmatch(key.value))
    return is_number or (not is_name and kind_of(key) in ("address", "link", "identifier"))


def _holds_link(leaf: Leaf) -> bool:
    value = text.fold(leaf.value)
    if kind_of(leaf) == "link" or any(map(text.is_plain_link, text.links(value))):
        return True
    return names.meaning(leaf.name) is None and text.is_link(value)


def _stripped(value: Any) -> Any:
    if isinstance(value, list):
        return [_stripped(item) for item in value]
    return without_prose(value) if isinstance(value, dict) else value


def _is_prose(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    meaning = names.meaning(key)
    return meaning == "prose" or (meaning is None and _is_wording(value))


def _is_wording(value: str) -> bool:
    """Whether a leaf is a sentence under an unknown name that holds no value."""
    return text.is_sentence(value) and not re.search(r"[0-9=/@_]", value)
