"""What can be seen of Windows from another system."""

import subprocess
import sys
from pathlib import Path

import pytest

from surestep import ToolError
from surestep.cli.terminal import shell_word
from surestep.tools.builtin import file_tools

WITHOUT_FORK = """
import asyncio, concurrent.futures.thread, logging, os, random
del os.fork, os.register_at_fork
import surestep.memory.index
print(surestep.Agent.__name__)
"""


def test_the_package_loads_where_no_process_can_fork():
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_FORK], text=True) == "Agent\n"


@pytest.mark.parametrize("name", ["app.env.", "app.env ", "app.env::$DATA", "NUL", "a/con.txt"])
def test_a_device_or_a_second_spelling_of_a_file_is_not_opened(name, monkeypatch):
    Path("console.txt").write_text("plain")
    _, _, read_file, *_ = file_tools()
    monkeypatch.setattr(sys, "platform", "win32")
    assert read_file("console.txt") == "plain"
    with pytest.raises(ToolError, match="not a usable path"):
        read_file(name)


def test_a_command_is_quoted_for_powershell(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    words = [shell_word(word) for word in (r"C:\data", "it's $1", "a\n")]
    assert words == [r"C:\data", "'it''s $1'", '"`u{61}`u{a}"']
