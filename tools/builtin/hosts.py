"""Which hosts the web tools may reach."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import httpx2

from surestep.state.errors import ToolError

Resolver = Callable[[str], Sequence[str]]
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def system_resolver(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def is_public(text: str) -> bool:
    """Whether an address is on the internet. IPv6 that wraps IPv4 is judged by what it wraps."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def addresses(url: httpx2.URL, allowed: Sequence[str] | None, resolve: Resolver) -> Sequence[str]:
    """The addresses to connect to. Connecting by name would let a second look-up differ."""
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise ToolError("Only http and https links without a password can be read.", "arguments")
    if allowed is not None and not _is_listed(url, allowed):
        raise ToolError(f"{url.netloc.decode()} is not an allowed host.", "permission")
    try:
        found = resolve(url.raw_host.decode())
    except (OSError, UnicodeError):
        found = []
    if not found:
        raise ToolError(f"The host {url.host} was not found.", "arguments")
    if allowed is None and not all(map(is_public, found)):
        raise ToolError(f"{url.host} is not a public host.", "permission")
    return found


def _is_listed(url: httpx2.URL, allowed: Sequence[str]) -> bool:
    """Whether a link's host is allowed. An entry without a port stands for the usual ones."""
    port = url.port or (443 if url.scheme == "https" else 80)
    names = [f"{url.host}:{port}", *([url.host] if port in (80, 443) else [])]
    return any(fnmatchcase(name, entry.lower()) for name in names for entry in allowed)
