"""Where a notice goes: a webhook, or a chat or mailbox by way of Apprise.

No notice holds what a user, a model or a tool wrote. So none can give a masked value away, or
carry a mention or markup into a chat.
"""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

import httpx2
from pydantic import HttpUrl, TypeAdapter
from standardwebhooks import Webhook

from surestep.explain.language import t
from surestep.state.errors import UsageError
from surestep.state.mask import Mask
from surestep.state.requests import Request
from surestep.storage.notices import AT_ONCE

_TIMEOUT = 10
_REPLY_BYTES = 10_000
_LINES = 8
_tls = cache(httpx2.create_ssl_context)
_WAITS = {
    "approval": "An approval of {tool} is waiting.",
    "doubt": "The outcome of {tool} is not known. Someone must check whether it took effect.",
    "question": "A question is waiting.",
    "plan": "A plan is waiting.",
}
_BOTS = (
    (r"/open-apis/bot/v2/hook/[\w-]+/?", "", "feishu://token", "notify_url"),
    (r"/robot/send", "access_token", "dingtalk://token", "notify_url"),
    (r"/cgi-bin/webhook/send/?", "key", "wecombot://token", "api_url"),
)
"""The path and parameter of a bot's own address, its Apprise service, and where that keeps one."""


class NotSent(Exception):
    """Says why, and never holds the address, which is a secret."""


class Notice(NamedTuple):
    request: Request
    tenant: str | None
    console: str
    """The console's address, if that is known."""
    mask: Mask

    @property
    def link(self) -> str:
        """To its run, unless the thread is named after something personal, such as a phone."""
        thread = self.request.thread_id
        is_personal = self.mask(thread) != thread
        page = f"inbox?words={self.request.id}" if is_personal else f"run/{quote(thread, safe='')}"
        return self.console and f"{self.console.rstrip('/')}/#/{page}"

    @property
    def text(self) -> str:
        kind, tool = self.request.kind, re.sub(r"[^\w.-]", "_", self.request.tool or "")[:80]
        sentence = _WAITS[kind] if tool or kind != "approval" else "An approval is waiting."
        return f"{t(sentence, tool=tool)} {self.link}".strip()


class WebhookChannel:
    """Posts each notice as JSON, signed as Standard Webhooks describes."""

    name, at_once = "the webhook", 1

    def __init__(self, url: str, signer: Webhook | None) -> None:
        self.url, self.signer = url, signer

    async def send(self, notices: Sequence[Notice]) -> None:
        (notice,), now = notices, datetime.now(UTC)
        request, tenant = notice.request, notice.tenant
        fields = {"id", "thread_id", "kind", "tool", "expires"}
        data = request.model_dump(mode="json", include=fields) | {"link": notice.link}
        message = {"type": "request.created", "timestamp": request.at.isoformat()}
        data |= {"tenant": tenant} if tenant else {}
        body = json.dumps(message | {"text": notice.text, "data": data})
        headers = {"content-type": "application/json", "webhook-id": request.id}
        headers["webhook-timestamp"] = str(int(now.timestamp()))
        if self.signer:
            headers["webhook-signature"] = self.signer.sign(request.id, now, body)
        try:
            async with (
                httpx2.AsyncClient(timeout=_TIMEOUT, verify=_tls()) as client,
                client.stream("POST", self.url, content=body, headers=headers) as response,
            ):
                if not response.is_success:
                    raise NotSent(f"it answered {response.status_code}")
                if code := await _error_code(response):
                    raise NotSent(f"it answered with errcode {code}")
        except httpx2.HTTPError as error:
            raise NotSent(type(error).__name__) from None


class AppriseChannel:
    """Sends all that is new as one message, since bots limit how many they take in a minute."""

    at_once = AT_ONCE

    def __init__(self, url: str, service: Any) -> None:
        self.url, self.service, self.name = url, service, str(service.service_name)

    async def send(self, notices: Sequence[Notice]) -> None:
        from apprise import Apprise

        lines = list(dict.fromkeys(notice.text for notice in notices))[:_LINES]
        if len(notices) > len(lines):
            lines.append(f"{t('New requests in all: {n}.', n=len(notices))} {notices[0].console}")
        body, title = "\n".join(lines).strip(), t("Surestep needs a decision")
        result = await asyncio.to_thread(
            Apprise(self.service).notify, body, title, body_format="text"
        )
        if not result:
            raise NotSent("it refused the message, or could not be reached")


Channel = WebhookChannel | AppriseChannel


def channel_for(url: str, signer: Webhook | None) -> Channel:
    """Raises `UsageError` for an address that nothing can send to."""
    if not re.match("https?://", url, re.IGNORECASE):
        return AppriseChannel(url, _service(url))
    try:
        parts = urlsplit(str(TypeAdapter(HttpUrl).validate_python(url)))
    except ValueError:
        raise UsageError("Bad setting: notify_url: it holds a URL that is not valid.") from None
    if parts.hostname == "hooks.slack.com" and parts.path.startswith("/services/"):
        return AppriseChannel(url, _service(url))
    for path, parameter, stand_in, attribute in _BOTS:
        if re.fullmatch(path, parts.path) and (not parameter or parameter in parse_qs(parts.query)):
            # Apprise knows only each maker's own host, and a firm may have another.
            service = _service(stand_in)
            setattr(service, attribute, url.replace("{", "%7B").replace("}", "%7D"))
            return AppriseChannel(url, service)
    return WebhookChannel(url, signer)


def _service(url: str) -> Any:
    from apprise import Apprise

    if (service := Apprise.instantiate(url)) is None:
        scheme = re.match(r"\w{1,20}://", url)
        what = f"Apprise cannot use the {scheme[0]} address" if scheme else "it holds no URL"
        raise UsageError(f"Bad setting: notify_url: {what}.")
    return service


async def _error_code(response: httpx2.Response) -> int:
    """The code with which a bot, such as one behind a relay, refuses inside a success."""
    body = b""
    with suppress(httpx2.HTTPError, ValueError, TypeError, KeyError, OverflowError, TimeoutError):
        async with asyncio.timeout(_TIMEOUT):
            async for chunk in response.aiter_bytes():
                if len(body := body + chunk) > _REPLY_BYTES:
                    return 0
        return int(json.loads(body)["errcode"])
    return 0
