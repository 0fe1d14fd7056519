"""Tells `SURESTEP_NOTIFY_URL` of each new request, at least once, from any number of processes."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from typing import Any, Literal

from pydantic import HttpUrl, SecretStr
from standardwebhooks import Webhook

from surestep.explain.language import speaking
from surestep.server.console.channels import Channel, Notice, NotSent, WebhookChannel, channel_for
from surestep.state.errors import StorageError, UsageError
from surestep.state.settings import Settings
from surestep.storage import dead_claims
from surestep.storage import notices as stored
from surestep.storage.database import Database
from surestep.storage.seals import Seal

log = logging.getLogger("surestep")
PAUSE_SECONDS = 1.0
RETRY_SECONDS = 15.0
CHAT_PAUSE_SECONDS = 4.0
"""DingTalk's and WeCom's bots take 20 messages a minute."""


class _Settings(Settings):
    notify_url: SecretStr | None = None
    notify_secret: SecretStr | None = None
    notify_language: Literal["en", "zh"] = "en"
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
    urls = settings.notify_url.get_secret_value().split() if settings.notify_url else []
    channels = [channel_for(url, signer) for url in dict.fromkeys(urls)]
    return _forever(database, channels, str(settings.console_url or link), settings.notify_language)


async def _forever(
    database: Database, channels: Sequence[Channel], console: str, language: str
) -> None:
    """Each channel has a task of its own, so one that is down holds no other up."""
    first = next((each for each in channels if isinstance(each, WebhookChannel)), None)
    with speaking(language):
        async with asyncio.TaskGroup() as tasks:
            for channel in channels:
                tasks.create_task(_keep_telling(database, channel, console, channel is first))


async def _keep_telling(database: Database, channel: Channel, console: str, is_first: bool) -> None:
    """The first webhook has no name in the database, so a new address for it repeats nothing."""
    while True:
        pause = PAUSE_SECONDS
        try:
            target = "" if is_first else (await database.aread(Seal))(channel.url)
            await asyncio.to_thread(dead_claims.surface, database)
            if await _tell(database, channel, target, console) and channel.at_once > 1:
                pause = CHAT_PAUSE_SECONDS
        except NotSent as error:
            log.warning("A request was not announced to %s yet: %s.", channel.name, error)
            pause = CHAT_PAUSE_SECONDS if channel.at_once > 1 else pause
        except StorageError:
            log.warning("A request was not announced yet: the database cannot be used.")
        await asyncio.sleep(pause)


async def _tell(database: Database, channel: Channel, target: str, console: str) -> bool:
    """Send what is due. Says whether there was anything."""
    due = await database.aread(stored.due, target)
    for at in range(0, len(due), channel.at_once):
        some = due[at : at + channel.at_once]
        if mine := await database.awrite(stored.claim, target, some, RETRY_SECONDS):
            await channel.send([Notice(*each, console, database.mask) for each in mine])
            await database.awrite(stored.mark_sent, target, [request.id for request, _ in mine])
    return bool(due)
