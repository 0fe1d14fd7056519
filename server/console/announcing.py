"""Posts each new request to `SURESTEP_NOTIFY_URL`, at least once, from any number of processes."""

import asyncio
import json
import logging
import time
from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import HttpUrl, Secret, SecretStr
from sqlalchemy import Connection, select
from standardwebhooks import Webhook

from surestep.state.errors import StorageError, UsageError
from surestep.state.requests import Request
from surestep.state.settings import Settings
from surestep.storage import tables, threads
from surestep.storage.database import Database, insert_if_new
from surestep.storage.requests import is_expired

log = logging.getLogger("surestep")
PAUSE_SECONDS = 1.0
RETRY_SECONDS = 15.0
_TIMEOUT = 10
_SENT = 1e18
_NEEDS = {
    "approval": "An approval",
    "question": "A question",
    "doubt": "A doubt",
    "plan": "A plan",
}


class _Settings(Settings):
    notify_url: Secret[HttpUrl] | None = None
    notify_secret: SecretStr | None = None
    console_url: HttpUrl | None = None


def announce(database: Database, link: str = "") -> Coroutine[Any, Any, None]:
    """Checks the settings at once, and gives the work, which goes on until it is cancelled.

    `link` is the console's address, unless `SURESTEP_CONSOLE_URL` gives another.
    """
    settings = _Settings.load()
    try:
        secret = settings.notify_secret and settings.notify_secret.get_secret_value()
        signer = Webhook(secret) if secret else None
    except ValueError:
        raise UsageError("SURESTEP_NOTIFY_SECRET must be in base64.") from None
    url = str(settings.notify_url.get_secret_value()) if settings.notify_url else ""
    return _forever(database, url, signer, str(settings.console_url or link))


async def _forever(database: Database, url: str, signer: Webhook | None, link: str) -> None:
    if not url:
        return
    async with httpx2.AsyncClient(timeout=_TIMEOUT) as client:
        while True:
            try:
                for request in await database.aread(_due):
                    if await database.awrite(_claim, request):
                        thread = await database.aread(threads.get, request.thread_id)
                        message = _message(request, link, thread.tenant if thread else None)
                        await _post(client, url, signer, message)
                        await database.awrite(_put_off, request.id, _SENT)
            except (httpx2.HTTPError, StorageError) as error:  # Its text may hold the secret URL.
                status = getattr(getattr(error, "response", None), "status_code", "")
                log.warning("A request was not announced yet: %s", status or type(error).__name__)
            await asyncio.sleep(PAUSE_SECONDS)


def _message(request: Request, link: str, tenant: str | None) -> dict[str, Any]:
    """The webhook's body. What a user, model or tool wrote may be personal, so it stays out."""
    about = f" of {request.tool}" if request.tool and request.kind != "question" else ""
    address = f"{link.rstrip('/')}/#/run/{quote(request.thread_id, safe='')}" if link else ""
    data = request.model_dump(mode="json", include={"id", "thread_id", "kind", "tool", "expires"})
    return {
        "type": "request.created",
        "timestamp": request.at.isoformat(),
        "text": f"{_NEEDS[request.kind]}{about} is waiting. {address}".strip(),
        "data": data | {"link": address} | ({"tenant": tenant} if tenant else {}),
    }


async def _post(
    client: httpx2.AsyncClient, url: str, signer: Webhook | None, message: dict[str, Any]
) -> None:
    body, id, now = json.dumps(message), message["data"]["id"], datetime.now(UTC)
    headers = {"content-type": "application/json", "webhook-id": id}
    headers["webhook-timestamp"] = str(int(now.timestamp()))
    if signer:
        headers["webhook-signature"] = signer.sign(id, now, body)
    async with client.stream("POST", url, content=body, headers=headers) as response:
        response.raise_for_status()


def _due(connection: Connection) -> list[Request]:
    c, a, now = tables.requests.c, tables.notices.c, time.time()
    later = select(a.request).where(a.request == c.id, a.due > now).exists()
    query = select(c.request).where(c.outcome.is_(None), ~later).order_by(c.at)
    found = map(Request.model_validate_json, connection.scalars(query))
    return [request for request in found if not is_expired(request)]


def _claim(connection: Connection, request: Request) -> bool:
    table = tables.notices
    insert_if_new(
        connection, table, request=request.id, target="", thread_id=request.thread_id, due=0
    )
    due = table.update().where(table.c.request == request.id, table.c.due <= time.time())
    return connection.execute(due.values(due=time.time() + RETRY_SECONDS)).rowcount == 1


def _put_off(connection: Connection, request_id: str, until: float) -> None:
    connection.execute(tables.notices.update().filter_by(request=request_id), {"due": until})
