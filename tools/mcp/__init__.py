"""The tools of MCP servers. Each server is a group, and each tool is `danger` until declared."""

import asyncio
import logging
import os
import re
from collections import Counter
from collections.abc import Container, Mapping
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any

from surestep.state.base import digest, shorten, to_json
from surestep.state.calls import Effect
from surestep.state.errors import ToolError, UsageError
from surestep.state.schemas import Json
from surestep.tools import dialogue
from surestep.tools.contract import Tool, tool
from surestep.tools.extras import require
from surestep.tools.mcp.config import Server, read_servers
from surestep.tools.schema import mended

if TYPE_CHECKING:
    from surestep.tools.mcp.connection import Connection

log = logging.getLogger("surestep")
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


def _group(connection: "Connection", listed: list[Json]) -> list[Tool]:
    """A server's tools. One that cannot be used is left out, and the user is told."""
    by_name = {str(theirs.get("name") or ""): theirs for theirs in listed}
    if unknown := connection.server.effects.keys() - by_name.keys():
        why = f"has no tool {min(unknown)}. It has: {shorten(', '.join(by_name), 500) or 'none'}."
        raise UsageError(f"The MCP server {connection.name} {why}")
    if not by_name:
        log.warning("The MCP server %s has no tools.", connection.name)
    tools: dict[str, Tool] = {}
    for own_name, theirs in by_name.items():
        name = _name(connection.name, own_name, tools)
        try:
            tools[name] = _adapt(connection, theirs, name)
        except UsageError as error:
            log.warning("The MCP tool %s is left out. %s", name, error)
    return list(tools.values())


def _adapt(connection: "Connection", theirs: Json, name: str) -> Tool:
    from mcp import MCPError

    from surestep.tools.mcp.connection import submit
    from surestep.tools.mcp.content import data_of, error_text

    if not (isinstance(own_name := theirs.get("name"), str) and own_name):
        raise UsageError("It has no name.")
    hints = theirs["annotations"] if isinstance(theirs.get("annotations"), dict) else {}
    effect = _effect(connection.server, own_name, hints)
    writes = effect != "read"

    async def call(**arguments: Any) -> Any:
        work = connection.call(own_name, arguments, writes, dialogue.current.get())
        try:
            result = await asyncio.wrap_future(submit(work))
        except MCPError as error:
            if error.data not in (None, "", {}):
                error = MCPError(error.code, f"{error.message} {to_json(error.data)}", error.data)
            if error.code in _TURNED_DOWN and not writes:
                raise ToolError(error.message, "arguments") from None
            raise error from None
        if not result.is_error:
            return data_of(result)
        # A server reports a refusal and a failure half way alike, so a write's outcome is unknown.
        raise RuntimeError(error_text(result)) if writes else ToolError(error_text(result))

    said = theirs.get("description") or theirs.get("title") or hints.get("title") or own_name
    return tool(
        call,
        effect=effect,
        name=name,
        description=" ".join(str(said).split()),
        parameters=mended(theirs.get("inputSchema") or {}, name),
        group=connection.name,
        returns="free_text",
        timeout=connection.server.seconds,
        refusals=[ToolError] if writes else [],  # Raised only before the request has left.
    )


def _effect(server: Server, name: str, hints: Json) -> Effect:
    if name in server.effects:
        return server.effects[name]
    if server.trust_hints and hints.get("readOnlyHint") is True:
        return "read"
    return "write" if server.trust_hints and hints.get("destructiveHint") is False else "danger"


def _name(server: str, theirs: str, taken: Container[str]) -> str:
    """A tool's name as providers take it: 64 ASCII letters, digits, `_` and `-`."""
    whole = f"{server}_{theirs}"
    name = re.sub(r"[^\w-]", "_", whole, flags=re.ASCII)
    if len(name) > _NAME_CHARS or not whole.isascii() or name in taken:
        return f"{name[: _NAME_CHARS - 7]}_{digest(whole)[:6]}"
    return name
