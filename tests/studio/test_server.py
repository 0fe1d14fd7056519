"""`surestep dev`, driven as Studio drives it. The server fails any call that blocks its loop."""

import json
import os
import socket
import subprocess
import sys
import time
from itertools import takewhile
from pathlib import Path

import httpx2
import pytest
from desk import LOOK_UP, REFUND, TASK, effects, write_agent
from endpoint import Endpoint
from langgraph_sdk import get_sync_client

AUTH = """
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def authenticate(authorization):
    if authorization == "zhao":
        return ["approve"], {"identity": "zhao"}
    if "@" in authorization:
        name, tenant = authorization.split("@")
        return {"identity": name, "tenant": tenant, "permissions": ["approve"]}
    if authorization == "guest":
        return {"identity": "", "is_authenticated": False}
    return {"identity": authorization, "permissions": ["approve"] * (authorization == "wang")}
"""
MESSAGE = {"messages": [{"role": "user", "content": TASK}]}


def model(request):
    if not request.get("tools"):
        return {"steps": [{"tool": "get_order", "needs": []}, {"tool": "refund", "needs": [1]}]}
    since = takewhile(lambda message: TASK not in str(message), reversed(request["messages"]))
    turns = sum(message["role"] == "assistant" for message in since)
    return (LOOK_UP, REFUND, "已退款。")[min(turns, 2)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_agent("model='openai:scripted'")
        Path("auth.py").write_text(AUTH)
        config = json.loads(Path("langgraph.json").read_text())
        Path("langgraph.json").write_text(json.dumps(config | {"auth": {"path": "auth.py:auth"}}))
    command = [sys.executable, "-m", "surestep.cli", "dev", "--no-browser", "--no-reload"]
    log = folder / "log.txt"
    with Endpoint(model) as endpoint, log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "SURESTEP_EMBEDDING_MODEL": "none"} | endpoint.env,
            stdout=output,
            stderr=output,
        )
        try:
            deadline = time.monotonic() + 180
            while not _listens(port):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield folder, f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def connect(server, monkeypatch):
    folder, url = server
    monkeypatch.chdir(folder)
    Path("effects.txt").unlink(missing_ok=True)

    def connect(user=None):
        headers = {"authorization": user} if user else {"x-auth-scheme": "langsmith"}
        return get_sync_client(url=url, headers=headers, api_key=None)

    return connect


def run(client, thread, **options):
    parts = list(client.runs.stream(thread, "desk", stream_mode="values", **options))
    assert [part.data for part in parts if part.event == "error"] == []
    return parts[-1].data


def approval(state):
    return {"resume": {state["__interrupt__"][0]["value"]["requests"][0]["id"]: "approve"}}


def test_studio_draws_every_node_and_labelled_edge(connect):
    drawn = connect().assistants.get_graph("desk")
    nodes = "intake plan route decide approve execute reflect judge finish __start__ __end__"
    assert {node["id"] for node in drawn["nodes"]} == set(nodes.split())
    edges = {(edge["source"], edge["target"]): edge.get("data") for edge in drawn["edges"]}
    assert edges["decide", "approve"] == "gate says ask"
    assert [source for source, target in edges if target == "__end__"] == ["finish"]


def test_studio_offers_a_chat_or_a_goal_and_shows_typed_state(connect):
    client = connect()
    schemas = client.assistants.get_schemas(client.assistants.search()[0]["assistant_id"])
    assert set(schemas["input_schema"]["properties"]) == {"messages", "goal"}
    assert "must_run" in schemas["input_schema"]["$defs"]["Goal"]["properties"]
    for name in ("state_schema", "output_schema"):
        assert {"plan", "pending", "status", "answer"} <= set(schemas[name]["properties"])


def test_only_studios_page_may_read_the_server_from_a_browser(server):
    for page, allowed in (("https://smith.langchain.com", True), ("https://example.com", False)):
        reply = httpx2.get(f"{server[1]}/ok", headers={"Origin": page}, trust_env=False)
        assert ("access-control-allow-origin" in reply.headers) == allowed


def test_a_run_pauses_resumes_and_is_not_repeated_by_a_fork_or_a_copy(connect):
    client = connect("wang")
    thread = client.threads.create()["thread_id"]
    paused = run(client, thread, input=MESSAGE)
    assert (client.threads.get(thread)["status"], effects()) == ("interrupted", [])
    assert [step["status"] for step in paused["plan"]] == ["done", "open"]
    assert run(client, thread, command=approval(paused))["answer"] == "已退款。"

    history = client.threads.get_history(thread, limit=100)
    before = next(state for state in history if state["next"] == ["execute"])
    assert run(client, thread, checkpoint_id=before["checkpoint_id"])["status"] == "done"

    copy = client.threads.copy(thread)["thread_id"]
    assert "already" in run(client, copy, input=MESSAGE)["pending"][0]["why"]
    assert effects() == ["refund A-1042 59"]


def test_a_chat_client_decides_at_the_checkpoint_that_it_shows(connect):
    client, approve = connect("wang"), {"resume": {"decisions": [{"type": "approve"}]}}
    thread, shown = client.threads.create()["thread_id"], []

    def decide(checkpoint_id):
        where = {"checkpoint_id": checkpoint_id, "checkpoint_ns": ""}
        return run(client, thread, input={}, command=approve, checkpoint=where)

    for paid in (1, 2):
        run(client, thread, input={"goal": f"{TASK}, turn {paid}"})
        assert all("already decided" in decide(old)["error"] for old in shown)
        shown.append(client.threads.get_state(thread)["checkpoint_id"])
        assert (decide(shown[-1])["status"], len(effects())) == ("done", paid)


def test_wrong_input_and_jumps_leave_the_request_waiting(connect):
    client = connect("wang")
    thread = client.threads.create()["thread_id"]
    paused = run(client, thread, input={"goal": {"task": TASK, "must_run": ["refund"]}})
    assert run(client, thread, input={"messages": 5})["error"]
    run(client, thread, command={"update": {"pending": 3, "usage": "x"}, "goto": "execute"})
    assert (client.threads.get_state(thread)["values"]["status"], effects()) == ("paused", [])
    assert run(client, thread, command=approval(paused))["status"] == "done"


def test_a_client_cannot_name_itself_an_approver(connect):
    thread = connect("li").threads.create()["thread_id"]
    paused = run(connect("li"), thread, input=MESSAGE)
    claim = {"langgraph_auth_user": {"identity": "wang", "permissions": ["approve"]}}
    for forged in ({"config": {"configurable": claim}}, {"context": claim}):
        assert (
            "li may not" in run(connect("li"), thread, command=approval(paused), **forged)["error"]
        )
    assert "another user" in run(connect(), thread, command=approval(paused))["error"]
    assert effects() == []
    assert run(connect("wang"), thread, command=approval(paused))["status"] == "done"


def test_an_approver_decides_within_the_tenant_that_auth_gives_them(connect):
    thread = connect("li@ritz").threads.create()["thread_id"]
    paused = run(connect("li@ritz"), thread, input=MESSAGE)
    stranger, claim = connect("li@savoy"), {"tenant": "ritz"}
    parts = list(stranger.runs.stream(thread, "desk", command=approval(paused), context=claim))
    assert "another tenant" in str(parts) and "A-1042" not in str(parts)
    assert connect("li@ritz").threads.get_state(thread)["values"]["status"] == "paused"
    assert effects() == []
    assert run(connect("wang@ritz"), thread, command=approval(paused))["status"] == "done"


@pytest.mark.parametrize("nobody", [None, "guest"])
def test_a_caller_with_no_identity_may_not_approve(connect, nobody):
    thread = connect(nobody).threads.create()["thread_id"]
    paused = run(connect(nobody), thread, input=MESSAGE)
    assert "no identity" in run(connect(nobody), thread, command=approval(paused))["error"]
    assert effects() == []
    assert run(connect("zhao"), thread, command=approval(paused))["status"] == "done"


def test_a_stateless_run_can_be_approved_from_the_terminal(connect):
    (request,) = run(connect(), None, input=MESSAGE)["pending"]
    command = [sys.executable, "-m", "surestep.cli", "approve", request["id"], "--no-resume"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_a_chat_streams_the_answer_and_not_the_planners_json(connect):
    client = connect("wang")
    thread = client.threads.create()["thread_id"]
    parts = list(client.runs.stream(thread, "desk", input=MESSAGE, stream_mode="messages-tuple"))
    resume = {"resume": {"decisions": [{"type": "approve"}]}}
    parts += client.runs.stream(thread, "desk", command=resume, stream_mode="messages-tuple")
    messages = [part.data[0] for part in parts if part.event == "messages"]
    said = "".join(m["content"] for m in messages if m["type"].lower().startswith("ai"))
    assert said == "已退款。"
