"""The support desk, in a real browser and under `langgraph dev`."""

import base64
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest
from command import wait_until
from endpoint import Endpoint
from langgraph_sdk import get_sync_client
from playwright.sync_api import expect

from surestep import call

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_desk"
CRACKED = "Order A-1042 arrived cracked. Please replace it."
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
pytestmark = pytest.mark.xdist_group("support desk")


class Model:
    def __init__(self):
        self.prompts, self.may_answer = [], threading.Event()
        self.may_answer.set()

    def __call__(self, request):
        if not request.get("tools"):
            return {"steps": [{"tool": "send_replacement"}], "tools": ["send_replacement"]}
        self.prompts.append(json.dumps(request["messages"]))
        self.may_answer.wait(60)
        results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        return (
            json.loads(results[-1])["data"]
            if results
            else call("send_replacement", order_id="A-1042")
        )


@contextmanager
def serving(*command):
    """A copy of the example in the current folder, with a scripted model."""
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with Endpoint(model := Model()) as endpoint, Path("log.txt").open("w") as log:
        settings = endpoint.env | {"SURESTEP_MODEL": "openai:scripted", "PATH": os.environ["PATH"]}
        command = [sys.executable, "-m", *command, "--port", str(port)]
        process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        try:
            wait_until(lambda: listens(port) or process.poll() is not None)
            assert process.poll() is None, Path("log.txt").read_text()
            yield f"http://127.0.0.1:{port}", model
        finally:
            process.kill()
            process.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def rows(database, query):
    with closing(sqlite3.connect(f".surestep/{database}.db")) as connection:
        return connection.execute(query).fetchall()


def replaced():
    return dict(rows("shops", "SELECT tenant, replaced FROM orders"))


def test_each_shop_replaces_its_own_order_once_its_staff_approve(page):
    with serving("uvicorn", "app:app") as (url, model):
        page.goto(url)
        for tenant, item in (("lumen", "desk lamp"), ("spokes", "rear wheel")):
            page.get_by_label("Shop").select_option(tenant)
            page.get_by_label("Signed in as").select_option("customer")
            page.get_by_label("Message").fill(CRACKED)
            photo = {"name": "a.png", "mimeType": "image/png", "buffer": base64.b64decode(PIXEL)}
            page.get_by_label("Photo").set_input_files(photo)
            page.get_by_role("button", name="Send").click()
            page.get_by_role("button", name="approve").click()
            expect(page.get_by_role("status")).to_contain_text("customer may not decide")
            assert replaced()[tenant] == 0
            page.get_by_label("Signed in as").select_option("staff")
            page.get_by_role("button", name="approve").click()
            expect(page.locator("#chat p").last).to_have_text(f"A new {item} is on its way.")
            assert f"data:image/png;base64,{PIXEL}" in model.prompts[-1]
            assert ("Keep the box" in model.prompts[-1]) == (tenant == "lumen")
        assert replaced() == {"lumen": 1, "spokes": 1}


def test_a_run_goes_on_when_its_client_disconnects_and_is_no_other_shops():
    message = {"id": "m", "role": "user", "content": CRACKED}
    body = {"threadId": "lumen.customer.1", "runId": str(uuid.uuid4()), "messages": [message]}
    body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    with serving("uvicorn", "app:app") as (url, model), httpx2.Client(base_url=url) as client:
        model.may_answer.clear()
        with client.stream("POST", "/chat", json=body, headers={"authorization": "customer@lumen"}):
            wait_until(lambda: model.prompts)
        other = client.post("/chat", json=body, headers={"authorization": "staff@spokes"})
        model.may_answer.set()
        wait_until(lambda: rows("surestep", "SELECT status FROM surestep_threads") == [("paused",)])
        assert other.status_code == 403


def test_it_runs_under_langgraph_dev():
    with serving("surestep.cli", "dev", "--no-browser", "--no-reload") as (url, _):
        customer, staff = (
            get_sync_client(url=url, headers={"authorization": f"{name}@lumen"}, api_key=None)
            for name in ("customer", "staff")
        )
        thread = customer.threads.create()["thread_id"]
        state = customer.runs.wait(thread, "support", input={"messages": [("user", CRACKED)]})
        decision = {state["pending"][0]["id"]: "approve"}
        state = staff.runs.wait(thread, "support", command={"resume": decision})
        assert (state["status"], state["articles"]) == ("done", ["Damaged lamps"])
        assert replaced() == {"lumen": 1, "spokes": 0}
