"""`surestep new`, and the project that it makes."""

import subprocess
import sys
from pathlib import Path

from command import surestep
from endpoint import Endpoint
from shop import steps

from surestep import call

TOOLS = ("get_booking", "cancel_booking")


def model(request):
    if not request.get("tools"):
        return steps(*TOOLS)
    turns = sum(message["role"] == "tool" for message in request["messages"])
    return call(TOOLS[turns], booking_id="B-1001") if turns < 2 else "It is cancelled."


def test_a_new_projects_test_and_eval_pass_and_its_agent_runs(monkeypatch):
    assert "cd '我的 项目'" in surestep("new", "我的 项目").out
    monkeypatch.chdir("我的 项目")
    tested = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, timeout=300)
    assert b"1 passed" in tested.stdout, tested.stdout.decode()
    assert not Path(".surestep").exists() and Path(".env").stat().st_mode & 0o077 == 0
    with Endpoint(model) as endpoint:
        Path(".env").write_text("SURESTEP_MODEL=openai:m")
        assert surestep("run", "Please cancel booking B-1001.", **endpoint.env).code == 3
        scored = surestep("eval", "suite.yaml", **endpoint.env)
    assert scored.code == 0 and "100%" in scored.out, scored


def test_it_overwrites_nothing():
    Path(".env").write_text("MINE=1")
    refused = surestep("new", ".")
    assert refused.code == 2 and "already has .env" in refused.err
    assert "Cannot make a project" in surestep("new", ".env").err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {".env": "MINE=1"}
