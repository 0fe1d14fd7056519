import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin import file_tools
from surestep.tools.builtin.files import Renaming
from surestep.tools.contract import ToolContext

CTX = ToolContext(thread_id="t", idempotency_key="first")
LATER = ToolContext(thread_id="t", idempotency_key="second")
UNDO = ToolContext(thread_id="t", undoes="first")
UNDO_LATER = ToolContext(thread_id="t", undoes="second")


@pytest.fixture
def files(tmp_path, monkeypatch):
    (tmp_path / "outside.txt").write_text("secret")
    (root := tmp_path / "work").mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("SURESTEP_HOME", "data")
    monkeypatch.setenv("SURESTEP_MCP_CONFIG", "servers.json")
    monkeypatch.setenv("SURESTEP_QUERY_URL", "sqlite:///shop.db")
    private = [".env", "prod.env", ".git/config", "data/keys", "servers.json", "shop.db-wal"]
    for name, text in {
        "a.txt": "one",
        "sub/b.txt": "two",
        **dict.fromkeys(private, "secret"),
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("out").symlink_to(tmp_path)
    Path("leak.txt").symlink_to(".env")
    return SimpleNamespace(**{tool.name: tool for tool in file_tools()})


def moves(**pairs):
    return [Renaming(path=f"{old}.txt", new_path=new) for old, new in pairs.items()]


@pytest.mark.parametrize(
    "path",
    [
        *("../outside.txt", "out/outside.txt", "sub/../../outside.txt", "{tmp}/outside.txt"),
        *(".env", "prod.env", "leak.txt", ".git/config", "servers.json", "shop.db-wal"),
        *("data/keys", "DATA/keys", "sub/../data/keys"),
    ],
)
def test_no_tool_reaches_outside_the_workspace_or_into_private_files(files, path, tmp_path):
    path = path.format(tmp=tmp_path)
    for attempt in (
        lambda: files.read_file(path),
        lambda: files.write_file(path, "x", CTX, overwrite=True),
        lambda: files.delete_files([path], CTX),
        lambda: files.move_files(moves(a=path), CTX),
        lambda: files.move_files([Renaming(path=path, new_path="mine.txt")], CTX),
    ):
        with pytest.raises(ToolError) as refusal:
            attempt()
        assert refusal.value.kind == "permission"


def test_listing_and_searching_leave_out_what_cannot_be_read(files):
    os.mkfifo("pipe")
    assert files.list_files() == {"files": ["a.txt", "sub/b.txt"]}
    assert files.list_files("sub") == files.list_files("**/B.*") == {"files": ["sub/b.txt"]}
    assert files.search_files("secret") == {"matches": []}
    assert files.search_files("TWO") == {"matches": ["sub/b.txt:1: two"]}


def test_text_is_read_and_searched_in_the_encoding_that_it_has(files):
    Path("旧.txt").write_bytes("华东地区的销售".encode("gbk"))
    Path("notes.txt").write_bytes("销售".encode("utf-16"))
    Path("logo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(40))
    assert files.search_files("销售") == {
        "matches": ["notes.txt:1: 销售", "旧.txt:1: 华东地区的销售"],
        "not_searched": "1 not text: logo.png",
    }
    assert files.read_file("旧.txt") == files.read_file("旧.txt", "gbk") == "华东地区的销售"
    with pytest.raises(ToolError, match="not utf-8 text"):
        files.read_file("旧.txt", "utf-8")


@pytest.mark.parametrize("path", ["a\0b", "x" * 5000, "", "missing.txt"])
def test_an_unusable_path_is_sent_back(files, path):
    with pytest.raises(ToolError) as refusal:
        files.read_file(path)
    assert refusal.value.kind == "arguments"


def test_a_write_replaces_nothing_unless_it_says_so(files):
    with pytest.raises(ToolError, match="already exists"):
        files.write_file("a.txt", "new", CTX)
    assert Path("a.txt").read_text() == "one"
    assert files.write_file.reconcile(CTX) is None


def test_a_change_never_goes_through_a_link(files):
    Path("alias.txt").symlink_to("a.txt")
    assert files.read_file("alias.txt") == "one"
    with pytest.raises(ToolError, match="through a link"):
        files.delete_files(["alias.txt"], CTX)


def test_an_overwrite_keeps_the_mode_and_can_be_undone(files):
    Path("a.txt").chmod(0o600)
    result = files.write_file("a.txt", "new", CTX, overwrite=True)
    assert Path("a.txt").stat().st_mode & 0o777 == 0o600
    assert files.write_file.reconcile(CTX) == result
    files.write_file.undo(UNDO)
    assert Path("a.txt").read_text() == "one"


def test_undo_leaves_a_later_change_alone_until_that_is_undone(files):
    files.write_file("a.txt", "second", CTX, overwrite=True)
    files.write_file("a.txt", "third", LATER, overwrite=True)
    with pytest.raises(ToolError, match=r"a\.txt has changed since"):
        files.write_file.undo(UNDO)
    assert Path("a.txt").read_text() == "third"
    files.write_file.undo(UNDO_LATER)
    files.write_file.undo(UNDO)
    assert Path("a.txt").read_text() == "one"


def test_undoing_a_delete_restores_nothing_if_one_name_is_taken_again(files):
    files.delete_files(["a.txt", "sub/b.txt"], CTX)
    Path("a.txt").write_text("later")
    with pytest.raises(ToolError, match="already exists"):
        files.delete_files.undo(UNDO)
    assert (Path("a.txt").read_text(), Path("sub/b.txt").exists()) == ("later", False)
    Path("a.txt").unlink()
    files.delete_files.undo(UNDO)
    assert Path("sub/b.txt").read_text() == "two"


@pytest.mark.parametrize("other", ["*.txt", "sub", "missing.txt"])
def test_a_delete_takes_only_files_named_one_by_one(files, other):
    with pytest.raises(ToolError):
        files.delete_files(["a.txt", other], CTX)
    assert files.list_files() == {"files": ["a.txt", "sub/b.txt"]}


def test_a_bulk_move_is_made_whole_or_not_at_all(files):
    Path("c.txt").write_text("three")
    with pytest.raises(ToolError, match="already exists"):
        files.move_files(moves(a="old/a.txt", c="sub/b.txt"), CTX)
    assert files.list_files() == {"files": ["a.txt", "c.txt", "sub/b.txt"]}
    files.move_files(moves(a="old/a.txt", c="old/c.txt"), CTX)
    assert files.list_files("old") == {"files": ["old/a.txt", "old/c.txt"]}
    files.move_files.undo(UNDO)
    assert files.list_files() == {"files": ["a.txt", "c.txt", "sub/b.txt"]}


def test_a_change_cut_short_is_reported_as_neither_done_nor_undone(files, monkeypatch):
    def move_then_die(source, target):
        source.rename(target)
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "move", move_then_die)
    with pytest.raises(KeyboardInterrupt):
        files.delete_files(["a.txt", "sub/b.txt"], CTX)
    with pytest.raises(RuntimeError, match="cut short"):
        files.delete_files.reconcile(CTX)
    assert Path("data/undo/first/0").read_text() == "one"


def test_a_workspace_that_does_not_exist_is_a_usage_error():
    with pytest.raises(UsageError, match="not a folder"):
        file_tools("nowhere")
