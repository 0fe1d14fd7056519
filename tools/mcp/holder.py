"""The life of one client of an MCP server, and of the server's process if it starts one."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from typing import IO, Any, TextIO, cast

import anyio
import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from surestep.state.base import shorten
from surestep.state.errors import ToolError
from surestep.tools.mcp.config import Server

CLOSE_SECONDS = 10
"""Longer than the SDK takes to close a server's input, send it SIGTERM and then kill it."""
_GOODBYE_SECONDS = 2
_open: set["Holder"] = set()


class Holder:
    """A task that opens a client and keeps it, since only the task that opened one may close it.

    It is stopped through a cancel scope. `Task.cancel` would break through the shield under which
    the SDK ends a server's process, and leave the task waiting on that process for ever.
    """

    def __init__(self, name: str, server: Server) -> None:
        self._name, self._server = name, server
        self._ready: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._stopped = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold())
        _open.add(self)
        self._task.add_done_callback(lambda _: _open.discard(self))

    @property
    def is_open(self) -> bool:
        return not (self._stopped.is_set() or self._task.done())

    async def client(self) -> mcp.Client:
        """The client, once the server has answered. One that is given up on is stopped."""
        try:
            async with asyncio.timeout(self._server.seconds):
                return await self._ready
        except TimeoutError:
            why = f"did not answer within {self._server.seconds:g} s"
            raise ToolError(f"The MCP server {self._name} {why}.", "transient") from None
        finally:
            if self._ready.cancelled():
                self._stopped.set()
                self._scope.cancel()

    async def close(self) -> None:
        """End the session and the server's process. It is safe to call again, or to cancel."""
        self._stopped.set()
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + _GOODBYE_SECONDS)
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS)

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log, self._scope:
            cause = "it was closed"
            try:
                async with AsyncExitStack() as stack:
                    transport = await _transport(self._server, stack, log)
                    client = mcp.Client(transport, cache=None, validate_tool_results=False)
                    self._ready.set_result(await stack.enter_async_context(client))
                    await self._stopped.wait()
            except Exception as error:
                cause = _cause(error, log)
            finally:
                if not self._ready.done():
                    why = f"Cannot reach the MCP server {self._name}: {cause}"
                    self._ready.set_exception(ToolError(why, "transient"))


async def close_all() -> None:
    await asyncio.gather(*(holder.close() for holder in _open))


async def _transport(server: Server, stack: AsyncExitStack, log: IO[str]) -> Any:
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
    """Why a server failed: the last line of its log, or else the error."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    log.seek(0)
    lines = log.read().strip().splitlines() or [str(error) or type(error).__name__]
    return shorten(" ".join(lines[-1].split()), 300)
