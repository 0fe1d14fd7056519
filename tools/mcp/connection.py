"""A connection to one MCP server, usable from any event loop.

The SDK's client belongs to the task that opened it, so all of them live on one loop of their own.
"""

import asyncio
import atexit
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import mcp
from mcp.types import CallToolResult

from surestep.tools.mcp.config import Server
from surestep.tools.mcp.holder import CLOSE_SECONDS, Holder, close_all

T = TypeVar("T")
_PAGES = 100


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


class Connection:
    """A server's session, opened on first use and after a loss. Run its methods with `submit`."""

    def __init__(self, name: str, server: Server) -> None:
        self.name = name
        self.server = server
        self._holder: Holder | None = None
        self._lock = asyncio.Lock()

    async def list_tools(self) -> list[mcp.Tool]:
        _, client = await self._connected()
        tools, cursor = [], None
        for _ in range(_PAGES):
            page = await asyncio.wait_for(client.list_tools(cursor=cursor), self.server.seconds)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        return tools

    async def call(self, tool: str, arguments: dict[str, Any], writes: bool) -> CallToolResult:
        """Call a tool. A write first sees that the server is there, to spare a doubt."""
        holder, client = await self._connected()
        if writes and not await _answers(client):
            await holder.close()
            holder, client = await self._connected()
        try:
            return await client.call_tool(tool, arguments)
        except (mcp.ConnectionClosedError, mcp.SessionNotFoundError):
            await holder.close()
            raise ConnectionError(f"The MCP server {self.name} went away.") from None

    async def close(self) -> None:
        """End the session and the server's process, within `CLOSE_SECONDS`."""
        if self._holder:
            await self._holder.close()

    async def _connected(self) -> tuple[Holder, mcp.Client]:
        async with self._lock:
            if not (self._holder and self._holder.is_open):
                self._holder = Holder(self.name, self.server)
            return self._holder, await self._holder.client()


async def _answers(client: mcp.Client) -> bool:
    try:
        await client.list_tools(cache_mode="bypass")
    except Exception:
        return False
    return True


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="surestep-mcp", daemon=True).start()
    atexit.register(_stop_servers)
    return loop


def _stop_servers() -> None:
    with suppress(TimeoutError):
        submit(close_all()).result(CLOSE_SECONDS)
