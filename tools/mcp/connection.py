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
from functools import cache, partial
from typing import IO, Any, TextIO, TypeVar, cast
from weakref import WeakSet

import anyio
import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import HEADER_MISMATCH, METHOD_NOT_FOUND, CallToolResult

from surestep.state.base import shorten
from surestep.state.errors import ToolError
from surestep.state.forking import on_fork
from surestep.state.schemas import Json
from surestep.tools.dialogue import Dialogue
from surestep.tools.mcp.config import Server
from surestep.tools.mcp.content import AS_LISTED, tolerantly
from surestep.tools.mcp.elicitation import Elicitation

CLOSE_SECONDS = 10
"""Longer than the SDK takes to close a server's input, send it SIGTERM and then kill it."""
_GOODBYE_SECONDS = 2
_open: set["Holder"] = set()
T = TypeVar("T")
_connections: WeakSet["Connection"] = WeakSet()
_inherited: list[object] = []


class Holder:
    """A task that opens a client and keeps it, since only the task that opened one may close it.

    It is stopped through a cancel scope. `Task.cancel` would break through the shield under which
    the SDK ends a server's process, and leave the task waiting on that process for ever.
    """

    def __init__(self, name: str, server: Server) -> None:
        self._name, self._server = name, server
        self.elicitation = Elicitation(name, is_own_process=not server.url)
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
                    client = mcp.Client(
                        transport,
                        cache=None,
                        validate_tool_results=False,
                        middleware=[tolerantly],
                        elicitation_callback=self.elicitation.on_request,
                    )
                    self._ready.set_result(await stack.enter_async_context(client))
                    await self._stopped.wait()
            except Exception as error:
                cause = _cause(error, log)
            finally:
                if not self._ready.done():
                    why = f"Cannot reach the MCP server {self._name}: {cause}"
                    self._ready.set_exception(ToolError(why, "transient"))


async def _close_all() -> None:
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


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


class Connection:
    """A server's session, opened on first use and after a loss. Run its methods with `submit`."""

    def __init__(self, name: str, server: Server) -> None:
        self.name = name
        self.server = server
        self._reset()
        _connections.add(self)

    def _reset(self) -> None:
        self._holder: Holder | None = None
        self._lock = asyncio.Lock()

    async def list_tools(self) -> list[Json]:
        """The tools as the server lists them. One with only resources or prompts has none."""
        _, client = await self._connected()
        try:
            return await asyncio.wait_for(_listing(client), self.server.seconds)
        except mcp.MCPError as error:
            if error.code == METHOD_NOT_FOUND or client.server_capabilities.tools is None:
                return []
            raise

    async def call(
        self, tool: str, arguments: Json, writes: bool, dialogue: Dialogue | None = None
    ) -> CallToolResult:
        """Call a tool. A write first sees that the server is there, to spare a doubt."""
        holder, client = await self._connected()
        if writes and not await _answers(client):
            await holder.close()
            holder, client = await self._connected()

        async def send(responses: Any, state: str | None) -> Any:
            more: Json = {"input_responses": responses, "request_state": state}
            once = partial(client.session.call_tool, tool, arguments, allow_input_required=True)
            try:
                return await once(**more)
            except mcp.MCPError as error:
                if error.code != HEADER_MISMATCH:  # That is sent before the tool is called.
                    raise
            await _listing(client)
            return await once(**more)

        try:
            return await holder.elicitation.call(send, dialogue or Dialogue(), writes)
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


async def _listing(client: mcp.Client) -> list[Json]:
    tools: list[Json] = []
    cursors: list[str | None] = [None]
    while len(cursors) == 1 or (cursors[-1] and cursors[-1] not in cursors[:-1]):
        page = await client.list_tools(cursor=cursors[-1])
        tools += [(each.meta or {})[AS_LISTED] for each in page.tools]
        cursors.append(page.next_cursor)
    return tools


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
        submit(_close_all()).result(CLOSE_SECONDS)


def _after_fork() -> None:
    """A child opens sessions of its own. It keeps its parent's, which collecting would close."""
    _inherited.extend(_open)
    _open.clear()
    _loop.cache_clear()
    for connection in _connections:
        connection._reset()


on_fork(after_in_child=_after_fork)
