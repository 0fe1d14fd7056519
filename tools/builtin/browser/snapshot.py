"""Finds a page's fields and buttons by name in the server's snapshot, which is a YAML tree."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

import yaml

from surestep.state.base import shorten
from surestep.state.errors import ToolError

Kind = Literal["field", "box", "button"]
_HEAD = re.compile(r'(\w+)(?: ("(?:[^"\\]|\\.)*"))?(.*)', re.S)
_TREE = re.compile(r"^```yaml\n(.*)^```", re.S | re.M)
_NOISE = re.compile(r" \[(?:ref=\w+|active)\]|^(?:### Snapshot|```|- Console:).*\n?", re.M)
_FIELDS = ("textbox", "searchbox", "spinbutton", "combobox", "listbox", "slider")
_BOXES = ("checkbox", "radio", "switch")
_BUTTONS = ("button", "link", "tab", "menuitem", "option", "treeitem", *_BOXES)


class Element(NamedTuple):
    role: str
    name: str
    marks: str
    inner: list["Element"]

    @property
    def options(self) -> list[str]:
        return [each.name for each in _flat(self.inner) if each.role == "option"]

    @property
    def reference(self) -> str:
        return "".join(re.findall(r"\[ref=(\w+)\]", self.marks)[:1])

    @property
    def is_usable(self) -> bool:
        return bool(self.reference) and "[disabled]" not in self.marks

    def is_a(self, kind: Kind) -> bool:
        """A button counts while it is disabled, since it may wait for its form's fields."""
        if kind == "button":
            return self.role in _BUTTONS or "[cursor=pointer]" in self.marks
        return self.is_usable and self.role in (_FIELDS if kind == "field" else _BOXES)


class Snapshot:
    def __init__(self, text: str) -> None:
        self._text = text
        self.url = "".join(re.findall(r"^- Page URL: (.*)", text, re.M)[:1])

    def __str__(self) -> str:
        """For the model, which aims by name and needs no references."""
        return _NOISE.sub("", self._text).strip()

    def is_at(self, url: str) -> bool:
        return unquote(self.url).rstrip("/") == unquote(url).rstrip("/")

    def elements(self) -> list[Element]:
        tree = _TREE.search(self._text)
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        return list(_flat(_children(yaml.load(tree[1], loader) or []))) if tree else []


def find(elements: list[Element], kind: Kind, name: str, which: int | None = None) -> Element:
    """Raises `ToolError` unless one element has this name, or `which` picks one of those."""
    fitting = [element for element in elements if element.is_a(kind)]
    found = [element for element in fitting if element.name == name]
    if not (chosen := found[(which or 1) - 1 :]):
        names = shorten(", ".join(dict.fromkeys(f'"{each.name}"' for each in fitting)), 500)
        raise ToolError(f'The page has no such {kind} "{name}".', "arguments", f"It has: {names}.")
    if len(found) > 1 and not which:
        raise ToolError(f'The page has {len(found)} of "{name}".', "arguments")
    return chosen[0]


def _children(nodes: list[Any]) -> Iterator[Element]:
    """One without a name of its own goes by the words inside it."""
    for node in nodes:
        ((head, body),) = node.items() if isinstance(node, dict) else [(node, "")]
        if parts := _HEAD.fullmatch(head):
            role, quoted, marks = parts.groups()
            inner = [] if isinstance(body, str) else list(_children(body))
            words = body if isinstance(body, str) else " ".join(each.name for each in inner)
            name = json.loads(quoted, strict=False) if quoted else words * (role not in _FIELDS)
            yield Element(role, name.strip(), marks, inner)


def _flat(elements: Iterable[Element]) -> Iterator[Element]:
    for element in elements:
        yield element
        yield from _flat(element.inner)
