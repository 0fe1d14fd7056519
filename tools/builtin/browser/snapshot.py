"""Finds a page's fields and buttons by name in the server's snapshot, which is a YAML tree."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urljoin

import yaml

from surestep.state.base import shorten
from surestep.state.errors import ToolError

Kind = Literal["field", "box", "button"]
_HEAD = re.compile(r'(\w+)(?: ("(?:[^"\\]|\\.)*"))?(.*)', re.S)
_TREE = re.compile(r"^```yaml\n(.*)^```", re.S | re.M)
_LINK = re.compile(r'^( *- /url: )(?:("(?:[^"\\]|\\.)*")|(.*))$', re.M)
_TAB = re.compile(r"^- (\d+): (\(current\))?", re.M)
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
        """For the model, which aims by name and needs no references, but whole links."""
        return _LINK.sub(self._whole_link, _NOISE.sub("", self._text)).strip()

    def _whole_link(self, line: re.Match[str]) -> str:
        with suppress(ValueError):
            return line[1] + urljoin(self.url, json.loads(line[2]) if line[2] else line[3])
        return line[0]

    @property
    def newer_tab(self) -> int | None:
        """The last tab that a page has opened, unless this is it."""
        tabs = _TAB.findall(self._text.partition("\n### Page\n")[0])
        return int(tabs[-1][0]) if tabs and not tabs[-1][1] else None

    def is_at(self, url: str) -> bool:
        return unquote(self.url).rstrip("/") == unquote(url).rstrip("/")

    def elements(self) -> list[Element]:
        tree = _TREE.search(self._text)
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        nodes = yaml.load(tree[1], loader) if tree else None
        return _numbered(list(_labelled(_flat(_children(nodes or [])))))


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


def _labelled(elements: Iterable[Element]) -> Iterator[Element]:
    """A field with no label goes by the words before it, as it does for a person."""
    words = ""
    for element in elements:
        words = element.name or words
        yield element._replace(name=words) if element.role in _FIELDS else element


def _numbered(elements: list[Element]) -> list[Element]:
    """Fields or boxes that share a name become "Name (1)", "Name (2)" and so on."""
    for kind in ("field", "box"):
        places = [n for n, element in enumerate(elements) if element.is_a(kind)]
        counts, seen = Counter(elements[n].name for n in places), Counter[str]()
        for n in places:
            if counts[name := elements[n].name] > 1:
                seen[name] += 1
                elements[n] = elements[n]._replace(name=f"{name} ({seen[name]})")
    return elements


def _flat(elements: Iterable[Element]) -> Iterator[Element]:
    for element in elements:
        yield element
        yield from _flat(element.inner)
