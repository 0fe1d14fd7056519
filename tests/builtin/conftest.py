import socket
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller


@pytest.fixture
def free_port():
    def pick():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    return pick


class Postbox:
    """An SMTP handler that refuses nobody@, and hangs up after taking a mail marked CUT."""

    def __init__(self):
        self.mails = []
        self.recipients = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        self.recipients.append(envelope.rcpt_tos)
        if b"CUT" in envelope.content:
            server.transport.abort()
        return "250 OK"


@pytest.fixture
def start_smtp(free_port):
    running = []

    def start(**options):
        box = Postbox()
        box.port = free_port()
        box.url = f"smtp://127.0.0.1:{box.port}"
        running.append(Controller(box, "127.0.0.1", box.port, **options))
        running[-1].start()
        return box

    yield start
    for controller in running:
        controller.stop()


@pytest.fixture
def postbox(start_smtp):
    return start_smtp()


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers, sent))
        status, headers, body = self.server.pages.get(self.path.split("?")[0], (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def start_site():
    running = []

    def start(pages):
        site = ThreadingHTTPServer(("127.0.0.1", 0), Pages)
        site.pages, site.seen, site.port = pages, [], site.server_address[1]
        site.host = f"127.0.0.1:{site.port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        running.append(site)
        return site

    yield start
    for site in running:
        site.shutdown()
        site.server_close()
