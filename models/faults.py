"""Whatever goes wrong in a model call, as one line and one kind."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core.exceptions import ContextOverflowError

from surestep.state.cuts import start_of
from surestep.state.errors import ModelError, ModelFault
from surestep.state.keys import without_keys
from surestep.state.usage import Usage

_LINE_CHARS = 300
_OVERFLOW = re.compile(
    r"context[ _]?(length|window|size|limit)|maximum (prompt|model) length|max_model_len"
    r"|(prompt|input|request)( is)? too (long|large)|too many (input )?tokens"
    r"|input tokens? .{0,30}exceed|exceeded model token limit|range of input length"
    r"|reduce the length|prompt exceeds max|max_new_tokens` must be"
    r"|(输入|上下文|prompt).{0,12}(超|过长)",
    re.IGNORECASE,
)
_STATED_WINDOW = re.compile(
    r"(?:maximum (?:context|prompt|model) length(?: is| of)?|context size|token limit:"
    r"|limit of|input length should be \[1,|tokens >) \(?(\d{3,8})\b",
    re.IGNORECASE,
)
_SCHEMA = re.compile(
    r"response_format|json_schema|structured output|guided|grammar|schema must", re.IGNORECASE
)
# A throttle's message often advertises a paid plan, so its own signs are looked for first.
_THROTTLED = re.compile(
    r"per[ _-]?(min|sec)|\b[TRQ]P[MS]\b|(try again|retry) (in|after) [\d.]+ ?(ms|s)|#token-limit",
    re.IGNORECASE,
)
_NAMES_A_THROTTLE = re.compile(r"throttl|rate[ _-]?limit|too many requests|限流", re.IGNORECASE)
_NO_CREDIT = re.compile(
    r"(insufficient|\bno|out of|not enough)[ _](\w+[ _])?(credit|balance|funds)"
    r"|(credit|balance).{0,20}(exhausted|depleted|too low|insufficient|not enough)"
    r"|(spend(ing)?|usage|billing.hard)[ _](limit|cap)|budget (has been )?exceeded|arrearage"
    r"|free (tier|allocated quota) .{0,20}(exhausted|exceeded)|payment required|余额不足|欠费",
    re.IGNORECASE,
)
_NO_MODEL = re.compile(
    r"model.{0,80}(not.(found|exist)|deprecated|retired|decommissioned|no longer)"
    r"|(invalid|unknown|unsupported|no such|not a valid|supported api).model",
    re.IGNORECASE,
)
_STATED_WAIT = re.compile(r"(?:try again|retry) (?:in|after) (\d+(?:\.\d+)?) ?s", re.IGNORECASE)
_BAD_KEY = re.compile(r"(invalid|incorrect)[ _]api[ _-]?key|api key not valid", re.IGNORECASE)
# A model object that an earlier event loop used fails once, on that loop's connection.
_PASSING = re.compile(
    r"overloaded|(server|api)_error|timed? ?out|try again|event loop is closed",
    re.IGNORECASE,
)
_TELLING_TYPES = (
    "server_error",
    "api_error",
    "overloaded_error",
    "rate_limit_error",
    "insufficient_quota",
)
_NO_CONNECTION = re.compile(r"Connect|Timeout|Transport|Network|Protocol|IncompleteStream")
_SECRET = re.compile(r"\b(sk-|gsk_|hf_|AIza)[\w*.-]{6,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)")


class ProviderError(Exception):
    """An error that an endpoint sent, as a status or inside a reply that began well."""

    def __init__(
        self, body: Any, status_code: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(_said(body))
        self.body = body
        self.status_code = status_code
        self.headers = headers or {}


class Fault(ModelError):
    """A failed try, with what is needed to choose the next."""

    said: str = ""
    """The provider's own words, in full."""
    status: int | None = None
    wait: float | None = None
    """Seconds to wait at least before another try. `None` if another would not help."""
    usage: Usage = Usage()
    """What was spent on replies that could not be used."""
    cause: type[BaseException] = Exception
    """The class of the library's own error."""

    @property
    def may_be_request(self) -> bool:
        """Whether another form of the request might pass. A template's objection may be a 500."""
        odd = (self.kind, self.status) in (("unreachable", 500), ("setup", 404))
        return bool(self.said) and (self.kind == "refused" or odd)

    @property
    def misses_model(self) -> bool:
        return self.status in (404, 410) or bool(_NO_MODEL.search(self.said))

    @property
    def blames_schema(self) -> bool:
        return self.may_be_request and bool(_SCHEMA.search(self.said))


def after_spending(usage: Usage, message: str, kind: ModelFault) -> Fault:
    fault = Fault(message, kind)
    fault.usage = usage
    return fault


def diagnose(
    error: Exception, name: str, place: str, key_name: str, key: str, throttle: str = ""
) -> Fault:
    """The fault behind any library's exception. `key` never appears in it.

    `throttle` is the provider's own code for a limit that passes.
    """
    status, body, headers = _response(error)
    said = (_said(body) if body else str(error)) or type(error).__name__
    said = _SECRET.sub("***", without_keys(without_key(said, key)))
    stated_wait = _retry_after(headers, said)
    passes = bool(stated_wait or (throttle and throttle in said))
    kind = "auth" if _is_unpaid(status, said, passes) else _kind(error, status, said)
    what = {
        "auth": f"{name} refused access. Check {key_name} and the account",
        "setup": f"{name} was not found{place}. Check the model's name and the base URL",
        "overflow": f"The prompt does not fit the window of {name}",
        "unreachable": f"{name} is unavailable{place}" if status else f"Cannot reach {name}{place}",
        "refused": f"{name} refused the request" if status else f"{name} failed",
    }[kind]
    cause = one_line(f"HTTP {status}: {said}" if status else said)
    may_pass = kind == "unreachable" and "ConnectTimeout" not in _class_names(error)
    wait = stated_wait if may_pass else None
    advice = f" It asks for a wait of {wait:.0f} seconds." if wait and wait >= 2 else ""
    fault = Fault(f"{what} ({cause}).{advice}", kind)
    fault.said, fault.status, fault.wait, fault.cause = said, status, wait, type(error)
    return fault


def without_key(text: str, key: str) -> str:
    return text.replace(key, "***") if len(key) > 3 else text


def window_in(said: str) -> int | None:
    """The context size that an overflow error states."""
    found = _STATED_WINDOW.search(said)
    return int(found[1]) if found else None


def one_line(text: str) -> str:
    """Outside text, made short and safe to print."""
    printable = "".join(c if c.isprintable() else " " for c in start_of(text, 4 * _LINE_CHARS))
    line = " ".join(printable.split())
    return line.rstrip(".") if len(line) <= _LINE_CHARS else start_of(line, _LINE_CHARS) + "…"


def _response(error: Exception) -> tuple[int | None, Any, Mapping[str, str]]:
    """The status, body and headers behind an error, or behind the one that it wraps."""
    for each in (error, error.__cause__):
        response = getattr(each, "response", None)
        stated = (
            getattr(one, n, None) for one in (each, response) for n in ("status_code", "code")
        )
        # An error inside a stream comes with the stream's own status.
        if status := next((n for n in stated if isinstance(n, int) and 300 <= n < 600), None):
            headers = getattr(each if response is None else response, "headers", None) or {}
            return status, getattr(each, "body", None) or getattr(each, "details", None), headers
    return None, getattr(error, "body", None), {}


def _is_unpaid(status: int | None, said: str, passes: bool) -> bool:
    """Whether only money would help. `passes`: there is another sign that waiting would."""
    if status in (429, None) and _THROTTLED.search(said):
        return False
    return bool(_NO_CREDIT.search(said)) or ("insufficient_quota" in said and not passes)


def _kind(error: Exception, status: int | None, said: str) -> ModelFault:
    if status in (401, 402) or _BAD_KEY.search(said):
        return "auth"
    if isinstance(error, ContextOverflowError) or status == 413:
        return "overflow"
    # A prompt larger than a minute's quota gets a 429 that no wait would cure.
    if "request too large" in said.lower():
        return "overflow"
    if status == 429 or _NAMES_A_THROTTLE.search(said) or (not status and _THROTTLED.search(said)):
        return "unreachable"
    if _OVERFLOW.search(said):
        return "overflow"
    if status is None:
        lost = getattr(error, "is_retryable", False) or _NO_CONNECTION.search(_class_names(error))
        return "unreachable" if lost or _PASSING.search(said) else "refused"
    if status in (408, 409) or status >= 500:
        return "unreachable"
    if status in (404, 405) or 300 <= status < 400:
        return "setup"
    return "auth" if status == 403 else "refused"


def _class_names(error: BaseException) -> str:
    """The class names of an error and its cause. HTTP libraries share no base class."""
    errors = (error, error.__cause__)
    return " ".join(kind.__name__ for each in errors for kind in type(each).__mro__)


def _said(body: Any) -> str:
    return ": ".join(dict.fromkeys(_words(body))) or str(body)


def _words(body: Any) -> Iterator[str]:
    if isinstance(body, str) and body:
        yield body
    elif isinstance(body, list):
        for each in body:
            yield from _words(each)
    elif isinstance(body, dict):
        for key in ("error", "code", "loc", "message", "msg", "detail", "metadata", "raw"):
            yield from _words(body.get(key))
        if body.get("type") in _TELLING_TYPES:
            yield body["type"]


def _retry_after(headers: Mapping[str, str], said: str) -> float:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return float(stated[1]) if (stated := _STATED_WAIT.search(said)) else 0.0
