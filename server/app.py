"""Aegra's application, mended and guarded. `launch.py` has set Aegra up by the time this loads."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from time import sleep
from typing import Any

from aegra_api.core.auth_middleware import get_auth_instance
from aegra_api.main import app
from prometheus_fastapi_instrumentator import Instrumentator
from sqlalchemy import Dialect, Engine, event
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from surestep.server import guard, reconciler
from surestep.server.console import announce
from surestep.server.patches import apply_patches
from surestep.server.routes import console, routes
from surestep.server.service import Service, owner_of
from surestep.state.errors import UsageError
from surestep.state.mask import Mask
from surestep.storage.database import Database

_SETUP_LOCK = 0x5365727665
_THREADS = 24


def application(service: Service) -> ASGIApp:
    if get_auth_instance() is not guard.auth:  # Aegra would go on with one user for all.
        raise UsageError("Aegra did not load Surestep's authentication.")
    apply_patches(service)
    _leave_statements_unnamed(service.database)
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_Masked(handler.formatter, service.database.mask))
    app.include_router(routes(service))
    app.mount(guard.CONSOLE, console(service))
    Instrumentator(should_ignore_untemplated=True).instrument(app)
    aegras, announcing = app.router.lifespan_context, announce(service.database)

    @asynccontextmanager
    async def lifespan(app: Any) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        async with AsyncExitStack() as stack:
            with _alone(service.database):
                await stack.enter_async_context(aegras(app))
            for work in (reconciler.reconcile_forever(service), announcing):
                stack.callback(asyncio.create_task(work).cancel)
            yield

    app.router.lifespan_context = lifespan
    return CORSMiddleware(
        guard.Guard(app, service.settings, service.database, owner_of),
        allow_origins=service.settings.origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Content-Location", "Location"],
    )


@contextmanager
def _alone(database: Database) -> Iterator[None]:
    """Instances that start together would each make Aegra's tables.

    The lock is a transaction's, since a pooler would pass a session's on to other clients.
    Aegra's CREATE INDEX CONCURRENTLY waits for every snapshot, so none may be held meanwhile:
    the transaction is READ COMMITTED, and the lock is polled.
    """
    with database.open().connect() as connection:
        ask = connection.execution_options(isolation_level="READ COMMITTED").exec_driver_sql
        while not ask(f"SELECT pg_try_advisory_xact_lock({_SETUP_LOCK})").scalar():
            connection.rollback()
            sleep(0.1)
        ask("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield


def _leave_statements_unnamed(database: Database) -> None:
    """Aegra's engines name what they prepare, and behind a pooler the names would clash."""

    @event.listens_for(Engine, "do_connect")
    def connect(dialect: Dialect, record: Any, args: Any, options: dict[str, Any]) -> None:
        if dialect.driver == "asyncpg" and options.get("database") == database.url.database:
            options["prepared_statement_name_func"] = str
            options["statement_cache_size"] = options["prepared_statement_cache_size"] = 0


class _Masked(logging.Formatter):
    """Aegra logs failed statements with their values."""

    def __init__(self, inner: logging.Formatter | None, mask: Mask) -> None:
        self._inner, self._mask = inner or logging.Formatter(), mask

    def format(self, record: logging.LogRecord) -> str:
        return str(self._mask(self._inner.format(record)))
