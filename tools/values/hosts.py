"""Whether a link leads to a host that the application trusts."""

import re
from collections.abc import Collection
from urllib.parse import unquote

_LINK = re.compile(r"(?:https?://)?([a-z0-9.-]+)(?::[0-9]{1,5})?([/?#][^\s\\]*)?", re.I | re.A)
_BETWEEN = re.compile(r"([\s<>\"]|\]\(|[.,:;!?)]+(?=\s|$)|[。，])")
_ONWARD = re.compile(r"//|\\|=www\.|https?:|%2f|%5c", re.I)


def is_trusted(link: str, hosts: Collection[str]) -> bool:
    """Whether a link, exactly as written, is to one of `hosts` or to a subdomain of one.

    A link that carries another, as a redirect does, is not.
    """
    found = _LINK.fullmatch(link) if hosts else None
    if not found or _ONWARD.search(unquote(found[2] or "")):
        return False
    return any(f".{found[1]}".lower().endswith(f".{host.lower()}") for host in hosts if host)


def without_trusted(prose: str, hosts: Collection[str]) -> str:
    """Text without the links to trusted hosts that stand apart in it."""
    parts = _BETWEEN.split(prose) if hosts else [prose]
    return "".join(" " if is_trusted(part.lstrip("(["), hosts) else part for part in parts)
