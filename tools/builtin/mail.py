"""Mail by SMTP. It goes to all of its recipients or to none."""

import mimetypes
import re
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid, parseaddr
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin.workspace import Folder, Sandbox
from surestep.tools.contract import Tool, ToolContext, tool

ATTACHED_BYTES = 25_000_000
_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_ADDRESS = re.compile(r"(?!.*=\?)[\w.+'=-]{1,64}@[a-z0-9-]+(\.[a-z0-9-]+)*", re.A | re.I)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_SECONDS = 30


def _address(text: str) -> str:
    if not _ADDRESS.fullmatch(text.strip()):
        raise ValueError("must be one mail address; ask the user if you do not know it")
    return text.strip()


def _one_line(text: str) -> str:
    """Text that is safe in a header, where `email` would decode a line break from `=?...?=`."""
    return " ".join(text.split()).replace("=?", "= ?")


_Listed = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
_Recipients = Annotated[
    list[Annotated[str, AfterValidator(_address)]], Field(min_length=1), _Listed
]


def mail_tools(
    url: str, sender: str, workspace: Folder = ".", *, home: Folder | None = None
) -> list[Tool]:
    """A tool that sends mail from `sender` through `url`, with attachments from `workspace`."""
    server, space, origin = _server(url), Sandbox(workspace, home), parseaddr(sender)[1]
    if not _ADDRESS.fullmatch(origin):
        raise UsageError(f"The sender (SURESTEP_MAIL_FROM) must be a mail address, not {sender!r}.")

    attachable = partial(_attachable, space)

    @tool(
        effect="danger",
        group="mail",
        timeout=4 * _SECONDS,
        precheck=attachable,
        refusals=[ToolError],
    )
    def send_mail(
        to: _Recipients,
        subject: Annotated[str, AfterValidator(_one_line)],
        body: str,
        ctx: ToolContext,
        attachment_paths: Annotated[tuple[str, ...], _Listed, space.inside] = (),
    ) -> dict[str, list[str]]:
        """Send an email, with files such as report.xlsx attached. Only when the user asks."""
        message = EmailMessage(SMTP.clone(cte_type="7bit"))
        domain = origin.partition("@")[2]
        key = ctx.idempotency_key
        try:
            message["From"], message["To"], message["Subject"] = sender, ", ".join(to), subject
            message["Date"] = formatdate(localtime=True)
            message["Message-ID"] = f"<{key}@{domain}>" if key else make_msgid(domain=domain)
            message.set_content(body)
            _attach(message, space, attachment_paths)
            content = message.as_bytes()
        except ValueError as error:
            raise ToolError(f"The mail cannot be composed: {error}", "arguments") from None
        _send(server, origin, list(dict.fromkeys(to)), content)
        return {"sent_to": to, "attached": list(attachment_paths)}

    return [send_mail]


def _server(url: str) -> SplitResult:
    with suppress(ValueError):
        server = urlsplit(url)
        if server.scheme in _PORTS and server.hostname and server.port != 0:
            return server
    raise UsageError("The SMTP URL must look like smtp://user:password@host:587 or smtps://...")


def _attachable(space: Sandbox, attachment_paths: tuple[str, ...]) -> bool:
    if sum(space.file(name).stat().st_size for name in attachment_paths) > ATTACHED_BYTES:
        raise ToolError(f"The attachments are larger than {ATTACHED_BYTES // 10**6} MB.")
    return True


def _attach(message: EmailMessage, space: Sandbox, names: tuple[str, ...]) -> None:
    _attachable(space, names)
    for name in names:
        kind, packed = mimetypes.guess_type(name)
        if not kind or packed or kind.startswith("message/"):
            kind = "application/octet-stream"
        main, sub = kind.split("/")
        message.add_attachment(space.read(name), main, sub, filename=_one_line(Path(name).name))


def _send(server: SplitResult, origin: str, recipients: list[str], content: bytes) -> None:
    """Sends a mail. Only a failure as the content is handed over leaves the outcome unknown."""
    handing_over = False
    try:
        with closing(_connect(server)) as smtp:
            _greet(smtp, server)
            _expect(smtp.mail(origin), f"the sender {origin}")
            for recipient in recipients:
                _expect(smtp.rcpt(recipient), recipient)
            handing_over = True
            try:
                _expect(smtp.data(content), "the mail")
            except smtplib.SMTPDataError as refusal:
                _expect((refusal.smtp_code, refusal.smtp_error), "the mail")
                raise
            with suppress(OSError):
                smtp.quit()
    except (smtplib.SMTPAuthenticationError, smtplib.SMTPNotSupportedError, ssl.SSLError) as error:
        if handing_over:
            raise
        raise ToolError(f"Cannot sign in to {server.hostname}: {error}", "permission") from None
    except (OSError, UnicodeError) as error:
        if handing_over:
            raise
        raise ToolError(f"Cannot reach {server.hostname}: {error}", "transient") from None


def _connect(server: SplitResult) -> smtplib.SMTP:
    host, port = server.hostname or "", server.port or _PORTS[server.scheme]
    if server.scheme == "smtps":
        return smtplib.SMTP_SSL(host, port, timeout=_SECONDS, context=ssl.create_default_context())
    return smtplib.SMTP(host, port, timeout=_SECONDS)


def _greet(smtp: smtplib.SMTP, server: SplitResult) -> None:
    if server.scheme == "smtp" and server.hostname not in _THIS_MACHINE:
        smtp.starttls(context=ssl.create_default_context())
    smtp.ehlo_or_helo_if_needed()
    if server.username:
        smtp.login(unquote(server.username), unquote(server.password or ""))


def _expect(reply: tuple[int, bytes | str], what: str) -> None:
    code, text = reply
    said = text.decode(errors="replace") if isinstance(text, bytes) else text
    if 400 <= code < 600:
        why = f"The mail server refused {what} ({code} {said}). Nothing was sent."
        raise ToolError(why, "transient" if code < 500 else "business")
    if code // 100 != 2:
        raise smtplib.SMTPResponseException(code, text)
