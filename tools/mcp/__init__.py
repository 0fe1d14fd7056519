"""The tools of MCP servers. Each server is a group, and each tool is `danger` until declared."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any

from surestep.state.base import digest, shorten
from surestep.state.calls import Effect
from surestep.state.errors import ToolError, UsageError
from surestep.tools.contract import Tool, tool
from surestep.tools.extras import require
from surestep.tools.mcp.config import Server, read_servers

if TYPE_CHECKING:
    from mcp import types

    from surestep.tools.mcp.connection import Connection

_NAME_CHARS = 64
_TURNED_DOWN = (-32600, -32601, -32602)
"""JSON-RPC's codes for a bad request, an unknown method and bad parameters. A server may
send them half way through a tool, so they prove nothing of a write."""


def mcp_tools(config: str | os.PathLike[str] | Mapping[str, Any]) -> list[Tool]:
    """Start or reach the servers in an `mcpServers` file or mapping, and give their tools."""
    servers = read_servers(config)
    require("mcp", "mcp")
    from surestep.tools.mcp.connection import Connection, submit

    connections = [Connection(name, server) for name, server in servers.items()]
    listings = [submit(connection.list_tools()) for connection in connections]
    tools: list[Tool] = []
    try:
        for connection, listing in zip(connections, listings, strict=True):
            tools += _group(connection, listing.result())
        if twice := [name for name, count in Counter(t.name for t in tools).items() if count > 1]:
            raise UsageError(f"Two MCP tools would be called {twice[0]}. Rename a server.")
    except Exception as error:
        for listing in listings:
            listing.cancel()
        wait([submit(connection.close()) for connection in connections])
        ours = isinstance(error, ToolError | UsageError)
        raise UsageError(str(error) if ours else f"Cannot list MCP tools: {error!r}") from None
    return tools


def _group(connection: "Connection", listed: list["types.Tool"]) -> list[Tool]:
    names = [theirs.name for theirs in listed]
    if unknown := connection.server.effects.keys() - set(names):
        why = f"has no tool {min(unknown)}. It has: {shorten(', '.join(names), 500)}."
        raise UsageError(f"The MCP server {connection.name} {why}")
    return [_adapt(connection, theirs) for theirs in listed]


def _adapt(connection: "Connection", theirs: "types.Tool") -> Tool:
    from mcp import MCPError

    from surestep.tools.mcp.connection import submit

    effect = _effect(connection.server, theirs)
    writes = effect != "read"

    async def call(**arguments: Any) -> Any:
        try:
            result = await asyncio.wrap_future(
                submit(connection.call(theirs.name, arguments, writes))
            )
        except MCPError as error:
            if error.code in _TURNED_DOWN and not writes:
                raise ToolError(error.message, "arguments") from None
            raise
        if not result.is_error:
            return _text(result) if result.structured_content is None else result.structured_content
        # A server reports a refusal and a failure half way alike, so a write's outcome is unknown.
        raise RuntimeError(_text(result)) if writes else ToolError(_text(result))

    return tool(
        call,
        effect=effect,
        name=_name(connection.name, theirs.name),
        description=" ".join((theirs.description or theirs.title or theirs.name).split()),
        parameters=theirs.input_schema,
        group=connection.name,
        returns="free_text",
        timeout=connection.server.seconds,
        refusals=[ToolError] if writes else [],  # Raised only before the request has left.
    )


def _effect(server: Server, theirs: "types.Tool") -> Effect:
    if theirs.name in server.effects:
        return server.effects[theirs.name]
    if not (server.trust_hints and (hints := theirs.annotations)):
        return "danger"
    return (
        "read" if hints.read_only_hint else "write" if hints.destructive_hint is False else "danger"
    )


def _name(server: str, theirs: str) -> str:
    """A tool's name as providers take it: 64 ASCII letters, digits, `_` and `-`."""
    whole = f"{server}_{theirs}"
    name = re.sub(r"[^\w-]", "_", whole, flags=re.ASCII)
    if len(name) > _NAME_CHARS or not whole.isascii():
        return f"{name[: _NAME_CHARS - 7]}_{digest(whole)[:6]}"
    return name


def _text(result: "types.CallToolResult") -> str:
    parts = (getattr(block, "resource", block) for block in result.content)
    return "\n".join(
        getattr(part, "text", None) or str(getattr(part, "uri", f"[{getattr(part, 'type', '')}]"))
        for part in parts
    )
