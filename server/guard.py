"""What every request passes first: the token, the limits, and what an approver may reach."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Any

from langgraph_sdk import Auth
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surestep.server.bodies import read_body
from surestep.server.settings import Person, ServerSettings
from surestep.state import limits
from surestep.state.base import depth
from surestep.state.owners import Owner
from surestep.storage import checkpoints, threads
from surestep.storage.database import Database

BURST_SECONDS = 20
WEBHOOK, CONSOLE = "/events", "/console"
_OPEN = re.compile(rf"/health|/live|/ready|{WEBHOOK}|{CONSOLE}(/|/static/(\w+/)?[\w.-]+)?")
"""Health, the webhook, which checks a signature, and the console's empty page."""
_AT_ONCE = 12
"""More requests would take the connections that the runs at work need for their leases."""
_CALLERS = 100_000
_ON_A_THREAD = re.compile("/threads/(?!search$|prune$)([^/]+)(.*)", re.DOTALL)
_READS = re.compile("(?:/history|/state/checkpoint)")
_STARTS = re.compile("/runs(?:/stream|/wait)?")
_STEERS = ["input", "config", "context", "checkpoint_id", "interrupt_before", "interrupt_after"]

_user: ContextVar[dict[str, Any]] = ContextVar("user")
auth = Auth()


@auth.authenticate
async def _as_the_guard_found(headers: dict[str, str]) -> Any:
    return _user.get()


def person_of(request: HTTPConnection, settings: ServerSettings) -> Person | None:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    token = bearer if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
    return settings.holder_of(token.strip())


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        settings: ServerSettings,
        database: Database,
        owner_of: Callable[[str], Awaitable[str | None]],
    ) -> None:
        self._app, self._settings, self._owner_of = app, settings, owner_of
        self._database = database
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._booked: dict[object, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close", "code": 1008})
        try:
            body = await self._admit(Request(scope, receive))
        except ClientDisconnect:
            return None
        except HTTPException as error:
            refusal = JSONResponse({"message": error.detail}, error.status_code, error.headers)
            return await refusal(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        answered, turn = False, AsyncExitStack()
        if scope["method"] == "POST" and scope["path"].startswith(("/threads", "/runs", WEBHOOK)):
            await turn.enter_async_context(self._turns)

        async def noted(message: Message) -> None:
            nonlocal answered
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await turn.aclose()
            await send(message)

        try:
            return await self._app(scope, again, noted)
        except Exception:
            # Logged and answered already. Uvicorn would reset the client's next request.
            if not answered:
                raise
        finally:
            await turn.aclose()

    async def _admit(self, request: Request) -> bytes:
        path, person = request.scope["path"], person_of(request, self._settings)
        self._count(person or (request.client and request.client.host))
        if not person and not _OPEN.fullmatch(path):
            why = "Send a token, as `Authorization: Bearer TOKEN` or as the client's api_key."
            raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
        body = await read_body(request)
        if person:
            _user.set(person.as_user | await self._on_behalf(request, person, _parsed(body)))
        return body

    def _count(self, caller: object) -> None:
        """Limit the rate: each request books its share of a second, up to a burst ahead."""
        now = time.monotonic()
        if len(self._booked) > _CALLERS:
            self._booked.pop(next(iter(self._booked)))
        booked = max(self._booked.get(caller, now), now) + 1 / self._settings.rate_limit
        if booked > now + BURST_SECONDS:
            why = f"More than {self._settings.rate_limit:g} requests a second. Slow down."
            raise HTTPException(429, why, {"Retry-After": "1"})
        self._booked[caller] = booked

    async def _on_behalf(self, request: Request, person: Person, body: Any) -> dict[str, str]:
        """Give an approver of its tenant the identity of a thread's owner, who alone sees it."""
        if not (found := _ON_A_THREAD.fullmatch(request.scope["path"])):
            return {}
        thread_id = found[1].replace("\0", "")
        try:
            thread = await self._database.aread(threads.get, thread_id)
            owner = await self._owner_of(thread_id) if person.may_approve else None
        except Exception:
            raise HTTPException(503, "The database cannot be reached. Try again.") from None
        # Aegra lets anyone take the id of a script's thread, and then read its checkpoints.
        is_hidden = thread and not person.sees.covers(Owner(thread.tenant, thread.owner))
        if is_hidden and not (request.method == "POST" and _STARTS.fullmatch(found[2])):
            raise HTTPException(404, f"Thread '{thread_id}' not found")
        if not owner or owner == person.owner.key or not person.sees.covers(Owner.of_key(owner)):
            return {}
        reads = request.method == "GET" or _READS.fullmatch(found[2])
        if not (reads or (_STARTS.fullmatch(found[2]) and _only_decides(body))):
            why = "An approver may read another's thread and resume it, and nothing else."
            raise HTTPException(403, why)
        if not reads and (named := body.get("checkpoint")):  # As a chat client sends it.
            latest = await self._database.aread(checkpoints.latest_id, thread_id)
            if not _is_only(named, latest):
                raise HTTPException(403, "The thread has moved on. Load it again, and then decide.")
        return {"identity": owner}


def _only_decides(body: Any) -> bool:
    command = body.get("command") if isinstance(body, dict) else None
    if not isinstance(command, dict) or any(map(body.get, _STEERS)):
        return False
    return [name for name, value in command.items() if value is not None] == ["resume"]


def _is_only(checkpoint: Any, checkpoint_id: str | None) -> bool:
    parts = checkpoint.items() if isinstance(checkpoint, dict) else ()
    return {name: part for name, part in parts if part} == {"checkpoint_id": checkpoint_id}


def _parsed(body: bytes) -> Any:
    """The body as JSON, within the limit on nesting. Any other is the route's to judge."""
    too_deep = HTTPException(422, f"A request may nest {limits.NESTING} levels at most.")
    try:
        value = json.loads(body)
    except RecursionError:
        raise too_deep from None
    except ValueError:
        return None
    if depth(value, limits.NESTING) > limits.NESTING:
        raise too_deep
    return value
