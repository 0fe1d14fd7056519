"""An answer's Markdown as a tree of harmless elements, with no HTML and nothing to load."""

import re
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token

Node = str | dict[str, Any]
"""Text, or `{"tag": ..., "children": [...]}` with an `href` and `host`, a `start` or an `align`."""
_DEPTH = 20
_SCHEMES = ("http://", "https://", "mailto:")
_MASKED = re.compile(r"%3C\w+:\w+%3E")
"""An address with a masked part leads nowhere."""


def markdown_tree(text: str) -> list[Node]:
    """Text that nests too deeply for the parser to keep all of it is given as it is."""
    stack: list[dict[str, Any]] = [{"children": []}]
    tokens = (part for block in _parser().parse(text) for part in block.children or [block])
    for token in tokens:
        if token.hidden:  # The paragraphs of a tight list.
            continue
        if token.nesting < 0:
            stack.pop()
            continue
        stack[-1]["children"].append(node := _node(token))
        if token.nesting > 0 and isinstance(node, dict):
            stack.append(node)
        if len(stack) > _DEPTH:
            return [{"tag": "pre", "children": [text]}]
    found: list[Node] = stack[0]["children"]
    return found


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_SCHEMES)


@cache
def _parser() -> MarkdownIt:
    """Without `reference`, whose definitions would vanish from the page."""
    return _Parser("js-default").disable("reference")


def _node(token: Token) -> Node:
    match token.type:
        case "text" | "inline":
            return token.content
        case "softbreak" | "hardbreak":
            return {"tag": "br", "children": []}
        case "code_inline":
            return {"tag": "code", "children": [token.content]}
        case "fence" | "code_block":
            return {"tag": "pre", "children": [token.content]}
        case "image":
            return _link(str(token.attrs["src"]), [token.content])
        case "link_open":
            return _link(str(token.attrs["href"]), [])
    align = str(token.attrs.get("style", "")).removeprefix("text-align:")
    more = {"start": token.attrs.get("start"), "align": align or None}
    return {"tag": token.tag, "children": []} | {k: v for k, v in more.items() if v is not None}


def _link(href: str, children: list[Node]) -> Node:
    """A link's words can name one place and lead to another, so its host is shown beside them."""
    try:
        parts = urlsplit(href)
        host = parts.path if parts.scheme == "mailto" else parts.hostname
    except ValueError:
        host = None
    if not host or _MASKED.search(href):
        return {"tag": "span", "children": children}
    return {"tag": "a", "href": href, "host": host, "children": children}
