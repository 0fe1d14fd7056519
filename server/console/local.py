"""The console on its own: on loopback, for whoever holds the token that it makes at its start."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request

from surestep.runtime.runner import Runner
from surestep.server.console import Identity, announce, console_app
from surestep.state.errors import UsageError
from surestep.storage.database import Database

HOST = "127.0.0.1"


def serve(
    agents: Mapping[str, Runner],
    database: Database,
    load: Callable[[str], Runner],
    operator: str,
    roles: tuple[str, ...],
    port: int,
    ready: Callable[[str], None],
) -> None:
    """`ready` is given the link. Its token is in the fragment, which a browser never sends."""
    token, who = (
        secrets.token_urlsafe(32),
        Identity(user=operator, roles=roles, may_approve=True, operator=True),
    )

    def identify(request: Request) -> Identity | None:
        given = request.headers.get("authorization", "").encode()
        return who if secrets.compare_digest(given, f"Bearer {token}".encode()) else None

    app = console_app(agents, identify, database=database, load=load)
    guarded = TrustedHostMiddleware(app, [HOST, "localhost"], www_redirect=False)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UsageError(f"Cannot use port {port}: {error.strerror}. Try --port 0.") from None
    with listener, suppress(KeyboardInterrupt):
        link = f"http://{HOST}:{listener.getsockname()[1]}/"
        database.open()
        announcing = announce(database, link)
        options = uvicorn.Config(guarded, log_level="warning", ws="none", proxy_headers=False)
        ready(f"{link}#token={token}")
        asyncio.run(_beside(announcing, uvicorn.Server(options).serve([listener])))


async def _beside(helper: Coroutine[Any, Any, None], main: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(helper)
    try:
        await main
    finally:
        task.cancel()
