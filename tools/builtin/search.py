"""Web search through a provider that the user chose."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx2

from surestep.state.base import shorten
from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin.web import read_body
from surestep.tools.contract import Tool, tool

RESULTS = 6


class SearchService(NamedTuple):
    url: str | None
    """`None` for one that users host themselves, and which needs no key."""
    request: Callable[[str, str], dict[str, Any]]
    results: Callable[[Any], list[dict[str, Any]]]
    excerpt: str


PROVIDERS = {
    "brave": SearchService(
        "https://api.search.brave.com/res/v1/web/search",
        lambda query, key: {
            "method": "GET",
            "params": {"q": query},
            "headers": {"X-Subscription-Token": key, "Accept": "application/json"},
        },
        lambda reply: reply.get("web", {}).get("results", []),
        "description",
    ),
    "searxng": SearchService(
        None,
        lambda query, key: {"method": "GET", "params": {"q": query, "format": "json"}},
        lambda reply: reply["results"],
        "content",
    ),
    "tavily": SearchService(
        "https://api.tavily.com/search",
        lambda query, key: {
            "method": "POST",
            "json": {"query": query, "max_results": RESULTS},
            "headers": {"Authorization": f"Bearer {key}"},
        },
        lambda reply: reply["results"],
        "content",
    ),
}


def search_tools(provider: str, *, key: str | None = None, url: str | None = None) -> list[Tool]:
    """A tool that searches with `brave` or `tavily`, given a `key`, or `searxng` at a `url`."""
    if not (known := PROVIDERS.get(provider.lower())):
        raise UsageError(f"The search provider must be one of: {', '.join(PROVIDERS)}.")
    if not (endpoint := url or known.url):
        raise UsageError(f"Search with {provider} needs its URL (SURESTEP_SEARCH_URL).")
    if known.url and not key:
        raise UsageError(f"Search with {provider} needs a key (SURESTEP_SEARCH_KEY).")

    @tool(effect="read", group="web", returns="free_text", sends=True, timeout=20)
    async def search_web(query: str) -> list[dict[str, str]]:
        """Search the web for words such as "copper price". Gives titles, links and excerpts."""
        request = known.request(query, (key or "").strip())
        try:
            async with (
                httpx2.AsyncClient(timeout=15) as client,
                client.stream(url=endpoint, **request) as response,
            ):
                found = known.results(json.loads(await read_body(response, provider)))
            return [
                {
                    "title": item.get("title") or "",
                    "url": item["url"],
                    "excerpt": shorten(item.get(known.excerpt) or "", 400),
                }
                for item in found[:RESULTS]
            ]
        except httpx2.RequestError as error:
            why = f"Cannot reach {provider} ({type(error).__name__})."
            raise ToolError(why, "transient") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ToolError(f"{provider} did not answer with search results.") from None

    return [search_web]
