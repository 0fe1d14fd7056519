"""Pages from the web, as text."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import urljoin

import httpx2

from surestep.state.errors import ErrorKind, ToolError
from surestep.tools.builtin import hosts
from surestep.tools.builtin.charsets import decode_page
from surestep.tools.contract import Tool, tool
from surestep.tools.extras import require

PAGE_BYTES = 5_000_000
REDIRECTS = 5
_TIMEOUT = httpx2.Timeout(15, connect=5)
_TEXT = re.compile(r"^text/|json|xml|yaml|javascript|^$")
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body|!--)", re.I)
_DAMAGED = "[Some bytes of this page are not valid in its encoding. Each \ufffd marks a loss.]"
_UNSEEN = "script, style, noscript, template, svg, img, iframe, [hidden]"


def web_tools(
    allow: Iterable[str] | None = None, *, resolve: hosts.Resolver = hosts.system_resolver
) -> list[Tool]:
    """A tool that reads public pages or, given `allow`, pages of those hosts and no others."""
    require("assistant", "markdownify", "webencodings")
    allowed = None if allow is None else [allow] if isinstance(allow, str) else list(allow)

    @tool(effect="read", group="web", returns="free_text", sends=True, timeout=30)
    async def fetch_page(url: str) -> str:
        """Read a web page as text, given its link, such as https://example.com/news."""
        try:
            link = httpx2.URL(url if "://" in url else f"https://{url}")
            for _ in range(REDIRECTS + 1):
                found = await asyncio.to_thread(hosts.addresses, link, allowed, resolve)
                response, body = await _get(link, found)
                if not response.has_redirect_location:
                    return await asyncio.to_thread(_as_text, response, body, str(link))
                link = link.join(response.headers["location"])
        except httpx2.InvalidURL as error:
            raise ToolError(f"That is not a usable link: {error}", "arguments") from None
        except httpx2.RequestError as error:
            raise ToolError(f"Cannot read {url}: {error!r}", "transient") from None
        raise ToolError(f"{url} redirects more than {REDIRECTS} times.")

    return [fetch_page]


async def read_body(response: httpx2.Response, name: str) -> bytes:
    """The body of a good response, up to the limit."""
    if response.is_error:
        status = response.status_code
        kind: ErrorKind = "permission" if status in (401, 403) else "business"
        passing = status >= 500 or status in (408, 429)
        raise ToolError(f"{name} answered with status {status}.", "transient" if passing else kind)
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > PAGE_BYTES:
            raise ToolError(f"{name} is larger than {PAGE_BYTES // 10**6} MB.")
    return bytes(body)


async def _get(link: httpx2.URL, found: Sequence[str]) -> tuple[httpx2.Response, bytes]:
    for address in found[:-1]:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await _get_from(link, address)
    return await _get_from(link, found[-1])


async def _get_from(link: httpx2.URL, address: str) -> tuple[httpx2.Response, bytes]:
    headers = {"Host": link.netloc.decode(), "User-Agent": "Surestep"}
    name = {"sni_hostname": link.raw_host.decode()}
    # With a transport of its own the client ignores proxies, which would look the host up again.
    async with (
        httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(), timeout=_TIMEOUT) as client,
        client.stream("GET", link.copy_with(host=address), headers=headers, extensions=name) as got,
    ):
        return got, b"" if got.has_redirect_location else await read_body(got, str(link))


def _as_text(response: httpx2.Response, body: bytes, link: str) -> str:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not _TEXT.search(kind) or "officedocument" in kind:
        raise ToolError(f"{link} is {kind}, not a page of text.")
    is_html = "html" in kind or (not kind and bool(_HTML_START.match(body)))
    text, is_whole = decode_page(body, response.charset_encoding, is_html)
    if "\0" in text[:1024] and not is_html:
        raise ToolError(f"{link} is not a page of text.")
    text = _as_markdown(text, link) if is_html else text
    return text if is_whole or "\ufffd" not in text else f"{_DAMAGED}\n\n{text}"


def _as_markdown(html: str, link: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    if base := page.select_one("base[href]"):
        with suppress(ValueError):
            link = urljoin(link, str(base["href"]))
    for element in page.select(_UNSEEN):
        element.extract()
    for anchor in page.select("a[href]"):
        with suppress(ValueError):
            anchor["href"] = urljoin(link, str(anchor["href"]))
    converter = MarkdownConverter(
        heading_style="atx", escape_underscores=False, escape_asterisks=False
    )
    try:
        return converter.convert_soup(page).strip()
    except RecursionError:
        return page.get_text(" ", strip=True)
