"""One HTTP client that any event loop may use."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cache
from typing import Any

import httpx2

from surestep.models.faults import without_key

TIMEOUT = httpx2.Timeout(None, connect=4)
"""Only connecting is timed here; the whole call is timed by its caller."""

_LARGEST_ERROR = 2**20
_NO_PROXY = {"all://localhost": None, "all://127.0.0.1": None, "all://[::1]": None}


class AnyLoopClient(httpx2.AsyncClient):
    """An HTTP client with a pool for each event loop, since a connection works only on its own."""

    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        super().__init__(verify=self._tls, timeout=TIMEOUT, trust_env=False)
        self._pools: dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncClient, object]] = {}

    async def send(
        self, request: httpx2.Request, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            pool = await asyncio.to_thread(self._new_pool)
            if loop not in self._pools:
                keeper = self._keep(loop, pool)
                self._pools[loop] = pool, keeper
                await anext(keeper)
        pool = self._pools[loop][0]
        response = await pool.send(request, stream=True, **options)
        if not response.is_success:
            return await _scrubbed(response, request)
        if not stream:
            async with aclosing(response):
                await response.aread()
        return response

    def _new_pool(self) -> httpx2.AsyncClient:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        return httpx2.AsyncClient(verify=self._tls, mounts=_NO_PROXY, limits=limits)

    async def _keep(
        self, loop: asyncio.AbstractEventLoop, pool: httpx2.AsyncClient
    ) -> AsyncGenerator[None]:
        """Closes the pool when its loop ends, which is when a loop closes its open generators."""
        try:
            yield
        finally:
            del self._pools[loop]
            await pool.aclose()


async def _scrubbed(response: httpx2.Response, request: httpx2.Request) -> httpx2.Response:
    """An error without the key, which some endpoints quote and callbacks would send to a tracer."""
    body = b""
    async with aclosing(response):
        async for piece in response.aiter_bytes():
            if len(body := body + piece) > _LARGEST_ERROR:
                break
    text = body.decode(errors="replace")
    for name in ("authorization", "x-api-key", "api-key"):
        text = without_key(text, request.headers.get(name, "").removeprefix("Bearer "))
    framing = ("content-length", "content-encoding", "transfer-encoding")
    headers = [
        (name, value)
        for name, value in response.headers.raw
        if name.decode().lower() not in framing
    ]
    return httpx2.Response(response.status_code, headers=headers, text=text, request=request)


@cache
def shared_client() -> AnyLoopClient:
    """The process's one client. It reads certificates at first, so call it off the event loop."""
    return AnyLoopClient()
