"""What kind of thing each value in a call's arguments is."""

import json
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from surestep.state import limits
from surestep.state.base import depth
from surestep.tools.contract import Declared, Tool
from surestep.tools.values import names, text
from surestep.tools.values.hosts import is_trusted
from surestep.tools.values.numbers import DATE, is_figure, numbers

Kind = Literal["link", "address", "identifier", "amount", "count", "word", "date", "prose", "other"]
NUMERAL = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
_COUNT = 100
_SUM = re.compile(r"[0-9.() ]++(?:[-+*/×÷^]++[0-9.() ]++)+")
_PRICED = re.compile(r"\D{0,4}[0-9][0-9.,' ]{0,30}\D{0,8}")
_TIME = re.compile(r"[0-9]{1,2}(?::[0-9]{2}){1,2}(?: ?[ap]m)?|[0-9]{1,2} ?[ap]m|[0-9]{4}-[01][0-9]")
_DECLARED: dict[Declared | None, names.Meaning] = {
    "money": "money",
    "recipient": "address",
    "prose": "prose",
    "new_name": "label",
}


class Leaf(NamedTuple):
    path: str
    name: str
    """The nearest key above it that is not a position in a list."""
    value: Any
    declared: Declared | None = None

    @property
    def meaning(self) -> names.Meaning | None:
        return _DECLARED.get(self.declared) or names.meaning(self.name)

    @property
    def field(self) -> str:
        """Its path without positions, which the items of a list share."""
        return re.sub(r"\.[0-9]+(?=\.|$)", "", self.path)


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


def declared(tool: Tool, args: dict[str, Any]) -> Iterator[Leaf]:
    """The leaves of a call, each with what its tool declares of it or of the object around it."""
    for leaf in leaves(args):
        paths = (path for path in tool.kinds if f"{leaf.field}.".startswith(f"{path}."))
        yield leaf._replace(declared=tool.kinds.get(max(paths, key=len, default="")))


def kind_of(leaf: Leaf) -> Kind:
    """What kind of value a leaf is: by its shape where that settles it, or else by its name.

    Under an unknown name, only a sentence, a date, a time or a file's name is harmless.
    """
    meaning = leaf.meaning
    if leaf.value is None or isinstance(leaf.value, bool):
        return "other"
    value = text.fold(str(leaf.value))
    if not re.search(r"\w", value):
        return "other"
    if text.EMAIL.fullmatch(value):
        return "address"
    if meaning == "link" or (text.is_link(value) and text.is_plain_link(value)):
        return "link"
    if meaning == "address":
        return "address"
    if DATE.fullmatch(value):
        return "date"
    if meaning == "prose":
        return "prose"
    if leaf.declared == "new_name" or (not leaf.declared and names.is_an_edit(leaf.name)):
        return "other"
    is_written = is_figure(value) or (meaning == "money" and _PRICED.fullmatch(value))
    if not isinstance(leaf.value, str) or (is_written and any(numbers(value))):
        return _kind_of_number(leaf, value)
    return _kind_of_text(leaf, value)


def number_in(leaf: Leaf) -> Decimal:
    """The size of an amount or a count."""
    if not isinstance(leaf.value, str):
        return abs(Decimal(str(leaf.value)))
    return next((number for number, _ in numbers(text.fold(leaf.value))), Decimal())


def _kind_of_number(leaf: Leaf, value: str) -> Kind:
    if re.fullmatch("[0-9]{19,}", value):  # Too long to be read as a number, or reckoned with.
        return "identifier"
    if leaf.meaning == "money":
        return "amount"
    is_text = isinstance(leaf.value, str)
    if names.is_setting(leaf.name) or (is_text and leaf.meaning in ("path", "formula", "label")):
        return "other"
    if text.is_account(value) and leaf.meaning != "measure":
        return "address"
    if leaf.meaning == "id" or (is_text and re.fullmatch("0[0-9]+|[0-9]{6,}", value)):
        return "identifier"
    number = number_in(leaf)
    return "count" if number < _COUNT and number == number.to_integral() else "amount"


def _kind_of_text(leaf: Leaf, value: str) -> Kind:
    is_sentence = text.is_sentence(value)
    kind, word = text.whole(value)
    is_shaped = kind == "word" and " " not in value and text.is_identifier(word)
    is_choice = names.is_choice(leaf.name) and not leaf.declared
    if leaf.meaning in ("path", "formula") or (is_choice and (leaf.meaning or not is_shaped)):
        return "prose" if is_sentence else "other"
    if text.is_account(word):
        return "address"
    if is_sentence or (leaf.meaning != "id" and text.is_a_remark(value)):
        return "prose"
    if _TIME.fullmatch(value) or text.is_file(value):
        return "other"
    is_named = leaf.meaning == "label"
    return "identifier" if leaf.meaning == "id" or (is_shaped and not is_named) else "word"


def is_formula(name: str, value: str) -> bool:
    """Whether a value is an expression, a query or a program, and not a coupon's `code`."""
    is_code = name == "code" and re.search("[(=*]", value)
    is_sum = _SUM.fullmatch(value) and re.search(r"[+*×÷^]| [-/] ", value)
    return names.meaning(name) == "formula" or bool(is_code or is_sum)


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


def without_prose(args: dict[str, Any], tool: Tool | None = None) -> dict[str, Any]:
    """The arguments that say what a write does, without those that only put it into words."""
    kinds = tool.kinds if tool else {}
    return {
        key: _stripped(value)
        for key, value in args.items()
        if not (kinds[key] == "prose" if key in kinds else _is_prose(key, value))
    }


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
