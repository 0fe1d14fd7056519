"""A connection to one MCP server, usable from any event loop.

The SDK's client belongs to the task that opened it, so all of them live on one loop of their own.
"""

import asyncio
import atexit
import tempfile
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import cache
from typing import IO, Any, TextIO, TypeVar, cast

import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult

from surestep.state.base import shorten
from surestep.state.errors import ToolError
from surestep.tools.mcp.config import Server

T = TypeVar("T")
_PAGES = 100
_open: set[asyncio.Task[None]] = set()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


class Connection:
    """Opened on first use, and again after the server has gone. Run its methods with `submit`."""

    def __init__(self, name: str, server: Server) -> None:
        self.name = name
        self.server = server
        self._holder: asyncio.Task[None] | None = None
        self._client: mcp.Client | None = None
        self._lock = asyncio.Lock()

    async def list_tools(self) -> list[mcp.Tool]:
        client, tools, cursor = await self._connected(), [], None
        for _ in range(_PAGES):
            page = await asyncio.wait_for(client.list_tools(cursor=cursor), self.server.seconds)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        return tools

    async def call(self, tool: str, arguments: dict[str, Any], writes: bool) -> CallToolResult:
        """A write first sees that the server is there: one lost on the way would be a doubt."""
        client = await self._connected()
        if writes and not await self._answers(client):
            await self.close(client)
            client = await self._connected()
        try:
            return await client.call_tool(tool, arguments)
        except (mcp.ConnectionClosedError, mcp.SessionNotFoundError):
            await self.close(client)
            raise ConnectionError(f"The MCP server {self.name} went away.") from None

    async def close(self, only: mcp.Client | None = None) -> None:
        async with self._lock:
            if self._holder and (only is None or only is self._client):
                self._holder.cancel()
                await asyncio.wait([self._holder])

    async def _answers(self, client: mcp.Client) -> bool:
        try:
            await client.list_tools(cache_mode="bypass")
        except Exception:
            return False
        return True

    async def _connected(self) -> mcp.Client:
        async with self._lock:
            if self._client is None or self._holder is None or self._holder.done():
                ready: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
                self._client, self._holder = None, asyncio.create_task(self._hold(ready))
                _open.add(self._holder)
                self._holder.add_done_callback(_open.discard)
                try:
                    self._client = await asyncio.wait_for(ready, self.server.seconds)
                except TimeoutError:
                    why = f"did not answer within {self.server.seconds:g} s"
                    raise ToolError(f"The MCP server {self.name} {why}.", "transient") from None
                finally:
                    if self._client is None:
                        self._holder.cancel()
            return self._client

    async def _hold(self, ready: asyncio.Future[mcp.Client]) -> None:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    client = mcp.Client(
                        await self._transport(stack, log), cache=None, validate_tool_results=False
                    )
                    ready.set_result(await stack.enter_async_context(client))
                    await asyncio.Event().wait()
            except Exception as error:
                if not ready.done():
                    why = f"Cannot reach the MCP server {self.name}: {_cause(error, log)}"
                    ready.set_exception(ToolError(why, "transient"))

    async def _transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        server = self.server
        if server.url and server.type == "sse":
            return sse_client(server.url, server.headers)
        if server.url:
            timeout = httpx2.Timeout(10, read=None)
            http = httpx2.AsyncClient(headers=server.headers, timeout=timeout)
            return streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(http),
                keep_open_on_network_error=True,
            )
        launch = server.model_dump(include={"command", "args", "env", "cwd"})
        return mcp.stdio_client(mcp.StdioServerParameters(**launch), cast(TextIO, log))


def _cause(error: BaseException, log: IO[str]) -> str:
    """The server's last words, if it had any."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    log.seek(0)
    lines = log.read().strip().splitlines() or [str(error) or type(error).__name__]
    return shorten(" ".join(lines[-1].split()), 300)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="surestep-mcp", daemon=True).start()
    atexit.register(_stop_servers)
    return loop


def _stop_servers() -> None:
    async def stop() -> None:
        for holder in _open:
            holder.cancel()
        await asyncio.gather(*_open, return_exceptions=True)

    with suppress(TimeoutError):
        submit(stop()).result(10)
