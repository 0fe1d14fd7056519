"""A run with personal data planted in each place where it can be, and a service to leak it to."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from surestep import Agent, ScriptedModel, call, tool

PHONE, EMAIL, CARD = "13812345678", "li.wei@example.com", "4111 1111 1111 1111"
NATIONAL_ID, TOKEN, LANDLINE = "11010519491231002X", "ghp_" + "a1" * 18, "4155550132"
PLANTED = (PHONE, EMAIL, CARD, NATIONAL_ID, TOKEN, LANDLINE)
ORDER = "202401151234567890"
TASK = f"请给订单{ORDER}退款，发短信到{PHONE}。I prefer mail to {EMAIL}."
paid = []


@tool(effect="read")
def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"total": 59, "paid_with": CARD, "phone": LANDLINE, "buyer": f"李伟{NATIONAL_ID}"}


@tool(effect="read")
def get_points() -> int:
    """Look up loyalty points."""
    raise RuntimeError(f"{TOKEN} may not see {EMAIL}")


@tool(effect="danger", once_per=("order_id",))
def refund(order_id: str, notify: str) -> str:
    """Pay an order's money back."""
    paid.append(notify)
    return f"Paid to {CARD}"


TURNS = (
    [call("get_order", order_id=ORDER), call("get_points")],
    call("refund", order_id=ORDER, notify=PHONE),
    f"已退款，已通知{PHONE}。",
)


def make(**options):
    model = ScriptedModel(lambda said: TURNS[min(sum(m.type == "ai" for m in said), 2)])
    options = {"strategy": "react", "embeddings": "none"} | options
    return Agent(model, [get_order, get_points, refund], name="desk", **options)


def approve(agent, thread_id):
    return agent.resume(thread_id, {r.id: "approve" for r in agent.pending(thread_id)}, by="wang")


def leaks(sent, values=PLANTED):
    sent = sent if isinstance(sent, bytes) else sent.encode()
    return [value for value in values if value.encode() in sent]


def stored(folder=".surestep"):
    """Every byte of every file, read by another process: closing a file drops SQLite's locks."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


class Sink(ThreadingHTTPServer):
    """Keeps each body that it is sent, on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.bodies = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply(b'{"version": "0.12.0"}')

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(b"" if self.path.endswith("/traces") else b"{}")

    do_PATCH = do_POST

    def _reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
