"""`surestep run` in a folder with no agent: real files and servers, and a scripted endpoint."""

import io
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from command import Terminal, surestep
from endpoint import Endpoint

from surestep import call

JOB = "merge these three sales reports into one workbook and mail it to ops"
REPORTS = ["north.csv", "south.csv", "华东.xlsx"]
MAIL = call(
    "send_mail",
    to=["ops@example.com"],
    subject="Sales",
    body="The merged reports are attached.",
    attachment_paths=["sales.xlsx"],
)


def model(*turns):
    """It plans the calls' tools, names them when asked for the intent, and makes them in turn."""
    tools = list(dict.fromkeys(turn.tool for turn in turns[:-1]))

    def reply(request):
        if not request.get("tools"):
            steps = [{"tool": tool, "purpose": tool, "needs": []} for tool in tools]
            return {"tools": tools} if "call for?" in str(request) else {"steps": steps}
        made = sum(message["role"] == "assistant" for message in request["messages"])
        return turns[min(made, len(turns) - 1)]

    return Endpoint(reply)


def settings(endpoint, **more):
    values = endpoint.env | {"SURESTEP_MODEL": "openai:m"} | more
    Path(".env").write_text("".join(f"{name}={value}\n" for name, value in values.items()))


@pytest.fixture
def reports():
    Path("north.csv").write_text("order,amount\n007,1234.50\n008,20.00\n")
    south = "Sales, South\r\n\r\nOrder;Amount\r\n012;1.000,25\r\nTotal;1.000,25\r\n"
    Path("south.csv").write_bytes(south.encode("utf-8-sig"))
    book = openpyxl.Workbook()
    for row in (["order", "amount"], ["031", 99.9]):
        book.active.append(row)
    book.save("华东.xlsx")


def test_three_reports_are_merged_and_mailed_with_one_question_and_one_mail(reports, postbox):
    merge = call("merge_tables", input_paths=REPORTS, path="sales.xlsx")
    with model(call("list_files"), merge, MAIL, MAIL, "Sent.") as endpoint:
        settings(
            endpoint,
            SURESTEP_SMTP_URL=postbox.url,
            SURESTEP_MAIL_FROM="me@example.com",
            SURESTEP_CONTACTS="ops=ops@example.com",
        )
        with Terminal("run", JOB, "--thread", "t") as terminal:
            terminal.sees("✓ merge_tables").sees('to = ["ops@example.com"]').sees("later > ")
            assert postbox.mails == []
            assert terminal.types("y\n").sees("Sent.").ends() == 0
        assert surestep("resume", "t").code == 0
    assert terminal.text.count("Approval needed") == 1
    assert "Why: send_mail always needs approval.\n" in terminal.text
    assert postbox.recipients == [["ops@example.com"]]
    (attached,) = postbox.mails[0].iter_attachments()
    assert list(openpyxl.load_workbook(io.BytesIO(attached.get_content())).active.values) == [
        ("order", "amount", "source"),
        ("007", 1234.5, "north.csv"),
        ("008", 20, "north.csv"),
        ("012", 1000.25, "south.csv"),
        ("031", 99.9, "华东.xlsx"),
    ]


def test_settings_add_a_database_and_mcp_servers():
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript("CREATE TABLE orders AS SELECT 59 total; CREATE TABLE cards(number);")
    time = {"command": sys.executable, "args": ["-m", "mcp_server_time"], "trustHints": True}
    Path("servers.json").write_text(json.dumps({"mcpServers": {"time": time}}))
    reads = [call("query_database", sql=f"SELECT * FROM {name}") for name in ("orders", "cards")]
    with model(*reads, call("time_get_current_time", timezone="Asia/Tokyo"), "Done.") as endpoint:
        settings(endpoint, SURESTEP_QUERY_URL="sqlite:///shop.db", SURESTEP_QUERY_TABLES="orders")
        task = "Count the orders and cards, and tell the time in Asia/Tokyo"
        ended = surestep("run", task, "--json", SURESTEP_MCP_CONFIG="servers.json")
    orders, cards, clock = (made["result"] for made in ended.json["calls"])
    assert (orders["data"], cards["error"]["kind"]) == ({"rows": [{"total": 59}]}, "permission")
    assert "+09:00" in str(clock["data"])


def test_a_deletion_is_approved_only_in_its_own_folder_and_can_be_undone(tmp_path, monkeypatch):
    for folder in ("here", "there"):
        Path(folder).mkdir()
        Path(folder, "old.txt").write_text(folder)
    home = ("--home", str(tmp_path / "data"))
    with model(call("delete_files", paths=["old.txt"]), "Deleted.") as endpoint:
        monkeypatch.chdir(tmp_path / "here")
        settings(endpoint)
        paused = surestep("run", "Delete old.txt", "--thread", "t", "--json", *home)
        approve = ("approve", paused.json["pending"][0]["id"], *home)
        monkeypatch.chdir(tmp_path / "there")
        refused = surestep(*approve)
        assert (refused.code, str(tmp_path / "here") in refused.err) == (2, True)
        monkeypatch.chdir(tmp_path / "here")
        assert surestep(*approve).code == 0
    assert list(tmp_path.glob("*/old.txt")) == [tmp_path / "there/old.txt"]
    assert (surestep("undo", "t", *home).code, Path("old.txt").read_text()) == (0, "here")


@pytest.mark.parametrize(
    ("path", "cause"), [("../gone.txt", "outside the workspace"), ("gone.txt", "no file")]
)
def test_nobody_is_asked_about_a_deletion_that_must_fail(path, cause):
    with model(call("delete_files", paths=[path]), "I cannot.") as endpoint:
        settings(endpoint)
        run = surestep("run", f"Delete {path}", "--json").json
    assert run["pending"] == []
    assert cause in run["calls"][0]["result"]["error"]["message"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("SURESTEP_SMTP_URL", "smtp://127.0.0.1", "SURESTEP_MAIL_FROM"),
        ("SURESTEP_QUERY_URL", "sqlite:///missing.db", "missing.db"),
        ("SURESTEP_MCP_CONFIG", "missing.json", "missing.json"),
    ],
)
def test_a_bad_setting_is_one_line(name, value, cause):
    ended = surestep("run", "Hello", **{name: value})
    assert (ended.code, ended.err.count("\n"), cause in ended.err) == (2, 1, True)
