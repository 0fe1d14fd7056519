"""One HTTP client that any event loop may use."""

import asyncio
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any

import httpx2

TIMEOUT = httpx2.Timeout(None, connect=4)
"""Only connecting is timed here; the whole call is timed by its caller."""

_NO_PROXY = {"all://localhost": None, "all://127.0.0.1": None, "all://[::1]": None}


class AnyLoopClient(httpx2.AsyncClient):
    """Keeps a pool for each loop, since a connection works only on the loop that opened it."""

    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        super().__init__(verify=self._tls, timeout=TIMEOUT, trust_env=False)
        self._pools: dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncClient, object]] = {}

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            pool = await asyncio.to_thread(self._new_pool)
            if loop not in self._pools:
                keeper = self._keep(loop, pool)
                self._pools[loop] = pool, keeper
                await anext(keeper)
        return await self._pools[loop][0].send(request, **options)

    def _new_pool(self) -> httpx2.AsyncClient:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        return httpx2.AsyncClient(verify=self._tls, mounts=_NO_PROXY, limits=limits)

    async def _keep(
        self, loop: asyncio.AbstractEventLoop, pool: httpx2.AsyncClient
    ) -> AsyncGenerator[None]:
        """A loop closes its open generators as it ends, which is the last chance to clean up."""
        try:
            yield
        finally:
            del self._pools[loop]
            await pool.aclose()


@cache
def shared_client() -> AnyLoopClient:
    """Reads certificates on first use, so call it off the event loop."""
    return AnyLoopClient()
