"""Servers that bend the protocol."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from trials.world import ended, fork

from surestep import ToolError
from surestep.tools.builtin import mcp_tools

SERVER = """
import json, os, sys
tools = json.loads(sys.argv[1])
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}} if tools else {}}
replies = {"initialize": {"result": hello | {"serverInfo": {"name": "mock", "version": "1"}}}}
replies |= {"tools/list": {"result": {"tools": tools}}} if tools else {}
for asked in map(json.loads, sys.stdin):
    reply = replies.get(asked["method"], {"error": {"code": -32601, "message": "unknown"}})
    if asked["method"] == "tools/call":
        reply = asked["params"]["arguments"] or {"result": {"content": str(os.getpid())}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""
ECHO = {"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


def server(*tools):
    return {
        "command": sys.executable,
        "args": ["-c", SERVER, json.dumps(tools)],
        "trustHints": True,
    }


@pytest.fixture(scope="module")
def echo():
    (made,) = mcp_tools({"mcpServers": {"desk": server(ECHO)}})
    return lambda **reply: asyncio.run(made(**reply))


def text(words):
    return {"type": "text", "text": words}


def test_one_odd_tool_or_server_does_not_sink_the_rest(caplog):
    odd = [
        {"name": "empty", "inputSchema": {}},
        {"name": "bare", "annotations": {"readOnlyHint": "yes"}, "outputSchema": []},
        {"name": "a.b", "inputSchema": {"properties": [], "required": None}},
        {"name": "a_b", "inputSchema": {"properties": {"x": {"$ref": "#/gone"}, "y": True}}},
        {"name": "list", "inputSchema": {"type": "array"}},
        {"description": "No name."},
    ]
    tools = mcp_tools({"mcpServers": {"desk": server(ECHO, *odd), "wiki": server()}})
    assert [made.name[5:9] for made in tools] == ["echo", "empt", "bare", "a_b", "a_b_"]
    assert tools[2].effect == "danger"
    assert all(words in caplog.text for words in ("desk_list is left out", "#/gone", "wiki has no"))


@pytest.mark.parametrize(
    ("content", "structured", "data"),
    [
        ([text("Overdue.")], {"content": 1}, {"content": 1, "_content": "Overdue."}),
        ([text('{"n": 1}')], {"n": 1}, {"n": 1}),
        ([text("a"), text("b")], {"result": ["a", "b"]}, {"result": ["a", "b"]}),
        ([], [1], {"result": [1]}),
        ([text("a"), {"type": "chart", "x": 1}], None, 'a\n{"type": "chart", "x": 1}'),
    ],
)
def test_text_and_structured_content_both_arrive_and_only_once(echo, content, structured, data):
    assert echo(result={"content": content, "structuredContent": structured}) == data


@pytest.mark.parametrize(
    "reply",
    [
        {"result": {"structuredContent": {"error": "quota"}, "isError": True}},
        {"error": {"code": -32602, "message": "Refused.", "data": {"field": "quota"}}},
    ],
)
def test_an_error_keeps_its_details(echo, reply):
    with pytest.raises(ToolError, match="quota"):
        echo(**reply)


def test_a_forked_process_has_a_server_of_its_own_and_leaves_its_parents_alone(echo):
    before = echo()
    assert ended(fork(lambda: Path("child.txt").write_text(echo()))) == 0
    assert before == echo() != Path("child.txt").read_text()
