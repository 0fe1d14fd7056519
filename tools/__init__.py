"""The tool contract, MCP and the built-in tools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surestep.tools.contract import Tool
    from surestep.tools.descriptions import Finding


def search(tools: Sequence["Tool"], query: str, k: int = 10) -> list["Tool"]:
    """The `k` tools that route would rank first. The index is kept between calls."""
    from surestep.tools import retrieval

    return retrieval.search(tools, query, k)


def check(tools: Sequence["Tool"]) -> list["Finding"]:
    """What to improve in the tools' descriptions."""
    from surestep.tools import descriptions

    return descriptions.check(tools)
